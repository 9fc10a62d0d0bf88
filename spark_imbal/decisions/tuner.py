"""Choosing the threshold."""

from dataclasses import replace

import numpy as np
from pyspark.ml import Model
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.costs import COSTS, MATRIX_IN_PYTHON, missing_costs_error
from spark_imbal.core.errors import ImbalError, listed, log, warn_of_unused
from spark_imbal.core.label_columns import has_true_rates
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.promises import CONSTRAINTS
from spark_imbal.core.schema import require_columns
from spark_imbal.core.settings import BETA, NAMES, Rule, Setting, is_number, number, one_of
from spark_imbal.core.stages.threshold import FittedThreshold
from spark_imbal.decisions.goal import FlaggedRows, Goal
from spark_imbal.decisions.held_out import HELD_OUT, HeldOutEstimator, HeldOutModel
from spark_imbal.decisions.segments import FEWEST_ROWS, Segmenter
from spark_imbal.engine.made_rows import is_sampled
from spark_imbal.engine.scoring import apply_stage
from spark_imbal.evaluation.ranking import score_levels
from spark_imbal.evaluation.scored import Scored
from spark_imbal.kernels.metrics.curves import Levels

TUNABLE = ("fMeasure", "gMean", "mcc", "balancedAccuracy", "cost", "precision", "recall")

_RATE = number(0, 1, inclusive=False)
_CONFIDENCE = Rule(
    "float", "a number of at least 0.5 and below 1", lambda value: is_number(value) and 0.5 <= value < 1, float
)


class ThresholdModel(HeldOutModel):
    """What ``ThresholdTuner`` learns: a row is positive where ``score >= threshold``.

    Returns
    -------
    DataFrame
        From ``transform``: the table or stream with ``prediction`` added or replaced. It is null where the score is.

    Examples
    --------
    >>> scored = spark.range(100).selectExpr("id / 100 as score", "id in (80, 97, 98, 99) as label")
    >>> model = si.ThresholdTuner().fit(scored)
    >>> model.threshold, model.transform(scored).where("prediction").count()
    (0.97, 3)
    """

    _state_type = FittedThreshold
    _learned: FittedThreshold

    @property
    def threshold(self) -> float:
        """Infinite when the best decision is never to alert. With ``byCols`` it is the common threshold."""
        return self._learned.threshold

    @property
    def thresholds(self) -> dict[tuple[str, ...], float]:
        """The threshold of each segment that has its own, by its values in ``byCols`` as text."""
        return dict(self._learned.segments)

    def _resolve(self, df: DataFrame) -> FittedThreshold:
        """What it does to the rows of this table."""
        require_columns(df, self._learned.byCols, "byCols")
        return self._learned

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return apply_stage(dataset, self._resolve(dataset), self._read_settings(), "scoreCol")


