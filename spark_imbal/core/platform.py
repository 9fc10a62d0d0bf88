"""All that differs between Spark's versions, and between a classic session and Spark Connect."""

import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import pyspark
from pyspark import errors
from pyspark.sql import DataFrame, SparkSession

Result = TypeVar("Result")

_FIRST_JAVA_WITHOUT_ARROW = 21
"""On PySpark 3.5 only (SPARK-44247)."""
_ERRORS_OF_VALUES = (
    errors.ArithmeticException,
    errors.ArrayIndexOutOfBoundsException,
    errors.DateTimeException,
    errors.NumberFormatException,
    errors.PythonException,
    errors.SparkRuntimeException,
    errors.SparkUpgradeException,
)


def is_connect(spark: SparkSession) -> bool:
    """Whether the session is a client of Spark Connect, which has no JVM and no SparkContext to call."""
    return type(spark).__module__.startswith("pyspark.sql.connect.")


def is_spark_3() -> bool:
    """PySpark 3.5 can neither collect a DataFrame as an Arrow table nor make one from such a table."""
    return pyspark.__version__.startswith("3.")


def read_setting(spark: SparkSession, name: str, default: str = "") -> str:
    """One of Spark's settings, or ``default`` where it is not set or the platform will not show it."""
    try:
        value = spark.conf.get(name)
    except Exception:
        # Each version raises its own error for a key without a value. Serverless platforms do for most other keys too.
        return default
    return value or default


def read_given_setting(spark: SparkSession, name: str, default: str = "") -> str:
    """``read_setting``, without Spark's own default. An unset one then raises no error, which would take 15 ms."""
    try:
        return spark.conf.get(name, None) or default
    except Exception:
        return default


def read_session_zone(spark: SparkSession) -> str:
    """The time zone in which the session tells times. A query gives it where the setting is hidden."""
    return read_setting(spark, "spark.sql.session.timeZone") or spark.sql("select current_timezone()").collect()[0][0]


def is_stored(df: DataFrame) -> bool:
    """Whether the table is known to be just columns of a fixed list of Parquet or ORC files. Connect shows no plans."""
    if is_connect(df.sparkSession):
        return False
    plan = df._jdf.queryExecution().analyzed()
    while _name_class(plan) in ("Project", "SubqueryAlias"):
        if not plan.outputSet().subsetOf(plan.child().outputSet()):
            return False  # It works out a column of its own.
        plan = plan.child()
    if _name_class(plan) != "LogicalRelation" or _name_class(plan.relation()) != "HadoopFsRelation":
        return False
    files = plan.relation()
    is_columnar = _name_class(files.fileFormat()) in ("ParquetFileFormat", "OrcFileFormat")
    # A Delta table or a catalog lists its files anew for each query, so two scans could see two versions.
    return is_columnar and _name_class(files.location()) == "InMemoryFileIndex"


def estimate_bytes(df: DataFrame) -> float:
    """The size of all that the table reads or of what it gives, whichever is more. Infinite where Spark cannot tell."""
    if is_connect(df.sparkSession):
        return math.inf
    try:
        plan = df._jdf.queryExecution().withCachedData()
        sources = plan.collectLeaves()
        read = sum(_read_size(sources.apply(place)) for place in range(sources.size()))
        return max(read, _read_size(plan))
    except Exception:  # A source may have no figures until its query is optimised, and says so in its own way.
        return math.inf


def _read_size(plan: Any) -> int:
    return int(str(plan.stats().sizeInBytes()))


def count_up_to(df: DataFrame, most: int) -> int:
    """For a classic session. Unlike ``count``, it takes one job and has no aggregation to compile."""
    return int(df.select().limit(most)._jdf.queryExecution().toRdd().count())


def _name_class(java_object: Any) -> str:
    return str(java_object.getClass().getSimpleName())


def is_task_failure(error: Exception) -> bool:
    """Whether a job failed on its rows, and was not cancelled. PySpark 3.5 says so only in words."""
    return isinstance(error, _ERRORS_OF_VALUES) or "aborted due to stage failure" in str(error)


def inherit_job_group(work: Callable[[], Result]) -> Callable[[], Result]:
    """``work`` for another thread, whose jobs end too when this thread's group or tag is cancelled."""
    if is_spark_3():
        return pyspark.inheritable_thread_target(work)
    return pyspark.inheritable_thread_target(SparkSession.active())(work)


def warn_if_unsupported(spark: SparkSession) -> None:
    """A warning and not a refusal, because a vendor's build of Spark may have mended the fault."""
    if not is_spark_3():
        return
    if fault := _find_fault_of_spark_3(spark):
        warnings.warn(fault, stacklevel=2)


@cache
def _find_fault_of_spark_3(spark: SparkSession) -> str | None:
    if is_connect(spark):
        return "Spark Connect is supported only with PySpark 4. Upgrade it, or use a classic session."
    java = spark._jvm.System.getProperty("java.specification.version")  # type: ignore[union-attr]
    if float(java) >= _FIRST_JAVA_WITHOUT_ARROW:
        return (
            f"PySpark 3.5 cannot use Arrow on Java {java} (SPARK-44247), so this will fail. Use Java 17, or PySpark 4."
        )
    return None
