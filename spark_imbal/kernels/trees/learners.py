"""Learners that fit one member on a subset held in one process."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import Block, take
from spark_imbal.kernels.trees.boosting import weigh_vote
from spark_imbal.kernels.trees.margins import Problem, bound_rounds, choose_objective, save_booster, sum_split_gains
from spark_imbal.kernels.trees.members import BoostedMember, Member, SklearnMember, TreeMember, XGBoostMember, normalise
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
MOST_GBT_TREES = 500
"""In one member at those defaults, which is 50 rounds for up to ten classes."""

# On seven public tables, a mean of such members ranks as well as at the defaults above, from half the trees.
_LONGER_STEPS = {"n_estimators": 25, "learning_rate": 0.35, "reg_lambda": 3.0, "subsample": 1.0}
_ROWS_FOR_LONGER_STEPS = 1_000
"""Of each class. Fewer could not bear that penalty on a leaf."""

XGBOOST_ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "random_state": "seed",
}

_LIGHTEST_MEAN_WEIGHT = 0.01
_BYTES_A_NODE = 29
_BYTES_A_SHARE = 4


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
        """A tree has about two nodes for each leaf."""
        return max(self.most_bytes // (2 * (_BYTES_A_NODE + _BYTES_A_SHARE * self.classes)), 2)

    def is_full(self, tree: Tree) -> bool:
        """Whether ``most_bytes`` stopped this tree's growth."""
        return not self.settings.get("max_leaf_nodes") and len(tree.feature) >= 2 * self.most_leaves - 1

    def lengthen_steps(self, rows: np.ndarray) -> "Learner":
        """For subsets with so many rows of each class: fewer and longer steps, where those lose nothing."""
        is_large_and_even = len(rows) == 2 and rows[0] == rows[1] >= _ROWS_FOR_LONGER_STEPS
        if self.kind != "gbt" or self.weighted or not is_large_and_even:
            return self
        # The four settings suit each other, so a user who gives one gets the usual defaults of the others.
        if any(XGBOOST_ALIASES.get(name, name) in _LONGER_STEPS for name in self.settings):
            return self
        return replace(self, settings=_LONGER_STEPS | self.settings)

    def fit(self, subset: Block, seed: int) -> Member:
        """From a block of ``x``, ``label``, ``weight`` and ``key``."""
        from scipy.sparse import csr_matrix

        # In key order, so that the member is the same however the rows arrived.
        subset = take(subset, np.argsort(subset["key"], kind="stable"))
        seed %= 2**31
        member: Member
        if not isinstance(self.kind, str):
            member = self._fit_sklearn(subset, seed)
        elif self.kind == "gbt":
            member = self._fit_gbt(subset, seed)
        elif self.kind == "adaboost":
            member = self._fit_adaboost(subset, seed)
        else:
            member = self._fit_tree(subset, {"random_state": seed} | self.settings)
        # Of a million hashed features a member uses few, and all their zeros would swamp the driver.
        member.importances = csr_matrix(member.importances)
        return member

    def _fit_gbt(self, subset: Block, seed: int) -> XGBoostMember:
        import xgboost

        given = {XGBOOST_ALIASES.get(name, name): value for name, value in self.settings.items()}
        defaults = bound_rounds(GBT_DEFAULTS, given, self.classes, MOST_GBT_TREES)
        settings = {"seed": seed, "nthread": 1} | choose_objective(self.classes) | defaults | given
        rounds = settings.pop("n_estimators")
        problem = Problem(self.classes, self.categories, seed)
        subset = _lift_light_class(subset)
        if _grows_from_bins(settings) and isinstance(subset["x"], np.ndarray) and len(subset["x"]):
            data, settings = problem.bin_data(subset, settings)
        else:
            data = problem.make_data(subset)
        booster = xgboost.train(settings, data, rounds)
        return XGBoostMember(save_booster(booster), importances=sum_split_gains(booster))

    def _fit_tree(self, subset: Block, settings: dict[str, Any]) -> TreeMember:
        from sklearn.tree import DecisionTreeClassifier

        rows = subset["x"]
        scales = _choose_enlarging_scales(rows)
        if scales.max() > 1:
            rows = rows * scales
        fitted = DecisionTreeClassifier(**settings).fit(rows, subset["label"], sample_weight=subset["weight"])
        if fitted.get_n_leaves() > self.most_leaves and not fitted.max_leaf_nodes:
            fitted.set_params(max_leaf_nodes=self.most_leaves)
            fitted.fit(rows, subset["label"], sample_weight=subset["weight"])
        tree = Tree.from_sklearn(fitted, self.classes)
        tree.threshold /= scales[np.maximum(tree.feature, 0)]
        return TreeMember(tree, importances=fitted.feature_importances_)

    def _fit_adaboost(self, subset: Block, seed: int) -> BoostedMember:
        """scikit-learn's own AdaBoost refuses missing values."""
        settings = {"random_state": seed} | ADABOOST_DEFAULTS | self.settings
        rounds = settings.pop("n_estimators")
        weights = subset["weight"]
        trees = []
        alphas = []
        importances = np.zeros(subset["x"].shape[1])
        for _ in range(rounds):
            weights = normalise(weights)
            member = self._fit_tree(subset | {"weight": weights}, settings)
            is_wrong = member.tree.decision[member.tree.leaves(subset["x"])] != subset["label"]
            alpha = weigh_vote(weights[is_wrong].sum(), self.classes)
            if alpha <= 0:
                break
            trees.append(member.tree)
            alphas.append(alpha)
            importances += alpha * np.asarray(member.importances)
            if not is_wrong.any():
                break
            weights = weights * np.exp(np.where(is_wrong, alpha, -alpha))
        # Scaled by the whole vote, so that averaging members comes close to the paper's sum over all their trees.
        sharpness = 2 / (sum(alphas) or 1.0)
        return BoostedMember(trees, alphas, sharpness=sharpness, importances=importances)

    def _fit_sklearn(self, subset: Block, seed: int) -> SklearnMember:
        from sklearn.base import clone

        model = clone(self.kind).set_params(**self.settings)
        for name, value in model.get_params().items():
            if name.endswith("random_state") and value is None:
                model.set_params(**{name: seed})
        if self.weighted:
            model.fit(subset["x"], subset["label"], sample_weight=subset["weight"])
        else:
            model.fit(subset["x"], subset["label"])
        importances = getattr(model, "feature_importances_", np.zeros(subset["x"].shape[1]))
        return SklearnMember(model, importances=importances)


