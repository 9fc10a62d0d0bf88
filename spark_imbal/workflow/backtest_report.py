"""A backtest as the contents of a report."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pyspark import ml

from spark_imbal.core import durations
from spark_imbal.core.errors import ImbalError
from spark_imbal.evaluation import wording
from spark_imbal.evaluation.actions import hide_small_actions
from spark_imbal.evaluation.model_card import read_model, spell_call, spell_recipe
from spark_imbal.evaluation.periods import Periods
from spark_imbal.evaluation.promises import name_promise
from spark_imbal.evaluation.report import OverTime, render_report
from spark_imbal.evaluation.report_file import describe_environment
from spark_imbal.evaluation.result import Evaluation
from spark_imbal.evaluation.review import sum_scores
from spark_imbal.kernels.metrics.outcomes import SMALLER_IS_BETTER
from spark_imbal.kernels.privacy import HANDFUL
from spark_imbal.workflow.backtest_result import write_times

if TYPE_CHECKING:
    from spark_imbal.workflow.backtest_result import Backtest

_SCHEDULE = {
    "trainStart": "training from",
    "trainRows": "training rows",
    "trainPositives": "their positives",
    "pendingRows": "awaiting a label",
    "start": "test from",
    "end": "until",
    "rows": "test rows",
    "positives": "positives",
    "unlabelledRows": "without a label",
}
"""The report's heading for each column of ``Backtest.periods``."""
_TIMES = ("trainStart", "start", "end")


def render_backtest(
    trial: "Backtest", title: str | None = None, provenance: Mapping[str, str] | None = None, **contents: Any
) -> str:
    """The page. ``provenance`` replaces the call in Python, and ``contents`` go to ``render_report``."""
    shown = {name: [_hide_if_small(each) for each in own] for name, own in trial.evaluations.items()}
    featured = _choose_featured(trial)
    measured = [(place, each) for place, each in enumerate(shown[featured]) if each]
    if not measured:
        raise ImbalError(
            f"No period has {HANDFUL} labelled rows, so a report would give single rows away.",
            fix="Use longer periods.",
        )
    place, latest = max(measured, key=lambda pair: (pair[1].byClass["support"].all(), pair[0]))
    starts = pd.Index(write_times(trial.periods["start"]), name="period")
    actions = None if trial.actions is None else hide_small_actions(trial.actions)
    over_time = OverTime(
        verdict=trial.verdict,
        metric=trial.metric,
        baseline=trial.baseline,
        summary=trial.summary,
        by_model=_tabulate_models(shown, starts, trial.metric),
        schedule=_tabulate_schedule(trial.periods),
        featured=featured,
        detailed=starts[place],
        cluster=trial._settings.get("clusterCol"),
        actions=actions,
        actions_by_period=_tabulate_actions(trial, featured, starts),
        promises=_tabulate_promises(trial, starts),
        promise_lines=trial._describe_promises(),
    )
    defaults: dict[str, Any] = {"columns": trial._columns, "costs": trial._settings.get("costs")}
    return render_report(
        latest,
        title=title or f"Backtest of {trial._facts.label}",
        over_time=over_time,
        periods=_tabulate_featured(shown[featured], starts, trial),
        card=read_model(trial.models[featured][place]),
        facts=trial._facts,
        task=_describe_training(trial, featured),
        notes=trial.notes,
        provenance=provenance or _describe_call(trial),
        **defaults | contents,
    )


def _choose_featured(trial: "Backtest") -> str:
    """The model that is shown in detail: the winner, or else the one with the best mean."""
    means = trial.summary["mean"].sort_values(ascending=trial.metric in SMALLER_IS_BETTER, kind="stable")
    return trial.winner or str(means.index[0])


def _describe_training(trial: "Backtest", featured: str) -> dict[str, str]:
    if isinstance(trial._given[featured], ml.Transformer):
        return {"Training": f"The model {featured!r} was fitted beforehand, and is the same in every period."}
    window = "all the earlier rows"
    if train := trial._settings.get("train"):
        window = f"a sliding window of {durations.describe(train)}"
    return {"Training": f"The model {featured!r} is fitted anew for each period, on the known labels of {window}."}


