"""What a budget of alerts catches, and the share of an amount that is caught."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.settings import NAME
from spark_imbal.engine.cooldown import with_group_ranks
from spark_imbal.engine.selection import BUDGET, Budget, Cooldown, choose_groups, group_key, priority_of, with_best_rows
from spark_imbal.engine.ties import with_tie_key
from spark_imbal.evaluation.scored import Scored
from spark_imbal.kernels.cooldown import Rests
from spark_imbal.kernels.metrics.clusters import BUCKETS, leave_each_out
from spark_imbal.kernels.metrics.outcomes import ratio

BUDGET_FIGURES = {
    "rows": {
        "alerts": "rowAlerts",
        "unlabelled": "unlabelledRowAlerts",
        "precision": "precisionAtBudget",
        "recall": "recallAtBudget",
        "amountShare": "amountShareAtBudget",
    },
    "groups": {
        "alerts": "groupAlerts",
        "unlabelled": "unlabelledGroupAlerts",
        "precision": "groupPrecisionAtBudget",
        "recall": "groupRecallAtBudget",
        "amountShare": "groupAmountShareAtBudget",
    },
}
"""For each row and column of ``Evaluation.budget``, the name of that figure among the metrics."""
ALERT_COUNTS = [names[count] for names in BUDGET_FIGURES.values() for count in ("alerts", "unlabelled")]
"""Figures that are not metrics."""
CAUGHT_METRICS = [name for names in BUDGET_FIGURES.values() for name in names.values() if name not in ALERT_COUNTS]
CAUGHT_METRICS.append("amountShare")
UNLABELLED_ROWS = "unlabelledRows"


def read_budget(
    alerts: int | None,
    per: Sequence[str] | None,
    group: str | None,
    value: str | None,
    amount: str | None,
    cooldown: Cooldown | None,
) -> tuple[Budget | None, str | None]:
    """The budget, and the column of amounts, from the arguments of ``evaluate``."""
    alerts = BUDGET["alerts"].check("alerts", alerts)
    per = BUDGET["perCols"].check("perCols", per)
    group = BUDGET["groupCol"].check("groupCol", group)
    value = BUDGET["valueCol"].check("valueCol", value)
    if amount is not None:
        amount = NAME.check("amountCol", amount)
    if alerts is not None:
        return Budget(alerts, per or [], group, value, cooldown), amount or value
    # Without a budget, valueCol still has a use as the default of amountCol.
    unused = {"cooldown": cooldown, "perCols": per, "groupCol": group, "valueCol": value and amount}
    for name, is_unused in unused.items():
        if is_unused:
            raise ImbalError(f"{name} describes a budget of alerts, so it needs alerts too, such as alerts=100.")
    return None, amount or value


@dataclass(frozen=True)
class _Sums:
    """A lazy table of sums, and the figures that they give."""

    frame: DataFrame
    counts: dict[str, str]
    """The name of each figure that is a count, with its sum."""
    shares: dict[str, tuple[str, str]]
    """The name of each figure that is a share, with the sums above and below its line."""
    rests: Rests | None = None


@dataclass(frozen=True)
class Caught:
    """The figures of a whole table."""

    figures: dict[str, float]
    by_bucket: dict[str, np.ndarray]
    """With clusters: each share on all the buckets, and then without each one."""
    rests: Rests | None
    """With a cooldown: who still rests after the last period."""


def measure_caught(scored: Scored, beta: float) -> Caught:
    """Spend the budget on the whole table, and measure it."""
    is_clustered = bool(scored.columns.cluster)
    figures: dict[str, float] = {}
    by_bucket = {}
    rests = None
    keys = ["bucket"] if is_clustered else []
    for table in _list_sums(scored, keys, beta):
        rests = rests or table.rests
        sums = {name: np.zeros(BUCKETS) for name in table.frame.columns}
        for row in table.frame.collect():
            bucket = row["bucket"] if is_clustered else 0
            for name, values in sums.items():
                values[bucket] = row[name] or 0
        totals = refill_budget({name: leave_each_out(values) for name, values in sums.items()})
        figures |= {name: int(totals[summed][0]) for name, summed in table.counts.items()}
        for name, (top, bottom) in table.shares.items():
            shares = ratio(totals[top], totals[bottom])
            figures[name] = float(shares[0])
            if is_clustered:
                by_bucket[name] = shares
    return Caught(figures, by_bucket, rests)


def refill_budget(sums: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Spend the alerts that each left-out bucket frees on the next best rows, as a fixed budget would."""
    if "spare_alerts" not in sums:
        return sums
    freed = sums["alerts"][0] - sums["alerts"]
    taken = np.minimum(np.nan_to_num(ratio(freed, sums["spare_alerts"])), 1)
    return sums | {name: sums[name] + taken * sums[f"spare_{name}"] for name in sums if f"spare_{name}" in sums}


