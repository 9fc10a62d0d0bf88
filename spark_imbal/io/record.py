"""The record that a job leaves with its output: enough to run it again, and no secrets."""

import platform
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from importlib.metadata import version
from typing import Any

from pyspark.sql import DataFrame, SparkSession

import spark_imbal
from spark_imbal.io.options import Job

RECORD = "_job.json"  # the underscore keeps Spark and Arrow from reading it as data
Describe = Callable[[DataFrame], dict[str, Any]]
"""From the rows of an output to its record."""
MASK = "***"
_SECRET = r"secret|passw|pwd|token|credential|auth|signature|(?<![a-z])(?:sas|sig)(?![a-z])|key(?![a-z])"


def masked(value: Any, name: str = "") -> Any:
    """Hides values that have a secret's name, and passwords and signatures inside addresses."""
    if isinstance(value, dict):
        return {key: masked(item, key) for key, item in value.items()}
    if re.search(_SECRET, name, re.IGNORECASE):
        return MASK
    if not isinstance(value, str):
        return value
    value = re.sub(r"(://[^/:@\s]*:)[^@\s]+@", rf"\1{MASK}@", value)
    return re.sub(rf"(?i)((?:{_SECRET})[\w.-]*=)[^&;\s]+", rf"\1{MASK}", value)


def masked_settings(job: Job) -> dict[str, Any]:
    # [type] and [set] are keyed by columns and Params, whose names may look like secrets.
    return {
        key: value if key in ("type", "schema", "set") else masked(value) for key, value in job.model_dump().items()
    }


def make_record(
    spark: SparkSession, job: Job, features: Sequence[str] = (), **counts: dict[Any, int]
) -> dict[str, Any]:
    return {
        "job": type(job).__name__.lower(),
        "finished": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "settings": masked_settings(job),
        "seed": getattr(job, "seed", None),
        "features": list(features),
        "versions": {
            "spark-imbal": spark_imbal.__version__,
            "spark": spark.version,
            "python": platform.python_version(),
            **{name: version(name) for name in ("numpy", "pyarrow", "scikit-learn")},
        },
        "counts": {stage: {str(label): rows for label, rows in by_class.items()} for stage, by_class in counts.items()},
    }
