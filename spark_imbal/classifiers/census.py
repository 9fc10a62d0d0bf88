"""Counting a table's weights, in a form that does not depend on their scale, and the rows that a sampler made."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark.sql import functions as F

from spark_imbal.core.cost_columns import count_amounts, is_amount
from spark_imbal.core.costs import amounts_error
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.held import Held
from spark_imbal.core.schema import column
from spark_imbal.engine.made_rows import MADE
from spark_imbal.engine.table import Table
from spark_imbal.kernels.arrays import flags
from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.weights import Census

_LIGHTEST_CLASS = 1e-30
"""Of the mean weight. Single precision ends a little further on."""


@dataclass(frozen=True)
class CountedRows:
    """A table's census, and what tells of each labelled row: Columns, or arrays if the table is held."""

    census: Census
    weight: Any = None
    """Each row's weight over the mean weight. Single precision rounds away what scaling them had added."""
    is_made: Any = None


def count_rows(table: Table, weight_name: str | None) -> CountedRows:
    """One pass, which also checks the weights. A table without weights or made rows needs none."""
    if weight_name is None and MADE not in table.names:
        return CountedRows(Census.of_sizes(table.sizes))
    weight, is_made = _read_weights_and_flags(table, weight_name)
    totals = _sum_by_class(table, weight, is_made)
    if weight_name is not None and totals["usable"].sum() < table.rows:
        raise amounts_error(weight_name, table.rows - int(totals["usable"].sum()))
    # Where a sampler put made rows in the place of a whole class, no parent is left for them to give away.
    has_parents = totals["real_rows"] > 0
    mean = float(_round_sums(totals["weights"]).sum() / table.rows)
    census = Census(
        rows=table.sizes,
        weights=_round_to_single(_round_sums(totals["weights"]) / mean),
        real_rows=np.where(has_parents, totals["real_rows"], table.sizes).astype(np.int64),
        real_weights=_round_to_single(_round_sums(np.where(has_parents, totals["real"], totals["weights"])) / mean),
        lightest=float(_round_to_single(totals["lightest"].min() / mean)),
    )
    if census.mean_weights.min() < _LIGHTEST_CLASS:
        raise ImbalError(
            f"In column {weight_name!r}, class {table.classes[census.mean_weights.argmin()]!r} weighs next to nothing:"
            f" under {_LIGHTEST_CLASS:g} of the mean weight. Check the weights, or leave out that class's rows."
        )
    if isinstance(table.labelled, Held):
        weight = (weight / mean).astype(np.float32)
        is_made = is_made & has_parents[table.labelled.read("cohort").to_numpy()]
    else:
        weight = (weight / mean).cast("float")
        is_made = is_made & F.col("cohort").isin(np.flatnonzero(has_parents).tolist())
    if not weight_name:
        weight = None
    if not census.has_made_rows:
        is_made = None
    return CountedRows(census, weight, is_made)


def _read_weights_and_flags(table: Table, weight_name: str | None) -> tuple[Any, Any]:
    rows = table.labelled
    weight = table.names[weight_name] if weight_name else None
    made = table.names.get(MADE)
    if isinstance(rows, Held):
        weights = rows.read_numbers(weight) if weight else np.ones(table.rows)
        is_made = flags(rows.read(made)) if made else np.zeros(table.rows, dtype=bool)
        return weights, is_made
    weight_column = column(weight).cast("double") if weight else F.lit(1.0)
    made_column = column(made) if made else F.lit(False)
    return weight_column, made_column


def _sum_held_class(weights: np.ndarray, is_made: np.ndarray) -> dict[str, float]:
    with np.errstate(over="ignore", invalid="ignore"):  # Such weights are refused once they are counted.
        return {
            "weights": weights.sum(),
            "real": weights[~is_made].sum(),
            "real_rows": (~is_made).sum(),
            "lightest": weights.min(),
            "usable": count_amounts(weights),
        }


def _sum_by_class(table: Table, weight: Any, is_made: Any) -> dict[str, np.ndarray]:
    sums = {
        "weights": "sum(weight)",
        "real": "sum(if(made, 0, weight))",
        "real_rows": "count_if(not made)",
        "lightest": "min(weight)",
        "usable": f"count_if({is_amount('weight')})",
    }
    rows = table.labelled
    by_class: list[Any]
    if isinstance(rows, Held):
        by_class = [_sum_held_class(weight[own], is_made[own]) for _, own in by_value(rows.read("cohort").to_numpy())]
    else:
        rows = rows.select("cohort", weight.alias("weight"), is_made.alias("made"))
        by_class = rows.groupBy("cohort").agg(*[F.expr(sql).alias(name) for name, sql in sums.items()]).collect()
        by_class.sort(key=lambda row: row["cohort"])
    return {name: np.array([row[name] for row in by_class], dtype=np.float64) for name in sums}


def _round_sums(sums: np.ndarray) -> np.ndarray:
    """Without the last digits, which depend on the order of the rows."""
    return np.array([float(f"{total:.10e}") for total in sums])


def _round_to_single(values: np.ndarray) -> np.ndarray:
    return np.asarray(values, np.float32).astype(np.float64)
