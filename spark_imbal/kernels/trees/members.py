"""Fitted members as plain dicts, and the class probabilities that they give."""

from collections.abc import Callable
from typing import Any

import numpy as np

from spark_imbal.kernels.trees.tree import Tree

Member = dict[str, Any]
"""Its ``kind``, what that kind needs in order to score, and its ``importances`` until the model sums them."""

Scorer = Callable[[Any], np.ndarray]


def normalised(values: np.ndarray) -> np.ndarray:
    return values / (values.sum() or 1.0)


def scorer(member: Member, classes: int) -> Scorer:
    score = _SCORERS[member["kind"]](member, classes)
    return lambda rows: score(rows) if rows.shape[0] else np.empty((0, classes))


def _xgboost(member: Member, classes: int) -> Scorer:
    import xgboost

    booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(member["model"]))

    def score(rows: Any) -> np.ndarray:
        rows = np.ascontiguousarray(rows) if isinstance(rows, np.ndarray) else rows
        probabilities = booster.inplace_predict(rows, validate_features=False).astype(np.float64)
        return np.column_stack([1 - probabilities, probabilities]) if classes == 2 else probabilities

    return score


def _tree(member: Member, classes: int) -> Scorer:
    tree = Tree(**member["tree"])
    return lambda rows: tree.shares[tree.leaves(rows)].astype(np.float64)


def _boosted(member: Member, classes: int) -> Scorer:
    """For two classes, the logistic function of twice the weighted vote (Friedman, Hastie and Tibshirani 2000)."""
    from scipy.special import softmax

    trees = [Tree(**tree) for tree in member["trees"]]

    def score(rows: Any) -> np.ndarray:
        votes = np.zeros((rows.shape[0], classes))
        for tree, alpha in zip(trees, member["alphas"]):
            votes[np.arange(len(votes)), tree.decision[tree.leaves(rows)]] += alpha
        return softmax(votes * member.get("sharpness", 2 / (classes - 1)), axis=1)

    return score


def _sklearn(member: Member, classes: int) -> Scorer:
    model = member["model"]

    def score(rows: Any) -> np.ndarray:
        probabilities = np.zeros((rows.shape[0], classes))
        if hasattr(model, "predict_proba"):
            probabilities[:, model.classes_] = model.predict_proba(rows)
        else:
            probabilities[np.arange(len(probabilities)), model.predict(rows)] = 1
        return probabilities

    return score


_SCORERS = {"xgboost": _xgboost, "tree": _tree, "boosted": _boosted, "sklearn": _sklearn}
