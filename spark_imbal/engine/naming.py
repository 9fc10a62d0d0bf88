"""The names that a user's columns have inside the engine: their own, wherever that is safe.

Spark's optimiser rewrites each condition that it knows for every combination of renamed columns (SPARK-33152). So
renaming thirty columns above a condition on all of them, such as ``dropna``, would exhaust the driver.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from pyspark.sql import Column, DataFrame

from spark_imbal.core.held import Held
from spark_imbal.core.schema import column, sql_for_column

PREFIX = "imbal_"
ENGINE_NAMES = "cohort content copy count first key neighbor parent part rival run times".split()  # noqa: SIM905
"""The columns that the engine adds beside the user's, other than those that start with ``PREFIX``."""

_MANY = 100
_UNSAFE = re.compile(rf"|.*[.`*$].*|{PREFIX}.*|{'|'.join(ENGINE_NAMES)}", re.IGNORECASE | re.DOTALL)
"""A name that is empty, has a character that means something to Spark, or could be one of the engine's."""


def inner_names(names: Sequence[str]) -> list[str]:
    """What these columns are called inside the engine."""
    uses = Counter(name.lower() for name in names)
    inner = list(names)
    for index, name in enumerate(names):
        if _UNSAFE.fullmatch(name) or uses[name.lower()] > 1:
            inner[index] = f"{PREFIX}{index}"
    return inner


def rename_columns(df: DataFrame, names: Sequence[str]) -> DataFrame:
    """``toDF``, but a column whose name stays is left alone."""
    old = df.columns
    if old == list(names):
        return df
    # Columns that share a name cannot be selected by it.
    if isinstance(df, Held) or len({name.lower() for name in old}) < len(old):
        return df.toDF(*names)
    return df.select(*map(_rename_column, old, names))


def _rename_column(was: str, now: str) -> Column:
    return column(was) if was == now else column(was).alias(now)


def pick_columns(df: DataFrame, names: Iterable[str], *expressions: str) -> DataFrame:
    """Columns by their inner names, and then SQL expressions. For a held table, those can only be names too."""
    names = list(names)
    if isinstance(df, Held):
        return df.keep([*names, *expressions])
    if len(names) > _MANY:
        # Each name is a call to the JVM and a run of its parser, so it is quicker to name the few that are left out.
        own = df.columns
        wanted = set(names)
        others = [name for name in own if name not in wanted]
        is_in_order = [name for name in own if name in wanted] == names
        added = {expression.rpartition(" as ")[2] for expression in expressions}
        if len(others) < _MANY and is_in_order and added.isdisjoint(own):
            return df.selectExpr("*", *expressions).drop(*others)
    return df.selectExpr(*map(sql_for_column, names), *expressions)
