"""An evaluation in plain words and in order of importance, for the report and the terminal alike."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spark_imbal.core.costs import Costs, _Matrix, price

if TYPE_CHECKING:
    from spark_imbal import Evaluation

MEANINGS = {
    "averagePrecision": "Precision, averaged over every recall. A random ranking gets the class's share of the rows.",
    "recall": "The share of positive rows that were alerted.",
    "precision": "The share of alerts that were right.",
    "cost": "The total cost of the decisions.",
    "savings": "The share saved of the cost of the best constant decision.",
    "amountShare": "The share of the positive rows' amount that was alerted.",
    "fMeasure": "The harmonic mean of precision and recall.",
    "mcc": "The correlation of the predicted and the actual class.",
    "areaUnderROC": "The chance that a positive row scores above a negative one.",
    "gMean": "The geometric mean of the classes' recalls.",
    "balancedAccuracy": "The mean of the classes' recalls.",
    "specificity": "The share of negative rows that were left alone.",
    "logLoss": "The error of the scores as probabilities. Lower is better.",
    "brier": "The squared error of the scores as probabilities. Lower is better.",
    "accuracy": "The share of all rows decided rightly. It says little of a rare class.",
    "errorRate": "The share of all rows decided wrongly.",
}
"""What matters most for a rare class comes first."""
LEADING = tuple(MEANINGS)[: list(MEANINGS).index("fMeasure")]
PERIOD_METRICS = (*LEADING, "precisionAtBudget", "recallAtBudget", "groupPrecisionAtBudget")


def in_order(metrics: Iterable[str]) -> list[str]:
    """The names of some metrics, with the most important first and unknown ones last."""
    names = list(metrics)
    return [name for name in MEANINGS if name in names] + [name for name in names if name not in MEANINGS]


def period_columns(table: pd.DataFrame) -> list[str]:
    """The few columns of a table of periods that are shown."""
    return [name for name in ("rows", "positives", "expected", *PERIOD_METRICS) if name in table]


def headline(evaluation: "Evaluation") -> str:
    """What became of the positive class or, among many classes, of the rarest."""
    support = evaluation.byClass["support"]
    if evaluation.positiveLabel is None:
        role = "rarest"
        place = evaluation.classes.index(support[support > 0].idxmin())
    else:
        role = "positive"
        place = evaluation.classes.index(evaluation.positiveLabel)
    rows = support.iloc[place]
    unit = "rows" if support.dtype.kind == "i" else "rows by weight"
    opening = (
        f"The {role} class, {evaluation.classes[place]!r}, has {format_amount(rows)} of the"
        f" {format_amount(support.sum())} {unit} ({percent(rows / support.sum())})."
    )
    if evaluation.confusion is None or not rows:
        return opening
    hits = evaluation.confusion.iat[place, place]
    alerts = evaluation.confusion.iloc[:, place].sum()
    if not alerts:
        return f"{opening} The model never predicted it."
    unknown = ""
    if evaluation._unlabelled.alerts:
        unknown = f" Another {evaluation._unlabelled.alerts:,} alerts have no label."
    return (
        f"{opening} The model caught {format_amount(hits)} of them ({percent(hits / rows)}) and missed"
        f" {format_amount(rows - hits)}. Of its {format_amount(alerts)} alerts, {format_amount(alerts - hits)}"
        f" ({percent(1 - hits / alerts)}) were false.{unknown}"
    )


def percent(share: float) -> str:
    """A share as text. A rare class is never shown as 0.0%, nor the rest as 100.0%."""
    edge = min(share, 1 - share)
    decimals = 1
    if 0 < edge < 0.001:
        decimals = 2 - math.ceil(math.log10(100 * edge))  # Two significant digits.
    return f"{share:.{decimals}%}"


def format_rate(value: float) -> str:
    """A share to three significant digits, so that a small one can be held against its limit."""
    if math.isnan(value):
        return "-"
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def format_amount(value: float) -> str:
    """A number of rows or a cost, which weights can make fractional."""
    if float(value).is_integer() or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:,.4g}"


def describe_costs(costs: Costs) -> list[str]:
    """A sentence for each cost."""
    if isinstance(costs, _Matrix):
        cells = [(actual, said, cost) for actual, row in costs.cells.items() for said, cost in row.items()]
        return [f"Predicting {said!r} for class {actual!r} costs {price(cost)}." for actual, said, cost in cells]
    outcomes = {"A false alarm": costs.falsePositive, "A miss": costs.falseNegative}
    right = {"A right alert": costs.truePositive, "A negative row that is left alone": costs.trueNegative}
    outcomes |= {name: cost for name, cost in right.items() if cost}
    return [f"{name} costs {price(cost)}." for name, cost in outcomes.items()]


def name_periods(numbers: Sequence[int]) -> str:
    """Such as "period 2" or "periods 1, 3 and 4". It is empty without any."""
    if not numbers:
        return ""
    if len(numbers) == 1:
        return f"period {numbers[0]}"
    return f"periods {', '.join(map(str, numbers[:-1]))} and {numbers[-1]}"
