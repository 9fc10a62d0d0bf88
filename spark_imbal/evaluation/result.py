"""The result of ``evaluate``."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from spark_imbal.core.labels import Label
from spark_imbal.evaluation.caught import ALERT_COUNTS, budget_table
from spark_imbal.evaluation.ranking import Ranking
from spark_imbal.evaluation.scored import Scored
from spark_imbal.kernels.metrics import intervals
from spark_imbal.kernels.metrics.outcomes import LOSS_METRICS, RANK_METRICS, Outcomes, cost_metrics, over_classes

_THRESHOLD_COLUMNS = (
    "threshold",
    "alertRate",
    "precision",
    "recall",
    "specificity",
    "fMeasure",
    "gMean",
    "mcc",
    "cost",
)


class Evaluation:
    """Metrics and small pandas tables, made by ``evaluate``. A table that the inputs do not allow is None.

    Attributes
    ----------
    metrics : dict
        Every metric that the inputs allow; NaN where it is undefined.
    classes, positiveLabel, rows
        The sorted labels, the positive one (None with more than two), and the number of rows.
    confusion, byClass, intervals : pandas.DataFrame
        Actual classes in rows; each class's own metrics; the ``low`` and ``high`` ends of 95% intervals.
    roc, pr, thresholds, calibration, topK : pandas.DataFrame
        For two classes with scores. A threshold t means ``score >= t``.
    budget : pandas.DataFrame
        With ``alerts``: a row ``rows`` and, with ``groupCol``, a row ``groups``. Its columns are the ``alerts`` raised
        in all periods, their ``precision`` and ``recall`` and, with an amount, their ``amountShare``.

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

    def __init__(self, scored: Scored, ranking: Ranking | None, beta: float, caught: Mapping[str, float]) -> None:
        self.classes: list[Label] = scored.classes
        self.positiveLabel, self.rows = scored.positive, scored.rows
        self.metrics: dict[str, float] = {}
        self._ranking, self._beta, self._positive = ranking, beta, scored.positive_index
        self._matrix, self._cost_sums = scored.confusion, scored.cost_sums
        self._scale = scored.confusion.sum() / scored.weight_squares

        counted = scored.confusion if scored.weighted else scored.confusion.astype(np.int64)
        measured: dict[str, np.ndarray] = {}
        each = {"support": counted.sum(axis=1)}
        self.confusion = None
        if scored.prediction:
            outcomes = Outcomes.of(scored.confusion)
            measured |= outcomes.metrics(self._positive, beta)
            each |= outcomes.by_class(beta)
            axes = (pd.Index(self.classes, name=name) for name in ("actual", "predicted"))
            self.confusion = pd.DataFrame(counted, *axes)
        if ranking:
            measured |= zip(RANK_METRICS, over_classes(ranking.areas.T))
            measured |= zip(
                LOSS_METRICS, () if ranking.losses is None else ranking.losses[:, 0] / scored.confusion.sum()
            )
            areas = np.full((len(self.classes), 2), np.nan)
            areas[scored.scored_classes] = ranking.areas
            each |= zip(RANK_METRICS, areas.T)
        if scored.prediction and scored.grid:
            measured |= cost_metrics(scored.cost_sums[0], scored.constant_costs)
        self.metrics = {name: float(value) for name, value in measured.items()}
        self.metrics |= {name: value for name, value in caught.items() if name not in ALERT_COUNTS}
        self.budget = budget_table(caught)
        self.byClass = pd.DataFrame(each, pd.Index(self.classes, name="class"))
        self.roc = self.pr = self.thresholds = self.calibration = self.topK = None
        if ranking and self._positive is not None:
            self._add_curves(scored, ranking, scored.constant_costs[1 - self._positive] if scored.grid else None)

    def _add_curves(self, scored: Scored, ranking: Ranking, cost_of_none: float | None) -> None:
        levels = ranking.levels[0]
        table = pd.DataFrame(levels.at(levels.landmarks()).table(self._beta, cost_of_none))
        self.thresholds = table.filter(_THRESHOLD_COLUMNS)
        self.roc = table.assign(falsePositiveRate=1 - table.specificity)[["threshold", "falsePositiveRate", "recall"]]
        self.pr = table[["threshold", "recall", "precision"]].fillna({"precision": 1.0})
        self.topK = pd.DataFrame(levels.top(self.rows))
        self.calibration = pd.DataFrame(levels.calibration()) if scored.are_probabilities else None

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """95% intervals for the chance in which rows were tested, not for the chance in training."""
        ends: dict[str, np.ndarray] = {}
        if self.confusion is not None:
            ends |= intervals.label_intervals(self._matrix, self._scale, self._positive, self._beta)
        if self._ranking:
            for name, errors in zip(RANK_METRICS, intervals.rank_intervals(self._ranking.levels, self._scale)):
                ends[name] = np.clip(self.metrics[name] + errors, 0, 1)
            for name, sums in zip(LOSS_METRICS, () if self._ranking.losses is None else self._ranking.losses):
                ends[name] = intervals.sum_interval(sums, self.rows) / self._matrix.sum()
        if "cost" in self.metrics:
            ends["cost"] = intervals.sum_interval(self._cost_sums, self.rows)
        rows = [
            (np.minimum(low, self.metrics[name]), np.maximum(high, self.metrics[name]))
            for name, (low, high) in ends.items()
        ]
        return pd.DataFrame(rows, pd.Index(list(ends), name="metric"), ["low", "high"])

    def _tables(self) -> list[pd.DataFrame]:
        summary = pd.Series(self.metrics, name="value").rename_axis("metric").to_frame().join(self.intervals)
        return [table for table in (summary, self.confusion, self.budget) if table is not None]

    def __repr__(self) -> str:
        return "\n\n".join(table.to_string(float_format="{:,.4f}".format) for table in self._tables())

    def _repr_html_(self) -> str:
        return "".join(
            table.to_html(float_format="{:,.4f}".format, max_rows=40, max_cols=40) for table in self._tables()
        )

    def _plot(self, name: str, ax: Any) -> Any:
        from spark_imbal.evaluation import plots

        return getattr(plots, name)(self, ax)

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
