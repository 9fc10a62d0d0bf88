"""Splits and folds that keep each class's share, each group whole, or time in order."""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.label_columns import class_counts, class_index, label_value
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import column, is_plain_type, quoted, require_columns, require_free
from spark_imbal.core.settings import SEED, Rule, is_number, whole
from spark_imbal.engine import frames
from spark_imbal.engine.blocks import solve
from spark_imbal.engine.draws import allocated_value
from spark_imbal.engine.keys import keyed
from spark_imbal.engine.naming import picked, renamed
from spark_imbal.engine.scoring import free_name
from spark_imbal.engine.table import Table
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.random.boundaries import find_boundaries
from spark_imbal.kernels.random.hashing import POSITIONS
from spark_imbal.kernels.random.quotas import dealt

FOLDS = whole(2, 1_000)
_WEIGHTS = Rule(
    "Sequence[float]",
    "a list of two or more positive numbers",
    lambda value: (
        isinstance(value, Sequence) and len(value) > 1 and all(is_number(each) and each > 0 for each in value)
    ),
    list,
)


def stratified_split(
    df: DataFrame,
    weights: Sequence[float],
    labelCol: str = "label",
    seed: int = 0,
    groupCol: str | None = None,
    idCol: str | None = None,
) -> list[DataFrame]:
    """Disjoint parts in which every class has exactly its share of rows, to the nearest row.

    With ``groupCol``, whole groups are dealt out, so the shares are close but not exact.

    Examples
    --------
    >>> train, test = stratified_split(loans, [0.8, 0.2], labelCol="status", seed=7)  # doctest: +SKIP
    """
    weights = _WEIGHTS.check("weights", weights)
    require_columns(df, [labelCol], "labelCol")
    name = free_name(df, "part")
    parts = _with_parts(df, weights, name, labelCol, seed, groupCol, idCol)
    return [parts.where(column(name) == index).drop(name) for index in range(len(weights))]


def stratified_folds(
    df: DataFrame,
    numFolds: int = 5,
    labelCol: str = "label",
    foldCol: str = "fold",
    seed: int = 0,
    groupCol: str | None = None,
    idCol: str | None = None,
) -> DataFrame:
    """The table with a fold number from 0, which ``CrossValidator`` takes as its ``foldCol``.

    Examples
    --------
    >>> stratified_folds(loans, 5, labelCol="status", groupCol="customer")  # doctest: +SKIP
    """
    require_columns(df, [labelCol], "labelCol")
    require_free(df, {"foldCol": foldCol})
    return _with_parts(df, [1] * FOLDS.check("numFolds", numFolds), foldCol, labelCol, seed, groupCol, idCol)


def _with_parts(
    df: DataFrame, weights: list[float], name: str, label: str, seed: int, group: str | None, key: str | None
) -> DataFrame:
    seed = SEED.check("seed", seed)
    if group is None:
        table = Table(df, label)
        return renamed(_dealt_out(table, weights, seed, key, table.classes, "rows"), [*df.columns, name])
    require_columns(df, [group], "groupCol")
    if not is_plain_type(df.schema[group].dataType):
        raise ImbalError(f"Column {group!r} is {df.schema[group].dataType.simpleString()}, so it cannot name groups.")
    counts = class_counts(df, label)
    if missing := df.where(column(group).isNull()).count():
        raise ImbalError(f"Column {group!r} for groupCol is null in {missing:,} rows. Give each of them a group.")
    # A group stands for its rarest class, among groups with about as many rows of it.
    by_rarity = sorted(counts, key=lambda each: counts[each])
    tallies = df.groupBy(
        column(group).alias("name"), class_index(label_value(df, label), by_rarity).alias("rarity")
    ).count()
    groups = tallies.groupBy("name").agg(
        F.expr("min(rarity) as rarity"), F.expr("floor(2 * log2(min_by(count, rarity))) as scale")
    )
    with frames.cached(groups):
        table = Table(groups, "rarity", ["scale"], least_classes=1)
        labels = [by_rarity[rarity] for rarity in table.classes]
        own = free_name(df, f"{name}_group")
        parts = _dealt_out(table, weights, seed, "name", labels, "groups").select("name", "part").toDF(own, name)
    return df.join(parts, column(group) == column(own)).drop(own)


def _dealt_out(table: Table, weights: list[float], seed: int, key: str | None, labels: list, unit: str) -> DataFrame:
    counts = np.vstack([dealt(table.sizes[table.cohorts_of([index])], weights) for index in range(len(labels))])
    for index, label in enumerate(labels):
        if not counts[table.class_of == index].sum(axis=0).all():
            size = table.sizes[table.class_of == index].sum()
            warnings.warn(f"Class {label!r} has only {size} {unit}, so some part gets none of it.", stacklevel=4)
    with keyed(table, seed, "split", key) as rows:
        part = allocated_value(rows, [(range(len(weights)), each) for each in counts.tolist()])
        return picked(rows.frame, table.columns, f"int({part}) as part")


def time_split(df: DataFrame, weights: Sequence[float], timeCol: str) -> list[DataFrame]:
    """Parts in order of time, earliest first. Rows of the same time stay together."""
    time = _time_value(df, timeCol)
    rows, known, first = df.agg(F.count(F.lit(1)), F.count(time), F.min(time)).collect()[0]
    if known < rows or not rows:
        raise ImbalError(f"Column {timeCol!r} is null, or not a date or time, in {rows - known:,} of {rows:,} rows.")

    def places(chunk: pa.Table) -> Block:
        # The time at a rank is the same however its ties are broken.
        return {"place": chunk[0].to_numpy() + 1j * np.random.default_rng().integers(POSITIONS, size=len(chunk))}

    ranks = np.cumsum(dealt([rows], _WEIGHTS.check("weights", weights))[0])[:-1]
    search = partial(find_boundaries, place=lambda block: block["place"], ranks=ranks, rows=rows)
    starts = [
        first,
        *solve(df.select(time.alias("time")), places, search, rows <= LIMITS.driver_rows).real.tolist(),
        np.inf,
    ]
    if len(set(starts)) < len(starts):
        raise ImbalError(f"Column {timeCol!r} has too few distinct times to give {len(weights)} parts of these sizes.")
    return [df.where((time >= start) & (time < end)) for start, end in zip(starts, starts[1:])]


def _time_value(df: DataFrame, name: str) -> Column:
    require_columns(df, [name], "timeCol")
    kind = df.schema[name].dataType
    if isinstance(kind, T.NumericType):
        return F.nanvl(column(name).cast("double"), F.lit(None))
    if not is_plain_type(kind) or isinstance(kind, T.BooleanType):
        raise ImbalError(
            f"Column {name!r} for timeCol must be a date, a time or a number, but is {kind.simpleString()}."
        )
    return F.expr(f"double(unix_micros(try_cast({quoted(name)} as timestamp)))")
