"""Reading the saved format, which needs no Spark."""

import io
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from spark_imbal.core.costs import Costs
from spark_imbal.core.errors import ImbalError

FORMAT_VERSION = 2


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
