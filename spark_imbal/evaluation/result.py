"""The result of ``evaluate``."""

import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from spark_imbal.core.labels import Label
from spark_imbal.evaluation.actions import ActionSums, select_shown
from spark_imbal.evaluation.caught import ALERT_COUNTS, Caught, tabulate_budget
from spark_imbal.evaluation.ranking import Ranking
from spark_imbal.evaluation.report_file import FilePath, describe_environment, write_report
from spark_imbal.evaluation.scored import Scored
from spark_imbal.kernels.metrics import intervals
from spark_imbal.kernels.metrics.clusters import Jackknife
from spark_imbal.kernels.metrics.curves import Levels
from spark_imbal.kernels.metrics.outcomes import LOSS_METRICS, RANK_METRICS, Outcomes, cost_metrics, over_classes
from spark_imbal.kernels.privacy import HANDFUL

if TYPE_CHECKING:
    from spark_imbal.evaluation.periods import Periods, TimeSpan

_AT_THRESHOLD = ("threshold", "alertRate", "precision", "recall", "specificity", "fMeasure", "gMean", "mcc", "cost")


class Evaluation:
    """Metrics and small pandas tables, made by ``evaluate``. A table that the inputs do not allow is None.

    Attributes
    ----------
    metrics : dict
        Every metric that the inputs allow; NaN where it is undefined.
    classes, positiveLabel, rows
        The sorted labels, the positive one (None with more than two), and the number of rows that were measured.
    unlabelledRows : int
        The rows that ``handleInvalid="skip"`` left out because they have no label.
    confusion, byClass, intervals : pandas.DataFrame
        Actual classes in rows; each class's own metrics; the ``low`` and ``high`` ends of 95% intervals.
    roc, pr, thresholds, calibration, topK : pandas.DataFrame
        For two classes with scores. A threshold t means ``score >= t``.
    budget : pandas.DataFrame
        With ``alerts``: a row ``rows`` and, with ``groupCol``, a row ``groups``. Its columns are the ``alerts`` raised
        in all periods, their ``precision`` and ``recall`` and, with an amount, their ``amountShare``. If some rows
        have no label, ``unlabelled`` counts the alerts among them, which are no hits.
    actions : pandas.DataFrame
        After a ``Policy``, a row for each action: its ``rows``, their ``share`` of all, its ``positives``, ``recall``,
        and ``precision`` with the ends of a 95% interval. An amount adds the ``amount`` of its rows and their
        ``positiveAmount``. Costs add their ``cost``, and what is ``saved`` of the cost of leaving them alone.
    periods : pandas.DataFrame
        With ``timeCol``: a row for each day, week or month, with its ``rows``, its ``positives`` and its metrics.

    Examples
    --------
    >>> scored = spark.range(100).selectExpr("id >= 96 as label", "id / 100 as score", "id >= 92 as prediction")
    >>> result = si.evaluate(scored, alerts=2)
    >>> result.confusion.to_numpy().tolist()
    [[92, 4], [0, 4]]
    >>> result.budget
          alerts  precision  recall
    unit
    rows       2        1.0     0.5
    """

    def __init__(
        self,
        scored: Scored,
        ranking: Ranking | None,
        beta: float,
        caught: Caught,
        jackknife: Jackknife | None = None,
        actions: ActionSums | None = None,
    ) -> None:
        self.classes: list[Label] = scored.classes
        self.positiveLabel = scored.positive
        self.rows = scored.rows
        self.unlabelledRows = scored.unlabelled.rows
        self._unlabelled = scored.unlabelled
        self._columns = scored.columns
        self._inputs = scored.table.inputs
        self._jackknife = jackknife
        self._counts = scored.counts
        self._ranking = ranking
        self._beta = beta
        self._positive = scored.positive_index
        self._matrix = scored.confusion
        self._cost_sums = scored.cost_sums
        self._are_probabilities = scored.are_probabilities
        # Kish's factor, which turns weights into an effective number of rows.
        self._scale = scored.confusion.sum() / scored.weight_squares
        self._cost_of_no_alerts = None
        if scored.grid and self._positive is not None:
            self._cost_of_no_alerts = scored.constant_costs[1 - self._positive]

        self.metrics: dict[str, float] = compute_metrics(scored, ranking, beta)
        self.metrics |= {name: value for name, value in caught.figures.items() if name not in ALERT_COUNTS}
        self.confusion = _tabulate_confusion(scored)
        self.byClass = _tabulate_classes(scored, ranking, beta)
        self.budget = tabulate_budget(caught.figures)
        self._action_sums = actions
        self.actions = None if actions is None else actions.tabulate()
        self._rests = caught.rests
        self.periods: pd.DataFrame | None = None
        self._periods: Periods | None = None
        self._span: TimeSpan | None = None
        self.roc: pd.DataFrame | None = None
        self.pr: pd.DataFrame | None = None
        self.thresholds: pd.DataFrame | None = None
        self.calibration: pd.DataFrame | None = None
        self.topK: pd.DataFrame | None = None
        if ranking and self._positive is not None:
            self.topK = pd.DataFrame(ranking.levels[0].top(self.rows))
            self._set_curves(ranking.levels[0])

    def _set_curves(self, levels: Levels) -> None:
        table = pd.DataFrame(levels.at(levels.landmarks()).table(self._beta, self._cost_of_no_alerts))
        self.thresholds = table.filter(_AT_THRESHOLD)
        self.roc = table.assign(falsePositiveRate=1 - table.specificity)[["threshold", "falsePositiveRate", "recall"]]
        self.pr = table[["threshold", "recall", "precision"]].fillna({"precision": 1.0})
        if self._are_probabilities:
            self.calibration = pd.DataFrame(levels.calibration())

    def _hide_single_rows(self) -> "Evaluation":
        """A copy for a report. A step of a curve that holds one row would show its score, its label and its cost."""
        hidden = copy.copy(self)
        if self._ranking and self.topK is not None:
            hidden.topK = self.topK[self.topK["k"] >= HANDFUL]
            mean_weight = self._matrix.sum() / self.rows
            hidden._set_curves(self._ranking.levels[0].merge_small(HANDFUL * mean_weight))
        return hidden

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """95% intervals for the chance in which rows or clusters were tested, not for the chance in training."""
        ends = self._resample_rows()
        if self._jackknife:
            for name, value in self.metrics.items():
                ends[name] = self._jackknife.find_interval(name, value, ends.get(name))
        # A prior keeps an interval off 0 and 1, so it is stretched to hold an estimate that lies there.
        rows = [
            (np.minimum(low, self.metrics[name]), np.maximum(high, self.metrics[name]))
            for name, (low, high) in ends.items()
        ]
        return pd.DataFrame(rows, pd.Index(list(ends), name="metric"), ["low", "high"])

    def _resample_rows(self) -> dict[str, np.ndarray]:
        """The ends of each interval if the rows are independent."""
        ends: dict[str, np.ndarray] = {}
        if self.confusion is not None:
            ends |= intervals.label_intervals(self._matrix, self._scale, self._positive, self._beta)
        if self._unlabelled.is_skewed and self._positive is not None:
            matrix = self._matrix.copy()
            matrix[1 - self._positive, self._positive] += self._unlabelled.alert_weight
            with_all_alerts = intervals.label_intervals(matrix, self._scale, self._positive, self._beta)
            ends |= {name: with_all_alerts[name] for name in ("precision", "fMeasure")}
        if self._ranking:
            for name, errors in zip(RANK_METRICS, intervals.rank_intervals(self._ranking.levels, self._scale)):
                ends[name] = np.clip(self.metrics[name] + errors, 0, 1)
        if self._ranking and self._ranking.losses is not None:
            for name, sums in zip(LOSS_METRICS, self._ranking.losses):
                ends[name] = intervals.sum_interval(sums, self.rows) / self._matrix.sum()
        if "cost" in self.metrics:
            ends["cost"] = intervals.sum_interval(self._cost_sums, self.rows)
        return ends

    def _tables(self) -> list[pd.DataFrame]:
        summary = pd.Series(self.metrics, name="value").rename_axis("metric").to_frame().join(self.intervals)
        tables = [table for table in (summary, self.confusion, self.budget) if table is not None]
        if self.actions is not None:
            tables.append(select_shown(self.actions))
        return tables

    def __repr__(self) -> str:
        parts = [table.to_string(float_format="{:,.4f}".format) for table in self._tables()]
        if self.unlabelledRows:
            parts.append(self._unlabelled.describe(self.rows))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        parts = [table.to_html(float_format="{:,.4f}".format, max_rows=40, max_cols=40) for table in self._tables()]
        if self.unlabelledRows:
            parts.append(f"<p>{self._unlabelled.describe(self.rows)}</p>")
        return "".join(parts)

    def report(self, path: FilePath, model: Any = None, title: str | None = None) -> Path:
        """Write one HTML file that opens offline, and return its path. Only an earlier report is ever replaced.

        Parameters
        ----------
        path : str or path
            A file on the driver's machine.
        model : fitted model or pipeline, optional
            The one that scored the rows. It adds the features, the decision, and when labels arrive.
        title : str, optional
            The page's heading.
        """
        from spark_imbal.evaluation.model_card import read_model, spell_call
        from spark_imbal.evaluation.report import render_report  # Matplotlib is slow to import.

        card = None if model is None else read_model(model)
        page = render_report(
            self,
            title=title or f"Evaluation of {self._columns.label}",
            card=card,
            costs=self._columns.costs,
            periods=self._periods,
            spans=self._name_span("evaluated"),
            provenance={"Call": spell_call("evaluate", self._list_arguments()), **describe_environment()},
        )
        return write_report(path, page)

    def _name_span(self, part: str) -> "dict[str, TimeSpan]":
        """The time that the rows cover, under the name that a report gives them. It is empty without ``timeCol``."""
        return {part: self._span} if self._span else {}

    def _list_arguments(self) -> dict[str, Any]:
        """The arguments of ``evaluate`` that would give this result again."""
        columns = self._columns
        handle_invalid = "skip" if columns.allows_unlabelled else None
        arguments = {
            "labelCol": columns.label,
            "scoreCol": columns.score,
            "predictionCol": columns.prediction,
            "positiveLabel": self.positiveLabel,
            "weightCol": columns.weight,
            "costs": columns.costs,
            "beta": self._beta,
            "amountCol": columns.amount,
            "handleInvalid": handle_invalid,
            "clusterCol": columns.cluster,
            "actionCol": columns.action,
        }
        if self._periods:
            arguments["timeCol"] = self._periods.column
        if columns.budget:
            arguments |= {name: value or None for name, value in vars(columns.budget).items()}
            if cooldown := columns.budget.cooldown:
                arguments |= {"cooldown": cooldown.length, "lastAlertCol": cooldown.lastAlertCol}
        return arguments

    def _plot(self, name: str, ax: Any) -> Any:
        from spark_imbal.evaluation import plots  # Matplotlib is slow to import.

        return getattr(plots, f"draw_{name}")(self, ax)

    def plot_roc(self, ax: Any = None) -> Any:
        """Draw the ROC curve on a Matplotlib axis, or on a new one, and return the axis."""
        return self._plot("roc", ax)

    def plot_pr(self, ax: Any = None) -> Any:
        """Draw precision against recall."""
        return self._plot("pr", ax)

    def plot_calibration(self, ax: Any = None) -> Any:
        """Draw the rate of positives against the mean score."""
        return self._plot("calibration", ax)

    def plot_confusion(self, ax: Any = None) -> Any:
        """Draw the confusion matrix."""
        return self._plot("confusion", ax)

    def plot_thresholds(self, ax: Any = None) -> Any:
        """Draw the metrics against the threshold."""
        return self._plot("thresholds", ax)