class ThresholdTuner(HeldOutEstimator):
    """Find the threshold that is best by a metric, among those that meet the constraints. Of equals, the highest.

    With ``confidence``, the constraints hold together on new rows with that probability, if those are like the
    held-out rows. Under only a cap on alerts or on false positives, the threshold is then the lowest that does so.

    With ``byCols``, each large segment gets its own threshold for the same goal. A small, unseen or null one gets the
    common threshold. The constraints hold in each segment that has its own, and over all rows.

    Returns
    -------
    ThresholdModel
        From ``fit``. A ``Pipeline`` fits it on rows that it holds out; on its own it learns from the rows given.

    References
    ----------
    Tong, Feng and Li (2018), "Neyman-Pearson classification algorithms and NP receiver operating characteristics";
    Angelopoulos, Bates, Candès, Jordan and Lei (2021), "Learn then Test".

    Examples
    --------
    >>> scored = spark.range(100).selectExpr("id / 100 as score", "id in (80, 97, 98, 99) as label")
    >>> si.ThresholdTuner().fit(scored).threshold
    0.97
    >>> si.ThresholdTuner(minRecall=0.9).fit(scored).threshold
    0.8
    """

    settings = {
        **HELD_OUT,
        "metric": Setting(
            None,
            "What to make best. Default: cost with costs; precision under minRecall; recall under another constraint;"
            " else fMeasure.",
            one_of(*TUNABLE),
        ),
        **BETA,
        "costs": Setting(None, "What each outcome costs.", COSTS),
        "minPrecision": Setting(None, "Precision must be at least this.", _RATE),
        "minRecall": Setting(None, "Recall must be at least this.", _RATE),
        "maxAlertRate": Setting(None, "At most this share of the rows may be predicted positive.", _RATE),
        "maxFalsePositiveRate": Setting(None, "At most this share of the negatives may be predicted positive.", _RATE),
        "confidence": Setting(None, "The probability, such as 0.95, that the limits hold on new rows.", _CONFIDENCE),
        "byCols": Setting(None, "Columns whose values make segments, each with a threshold of its own.", NAMES),
    }
    _model_type = ThresholdModel

    def _metric(self) -> str:
        """The metric to make best: the one that was given, or its default."""
        metric: str | None = self.getMetric()
        if metric == "cost" and not self.getCosts():
            raise missing_costs_error("metric='cost'")
        if metric:
            return metric
        if self.getCosts():
            return "cost"
        if self.getMinRecall():
            return "precision"
        if self._given(CONSTRAINTS):
            return "recall"
        return "fMeasure"

    def _make_goal(self) -> Goal:
        """It refuses the settings that cannot work on any rows."""
        limits = {name: limit for name, limit in self._given(CONSTRAINTS).items() if limit is not None}
        if self.getConfidence():
            _check_promise(limits, self.getWeightCol())
        for name in self.getByCols() or []:
            if name in (self.getLabelCol(), self.getLabelTimeCol()):
                raise ImbalError(f"{name!r} cannot be in byCols, because it is not known when a row is scored.")
            if name == self.getGroupCol():
                raise ImbalError(
                    f"{name!r} is groupCol, so a threshold for each of its values would be about one person or thing.",
                    fix="Put columns such as a country or a channel in byCols.",
                )
        return Goal(self._metric(), self.getBeta(), limits, self.getConfidence())

    def _learn(self, dataset: DataFrame) -> Model:
        goal = self._make_goal()
        if goal.metric != "fMeasure" and self.getBeta() != 1:
            warn_of_unused("beta", f"the metric is {goal.metric}")
        if goal.metric != "cost" and self.getCosts():
            warn_of_unused("costs", f"the metric is {goal.metric}")
        if goal.confidence and (is_sampled(dataset) or not has_true_rates(dataset, self.getLabelCol(), None)):
            raise ImbalError(
                "confidence needs rows that are like new ones, but the table was resampled.",
                fix="Fit on the table as it was, with the sampler as a stage of the Pipeline.",
                job_fix="Give the table as it was before resample, and name the method in --sampler.",
            )
        segmenter = Segmenter.of(dataset, self.getByCols()) if self.getByCols() else None
        group = self.getGroupCol() if goal.confidence else None
        require_columns(dataset, [group], "groupCol")
        keys = [segmenter.key] if segmenter else []
        with self._read_scores(dataset, segments=keys, cluster=group) as scored:
            fitted = self._tune(scored, goal, segmenter)
        log.info("ThresholdTuner: %s", fitted.describe().description)
        return self._make_model(fitted)

    def _tune(self, scored: Scored, goal: Goal, segmenter: Segmenter | None) -> FittedThreshold:
        if scored.positive_index is None:
            raise ImbalError(
                f"A threshold parts two classes, but there are {listed(scored.classes)}.",
                fix="Use MinimumRisk with Costs.matrix.",
                job_fix=MATRIX_IN_PYTHON,
            )
        levels = score_levels(scored)[0]
        if scored.columns.cluster:
            goal = replace(goal, clumps=_measure_clumps(scored, goal, levels))
        threshold = goal.choose(levels, is_exact=scored.rows <= LIMITS.driver_scores)
        assert scored.score is not None
        fitted = FittedThreshold(
            scored.classes,
            scored.positive,
            scored.score,
            scored.slots,
            threshold,
            goal.describe(),
            limits=dict(goal.limits),
            confidence=goal.confidence,
            weightCol=self.getWeightCol(),
        )
        if segmenter is None:
            return fitted

        threshold, segments = segmenter.tune(scored, goal, levels, threshold)
        if not segments:
            log.warning(
                "All rows get one threshold: no segment of %s has %d held-out rows of each class and can keep the"
                " limits on its own.",
                listed(self.getByCols()),
                FEWEST_ROWS,
            )
            return fitted
        types = {each.column: each.type or "text" for each in segmenter.columns}
        return replace(fitted, threshold=threshold, segments=segments, byCols=types, zone=segmenter.columns[0].zone)


def _check_promise(limits: dict[str, float], weight: str | None) -> None:
    """Refuse a confidence that no number of rows could give."""
    if not limits:
        raise ImbalError(f"confidence is that with which a limit holds, so it needs one of {', '.join(CONSTRAINTS)}.")
    for name, limit in limits.items():
        if limit == 1 and CONSTRAINTS[name].sign > 0:
            raise ImbalError(f"No number of rows can promise {name}=1.", fix="Lower it, or leave out confidence.")
    if weight:
        raise ImbalError(
            f"confidence counts rows, so it cannot make a promise about the weights in {weight!r}.",
            fix="Tune on rows without weights, or leave out confidence.",
        )


def _measure_clumps(scored: Scored, goal: Goal, levels: Levels) -> dict[str, float]:
    """How much the groups inflate the variance of each limit's errors, at the threshold where that limit binds."""
    is_positive = scored.actual() == F.lit(scored.positive_index)
    sums = [F.count_if(is_positive), F.count_if(~is_positive)]
    for setting in goal.limits:
        is_flagged = scored.scores()[0] >= goal.find_edge(setting, levels)
        sums += [F.count_if(is_flagged & is_positive), F.count_if(is_flagged & ~is_positive)]
    # Each bucket holds whole groups, and there are only a few hundred of them.
    buckets = scored.narrow.groupBy("bucket").agg(*sums).orderBy("bucket").drop("bucket").collect()
    positives, negatives, *flagged = np.array(buckets, dtype=np.float64).T
    tallies = [FlaggedRows(caught, alarms, positives, negatives) for caught, alarms in zip(flagged[::2], flagged[1::2])]
    return {setting: tally.measure_clump(setting) for setting, tally in zip(goal.limits, tallies)}
