"""Costs and weights as columns of a DataFrame."""

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.costs import Cost, amounts_error
from spark_imbal.core.held import Held
from spark_imbal.core.schema import column, require_numeric, sql_for_column

_LARGEST_AMOUNT = 1.7e308
"""Just below the largest double. Spark takes NaN to be above every number, so one range excludes it and infinity."""


def cost_value(cost: Cost) -> Column:
    """A cost as a double, whether it is a number or the name of a column."""
    if isinstance(cost, str):
        return column(cost).cast("double")
    return F.lit(cost)


def decision_costs(grid: list[list[Cost]], actual: Column) -> list[Column]:
    """For each class that could be predicted, what that would cost on a row whose class has the index ``actual``."""
    return [F.array(*[cost_value(row[said]) for row in grid])[actual] for said in range(len(grid))]


def is_amount(name: str) -> str:
    """SQL for whether a column, given as SQL, is finite and not negative."""
    return f"double({name}) between 0 and {_LARGEST_AMOUNT}d"


def count_amounts(values: np.ndarray) -> int:
    """How many of these ``is_amount`` holds for."""
    return int(((values >= 0) & (values <= _LARGEST_AMOUNT)).sum())


def require_amounts(df: DataFrame, names: list[str], role: str) -> None:
    """Check columns of costs or weights in one narrow pass."""
    if not names:
        return
    require_numeric(df, names, role)
    if isinstance(df, Held):
        faults = [df.count() - count_amounts(df.read_numbers(name)) for name in names]
    else:
        counts = [f"count(1) - count_if({is_amount(sql_for_column(name))})" for name in names]
        faults = list(df.selectExpr(*counts).collect()[0])
    for name, rows in zip(names, faults, strict=True):
        if rows:
            raise amounts_error(name, rows)


def guard_amounts(df: DataFrame, names: list[str], role: str, result: Column) -> Column:
    """``result``, once the amounts are checked: a table's at once, and a stream's as each row arrives."""
    if not names or not df.isStreaming:
        require_amounts(df, names, role)
        return result
    require_numeric(df, names, role)
    for name in names:
        refusal = F.raise_error(
            f"Column {name!r} is negative, null, NaN or infinite in a row of the stream, but {role} must be finite and"
            " non-negative. Fill or filter such rows before this stage."
        )
        result = F.when(cost_value(name).between(0, _LARGEST_AMOUNT), result).otherwise(refusal)
    return result
