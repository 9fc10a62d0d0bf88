"""Settings and fitted state as JSON plus arrays. Only a user's scikit-learn classifier is ever pickled."""

import hashlib
import io
import time
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np
from pyspark import cloudpickle
from pyspark.ml.util import MLWritable

from spark_imbal.core.costs import Costs, _Matrix
from spark_imbal.core.saved_format import FORMAT_VERSION, StageRecord
from spark_imbal.kernels.trees.members import Member


@dataclass
class Archive:
    """Holds what JSON cannot: arrays, and Spark ML stages, which are saved by their own writers."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    stages: list[Any] = field(default_factory=list)

    def of_stage(self, stage: StageRecord, spark_version: str, **further: Any) -> tuple[dict[str, Any], bytes]:
        """The stage's metadata, and the content of its ``data`` folder."""
        metadata = {
            "class": f"spark_imbal.{stage.name}",
            "formatVersion": FORMAT_VERSION,
            "timestamp": round(time.time() * 1000),
            "sparkVersion": spark_version,
            "uid": stage.uid,
            "paramMap": {name: self.pack(value) for name, value in stage.given.items()},
            "defaultParamMap": {name: self.pack(value) for name, value in stage.defaults.items()},
            "state": self.pack(stage.state),
            **{name: self.pack(value) for name, value in further.items()},
        }
        data = self.to_bytes() if self.arrays else b""
        return metadata | {"dataSha256": hashlib.sha256(data).hexdigest() if data else None}, data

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
        if isinstance(value, Member):
            return self.pack({"kind": value.kind, **vars(value)})
        if is_dataclass(value) and type(value).__module__.startswith("spark_imbal."):
            return self.pack({each.name: getattr(value, each.name) for each in fields(value)})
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
