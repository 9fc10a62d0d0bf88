"""What every classifier does before and after it learns."""

from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from spark_imbal.classifiers.features import fit_encoder
from spark_imbal.classifiers.model import ClassifierModel
from spark_imbal.classifiers.training import Training
from spark_imbal.core.cost_columns import require_amounts
from spark_imbal.core.errors import log
from spark_imbal.core.fitted import FittedClassifier
from spark_imbal.core.labels import Label, positive_label
from spark_imbal.core.persistence import Stage
from spark_imbal.core.schema import FeatureColumns, column, require_columns, require_free
from spark_imbal.core.settings import FEATURES, OUTPUTS, POSITIVE, ROWS, WEIGHTED
from spark_imbal.core.table_schema import TableSchema
from spark_imbal.engine.keys import keyed
from spark_imbal.engine.table import Table
from spark_imbal.kernels.trees.members import Member, normalised

CLASSIFIER = {**ROWS, **FEATURES, **POSITIVE, **WEIGHTED, **OUTPUTS}


class Classifier(Stage, Estimator):
    _model_type = ClassifierModel

    def _check(self, table: Table, positive: Any) -> None:
        """Refuse what the counts show cannot work."""
        raise NotImplementedError

    def _learn(self, training: Training) -> list[Member]:
        raise NotImplementedError

    def _fit(self, dataset: DataFrame) -> Any:
        table, features = self._table(dataset)
        positive = positive_label(table.counts, self.getPositiveLabel())
        self._check(table, positive)
        log.info("%s: training on %s", type(self).__name__, table.counts)
        return self._model_type._fitted_by(self, self._train(table, features, positive))

    def _amounts(self) -> list[str]:
        costs = self._get("costs")
        return list(dict.fromkeys(filter(None, [self.getWeightCol(), *(costs._columns() if costs else ())])))

    def _table(self, dataset: DataFrame, *carried: str | None) -> tuple[Table, FeatureColumns]:
        schema = TableSchema.for_stage(dataset, self)
        features = schema.features
        assert features is not None
        require_free(dataset, {setting: self._get(setting) for setting in OUTPUTS})
        require_columns(dataset, self._amounts(), "weights or costs")
        # Only the columns in use, so that the others cannot change a row's key and with it the model.
        used = dict.fromkeys(filter(None, [schema.label, schema.id, *features.order, *self._amounts(), *carried]))
        invalid = "error" if self.getHandleInvalid() == "error" else "skip"
        return Table(dataset.select(*map(column, used)), schema, invalid=invalid), features

    def _train(self, table: Table, features: FeatureColumns, positive: Label | None) -> FittedClassifier:
        require_amounts(table.originals(), self._amounts(), "weights or costs")
        with keyed(table, self.getSeed(), "train") as rows:
            training = Training(rows, fit_encoder(table, features), positive, self.getWeightCol(), self._amounts())
            members, profile_inputs = self._learn(training), training.profile_inputs()
        gains = sum(normalised(np.asarray(member.importances)) for member in members)
        return self._model_type._state_type(
            table.classes,
            positive,
            training.encoder,
            dict(features.slot_names),
            [replace(member, importances=None) for member in members],
            normalised(np.bincount(training.encoder.outputs()[0], gains)),
        ).profiled(profile_inputs)
