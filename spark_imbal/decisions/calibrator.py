"""Calibration."""

from itertools import pairwise

from pyspark.ml import Model
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.label_columns import has_true_rates, is_tagged
from spark_imbal.core.schema import is_plain_type, is_vector_type
from spark_imbal.core.settings import Setting, one_of
from spark_imbal.core.stages.calibrator import FittedCalibrator
from spark_imbal.core.values import read_word
from spark_imbal.decisions.held_out import HELD_OUT, HeldOutEstimator, HeldOutModel
from spark_imbal.engine.made_rows import is_sampled
from spark_imbal.evaluation.ranking import score_levels, weigh_classes
from spark_imbal.evaluation.scored import Scored
from spark_imbal.kernels.metrics.calibration import fit_map
from spark_imbal.kernels.weights import weight_of_a_row


class CalibratorModel(HeldOutModel):
    """What ``Calibrator`` learns: a map from scores to probabilities.

    Returns
    -------
    DataFrame
        From ``transform``: the table or stream with ``score`` and ``probability`` added or replaced. ``prediction``
        stays as the classifier made it. Without one, a class is predicted where it is likelier than in training.

    Examples
    --------
    >>> scored = spark.range(200).selectExpr("if(id < 100, 0.5, 0.9) as score", "id < 2 or id >= 180 as label")
    >>> model = si.Calibrator(method="isotonic").fit(scored)
    >>> model.transform(spark.createDataFrame([(0.9,)], ["score"])).first().probability
    DenseVector([0.8, 0.2])
    """

    _state_type = FittedCalibrator


class Calibrator(HeldOutEstimator):
    """Turn any classifier's scores into probabilities that match the true rates, which resampling distorts.

    It keeps each row's prediction. To decide anew from the probabilities, put ``ThresholdTuner`` or ``MinimumRisk``
    after it. With more than two classes, each is calibrated against the rest, and the results are scaled to add up
    to 1.

    Returns
    -------
    CalibratorModel
        From ``fit``. A ``Pipeline`` fits it on rows that it holds out; on its own it learns from the rows given.

    References
    ----------
    Platt (1999), "Probabilistic Outputs for Support Vector Machines"; Zadrozny and Elkan (2002), "Transforming
    Classifier Scores into Accurate Multiclass Probability Estimates".

    Examples
    --------
    >>> scored = spark.range(200).selectExpr("if(id < 100, 0.5, 0.9) as score", "id < 2 or id >= 180 as label")
    >>> model = si.Calibrator(method="isotonic").fit(scored)
    >>> sorted(round(row.score, 3) for row in model.transform(scored).select("score").distinct().collect())
    [0.02, 0.2]
    """

    settings = {
        **HELD_OUT,
        "method": Setting(
            "sigmoid",
            "A line in the log odds, any rising curve (for many positives), or a shift of the log odds alone.",
            one_of("sigmoid", "isotonic", "prior"),
        ),
    }
    _model_type = CalibratorModel

    def _learn(self, dataset: DataFrame) -> Model:
        with self._read_scores(dataset) as scored:
            levels_of_classes = score_levels(scored)
            weights = weigh_classes(scored, levels_of_classes)
            unit = weight_of_a_row(scored.lightest, weights.sum() / scored.rows)
            maps = [fit_map(levels, self.getMethod(), scored.are_probabilities, unit) for levels in levels_of_classes]
        assert scored.score is not None
        decision = self._find_decision(dataset, scored.score)
        words = _spell_classes(scored, decision, dataset.schema[scored.score]) if decision else []
        decision_name = decision.name if decision and words else None
        fitted = FittedCalibrator(
            scored.classes,
            scored.positive,
            scored.score,
            scored.slots,
            maps,
            decision=decision_name,
            decisionWords=words,
            shares=(weights / weights.sum()).tolist(),
            calibrated=has_true_rates(dataset, self.getLabelCol(), self.getWeightCol()) and not is_sampled(dataset),
        )
        return self._make_model(fitted)

    def _find_decision(self, df: DataFrame, score: str) -> T.StructField | None:
        """The column of the classifier's predictions."""
        fields = {field.name: field for field in df.schema if is_plain_type(field.dataType)}
        for name in (self.getPredictionCol(), "prediction"):
            if name in fields:
                return fields[name]
        # One of our classifiers, whose predictionCol has another name, writes it right after its probabilities.
        for before, field in reversed(list(pairwise(df.schema))):
            if field.name in fields and field.name != score and is_tagged(field) and is_vector_type(before.dataType):
                return field
        return None


def _spell_classes(scored: Scored, decision: T.StructField, scores: T.StructField) -> list[str]:
    """The word for each class in a column of predictions, or no words if that cannot be told."""
    classes = scored.classes
    if not isinstance(decision.dataType, T.NumericType):
        return [str(read_word(label)) for label in classes]
    # Spark ML predicts the place of a class in its vector, and says so in the metadata.
    are_places = "ml_attr" in decision.metadata or isinstance(classes[0], str)
    if are_places and is_vector_type(scores.dataType):
        return _spell_places(scored)
    if isinstance(classes[0], str):
        return []
    return [str(read_word(float(label))) for label in classes]


def _spell_places(scored: Scored) -> list[str]:
    """Each class's place in the vector of scores, as text."""
    if scored.positive_index is None:
        return [str(slot) for slot in scored.slots]
    if scored.slots[0] == scored.positive_index:
        return ["0", "1"]
    return ["1", "0"]
