"""Types that Spark cannot send through Arrow, and others that hold the same values."""

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.schema import column


def portable(kind: T.DataType) -> T.DataType:
    """A type that ``kind`` can be cast to and back from without loss."""
    if isinstance(kind, T.StructType):
        repeats = len({name.lower() for name in kind.names}) < len(kind)
        return T.StructType(
            [
                T.StructField(
                    f"field{place}" if repeats else each.name, portable(each.dataType), each.nullable, each.metadata
                )
                for place, each in enumerate(kind)
            ]
        )
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(portable(kind.elementType), kind.containsNull)
    if isinstance(kind, T.MapType):
        return T.MapType(portable(kind.keyType), portable(kind.valueType), kind.valueContainsNull)
    return T.LongType() if isinstance(kind, T.YearMonthIntervalType) else kind


def cast_to(df: DataFrame, kinds: dict[str, T.DataType]) -> DataFrame:
    return df.withColumns({name: column(name).cast(kind) for name, kind in kinds.items()}) if kinds else df
