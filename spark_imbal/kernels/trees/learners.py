"""Learners that fit one member on a subset held in one process."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import Block, take
from spark_imbal.kernels.trees.boosting import vote_weight
from spark_imbal.kernels.trees.members import (
    BoostedMember,
    Member,
    SklearnMember,
    TreeMember,
    XGBoostMember,
    normalised,
)
from spark_imbal.kernels.trees.tree import Tree

ADABOOST_DEFAULTS = {"n_estimators": 10, "max_depth": 5, "min_samples_leaf": 10}

# A balanced subset can be a few dozen rows, where XGBoost's own leaf weight and penalty stop all splitting.
GBT_DEFAULTS = {
    "n_estimators": 50,
    "learning_rate": 0.15,
    "max_depth": 6,
    "min_child_weight": 0.001,
    "reg_lambda": 0.01,
    "colsample_bynode": 0.4,
    "subsample": 0.8,
    "max_bin": 64,
    "max_cat_to_onehot": 256,  # Splits into sets of categories overfit so few rows.
}
XGBOOST_ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "random_state": "seed",
}


_BYTES_A_NODE = 29


def _enlarging_scales(rows: Matrix) -> np.ndarray:
    """Powers of two for columns of small numbers, because scikit-learn does not split values within 1e-7."""
    if not isinstance(rows, np.ndarray):
        return np.ones(rows.shape[1], dtype=np.float32)
    exponents = np.frexp(np.fmax.reduce(np.abs(rows), axis=0, initial=0))[1]
    return np.exp2(np.where(exponents < -3, np.minimum(-exponents, 120), 0)).astype(np.float32)


def split_gains(booster: Any) -> np.ndarray:
    """The total gain of an XGBoost model's splits on each feature."""
    gains = np.zeros(booster.num_features())
    for name, gain in booster.get_score(importance_type="total_gain").items():
        gains[int(name[1:])] = gain
    return gains


@dataclass(frozen=True)
class Learner:
    """``kind`` is "gbt", "adaboost", "tree" or an unfitted scikit-learn classifier."""

    kind: Any
    settings: dict[str, Any]
    classes: int
    categories: list[int]
    weighted: bool
    most_bytes: int = 2**62
    """Of one tree, unless the settings say how many leaves it may have."""

    @property
    def most_leaves(self) -> int:
        return max(self.most_bytes // (2 * (_BYTES_A_NODE + 4 * self.classes)), 2)

    def is_full(self, tree: Tree) -> bool:
        return not self.settings.get("max_leaf_nodes") and len(tree.feature) >= 2 * self.most_leaves - 1

    def fit(self, subset: Block, seed: int) -> Member:
        from scipy.sparse import csr_matrix

        # In key order, so that the member is the same however the rows arrived.
        subset = take(subset, np.argsort(subset["key"], kind="stable"))
        fit = getattr(self, f"_{self.kind}") if isinstance(self.kind, str) else self._sklearn
        member: Member = fit(subset["x"], subset["label"], subset["weight"], seed % 2**31)
        # Of a million hashed features a member uses few, and all their zeros would swamp the driver.
        member.importances = csr_matrix(member.importances)
        return member

    def _gbt(self, rows: Matrix, labels: np.ndarray, weights: np.ndarray, seed: int) -> Member:
        import xgboost

        task = (
            {"objective": "multi:softprob", "num_class": self.classes}
            if self.classes > 2
            else {"objective": "binary:logistic"}
        )
        given = {XGBOOST_ALIASES.get(name, name): value for name, value in self.settings.items()}
        settings = {"seed": seed, "nthread": 1, **task, **GBT_DEFAULTS, **given}
        kinds = None
        if self.categories:
            kinds = ["c" if index in self.categories else "q" for index in range(rows.shape[1])]
        data = xgboost.DMatrix(rows, labels, weight=weights, feature_types=kinds, enable_categorical=True, nthread=1)
        rounds = settings.pop("n_estimators")
        booster = xgboost.train(settings, data, rounds)
        return XGBoostMember(bytes(booster.save_raw("ubj")), importances=split_gains(booster))

    def _tree(self, rows: Matrix, labels: np.ndarray, weights: np.ndarray, seed: int, **settings: Any) -> TreeMember:
        from sklearn.tree import DecisionTreeClassifier

        fitted = DecisionTreeClassifier(**{"random_state": seed, **(settings or self.settings)})
        scales = _enlarging_scales(rows)
        rows = rows * scales if scales.max() > 1 else rows
        fitted.fit(rows, labels, sample_weight=weights)
        if fitted.get_n_leaves() > self.most_leaves and not fitted.max_leaf_nodes:
            fitted.set_params(max_leaf_nodes=self.most_leaves).fit(rows, labels, sample_weight=weights)
        tree = Tree.from_sklearn(fitted, self.classes)
        tree.threshold /= scales[np.maximum(tree.feature, 0)]
        return TreeMember(tree, importances=fitted.feature_importances_)

    def _adaboost(self, rows: Matrix, labels: np.ndarray, weights: np.ndarray, seed: int) -> Member:
        """scikit-learn's own AdaBoost refuses missing values."""
        settings = {"random_state": seed, **ADABOOST_DEFAULTS, **self.settings}
        trees, alphas, importances = [], [], np.zeros(rows.shape[1])
        for _ in range(settings.pop("n_estimators")):
            weights = normalised(weights)
            member = self._tree(rows, labels, weights, seed, **settings)
            tree = member.tree
            wrong = tree.decision[tree.leaves(rows)] != labels
            alpha = vote_weight(weights[wrong].sum(), self.classes)
            if alpha <= 0:
                break
            trees.append(tree)
            alphas.append(alpha)
            importances += alpha * np.asarray(member.importances)
            if not wrong.any():
                break
            weights = weights * np.exp(np.where(wrong, alpha, -alpha))
        # Scaled by the whole vote, so that averaging members comes close to the paper's sum over all their trees.
        sharpness = 2 / (sum(alphas) or 1.0)
        return BoostedMember(trees, alphas, sharpness=sharpness, importances=importances)

    def _sklearn(self, rows: Matrix, labels: np.ndarray, weights: np.ndarray, seed: int) -> Member:
        from sklearn.base import clone

        model = clone(self.kind).set_params(**self.settings)
        unseeded = [
            name for name, value in model.get_params().items() if name.endswith("random_state") and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, seed))
        model.fit(rows, labels, **({"sample_weight": weights} if self.weighted else {}))
        importances = getattr(model, "feature_importances_", np.zeros(rows.shape[1]))
        return SklearnMember(model, importances=importances)
