"""``evaluate``, and the same as a Spark ML evaluator."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from pyspark.ml.evaluation import Evaluator
from pyspark.sql import DataFrame

from spark_imbal.core.costs import COSTS, Costs
from spark_imbal.core.errors import ImbalError, warn_of_unused
from spark_imbal.core.label_columns import find_actions, labelled_rows
from spark_imbal.core.labels import Label
from spark_imbal.core.persistence import Stage
from spark_imbal.core.scarcity import warn_of_scarce
from spark_imbal.core.schema import require_columns
from spark_imbal.core.settings import BETA, LABEL_COL, NAME, POSITIVE, UNLABELLED, WEIGHTED, Setting, one_of
from spark_imbal.core.time_columns import time_value
from spark_imbal.engine.selection import read_cooldown, require_comparable
from spark_imbal.evaluation.actions import sum_actions
from spark_imbal.evaluation.caught import measure_caught, read_budget
from spark_imbal.evaluation.clustered import measure_clusters
from spark_imbal.evaluation.narrow import ScoreColumns, allows_unlabelled
from spark_imbal.evaluation.periods import by_period, spans_of
from spark_imbal.evaluation.ranking import rank
from spark_imbal.evaluation.result import Evaluation
from spark_imbal.evaluation.scored import read_scores
from spark_imbal.kernels.metrics.outcomes import (
    COST_METRICS,
    LOSS_METRICS,
    METRICS,
    RANK_METRICS,
    SMALLER_IS_BETTER,
    when_undefined,
)


def evaluate(
    df: DataFrame,
    labelCol: str = "label",
    scoreCol: str | None = "score",
    predictionCol: str | None = "prediction",
    positiveLabel: Label | None = None,
    weightCol: str | None = None,
    costs: Costs | None = None,
    beta: float = 1.0,
    alerts: int | None = None,
    perCols: Sequence[str] | None = None,
    groupCol: str | None = None,
    valueCol: str | None = None,
    amountCol: str | None = None,
    handleInvalid: str = "error",
    clusterCol: str | None = None,
    timeCol: str | None = None,
    cooldown: str | float | timedelta | None = None,
    lastAlertCol: str | None = None,
    actionCol: str | None = None,
) -> Evaluation:
    """Every metric, exactly, from any model's scores, predictions or both.

    Parameters
    ----------
    df : DataFrame
        Real rows that the model has scored and did not train on. Rows that a sampler made are refused.
    labelCol : str, default "label"
        The true classes.
    scoreCol : str or None, default "score"
        The positive class's score, or a Vector with one for each class. Without a column ``score``, ``probability``
        is read. None leaves out the metrics of scores.
    predictionCol : str or None, default "prediction"
        The predicted classes. None leaves out the metrics of predictions.
    positiveLabel : label, optional
        The class of interest. Default: the model's own, else 1 or true, else the class that is predicted at the higher
        scores, else the rarer class.
    weightCol : str, optional
        Non-negative row weights.
    costs : Costs, optional
        What each outcome costs. It adds ``cost`` and ``savings``.
    beta : float, default 1.0
        How many times more recall counts than precision in ``fMeasure``.
    alerts : int, optional
        A budget of alerts for each period.
        It adds ``precisionAtBudget`` and ``recallAtBudget``, of the rows that ``AlertBudget`` would choose.
    perCols : list of str, optional
        The columns whose values make a period. Default: one period.
    groupCol : str, optional
        Also spend the budget on whole groups, which adds ``groupPrecisionAtBudget`` and ``groupRecallAtBudget``. A
        group is positive in a period if any of its rows there is. It is also the default of ``clusterCol``.
    valueCol : str, optional
        Spend the budget by the score times this column. The scores must be true probabilities.
    amountCol : str, optional
        What each row is worth. Default: ``valueCol``. It adds the share of the positive rows' amount that is caught by
        the predictions (``amountShare``) and by the budget (``amountShareAtBudget``, ``groupAmountShareAtBudget``).
    handleInvalid : str, default "error"
        "skip" leaves out the rows whose label is null or NaN, and counts them in ``unlabelledRows``. A budget still
        ranks them. Where alerts have labels more often than other rows, an alert without one counts against precision.
    clusterCol : str, optional
        Intervals resample the clusters of rows that share this column, such as a terminal, and not single rows.
        Default: ``groupCol``.
    timeCol : str, optional
        Each row's time. It adds the metrics of each day, week or month, as ``periods`` and in the report.
    cooldown : duration, optional
        How long after an alert its group is not alerted again, as in ``AlertBudget``. The metrics of rows are then
        those of the alerted groups' rows.
    lastAlertCol : str, optional
        The time of the group's last alert before these rows, or null.
    actionCol : str, optional
        Each row's action, such as block or review. Default: the column that a ``Policy`` wrote, if any. It adds the
        table ``actions``, with the volume, the precision and the money of each.

    Returns
    -------
    Evaluation
        The metrics that the columns allow, with their intervals and curves. An undefined one is NaN, with a warning.
        A class of fewer than ten rows gets a warning too.

    Examples
    --------
    >>> scored = spark.range(100).selectExpr("id in (80, 97, 98, 99) as label", "id / 100 as score")
    >>> metrics = si.evaluate(scored, alerts=5).metrics
    >>> round(metrics["averagePrecision"], 3), metrics["precisionAtBudget"], metrics["recallAtBudget"]
    (0.8, 0.6, 0.75)
    """
    cluster = _read_cluster(df, clusterCol, groupCol)
    if timeCol is not None:
        time_value(df, NAME.check("timeCol", timeCol))  # This refuses a column that holds no times.
    if alerts is None:
        groupCol = None  # It only names the clusters.
    rest = read_cooldown(cooldown, timeCol, lastAlertCol)
    budget, amount = read_budget(alerts, perCols, groupCol, valueCol, amountCol, rest)
    beta = BETA["beta"].check("beta", beta)
    columns = ScoreColumns(labelCol, scoreCol, predictionCol, weightCol, costs, amount, budget)
    columns = replace(columns, cluster=cluster, allows_unlabelled=allows_unlabelled(handleInvalid))
    if actionCol is not None:
        columns = replace(columns, action=NAME.check("actionCol", actionCol))
    elif policy := find_actions(df):
        columns = replace(columns, action=policy[0])
    result = _measure(df, columns, positiveLabel, beta)
    if timeCol:
        _add_periods(result, df, timeCol)
    if result._unlabelled.is_skewed:
        warnings.warn(result._unlabelled.describe(result.rows), stacklevel=2)
    _warn_of_undefined(result, list(result.metrics), "NaN")
    warn_of_scarce(result._counts, "The metrics of so few rows are mostly chance. Measure on more of them.")
    return result


def _read_cluster(df: DataFrame, cluster: str | None, group: str | None) -> str | None:
    """The column whose clusters are resampled, if any."""
    for setting, name in (("clusterCol", cluster), ("groupCol", group)):
        if name is not None:
            require_columns(df, [NAME.check(setting, name)], setting)
            require_comparable(df.schema[name], setting)
            return name
    return None


def _measure(df: DataFrame, columns: ScoreColumns, positive: Label | None, beta: float) -> Evaluation:
    with read_scores(df, columns, positive) as scored:
        caught = measure_caught(scored, beta)
        ranking = rank(scored) if scored.score else None
        actions = sum_actions(scored) if columns.action else None
        jackknife = None
        if columns.cluster:
            jackknife = measure_clusters(scored, ranking, beta, caught.by_bucket)
    return Evaluation(scored, ranking, beta, caught, jackknife, actions)


def _add_periods(result: Evaluation, df: DataFrame, time: str) -> None:
    """Measure the same rows again, period by period."""
    columns = result._columns
    arguments = result._list_arguments()
    kept = ["labelCol", "scoreCol", "predictionCol", "positiveLabel", "weightCol", "costs", "beta"]
    if columns.prediction:
        kept.append("amountCol")
    settings = {name: arguments[name] for name in kept}
    if result.unlabelledRows:
        df = labelled_rows(df, columns.label, "skip")
    result._span = spans_of({"all": df}, time)["all"]
    result._periods = by_period(df, time, result._span, result, result._counts, **settings)
    result.periods = result._periods.table
    if result._unlabelled.is_skewed:
        # Among the labelled rows alone, these would be far too good.
        result.periods.drop(columns=["precision", "fMeasure"], inplace=True)


def _warn_of_undefined(result: Evaluation, names: list[str], value: str) -> None:
    if undefined := [name for name in names if math.isnan(result.metrics[name])]:
        warnings.warn(
            f"{', '.join(undefined)}: undefined, so {value}. A class has no rows, predictions or amount, or a constant"
            f" decision costs nothing. The classes weigh {result.byClass.support.to_dict()}.",
            stacklevel=3,
        )


class ImbalancedEvaluator(Stage, Evaluator):
    """One of ``evaluate``'s metrics, for ``CrossValidator`` and ``TrainValidationSplit``.

    Returns
    -------
    float
        From ``evaluate``: the metric. So that an undefined one cannot win a search, it counts as -1 for ``mcc`` and
        as 0 for the others, with a warning.

    Examples
    --------
    >>> scored = spark.range(100).selectExpr("id >= 96 as label", "id >= 92 as prediction")
    >>> si.ImbalancedEvaluator(metricName="precision").evaluate(scored)
    0.5
    """

    settings = {
        **LABEL_COL,
        "metricName": Setting("averagePrecision", "The metric.", one_of(*METRICS)),
        "scoreCol": Setting("score", "A number or a probability Vector; else probability is read.", NAME),
        "predictionCol": Setting("prediction", "The predicted labels.", NAME),
        **POSITIVE,
        **WEIGHTED,
        "costs": Setting(None, "What each outcome costs, for cost and savings.", COSTS),
        **BETA,
        **UNLABELLED,
    }

    def isLargerBetter(self) -> bool:
        return self.getMetricName() not in SMALLER_IS_BETTER

    def _evaluate(self, dataset: DataFrame) -> float:
        name = self.getMetricName()
        if name != "fMeasure" and self.getBeta() != 1:
            warn_of_unused("beta", f"the metric is {name}")
        if name not in COST_METRICS and self.getCosts():
            warn_of_unused("costs", f"the metric is {name}")
        result = _measure(dataset, self._choose_columns(), self.getPositiveLabel(), self.getBeta())
        if name not in result.metrics:
            needed = "costs" if name in COST_METRICS else "scores between 0 and 1"
            raise ImbalError(f"{name} needs {needed}.")
        if not math.isnan(result.metrics[name]):
            return result.metrics[name]
        # Spark's searches take NaN for the best of all values.
        worst = when_undefined(name)
        _warn_of_undefined(result, [name], f"it counts as {worst:g}")
        return worst

    def _choose_columns(self) -> ScoreColumns:
        """The scores or the predictions, whichever the metric needs."""
        columns = ScoreColumns(self.getLabelCol(), weight=self.getWeightCol(), costs=self.getCosts())
        columns = replace(columns, allows_unlabelled=allows_unlabelled(self.getHandleInvalid()))
        if self.getMetricName() in RANK_METRICS + LOSS_METRICS:
            return replace(columns, score=self.getScoreCol())
        return replace(columns, prediction=self.getPredictionCol())