def _lift_light_class(subset: Block) -> Block:
    """Scale all the weights up, if a class is so light that a leaf of its rows would fall below the least weight."""
    rows = np.bincount(subset["label"])
    lightest = (np.bincount(subset["label"], subset["weight"])[rows > 0] / rows[rows > 0]).min(initial=1)
    return subset | {"weight": subset["weight"] * max(_LIGHTEST_MEAN_WEIGHT / lightest, 1)}


def _grows_from_bins(settings: dict[str, Any]) -> bool:
    """Whether XGBoost trains by its default method, the only one that takes rows in bins."""
    is_default = settings.get("booster") in (None, "gbtree") and settings.get("tree_method") in (None, "auto", "hist")
    return is_default and "updater" not in settings and isinstance(settings["max_bin"], int) and settings["max_bin"] > 1


def _choose_enlarging_scales(rows: Matrix) -> np.ndarray:
    """Powers of two for columns of small numbers, because scikit-learn does not split values within 1e-7."""
    if not isinstance(rows, np.ndarray):
        return np.ones(rows.shape[1], dtype=np.float32)
    exponents = np.frexp(np.fmax.reduce(np.abs(rows), axis=0, initial=0))[1]
    # Columns that stay under a sixteenth are brought near 1, by a scale that single precision can hold.
    return np.exp2(np.where(exponents < -3, np.minimum(-exponents, 120), 0)).astype(np.float32)
