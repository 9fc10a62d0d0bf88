"""``evaluate``, and the same as a Spark ML evaluator."""

import math
import warnings

from pyspark.ml.evaluation import Evaluator
from pyspark.sql import DataFrame

from spark_imbal.core.costs import COSTS, Costs
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.labels import Label
from spark_imbal.core.persistence import Stage
from spark_imbal.core.settings import BETA, LABEL_COL, NAME, POSITIVE, WEIGHTED, Setting, one_of
from spark_imbal.engine.frames import cached
from spark_imbal.evaluation.ranking import rank
from spark_imbal.evaluation.result import Evaluation
from spark_imbal.evaluation.scored import Scored
from spark_imbal.kernels.metrics.outcomes import COST_METRICS, LOSS_METRICS, METRICS, RANK_METRICS, SMALLER_IS_BETTER


def evaluate(
    df: DataFrame,
    labelCol: str = "label",
    scoreCol: str | None = "score",
    predictionCol: str | None = "prediction",
    positiveLabel: Label | None = None,
    weightCol: str | None = None,
    costs: Costs | None = None,
    beta: float = 1.0,
) -> Evaluation:
    """Every metric, exactly, from any model's scores, predictions or both.

    ``scoreCol`` is a number or a probability Vector; without a column ``score``, ``probability`` is read. The positive
    class is ``positiveLabel``, else the model's own, else 1 or true, else the rarer class.

    Examples
    --------
    >>> evaluate(model.transform(test), labelCol="status").metrics["averagePrecision"]  # doctest: +SKIP
    """
    scored = Scored(df, labelCol, scoreCol, predictionCol, weightCol, costs)
    result = _measure(scored, positiveLabel, BETA["beta"].check("beta", beta), ranks=bool(scored.score))
    _warn_of_undefined(result, list(result.metrics))
    return result


def _measure(scored: Scored, positive: Label | None, beta: float, ranks: bool) -> Evaluation:
    # Cached, so that the model behind the scores runs once.
    with cached(scored.narrow):
        scored.count(positive)
        return Evaluation(scored, rank(scored) if ranks else None, beta)


def _warn_of_undefined(result: Evaluation, names: list[str]) -> None:
    if undefined := [name for name in names if math.isnan(result.metrics[name])]:
        warnings.warn(
            f"{', '.join(undefined)}: undefined, so NaN. A class has no rows or no predictions, or a constant decision"
            f" costs nothing. The classes weigh {result.byClass.support.to_dict()}.",
            stacklevel=3,
        )


class ImbalancedEvaluator(Stage, Evaluator):
    """One of ``evaluate``'s metrics, for ``CrossValidator`` and ``TrainValidationSplit``.

    Examples
    --------
    >>> ImbalancedEvaluator(labelCol="status", metricName="fMeasure", beta=2).evaluate(scored)  # doctest: +SKIP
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
    }

    def isLargerBetter(self) -> bool:
        return self.getMetricName() not in SMALLER_IS_BETTER

    def _evaluate(self, dataset: DataFrame) -> float:
        name, costs = self.getMetricName(), self.getCosts()
        ranks = name in RANK_METRICS + LOSS_METRICS
        score, prediction = (self.getScoreCol(), None) if ranks else (None, self.getPredictionCol())
        scored = Scored(dataset, self.getLabelCol(), score, prediction, self.getWeightCol(), costs)
        result = _measure(scored, self.getPositiveLabel(), self.getBeta(), ranks)
        if name not in result.metrics:
            raise ImbalError(f"{name} needs {'costs' if name in COST_METRICS else 'scores between 0 and 1'}.")
        _warn_of_undefined(result, [name])
        return result.metrics[name]