def compute_metrics(scored: Scored, ranking: Ranking | None, beta: float) -> dict[str, float]:
    metrics: dict[str, np.ndarray] = {}
    if scored.columns.prediction:
        metrics |= Outcomes.of(scored.confusion).metrics(scored.positive_index, beta)
    if ranking:
        metrics |= zip(RANK_METRICS, over_classes(ranking.areas.T))
    if ranking and ranking.losses is not None:
        metrics |= zip(LOSS_METRICS, ranking.losses[:, 0] / scored.confusion.sum())
    if scored.columns.prediction and scored.grid:
        metrics |= cost_metrics(scored.cost_sums[0], scored.constant_costs)
    return {name: float(value) for name, value in metrics.items()}


def _count_confusion(scored: Scored) -> np.ndarray:
    """The confusion matrix, in whole numbers unless the rows have weights."""
    if scored.columns.weight:
        return scored.confusion
    return scored.confusion.astype(np.int64)


def _tabulate_confusion(scored: Scored) -> pd.DataFrame | None:
    if not scored.columns.prediction:
        return None
    actual = pd.Index(scored.classes, name="actual")
    predicted = pd.Index(scored.classes, name="predicted")
    return pd.DataFrame(_count_confusion(scored), actual, predicted)


def _tabulate_classes(scored: Scored, ranking: Ranking | None, beta: float) -> pd.DataFrame:
    columns = {"support": _count_confusion(scored).sum(axis=1)}
    if scored.columns.prediction:
        columns |= Outcomes.of(scored.confusion).by_class(beta)
    if ranking:
        areas = np.full((len(scored.classes), 2), np.nan)
        areas[scored.scored_classes] = ranking.areas
        columns |= zip(RANK_METRICS, areas.T)
    return pd.DataFrame(columns, pd.Index(scored.classes, name="class"))
