"""What a budget of alerts catches, and the share of an amount that is caught."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import and_

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.settings import NAME
from spark_imbal.engine.selection import BUDGET, Budget, best_groups, group_key, priority_of, with_best_rows
from spark_imbal.evaluation.scored import Scored

_FIGURES = {
    "rows": {
        "alerts": "rowAlerts",
        "precision": "precisionAtBudget",
        "recall": "recallAtBudget",
        "amountShare": "amountShareAtBudget",
    },
    "groups": {
        "alerts": "groupAlerts",
        "precision": "groupPrecisionAtBudget",
        "recall": "groupRecallAtBudget",
        "amountShare": "groupAmountShareAtBudget",
    },
}
"""For each row and column of ``Evaluation.budget``, the name of that figure among the metrics."""
ALERT_COUNTS = [names["alerts"] for names in _FIGURES.values()]
"""Figures that are not metrics."""


def asked_for(
    alerts: int | None, per: Sequence[str] | None, group: str | None, value: str | None, amount: str | None
) -> tuple[Budget | None, str | None]:
    """The budget, and the column of amounts, from the arguments of ``evaluate``."""
    alerts, per, group, value = (
        setting.check(name, given) for (name, setting), given in zip(BUDGET.items(), (alerts, per, group, value))
    )
    if alerts is None and (per or group or value and amount):
        unused = "perCols" if per else "groupCol" if group else "valueCol"
        raise ImbalError(f"{unused} describes a budget of alerts, so it needs alerts too, such as alerts=100.")
    budget = None if alerts is None else Budget(alerts, per or [], group, value)
    return budget, value if amount is None else NAME.check("amountCol", amount)


def caught(scored: Scored, keys: Sequence[str] = ()) -> list[DataFrame]:
    """Tables of figures, each with a row for each value of the keys. Each such segment has a budget of its own."""
    if not scored.budget and not scored.has_amount:
        return []
    if scored.positive_index is None:
        raise ImbalError(
            f"Alerts and amounts are counted for one positive class, but there are {listed(scored.classes)}. Make a"
            " label and a score for one class against the rest."
        )
    positives = scored.weight * (scored.actual() == scored.positive_index).cast("double")
    terms = {"mass": scored.weight, "positives": positives}
    terms |= {"at_stake": positives * F.col("amount")} if scored.has_amount else {}
    rows, tables = scored.narrow.withColumns(terms), []
    if scored.has_amount and scored.prediction:
        share = _share("at_stake", scored.said() == scored.positive_index)
        tables.append(rows.groupBy(*keys).agg(share.alias("amountShare")))
    if budget := scored.budget:
        period = [F.col(name) for name in [*keys, *scored.period]]
        priority = priority_of(scored.scores()[0], F.col("worth") if budget.valueCol else None)
        ties = [F.col(name) for name in scored.ties]
        chosen = with_best_rows(rows, budget.alerts, period, priority, ties, "chosen")
        tables.append(chosen.groupBy(*keys).agg(*_figures("rows", scored.has_amount)))
        if budget.groupCol:
            # A group counts once, whatever its rows weigh, and is positive if any of them is.
            sums = [F.max((F.col(name) > 0).cast("double")).alias(name) for name in ("mass", "positives")]
            sums += [F.sum("at_stake").alias("at_stake")] * scored.has_amount
            group = group_key(rows, "member_of", priority, ties[0])
            groups = best_groups(rows, budget.alerts, period, group, priority, *sums)
            segment = [F.col(f"period{index}").alias(key) for index, key in enumerate(keys)]
            tables.append(groups.groupBy(*segment).agg(*_figures("groups", scored.has_amount)))
    return tables


def _sum_where(name: str, condition: Column) -> Column:
    return F.sum(F.when(condition, F.col(name)).otherwise(0.0))


def _ratio(top: Column, bottom: Column) -> Column:
    return F.when(bottom > 0, top / bottom).otherwise(float("nan"))


def _share(name: str, condition: Column) -> Column:
    return _ratio(_sum_where(name, condition), F.sum(name))


def _figures(unit: str, has_amount: bool) -> list[Column]:
    chosen = F.col("chosen")
    figures = {
        "alerts": F.count(F.when(chosen, 1)),
        "precision": _ratio(_sum_where("positives", chosen), _sum_where("mass", chosen)),
        "recall": _share("positives", chosen),
        **({"amountShare": _share("at_stake", chosen)} if has_amount else {}),
    }
    return [figure.alias(_FIGURES[unit][name]) for name, figure in figures.items()]


def joined(segments: DataFrame, tables: list[DataFrame], keys: Sequence[str]) -> DataFrame:
    """The segments with the metrics of ``caught``."""
    for table in tables:
        other = table.drop(*ALERT_COUNTS).withColumnsRenamed({key: f"own_{key}" for key in keys})
        same = reduce(and_, [F.col(key).eqNullSafe(F.col(f"own_{key}")) for key in keys], F.lit(True))
        segments = segments.join(other, same).drop(*[f"own_{key}" for key in keys])
    return segments


def budget_table(figures: Mapping[str, float]) -> pd.DataFrame | None:
    units = {
        unit: {heading: figures[name] for heading, name in names.items() if name in figures}
        for unit, names in _FIGURES.items()
        if names["alerts"] in figures
    }
    return pd.DataFrame.from_dict(units, "index").rename_axis("unit") if units else None
