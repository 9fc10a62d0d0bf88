"""The best rows or groups of each period. ``AlertBudget`` and the metrics at a budget both choose them here.

A window over a period would sort all its rows in one task. Spark's WindowGroupLimit does not prevent that: it applies
only where the other rows are filtered out, only up to a limit of 1,000, and still sends that many from every partition.

So a period's rows are dealt at random into shards. Each shard then holds nearly the same number of the best rows,
within the bounds of ``shard_bounds``. Its rows before the lower bound are in, those past the upper bound are out, and
only those in between meet in one task: some thousands for a budget of 100, and 4 million for one of 100 million.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.label_columns import is_tagged
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import column, require_columns, require_numeric
from spark_imbal.core.settings import NAME, NAMES, Setting, whole
from spark_imbal.engine.scoring import free_name
from spark_imbal.kernels.random.shards import shard_bounds

BUDGET = {
    "alerts": Setting(None, "How many rows, or groups, are alerts in each period. Required.", whole(1, 10**12)),
    "perCols": Setting(None, "The columns whose values make a period, such as a date. Default: one period.", NAMES),
    "groupCol": Setting(None, "Alert on whole groups, such as cards, each ranked by its best row in the period.", NAME),
    "valueCol": Setting(None, "Rank by the score times this column, such as an amount.", NAME),
}


@dataclass(frozen=True)
class Budget:
    alerts: int
    perCols: Sequence[str] = field(default_factory=list)
    groupCol: str | None = None
    valueCol: str | None = None

    def check(self, df: DataFrame) -> None:
        for role, names in (("perCols", self.perCols), ("groupCol", [self.groupCol] if self.groupCol else [])):
            require_columns(df, names, role)
            for name in names:
                require_comparable(df.schema[name], role)
        require_numeric(df, [self.valueCol], "valueCol")


def require_comparable(key: T.StructField, role: str) -> None:
    if not _is_comparable(key.dataType):
        raise ImbalError(
            f"Column {key.name!r} for {role} is {key.dataType.simpleString()}, which Spark cannot group by. Take a"
            " plain value out of it."
        )


def _is_comparable(kind: T.DataType) -> bool:
    if isinstance(kind, T.StructType):
        return all(_is_comparable(each.dataType) for each in kind)
    if isinstance(kind, T.ArrayType):
        return _is_comparable(kind.elementType)
    return kind.typeName() not in ("map", "variant")


def priority_of(score: Column, value: Column | None) -> Column:
    """What rows are ranked by. It is null for a row that cannot be ranked, since Spark would put NaN first."""
    return F.nanvl(score if value is None else score * value.cast("double"), F.lit(None).cast("double"))


def tie_breakers(df: DataFrame, prediction: str | None) -> list[Column]:
    """Two hashes that order rows of equal priority: of the table's own columns, and then of what models added.

    Adding or replacing a decision therefore does not change which of the user's rows are chosen.
    """
    fields = [each for each in df.schema if each.name != prediction]
    require_columns(df, [each.name for each in fields], "breaking ties")
    is_output = [is_tagged(each) or each.name == "prediction" for each in fields]
    return [_content([each for each, flag in zip(fields, is_output) if flag == side]) for side in (False, True)]


def _content(fields: list[T.StructField]) -> Column:
    """``xxhash64`` alone skips nulls, misses where a nested array ends, and rejects maps."""
    parts = [F.lit(0)]
    for each in fields:
        value, kind = column(each.name), each.dataType
        is_flat = isinstance(kind, (T.AtomicType, VectorUDT)) and _is_comparable(kind)
        parts += [value.isNull() if is_flat else F.to_json(F.struct(value.alias("value")))]
        parts += [value] * _is_comparable(kind)
    return F.xxhash64(*parts)


def group_key(df: DataFrame, group: str, priority: Column, tie: Column) -> Column:
    """What the rows of one group share. A row without a group is one of its own, with its exact copies."""
    value = column(group)
    if isinstance(df.schema[group].dataType, (T.FloatType, T.DoubleType)):
        value = F.when(~F.isnan(value), value)
    return F.struct(value.alias("value"), F.when(value.isNull(), F.xxhash64(tie, priority)).alias("alone"))


def with_best_rows(
    df: DataFrame, alerts: int, period: Sequence[Column], priority: Column, ties: Sequence[Column], chosen: str
) -> DataFrame:
    """Add the boolean column ``chosen``, true in exactly the best ``alerts`` rows of each period that have a priority.

    Rows that are equal in ``priority`` and ``ties`` must be interchangeable. The table is read once.
    """
    order = [free_name(df, f"{chosen}_order{index}") for index in range(1 + len(ties))]
    shard, place = free_name(df, f"{chosen}_shard"), free_name(df, f"{chosen}_place")
    shards = LIMITS.budget_shards
    fewest, most = shard_bounds(alerts, shards)

    def place_within(part: Column) -> Column:
        return F.row_number().over(Window.partitionBy(*period, part).orderBy(*map(F.desc, order)))

    # Dealt by position, so that identical rows spread too; sorted first, so that a retried task deals them the same.
    rows = df.withColumns(dict(zip(order, [priority, *ties]))).sortWithinPartitions(*order[::-1], *period)
    rows = rows.withColumn(shard, F.pmod(F.xxhash64(F.monotonically_increasing_id()), F.lit(shards)))
    rows = rows.withColumn(place, place_within(F.col(shard)))
    is_sure, is_open = F.col(place) <= fewest, F.col(place).between(fewest + 1, most)
    wins = is_open & (place_within(F.when(~is_open, F.col(shard))) <= alerts - fewest * shards)
    return rows.withColumn(chosen, F.col(order[0]).isNotNull() & (is_sure | wins)).drop(*order, shard, place)


def best_groups(
    df: DataFrame, alerts: int, period: Sequence[Column], group: Column, priority: Column, *sums: Column
) -> DataFrame:
    """A row for each period and group: ``period0``, ``period1``, ..., ``group``, the aggregates and ``chosen``."""
    names = [f"period{index}" for index in range(len(period))]
    groups = df.groupBy(*[part.alias(name) for part, name in zip(period, names)], group.alias("group")).agg(
        F.max(priority).alias("priority"), F.min(F.xxhash64(group)).alias("tie"), *sums
    )
    return with_best_rows(groups, alerts, [F.col(name) for name in names], F.col("priority"), [F.col("tie")], "chosen")


def with_best_groups(
    df: DataFrame, alerts: int, period: Sequence[Column], group: Column, priority: Column, chosen: str
) -> DataFrame:
    """Add ``chosen``, true in every row of the best ``alerts`` groups of each period. The table is read twice."""
    own, best = free_name(df, f"{chosen}_own"), free_name(df, f"{chosen}_best")
    names = [f"period{index}" for index in range(len(period))]
    # Structs, unlike their fields, are equal where both hold null.
    keys = (
        best_groups(df, alerts, period, group, priority).where("chosen").select(F.struct(*names, "group").alias(best))
    )
    rows = df.withColumn(own, F.struct(*[part.alias(name) for part, name in zip(period, names)], group.alias("group")))
    joined = rows.join(keys, F.col(own) == F.col(best), "left")
    return joined.withColumn(chosen, F.col(best).isNotNull()).drop(own, best)