def measure_caught_by_segment(scored: Scored, beta: float) -> list[DataFrame]:
    """Lazy tables of figures, with a row for each segment. Each segment has a budget of its own."""
    keys = scored.columns.segment_names
    tables = []
    for table in _list_sums(scored, keys, beta):
        counts = [F.col(summed).alias(name) for name, summed in table.counts.items() if name == UNLABELLED_ROWS]
        shares = [_divide(F.col(top), F.col(bottom)).alias(name) for name, (top, bottom) in table.shares.items()]
        tables.append(table.frame.select(*keys, *counts, *shares))
    return tables


def _list_sums(scored: Scored, keys: list[str], beta: float) -> list[_Sums]:
    """The sums for each value of ``keys``. They are over every row, with a label or without."""
    columns = scored.columns
    tables = []
    if scored.unlabelled.rows and columns.segments:
        counted = scored.table.frame.groupBy(*keys).agg(F.expr("count_if(label is null) as unlabelled"))
        tables.append(_Sums(counted, {UNLABELLED_ROWS: "unlabelled"}, {}))
    if not columns.budget and not columns.amount and not scored.unlabelled.is_skewed:
        return tables
    if scored.positive_index is None:
        raise ImbalError(
            f"Alerts and amounts are counted for one positive class, but there are {listed(scored.classes)}. Make a"
            " label and a score for one class against the rest."
        )
    is_positive = scored.actual() == scored.positive_index
    terms = {
        "mass": scored.weight(),
        "positives": F.when(is_positive, scored.weight()).otherwise(0.0),
        "lacks_label": F.col("label").isNull(),
    }
    if columns.amount:
        terms["at_stake"] = F.when(is_positive, scored.weight() * F.col("amount")).otherwise(0.0)
    rows = scored.table.frame.withColumns(terms)
    if columns.prediction and (columns.amount or scored.unlabelled.is_skewed):
        tables.append(_sum_predictions(scored, rows, keys, beta))
    if columns.budget:
        tables += _spend_budget(scored, rows, keys, columns.budget)
    return tables


def _sum_predictions(scored: Scored, rows: DataFrame, keys: list[str], beta: float) -> _Sums:
    """What the table's own predictions catch."""
    is_alert = scored.is_alert()
    sums: dict[str, Column] = {}
    shares = {}
    if scored.columns.amount:
        sums |= {"amount": _sum_where("at_stake", is_alert), "all_amount": F.sum("at_stake")}
        shares["amountShare"] = ("amount", "all_amount")
    if scored.unlabelled.is_skewed:
        hits = _sum_where("positives", is_alert)
        said = _sum_where("mass", is_alert)
        sums |= {"hits": hits, "said": said, "both": (beta**2 * F.sum("positives") + said) / (1 + beta**2)}
        shares |= {"precision": ("hits", "said"), "fMeasure": ("hits", "both")}
    return _Sums(rows.groupBy(*keys).agg(*[value.alias(name) for name, value in sums.items()]), {}, shares)


def _spend_budget(scored: Scored, rows: DataFrame, keys: list[str], budget: Budget) -> list[_Sums]:
    """The sums of the budget when it is spent on rows and, if it names a group, on groups."""
    assert scored.table.hashes
    columns = scored.columns
    period = [F.col(name) for name in [*columns.segment_names, *columns.period_names]]
    worth = F.col("worth") if budget.valueCol else None
    priority = priority_of(scored.scores()[0], worth)
    rows = with_tie_key(rows, "tie", scored.table.hashes, [*period, priority])
    # The next quarter as many show what would take the place of a cluster's alerts.
    wider = math.ceil(1.25 * budget.alerts) if columns.cluster else budget.alerts
    if budget.cooldown:
        return _spend_with_cooldown(scored, rows, keys, priority, wider)
    chosen = with_best_rows(rows, budget.alerts, period, priority, F.col("tie"), "chosen")
    if columns.cluster:
        chosen = with_best_rows(chosen, wider, period, priority, F.col("tie"), "near")
    by_row = _sum_chosen(scored, chosen, keys, "rows")
    if not budget.groupCol:
        return [by_row]

    group = group_key(rows, "member_of", priority, F.col("tie"))
    groups = choose_groups(rows, budget.alerts, period, group, priority, *_list_group_terms(scored, priority))
    if columns.cluster:
        own_period = [F.col(f"period{index}") for index in range(len(period))]
        groups = with_best_rows(groups, wider, own_period, F.col("priority"), F.col("tie"), "near")
    groups = groups.withColumnsRenamed({f"period{index}": key for index, key in enumerate(columns.segment_names)})
    return [by_row, _sum_chosen(scored, groups, keys, "groups")]


