"""What a member's draw needs of a task's memory, and what the cluster gives."""

import math
import re
from dataclasses import dataclass

from pyspark.sql import SparkSession

from spark_imbal.core.errors import TooLarge
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.platform import read_given_setting

_MEGABYTE = 2**20
_IDLE_BYTES = 300 * _MEGABYTE
"""What a worker holds before any row."""
_FEWEST_BYTES = 64 * _MEGABYTE
"""Any cluster that runs Python at all is taken to have this much for rows."""
_BYTES_A_VALUE = 24
_BYTES_A_ROW = 120
_BYTES_A_MARGIN = 48
_SPARKS_LEAST_OVERHEAD = 384 * _MEGABYTE


@dataclass(frozen=True)
class PythonMemory:
    """The memory that an executor allows its Python tasks."""

    setting: str
    """The name of Spark's setting that gives more."""
    size: float
    tasks: int
    """How many share it."""

    def require_room(self, rows: int, width: int, classes: int) -> None:
        """Refuse a draw that would get its executor killed. A smaller one would be another model than elsewhere."""
        fitting = count_fitting_rows(self.size / self.tasks, width, classes)
        if rows <= fitting:
            return
        needed = math.ceil(self.tasks * (_IDLE_BYTES + rows * _count_row_bytes(width, classes)) / _MEGABYTE)
        raise TooLarge(
            f"Each member would train on {rows:,} rows of {width:,} values, but a task of this cluster has memory for"
            f" {fitting:,}. Set {self.setting} to {needed}m or more, or set maxRows to {fitting} for a smaller model.",
            setting="maxRows",
            value=str(fitting),
        )


def choose_most_rows(width: int, classes: int) -> int:
    """The default cap on a member's rows. It follows from the table alone, so that a model is the same anywhere."""
    return min(count_fitting_rows(LIMITS.task_bytes, width, classes), LIMITS.member_values // width)


def count_fitting_rows(task_bytes: float, width: int, classes: int) -> int:
    return int(max(task_bytes - _IDLE_BYTES, _FEWEST_BYTES) / _count_row_bytes(width, classes))


def read_python_memory(spark: SparkSession, members: int) -> PythonMemory | None:
    """None where no setting limits it."""

    def read(name: str, default: str = "") -> str:
        return read_given_setting(spark, f"spark.{name}", default)

    tasks = max(int(int(read("executor.cores", "1")) // float(read("task.cpus", "1"))), 1)
    if read("executor.pyspark.memory"):  # Spark holds each worker to an equal share of this.
        return PythonMemory("spark.executor.pyspark.memory", _parse_size(read("executor.pyspark.memory")), tasks)
    if not read("master").startswith(("yarn", "k8s")):  # Only these end an executor that passes its overhead.
        return None
    if read("executor.memoryOverhead"):
        overhead = _parse_size(read("executor.memoryOverhead"))
    else:
        heap = _parse_size(read("executor.memory", "1g"))
        overhead = max(heap * float(read("executor.memoryOverheadFactor", "0.1")), _SPARKS_LEAST_OVERHEAD)
    return PythonMemory("spark.executor.memoryOverhead", overhead, min(tasks, members))


def _count_row_bytes(width: int, classes: int) -> int:
    return _BYTES_A_VALUE * width + _BYTES_A_ROW + _BYTES_A_MARGIN * classes


def _parse_size(size: str) -> float:
    """The bytes in a size as Spark writes it, where a bare number is in MiB."""
    number, unit = re.findall(r"(\d+)\s*([a-z]?)", size.lower())[0]
    return int(number) * 1024.0 ** "bkmgtp".index(unit or "m")
