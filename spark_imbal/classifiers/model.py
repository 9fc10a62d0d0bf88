"""The one fitted classifier: members that vote with their probabilities."""

from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.linalg import DenseVector
from pyspark.sql import DataFrame

from spark_imbal.core.fitted import FittedClassifier
from spark_imbal.core.held import Held
from spark_imbal.core.persistence import StageWithClasses
from spark_imbal.core.schema import column, require_columns, require_free
from spark_imbal.core.settings import OUTPUTS
from spark_imbal.core.stages.rules import decide_likeliest
from spark_imbal.engine.delivery import deliver
from spark_imbal.engine.holding import has_room_for, to_frame
from spark_imbal.engine.made_rows import require_unsampled
from spark_imbal.engine.scoring import apply_stage, free_name, make_arithmetic, with_computed, write_outputs
from spark_imbal.kernels.trees.members import SparkMember


class ClassifierModel(StageWithClasses, Model):
    """A fitted classifier, whose members vote with their probabilities.

    It has ``classes``, ``positiveLabel``, ``featureNames`` and ``featureImportances``.

    Returns
    -------
    DataFrame
        From ``transform``, the table with ``probability``, ``rawPrediction``, ``prediction`` and, for two classes,
        ``score``.

    Examples
    --------
    >>> df = spark.range(200).selectExpr("id % 100 as x", "id % 100 < 10 as label")
    >>> model = si.AdaBoostClassifier(inputCols=["x"]).fit(df)
    >>> model.classes, model.positiveLabel, model.featureNames
    ([False, True], True, ['x'])
    """

    settings = OUTPUTS
    _state_type: ClassVar[type[FittedClassifier]] = FittedClassifier
    _learned: FittedClassifier

    @property
    def featureNames(self) -> list[str]:
        """The input columns, or the slots of the input Vector."""
        return self._learned.feature_names

    @property
    def featureImportances(self) -> DenseVector:
        """Each feature's share of the gain of all splits, in the order of ``featureNames``."""
        return DenseVector(self._learned.importances)

    @property
    def trainingRows(self) -> int | None:
        """The rows that it was fitted on: those of a sampler too, but none that a pipeline held out."""
        return self._learned.trainingRows

    @property
    def pendingRows(self) -> int:
        """The rows that it was not fitted on because their label might still come."""
        return self._learned.pendingRows

    @property
    def earlyRows(self) -> int:
        """The first rows of a log, which it was not fitted on because their history was short."""
        return self._learned.earlyRows

    def _transform(self, dataset: DataFrame) -> DataFrame:
        fitted = self._learned
        require_columns(dataset, fitted.encoder.columns, "the model's features")
        require_unsampled(dataset, self._public_name())
        names = self._read_settings()
        if fitted.positive is None:
            del names["scoreCol"]
        require_free(dataset, names)
        if isinstance(fitted.members[0], SparkMember):
            return self._vote_in_spark(dataset)
        if isinstance(dataset, Held) and not has_room_for(dataset.count() * len(fitted.classes)):
            dataset = to_frame(dataset)
        return apply_stage(dataset, fitted, names)

    def _vote_in_spark(self, df: DataFrame) -> DataFrame:
        """Spark ML's models score only DataFrames, so the stage's own ``apply`` cannot run them."""
        fitted = self._learned
        features = free_name(df, "imbal_encoded")
        scored = self._add_encoded(df, features)
        names: list[str] = []
        for member in fitted.members:
            assert isinstance(member, SparkMember)
            names.append(free_name(scored, f"imbal_vote{len(names)}"))
            scored = spark_probabilities(member.model, scored, features, names[-1])
        votes = [vector_to_array(column(name)) for name in names]
        means = [reduce(add, [vote[place] for vote in votes]) / len(votes) for place in range(len(fitted.classes))]
        decision = decide_likeliest(means, fitted.positive, make_arithmetic())
        outputs = fitted.outputs(self._read_settings())
        return write_outputs(scored, outputs, {0: means, 1: decision}).drop(features, *names)

    def _add_encoded(self, df: DataFrame, name: str) -> DataFrame:
        """Add the Vector that the members learned from."""
        # A copy without the members, which cannot be pickled.
        fitted = replace(self._learned, members=[])
        delivery = deliver(df, fitted.inputs())
        if fitted.encoder.sparse:
            return df.withColumn(name, column(fitted.encoder.columns[0]))
        read = delivery.read

        def encode(batch: list[pa.Array]) -> np.ndarray:
            return fitted.encoder.matrix(fitted.to_arrow(read(batch)))

        encoded = with_computed(df, name, delivery.columns, lambda: encode, None)
        return encoded.withColumn(name, array_to_vector(column(name)))


def spark_probabilities(model: Any, df: DataFrame, features: str, output: str) -> DataFrame:
    """A Spark ML model's probabilities alone."""
    names = {"featuresCol": features, "probabilityCol": output, "predictionCol": "", "rawPredictionCol": ""}
    scored: DataFrame = model.transform(df, {model.getParam(name): value for name, value in names.items()})
    return scored