def _spend_with_cooldown(
    scored: Scored, rows: DataFrame, keys: list[str], priority: Column, wanted: int
) -> list[_Sums]:
    """Only groups can rest, so the budget is spent on them, and its rows are the ones that it alerts."""
    columns = scored.columns
    budget = columns.budget
    assert budget is not None and scored.table.times is not None
    segment = [F.col(name) for name in columns.segment_names]
    period = [F.col(name) for name in columns.period_names]
    group = group_key(rows, "member_of", priority, F.col("tie"))
    rows, rests = with_group_ranks(rows, budget, scored.table.times, period, group, priority, "rank", wanted, segment)
    marks = {"near": F.col("rank").isNotNull(), "chosen": F.coalesce(F.col("rank") < budget.alerts, F.lit(False))}
    rows = rows.withColumns(marks)
    terms = [*_list_group_terms(scored, priority), *[F.max(name).alias(name) for name in marks]]
    groups = rows.groupBy(*segment, *period, group.alias("group")).agg(*terms)
    return [_sum_chosen(scored, rows, keys, "rows"), replace(_sum_chosen(scored, groups, keys, "groups"), rests=rests)]


def _list_group_terms(scored: Scored, priority: Column) -> list[Column]:
    """A group counts once, whatever its rows weigh, and is positive if any of them is."""
    is_positive = F.col("positives") > 0
    terms = {
        "mass": F.lit(1.0),
        "positives": F.max(is_positive.cast("double")),
        "lacks_label": F.max("lacks_label") & ~F.max(is_positive),
    }
    if scored.columns.amount:
        terms["at_stake"] = F.sum("at_stake")
    if scored.columns.cluster:
        # A group that spans clusters goes with that of its best positive row, or else of its best row.
        best = F.struct(is_positive.alias("positive"), priority.alias("priority"), F.col("bucket"))
        terms["bucket"] = F.max(best).getField("bucket")
    return [term.alias(name) for name, term in terms.items()]


def _sum_chosen(scored: Scored, units: DataFrame, keys: list[str], unit: str) -> _Sums:
    """``units`` are rows or groups. An alert that has no label uses the budget, and is no hit."""
    names = BUDGET_FIGURES[unit]
    terms = {"said": "mass", "hits": "positives"}
    sums = {"all_positives": F.sum("positives")}
    counts = {names["alerts"]: "alerts"}
    shares = {names["precision"]: ("hits", "said"), names["recall"]: ("hits", "all_positives")}
    if scored.columns.amount:
        terms["amount"] = "at_stake"
        sums["all_amount"] = F.sum("at_stake")
        shares[names["amountShare"]] = ("amount", "all_amount")
    if scored.unlabelled.rows:
        sums["unlabelled"] = F.expr("count_if(chosen and lacks_label)")
        counts[names["unlabelled"]] = "unlabelled"
    parts = {"": F.col("chosen")}
    if scored.columns.cluster:
        parts["spare_"] = F.col("near") & ~F.col("chosen")
    for prefix, is_taken in parts.items():
        sums[f"{prefix}alerts"] = F.count(F.when(is_taken, 1))
        sums |= {f"{prefix}{name}": _sum_where(term, is_taken) for name, term in terms.items()}
    return _Sums(units.groupBy(*keys).agg(*[value.alias(name) for name, value in sums.items()]), counts, shares)


def _sum_where(name: str, condition: Column) -> Column:
    return F.sum(F.when(condition, F.col(name)).otherwise(0.0))


def _divide(top: Column, bottom: Column) -> Column:
    return F.when(bottom > 0, top / bottom).otherwise(float("nan"))


def join_caught(segments: DataFrame, tables: list[DataFrame], keys: Sequence[str]) -> DataFrame:
    """Add the figures from ``measure_caught_by_segment`` to a table of segments, in place of any of the same name."""
    renamed = {key: f"own_{key}" for key in keys}
    same_segment = F.lit(True)
    for key, own in renamed.items():
        same_segment &= F.col(key).eqNullSafe(F.col(own))
    for table in tables:
        figures = table.withColumnsRenamed(renamed)
        segments = segments.drop(*figures.columns).join(figures, same_segment).drop(*renamed.values())
    return segments


def tabulate_budget(figures: Mapping[str, float]) -> pd.DataFrame | None:
    """The table ``Evaluation.budget``, or None if no budget was spent."""
    units = {}
    for unit, names in BUDGET_FIGURES.items():
        if names["alerts"] in figures:
            units[unit] = {heading: figures[name] for heading, name in names.items() if name in figures}
    if not units:
        return None
    return pd.DataFrame.from_dict(units, "index").rename_axis("unit")
