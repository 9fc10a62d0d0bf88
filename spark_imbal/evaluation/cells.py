"""The sums of a narrow table for each *cell*, which is a pair of an actual and a predicted class."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from spark_imbal.core.cost_columns import is_amount
from spark_imbal.core.costs import Cost
from spark_imbal.core.held import Held
from spark_imbal.core.labels import Label
from spark_imbal.core.limits import LIMITS
from spark_imbal.evaluation.classes import find_place
from spark_imbal.evaluation.narrow import NarrowTable, ScoreColumns

Cell = Mapping[str, Any]


def sum_cells(table: NarrowTable) -> list[Cell]:
    """Run the pass. It stops one cell past the limit."""
    keys = ["label", "said"] if table.columns.prediction else ["label"]
    if isinstance(table.rows, Held):
        return _sum_held(table, table.rows, keys)
    found = table.rows.groupBy(keys).agg(*map(F.expr, _list_sums(table))).limit(LIMITS.confusion_cells + 1).collect()
    return [row.asDict() for row in found]


def _list_sums(table: NarrowTable) -> list[str]:
    columns = table.columns
    weight = "weight" if columns.weight else "1d"
    sums = ["count(1) as rows", f"min({weight}) as lightest", f"max({weight}) as heaviest"]
    sums += [f"max({name}) as {name}_most" for name in columns.cost_names.values()]
    terms = {"mass": weight} | {name: f"{weight} * {name}" for name in columns.cost_names.values()}
    for name, term in terms.items():
        sums += [f"sum({term}) as {name}_sum", f"sum(({term}) * ({term})) as {name}_squares"]
    sums += [f"count(1) - count_if({is_amount(name)}) as {name}_faults" for name in columns.amounts]
    if columns.score:
        sums += _list_score_sums(table.is_vector)
    return sums + table.indexed.sums


def _list_score_sums(is_vector: bool) -> list[str]:
    least = most = "score"
    sums = []
    if is_vector:
        least = "array_min(score)"
        most = "array_max(score)"
        sums += ["min(size(score)) as narrowest", "max(size(score)) as widest"]
    # NaN is above every number in Spark, so the upper bound catches it along with infinity.
    sums.append(f"count(1) - count_if({least} >= -1.7e308d and {most} <= 1.7e308d) as score_faults")
    return [*sums, f"min({least}) as least", f"max({most}) as most"]


def _sum_held(table: NarrowTable, rows: Held, keys: list[str]) -> list[Cell]:
    """The same sums of held rows."""
    columns = table.columns
    ones = np.ones(rows.count(), dtype=np.int64)
    weight = rows.read_numbers("weight") if columns.weight else ones.astype(float)
    costs = {name: rows.read_numbers(name) for name in columns.cost_names.values()}
    sums = {"rows": ("sum", ones), "lightest": ("min", weight), "heaviest": ("max", weight)}
    sums |= {f"{name}_most": ("max", cost) for name, cost in costs.items()}
    for name, term in ({"mass": weight} | {name: weight * cost for name, cost in costs.items()}).items():
        sums |= {f"{name}_sum": ("sum", term), f"{name}_squares": ("sum", term * term)}
    for name in columns.amounts:
        amount = rows.read_numbers(name)
        sums[f"{name}_faults"] = ("sum", ~np.isfinite(amount) | (amount < 0))
    if columns.score:
        scores = np.atleast_2d(table.read_held_scores())
        sums |= {"narrowest": ("min", ones * len(scores)), "widest": ("max", ones * len(scores))}
        sums |= {"least": ("min", scores.min(axis=0)), "most": ("max", scores.max(axis=0))}
        sums["score_faults"] = ("sum", ~np.isfinite(scores).all(axis=0))

    terms = pa.table({key: rows.read(key) for key in keys} | {name: term for name, (_, term) in sums.items()})
    summed = terms.group_by(keys, use_threads=False).aggregate([(name, how) for name, (how, _) in sums.items()])
    named = summed.select([*keys, *[f"{name}_{how}" for name, (how, _) in sums.items()]]).rename_columns([*keys, *sums])
    return list(named.slice(0, LIMITS.confusion_cells + 1).to_pylist())


def add_cells(
    columns: ScoreColumns,
    cells: list[Cell],
    classes: list[Label],
    predicted: dict[Label, int],
    grid: list[list[Cost]] | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ``confusion``, the ``constant_costs`` and the ``cost_sums`` of a ``Scored``."""
    places = {label: find_place(label, classes) for label in {cell["label"] for cell in cells}}
    confusion = np.zeros((len(classes), len(classes)))
    constant_costs = np.zeros(len(classes))
    cost_sums = np.zeros(2)
    for cell in cells:
        actual = places[cell["label"]]
        said = predicted[cell["said"]] if columns.prediction else actual
        confusion[actual, said] += cell["mass_sum"]
        if grid:
            by_decision = np.array([_sum_cost(columns, cell, cost) for cost in grid[actual]])
            constant_costs += by_decision[:, 0]
            cost_sums += by_decision[said]
    return confusion, constant_costs, cost_sums


def _sum_cost(columns: ScoreColumns, cell: Cell, cost: Cost) -> tuple[float, float]:
    """The weighted sum of one cost over a cell's rows, and the sum of its squares."""
    if isinstance(cost, str):
        inner = columns.cost_names[cost]
        return cell[f"{inner}_sum"], cell[f"{inner}_squares"]
    return cost * cell["mass_sum"], cost**2 * cell["mass_squares"]
