"""The pairs of Spark and its surroundings that are known not to work."""

import warnings
from functools import cache

import pyspark
from pyspark.sql import SparkSession


def warn_if_unsupported(spark: SparkSession) -> None:
    """A warning and not a refusal, because a vendor's build of Spark may have mended the fault."""
    if pyspark.__version__.startswith("3.") and (fault := _fault_of_spark_3(spark)):
        warnings.warn(fault, stacklevel=2)


@cache
def _fault_of_spark_3(spark: SparkSession) -> str | None:
    if "connect" in type(spark).__module__:
        return "Spark Connect is supported only with PySpark 4. Upgrade it, or use a classic session."
    java = spark._jvm.System.getProperty("java.specification.version")  # type: ignore[union-attr]
    if float(java) >= 21:
        return (
            f"PySpark 3.5 cannot use Arrow on Java {java} (SPARK-44247), so this will fail. Use Java 17, or PySpark 4."
        )
    return None
