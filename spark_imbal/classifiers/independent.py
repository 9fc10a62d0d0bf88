"""Ensembles whose members know nothing of each other."""

from typing import Any

import numpy as np

from spark_imbal.classifiers.base import CLASSIFIER
from spark_imbal.classifiers.ensemble import ENSEMBLE, LEARNER_PARAMS, MEMBERS, SUBSETS, Ensemble
from spark_imbal.core.labels import Label
from spark_imbal.core.settings import FLAG, Setting
from spark_imbal.engine.table import Table
from spark_imbal.kernels.trees.learners import Learner

_FOREST_DEFAULTS = {"max_features": "sqrt", "criterion": "entropy"}


class EasyEnsembleClassifier(Ensemble):
    """The mean of members that each train on all of the smallest class and an independent draw of the others.

    The paper's form is ``numEstimators=4, learner="adaboost"``. With ``numEstimators=1, ratio=0`` it is a plain model.

    Returns
    -------
    ClassifierModel
        From ``fit``.

    References
    ----------
    Liu, Wu and Zhou (2009), "Exploratory Undersampling for Class-Imbalance Learning".

    Examples
    --------
    >>> df = spark.range(200).selectExpr("id % 100 as x", "id % 100 < 10 as label")
    >>> model = si.EasyEnsembleClassifier(inputCols=["x"], numEstimators=3).fit(df)
    >>> model.transform(df).where("x in (3, 70)").select("x", "prediction").distinct().sort("x").collect()
    [Row(x=3, prediction=True), Row(x=70, prediction=False)]
    """

    settings = ENSEMBLE

    @property
    def _gives_probabilities(self) -> bool | None:
        if self.getRatio() == 0:  # The learner sees the classes as they are.
            return None
        return False

    def _make_learner(self, table: Table, positive: Label | None, categories: list[int]) -> Learner:
        return super()._make_learner(table, positive, categories).lengthen_steps(self._count_member_rows(table))


class BalancedRandomForestClassifier(Ensemble):
    """A random forest in which each tree gets its own bootstrap of equal size from every class.

    Returns
    -------
    ClassifierModel
        From ``fit``.

    References
    ----------
    Chen, Liaw and Breiman (2004), "Using Random Forest to Learn Imbalanced Data".

    Examples
    --------
    >>> df = spark.range(200).selectExpr("id % 100 as x", "id % 100 < 10 as label")
    >>> model = si.BalancedRandomForestClassifier(inputCols=["x"], numEstimators=5).fit(df)
    >>> model.transform(df).where("x in (3, 70)").select("x", "prediction").distinct().sort("x").collect()
    [Row(x=3, prediction=True), Row(x=70, prediction=False)]
    """

    settings = {
        **CLASSIFIER,
        **SUBSETS,
        "replacement": Setting(True, "Whether each class is bootstrapped, or drawn without replacement.", FLAG),
        "numEstimators": Setting(100, "The number of trees.", MEMBERS),
        "learnerParams": Setting(None, "Settings of scikit-learn's DecisionTreeClassifier.", LEARNER_PARAMS),
    }

    def _get_learner(self) -> tuple[Any, dict[str, Any]]:
        return "tree", _FOREST_DEFAULTS | (self.getLearnerParams() or {})

    def _choose_replacement(self, is_cut: np.ndarray) -> np.ndarray:
        return np.full(len(is_cut), self.getReplacement())
