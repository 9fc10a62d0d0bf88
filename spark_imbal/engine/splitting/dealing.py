"""Dealing rows or whole groups to parts at random, so that each part gets its share of every class."""

import warnings
from collections.abc import Sequence

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.collations import hashable
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.held import Held
from spark_imbal.core.label_columns import class_counts, class_index, label_value, number_labels
from spark_imbal.core.labels import Label
from spark_imbal.core.schema import column
from spark_imbal.engine.draws import with_allocation
from spark_imbal.engine.frames import keep_cached
from spark_imbal.engine.keys import assign_keys
from spark_imbal.engine.naming import pick_columns, rename_columns
from spark_imbal.engine.scoring import free_name
from spark_imbal.engine.table import Table
from spark_imbal.kernels.random.quotas import deal_out, fill_empty_parts
from spark_imbal.kernels.random.row_hashes import hash_rows

_USERS_FRAME = 6
"""How far up the stack the caller of a public split is, for warnings."""


def deal_rows(table: Table, weights: Sequence[float], seed: int, id_name: str | None, name: str) -> DataFrame:
    """The table with each row's part in the column ``name``."""
    quotas = _share_out(table, weights, table.classes, "rows")
    return rename_columns(_draw_parts(table, quotas, seed, id_name), [*table.source.columns, name])


def deal_groups(df: DataFrame, label: str, group: str, weights: Sequence[float], seed: int, name: str) -> DataFrame:
    """The table with the part of each row's group in the column ``name``.

    A group stands for its rarest class, and is dealt among the groups that have about as many rows of that class.
    """
    counts = class_counts(df, label)
    missing = df.read(group).null_count if isinstance(df, Held) else df.where(column(group).isNull()).count()
    if missing:
        raise ImbalError(f"Column {group!r} for groupCol is null in {missing:,} rows. Give each of them a group.")
    by_rarity = sorted(counts, key=lambda each: counts[each])
    with keep_cached(_list_groups(df, label, group, by_rarity)) as groups:
        table = Table(groups, "rarity", ["scale"], least_classes=1)
        quotas = _share_out(table, weights, [by_rarity[each] for each in table.classes], "groups")
        parts = _draw_parts(table, quotas, seed, "name")
    if isinstance(df, Held) and isinstance(parts, Held):
        return df.with_column(name, parts.read("part").take(_number_held_groups(df, group)))
    joined_on = free_name(df, f"{name}_group")
    parts = parts.select("name", "part").toDF(joined_on, name)
    return df.join(parts, hashable(df, group) == column(joined_on)).drop(joined_on)


def _list_groups(df: DataFrame, label: str, group: str, by_rarity: list[Label]) -> DataFrame:
    """Each group's ``name``, the ``rarity`` of its rarest class, and the ``scale`` of its rows of that class.

    Groups of one scale differ in size by less than the square root of 2.
    """
    if isinstance(df, Held):
        return _list_held_groups(df, group, number_labels(df, label, by_rarity))
    rarity = class_index(label_value(df, label, known=by_rarity), by_rarity)
    tallies = df.groupBy(hashable(df, group).alias("name"), rarity.alias("rarity")).count()
    scale = F.expr("floor(2 * log2(min_by(count, rarity))) as scale")
    return tallies.groupBy("name").agg(F.expr("min(rarity) as rarity"), scale)


def _list_held_groups(held: Held, group: str, rarities: np.ndarray) -> Held:
    numbers = _number_held_groups(held, group)
    order = np.lexsort([rarities, numbers])
    _, starts = np.unique(numbers[order], return_index=True)
    rarest = order[starts]
    sizes = np.bincount(numbers, rarities == rarities[rarest][numbers])
    groups = held.keep([group]).toDF("name").take(rarest).with_column("rarity", rarities[rarest])
    # As Spark takes log2, so that a power of 2 falls on the same side.
    return groups.with_column("scale", np.floor(2 * (np.log(sizes) / np.log(2))).astype(np.int64))


def _number_held_groups(held: Held, group: str) -> np.ndarray:
    """By their hashes, for which both zeros are one value, as they are for Spark."""
    _, numbers = np.unique(hash_rows([held.read(group)], held.count()), return_inverse=True)
    return numbers


def _share_out(table: Table, weights: Sequence[float], labels: list[Label], unit: str) -> np.ndarray:
    """How many of each cohort go to each part. ``labels`` and ``unit`` name the classes and the rows in warnings."""
    by_class = [deal_out(table.sizes[table.cohorts_of([index])], weights) for index in range(len(labels))]
    quotas = fill_empty_parts(np.vstack(by_class), weights)
    if not quotas.sum(axis=0).all():
        message = f"There are only {table.rows} {unit} for {len(weights)} parts, so some are empty."
        warnings.warn(message, stacklevel=_USERS_FRAME)
    for index, label in enumerate(labels):
        by_part = quotas[table.class_of == index].sum(axis=0)
        if not by_part.all():
            message = f"Class {label!r} has only {by_part.sum()} {unit}, so some part gets none of it."
            warnings.warn(message, stacklevel=_USERS_FRAME)
    return quotas


def _draw_parts(table: Table, quotas: np.ndarray, seed: int, id_name: str | None) -> DataFrame:
    """The table's rows under their inner names, and then ``part``."""
    numbers = range(quotas.shape[1])
    with assign_keys(table, seed, "split", id_name) as rows:
        dealt = with_allocation(rows, [(numbers, of_cohort) for of_cohort in quotas.tolist()], "part")
    if isinstance(dealt, Held):
        return dealt.keep([*table.columns, "part"])
    return pick_columns(dealt, table.columns, "int(part) as part")
