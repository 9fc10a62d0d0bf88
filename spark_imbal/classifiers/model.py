"""The one fitted classifier: members that vote with their probabilities."""

from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.linalg import DenseVector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.classifiers.features import encoder_inputs
from spark_imbal.core.persistence import FittedStage
from spark_imbal.core.schema import column, require_columns, require_free
from spark_imbal.core.settings import OUTPUTS
from spark_imbal.engine.scoring import Compute, computed, free_name, most_likely, with_outputs
from spark_imbal.kernels.features.encoding import Encoder
from spark_imbal.kernels.trees.members import Member, scorer
from spark_imbal.kernels.trees.tree import Tree


class ClassifierModel(FittedStage, Model):
    """Adds ``probability``, ``rawPrediction``, ``prediction`` and, for two classes, ``score``."""

    settings = OUTPUTS
    _decides = False
    """Whether the one member's leaves make the decision, not the probabilities."""

    @property
    def featureNames(self) -> list[str]:
        encoder, slots = self._encoder, self._learned["slotNames"]
        if not encoder.is_vector:
            return list(encoder.columns)
        return [slots.get(slot, f"{encoder.columns[0]}[{slot}]") for slot in range(encoder.width)]

    @property
    def featureImportances(self) -> DenseVector:
        """Each feature's share of the gain of all splits, in the order of ``featureNames``."""
        return DenseVector(self._learned["importances"])

    @property
    def _encoder(self) -> Encoder:
        return Encoder(**self._learned["encoder"])

    def _transform(self, dataset: DataFrame) -> DataFrame:
        encoder, classes, members = self._encoder, self.classes, self._learned["members"]
        require_columns(dataset, encoder.columns, "the model's features")
        names = {setting: self._get(setting) for setting in OUTPUTS if setting != "scoreCol" or len(classes) == 2}
        require_free(dataset, names)
        inputs = encoder_inputs(dataset, encoder, encoder.columns)
        positive = classes.index(self.positiveLabel) if len(classes) == 2 else None
        if members[0]["kind"] != "spark":
            start = partial(_start_voting, encoder, members, len(classes), positive, self._decides)
            return with_outputs(dataset, computed(inputs, start, len(classes) + 1), classes, self.positiveLabel, names)
        scored, result = self._spark_votes(dataset, inputs, positive)
        scratch = scored.columns[len(dataset.columns) :]
        return with_outputs(scored, result, classes, self.positiveLabel, names).drop(*scratch)

    def _spark_votes(self, df: DataFrame, inputs: list[Column], positive: int | None) -> tuple[DataFrame, Column]:
        encoder, members, features = self._encoder, self._learned["members"], free_name(df, "encoded")
        dense = array_to_vector(computed(inputs, lambda: encoder.matrix, None))
        df = df.withColumn(features, column(encoder.columns[0]) if encoder.sparse else dense)
        votes = []
        for number, member in enumerate(members):
            name = free_name(df, f"vote{number}")
            df = spark_probabilities(member["model"], df, features, name)
            votes.append(vector_to_array(column(name)))
        means = [reduce(add, [vote[index] for vote in votes]) / len(votes) for index in range(len(self.classes))]
        decision = F.array_position(F.array(*means), F.greatest(*means)) - 1
        if positive is not None:
            decision = F.when(means[positive] >= 0.5, positive).otherwise(1 - positive)
        return df, F.array(*means, decision.cast("double"))


def spark_probabilities(model: Any, df: DataFrame, features: str, output: str) -> DataFrame:
    """A Spark ML model's probabilities alone."""
    names = {"featuresCol": features, "probabilityCol": output, "predictionCol": "", "rawPredictionCol": ""}
    scored: DataFrame = model.transform(df, {model.getParam(name): value for name, value in names.items()})
    return scored


def _start_voting(
    encoder: Encoder, members: list[Member], classes: int, positive: int | None, leaves_decide: bool
) -> Compute:
    scorers = [scorer(member, classes) for member in members]

    def vote(columns: list[Any]) -> np.ndarray:
        rows = encoder.matrix(columns)
        if leaves_decide:
            tree = Tree(**members[0]["tree"])
            leaves = tree.leaves(rows)
            return np.column_stack([tree.shares[leaves], tree.decision[leaves]])
        rows = rows if encoder.sparse else np.ascontiguousarray(rows)
        return most_likely(sum(score(rows) for score in scorers) / len(scorers), positive)  # type: ignore[arg-type]

    return vote