def _hide_if_small(evaluation: Evaluation | None) -> Evaluation | None:
    """The figures of a period with so few rows would give their labels away."""
    if evaluation is None or evaluation.rows < HANDFUL:
        return None
    return evaluation


def _read_metric(evaluations: Sequence[Evaluation | None], name: str) -> np.ndarray:
    """For each period, a metric's value and the two ends of its interval."""
    figures = np.full((len(evaluations), 3), np.nan)
    for place, each in enumerate(evaluations):
        if each is not None and name in each.metrics:
            figures[place] = [each.metrics[name], *each.intervals.loc[name]]
    return figures


def _make_periods(figures: Mapping[str, np.ndarray], starts: pd.Index, column: str) -> Periods:
    table = pd.DataFrame({name: each[:, 0] for name, each in figures.items()}, starts)
    return Periods(column, "period", table, {name: each[:, 1:] for name, each in figures.items()})


def _tabulate_models(shown: Mapping[str, Sequence[Evaluation | None]], starts: pd.Index, metric: str) -> Periods:
    return _make_periods({name: _read_metric(own, metric) for name, own in shown.items()}, starts, metric)


def _tabulate_featured(evaluations: Sequence[Evaluation | None], starts: pd.Index, trial: "Backtest") -> Periods:
    """One model's leading metrics in each period, and the positives that its scores expected."""
    known = {name for each in evaluations if each for name in each.metrics}
    names = [name for name in wording.PERIOD_METRICS if name in known]
    periods = _make_periods({name: _read_metric(evaluations, name) for name in names}, starts, trial._facts.time or "")
    sums = [sum_scores(each) if each else None for each in evaluations]
    if any(sums):
        periods.table[["expected", "positives"]] = np.round([each or (np.nan, np.nan) for each in sums], 1)
    return periods


def _tabulate_actions(trial: "Backtest", featured: str, starts: pd.Index) -> pd.DataFrame | None:
    """One model's actions, with each period named by its start."""
    if trial.actionsByPeriod is None or featured not in set(trial.actionsByPeriod["model"]):
        return None
    own = hide_small_actions(trial.actionsByPeriod[trial.actionsByPeriod["model"] == featured])
    return own.drop(columns="model").assign(period=starts[own["period"] - 1])


def _tabulate_promises(trial: "Backtest", starts: pd.Index) -> dict[str, dict[str, Any]]:
    """For each promise in words: its row over all periods, and its row in each period that is large enough to show."""
    promises = {}
    for overall, periods in trial._pair_promises():
        shown = [row for row in periods.itertuples() if trial.periods["rows"][row.period] >= HANDFUL]
        rows = {"all periods": overall} | {starts[row.period - 1]: row for row in shown}
        promises[f"{overall.model}: {name_promise(overall)}"] = rows
    return promises


def _tabulate_schedule(periods: pd.DataFrame) -> pd.DataFrame:
    """``Backtest.periods`` as text."""
    table = periods.filter(list(_SCHEDULE)).copy()
    if not table["unlabelledRows"].any():
        del table["unlabelledRows"]
    for rows, positives in (("rows", "positives"), ("trainRows", "trainPositives")):
        if positives in table:
            table[positives] = table[positives].where(table[rows] >= HANDFUL)
    for name in table.columns:
        if name in _TIMES:
            table[name] = write_times(table[name])
        else:
            table[name] = table[name].map(wording.format_amount, na_action="ignore").fillna("–")
    return table.rename(columns=_SCHEDULE)


def _describe_call(trial: "Backtest") -> dict[str, str]:
    models = {f"Model {name}": spell_recipe(model) for name, model in trial._given.items()}
    return {
        "Call": spell_call("backtest", trial._settings),
        **models,
        **describe_environment(),
    }
