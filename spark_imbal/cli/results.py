"""An evaluation as a job gives it: on the terminal, and as metrics.json and report.html."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from spark_imbal.cli import terminal
from spark_imbal.core.costs import Costs
from spark_imbal.core.labels import Label
from spark_imbal.core.servable import Description
from spark_imbal.evaluation import wording
from spark_imbal.evaluation.actions import MONEY, hide_small_actions
from spark_imbal.evaluation.audit import Audit
from spark_imbal.evaluation.periods import Periods, TimeSpan
from spark_imbal.evaluation.report import render_report
from spark_imbal.io.places import Place
from spark_imbal.io.record import RECORD

if TYPE_CHECKING:
    from spark_imbal import Evaluation

METRICS = "metrics.json"
REPORT = "report.html"
RESULTS = [METRICS, REPORT, RECORD]
_NOT_SHOWN = {"input", "features", "output", "overwrite", "master", "conf", "option", "verbose"}
"""Settings that the report gives elsewhere, or that say how the job ran and not what it did."""


def write_results(
    folder: Place,
    evaluation: "Evaluation",
    record: dict[str, Any],
    *,
    counts: Mapping[str, Mapping[Label, int]],
    decision: Description,
    spans: Mapping[str, TimeSpan] | None = None,
    costs: Costs | None = None,
    audit: Audit | None = None,
    periods: Periods | None = None,
    ranking: dict[str, Any] | None = None,
    left_out: dict[str, int] | None = None,
    **report: Any,
) -> None:
    """``ranking`` and ``left_out`` go only into metrics.json, and ``report`` only to the report."""
    spans = spans or {}
    content = _describe_evaluation(evaluation) | {
        "threshold": decision.threshold,
        "decision": {"rule": decision.rule, "description": decision.description},
        "costs": costs and vars(costs),
        "parts": {name: _describe_part(classes, spans.get(name)) for name, classes in counts.items()},
        "audit": audit and {"findings": audit.findings.to_dict("records"), "skipped": audit.skipped},
        "periods": periods and _describe_periods(periods),
    }
    if ranking:
        content["comparison"] = ranking
    if left_out:
        content["leftOut"] = left_out
    (folder / METRICS).write_json(replace_nan(content))
    page = render_report(
        evaluation, counts=counts, spans=spans, decision=decision, costs=costs, audit=audit, periods=periods,
        provenance=describe_provenance(record), **report,
    )  # fmt: skip
    (folder / REPORT).write_text(page)
    (folder / RECORD).write_json(record)


def _describe_evaluation(evaluation: "Evaluation") -> dict[str, Any]:
    content: dict[str, Any] = {
        "metrics": {name: evaluation.metrics[name] for name in wording.in_order(evaluation.metrics)},
        "intervals": evaluation.intervals.to_dict("index"),
        "rows": evaluation.rows,
        "classes": evaluation.classes,
        "positiveLabel": evaluation.positiveLabel,
        "confusion": None,
        "budget": None,
        "actions": None,
    }
    if evaluation.confusion is not None:
        content["confusion"] = evaluation.confusion.to_numpy().tolist()
    if evaluation.budget is not None:
        content["budget"] = evaluation.budget.reset_index().to_dict("records")
    if evaluation.actions is not None:
        content["actions"] = hide_small_actions(evaluation.actions).reset_index().to_dict("records")
    return content


def _describe_part(classes: Mapping[Label, int], span: TimeSpan | None) -> dict[str, Any]:
    by_class = {str(label): rows for label, rows in classes.items()}
    return {
        "rows": sum(classes.values()),
        "classes": by_class,
        "first": span and span.first,
        "last": span and span.last,
    }


def _describe_periods(periods: Periods) -> dict[str, Any]:
    return {
        "column": periods.column,
        "unit": periods.unit,
        "table": periods.table.reset_index().to_dict("records"),
        "intervals": {name: ends.tolist() for name, ends in periods.ends.items()},
    }


def describe_provenance(record: dict[str, Any]) -> dict[str, str]:
    """From the record, in which secrets are already masked."""
    settings = [
        f"{name} = {json.dumps(value, ensure_ascii=False, default=str)}"
        for name, value in record["settings"].items()
        if name not in _NOT_SHOWN and value is not False and value not in (None, [], {})
    ]
    facts = {
        "Command": f"spark-imbal {record['job']}",
        "Finished": record["finished"],
        "Input": record["settings"].get("input"),
        "Features": ", ".join(record["features"]),
        "Settings": "; ".join(settings),
        "Versions": ", ".join(f"{name} {version}" for name, version in record["versions"].items()),
    }
    return {name: fact for name, fact in facts.items() if fact}


def replace_nan(value: Any) -> Any:
    """JSON has no NaN, so an undefined number is null."""
    if isinstance(value, dict):
        return {key: replace_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(replace_nan, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def show_gains(title: str, table: pd.DataFrame, **more: Iterable[str]) -> None:
    """Each model's or recipe's mean and its gain, with their intervals. ``more`` are further columns, by heading."""
    rows = []
    for row, *rest in zip(table.itertuples(), *more.values(), strict=True):
        of_mean = terminal.interval(row.low, row.high)
        of_gain = terminal.interval(row.gainLow, row.gainHigh)
        rows.append([row.Index, row.mean, of_mean, row.gain, of_gain, *rest])
    terminal.show_table(title, [table.index.name, "mean", "95% interval", "gain", "95% interval", *more], rows)


def show_actions(title: str, table: pd.DataFrame) -> None:
    """A table like ``Evaluation.actions``. The money comes apart, or it would not fit in 80 columns."""
    volume = table.filter(["rows", "share", "unlabelled", "positives", "precision", "recall"])
    volume["share"] = volume["share"].map(wording.percent)
    # That of the rows which are left alone is far below three decimals.
    volume["precision"] = volume["precision"].map(wording.format_rate)
    terminal.show_table(title, ["action", *volume.columns], volume.itertuples())
    money = table.filter(MONEY)
    if not money.empty:
        written = money.apply(lambda amounts: amounts.map("{:,.2f}".format))
        terminal.show_table("Their money", ["action", *money.columns], written.itertuples())


def show_evaluation(evaluation: "Evaluation", title: str, periods: Periods | None = None) -> None:
    terminal.say(f"\n{wording.headline(evaluation)}")
    if (confusion := evaluation.confusion) is not None:
        header = ["actual", *(f"predicted {label}" for label in confusion.columns)]
        terminal.show_table("Confusion matrix", header, confusion.itertuples())
    intervals = {name: terminal.interval(**ends) for name, ends in evaluation.intervals.to_dict("index").items()}
    rows = [[name, evaluation.metrics[name], intervals.get(name)] for name in wording.in_order(evaluation.metrics)]
    terminal.show_table(title, ["metric", "value", "95% interval"], rows)
    if (budget := evaluation.budget) is not None:
        terminal.show_table("At a budget of alerts", [budget.index.name, *budget.columns], budget.itertuples())
    if evaluation.actions is not None:
        show_actions("The actions", evaluation.actions)
    if periods is not None:
        # More would not fit in 80 columns.
        names = wording.period_columns(periods.table)[:6]
        header = ["period", *(name.replace("averagePrecision", "avg prec") for name in names)]
        terminal.show_table(f"By {periods.unit}", header, periods.table[names].itertuples())
