"""Settings and fitted state as JSON plus arrays. Only a user's scikit-learn classifier is ever pickled."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pyspark import cloudpickle
from pyspark.ml.util import MLWritable

from spark_imbal.core.costs import Costs, _Matrix
from spark_imbal.core.errors import ImbalError


@dataclass
class Archive:
    """Holds what JSON cannot: arrays, and Spark ML stages, which are saved by their own writers."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    stages: list[Any] = field(default_factory=list)

    def pack(self, value: Any) -> Any:
        """The value as JSON, in which every object is a tag and its content."""
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, (str, bool, int, float)):
            return value
        if isinstance(value, (list, tuple)):
            items = [self.pack(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            return {"dict": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
        if isinstance(value, Costs):
            return {"matrix": self.pack(value.cells)} if isinstance(value, _Matrix) else {"costs": dict(vars(value))}
        if isinstance(value, np.ndarray):
            return {"array": self._keep(value)}
        if isinstance(value, (bytes, bytearray)):
            return {"bytes": self._keep(np.frombuffer(value, dtype=np.uint8))}
        if isinstance(value, MLWritable):
            self.stages.append(value)
            return {"stage": len(self.stages) - 1}
        return {"pickle": self._keep(np.frombuffer(cloudpickle.dumps(value), dtype=np.uint8))}

    def _keep(self, array: np.ndarray) -> str:
        name = f"a{len(self.arrays)}"
        self.arrays[name] = array
        return name

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **self.arrays)  # type: ignore[arg-type]
        return buffer.getvalue()


def unpacker(data: bytes, load_stage: Callable[[int], Any], trusted: bool) -> Callable[[Any], Any]:
    arrays = np.load(io.BytesIO(data), allow_pickle=False) if data else {}

    def unpickle(name: str) -> Any:
        if not trusted:
            raise ImbalError(
                "This stage holds a pickled Python object, such as a scikit-learn classifier, and unpickling can run"
                " any code. If you trust its source, load it with trusted=True (--trusted on the command line)."
            )
        return pickle.loads(arrays[name].tobytes())

    def unpack(value: Any) -> Any:
        if isinstance(value, list):
            return [unpack(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        return readers[tag](content)

    readers: dict[str, Callable[[Any], Any]] = {
        "tuple": lambda items: tuple(unpack(items)),
        "dict": lambda pairs: dict(unpack(pairs)),
        "costs": lambda fields: Costs(**fields),
        "matrix": lambda cells: Costs.matrix(unpack(cells)),
        "array": lambda name: arrays[name],
        "bytes": lambda name: arrays[name].tobytes(),
        "stage": load_stage,
        "pickle": unpickle,
    }
    return unpack
