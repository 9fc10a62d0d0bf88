"""XGBoost in margins: a column for each class, whose softmax is the probabilities."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax

from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import Block, by_value
from spark_imbal.kernels.features.edges import TAIL_EDGES, choose_edges

FEWEST_ROUNDS = 5
"""A booster that must do with fewer has learned too little to be of use."""

_OLDEST_XGBOOST = (3, 1)
"""Older versions silently read a newer model's intercept as 0.5."""
_OUTER_EDGE = float(np.finfo(np.float32).max) / 3
"""Beyond any value that an encoder has clipped. XGBoost doubles a column's last edge, which must stay finite."""
_LONGEST_STEP = 0.5
"""The highest learning rate that makes up for fewer rounds."""


def log_loss(margins: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The weighted sum. One number for each row is the log odds of class 1."""
    if margins.ndim == 1:
        return float((weights * (np.logaddexp(0, margins) - labels * margins)).sum())
    return float(-(weights * log_softmax(margins, axis=1)[np.arange(len(labels)), labels]).sum())


def load_booster(model: bytes) -> Any:
    """A booster that starts no threads, so that a process can fork after loading it."""
    import xgboost

    if tuple(map(int, xgboost.__version__.split(".")[:2])) < _OLDEST_XGBOOST:
        raise ValueError(
            f"XGBoost {xgboost.__version__} cannot read this model. Install XGBoost 3.1 or later, on the executors too."
        )
    booster = xgboost.Booster({"nthread": 1, "num_feature": 1})
    booster.save_config()  # Puts nthread into effect. XGBoost would otherwise parse the trees on every core.
    booster.load_model(bytearray(model))
    return booster


def save_booster(booster: Any) -> bytes:
    return bytes(booster.save_raw("ubj"))


def sum_split_gains(booster: Any) -> np.ndarray:
    """The total gain of a booster's splits on each feature."""
    gains = np.zeros(booster.num_features())
    for name, gain in booster.get_score(importance_type="total_gain").items():
        gains[int(name.removeprefix("f"))] = gain
    return gains


def margins_of(booster: Any, rows: Matrix) -> np.ndarray:
    """Rows by classes. Of two classes, the first has the margin 0."""
    if isinstance(rows, np.ndarray):
        rows = np.ascontiguousarray(rows)
    margins = booster.inplace_predict(rows, predict_type="margin", validate_features=False)
    if margins.ndim == 1:
        return np.column_stack([np.zeros(len(margins)), margins])
    return margins.astype(np.float64)


def join_boosters(boosters: list[Any]) -> Any:
    """One booster with a margin for each margin of these, to the last bit. It is slow to make, and only predicts.

    For a few rows, calling XGBoost costs more than walking the trees does.
    """
    saved = [json.loads(booster.save_raw("json")) for booster in boosters]
    trees: list[dict[str, Any]] = []
    margin_of_tree: list[int] = []
    starts: list[float] = []
    for each in saved:
        model = each["learner"]["gradient_booster"]["model"]
        shape = each["learner"]["learner_model_param"]
        trees += model["trees"]
        margin_of_tree += [len(starts) + margin for margin in model["tree_info"]]
        starts += json.loads(shape["base_score"])

    # The last one becomes the joined one, with all the trees as one round.
    model["trees"] = [tree | {"id": number} for number, tree in enumerate(trees)]
    model["tree_info"] = margin_of_tree
    model["iteration_indptr"] = [0, len(trees)]
    model["gbtree_model_param"]["num_trees"] = str(len(trees))
    shape["base_score"] = json.dumps(starts, separators=(",", ":"))
    width = "num_target" if shape["num_class"] == "0" else "num_class"
    shape[width] = str(len(starts))
    return load_booster(json.dumps(saved[-1]).encode())


def average_margins(boosters: list[Any], rows: Matrix, classes: int) -> np.ndarray:
    """The mean of the members' margins, rows by classes. A booster is one member, or several that were joined."""
    if isinstance(rows, np.ndarray):
        rows = np.ascontiguousarray(rows)
    width = 1 if classes == 2 else classes  # Of two classes, the first has the margin 0.
    total = np.zeros((rows.shape[0], classes))
    if not len(total):  # XGBoost's answer for no rows has no columns.
        return total
    members = 0
    for booster in boosters:
        margins = booster.inplace_predict(rows, predict_type="margin", validate_features=False, strict_shape=True)
        for start in range(0, margins.shape[1], width):
            total[:, -width:] += margins[:, start : start + width]
            members += 1
    return total / members


def choose_objective(classes: int) -> dict[str, Any]:
    if classes == 2:
        return {"objective": "binary:logistic"}
    return {"objective": "multi:softprob", "num_class": classes}


def bound_rounds(defaults: dict[str, Any], given: dict[str, Any], classes: int, most_trees: int) -> dict[str, Any]:
    """A round grows a tree for each class, so the defaults give many classes fewer rounds, of longer steps."""
    rounds = max(most_trees // classes, FEWEST_ROUNDS)
    if rounds >= defaults["n_estimators"] or "n_estimators" in given:
        return defaults
    step = min(defaults["learning_rate"] * defaults["n_estimators"] / rounds, _LONGEST_STEP)
    return defaults | {"n_estimators": rounds, "learning_rate": step}


@dataclass(frozen=True)
class Problem:
    """What all the boosters of one fit share."""

    classes: int
    categories: list[int]
    seed: int

    def make_settings(self, number: int) -> dict[str, Any]:
        """XGBoost's settings for the booster with this number, which starts from its rows' offsets."""
        return {
            **choose_objective(self.classes),
            "base_score": 0.5,  # A margin of 0.
            "tree_method": "hist",
            "max_cat_to_onehot": 1024,  # Splits into sets of categories overfit when positives are few.
            "disable_default_eval_metric": True,
            "nthread": 1,
            "seed": (self.seed + number) % 2**31,
        }

    def make_data(self, block: Block) -> Any:
        """XGBoost's form of ``x``, ``label``, ``weight``, and any margins to start from in ``offset``."""
        import xgboost

        return xgboost.DMatrix(**self._make_arguments(block))

    def bin_data(self, block: Block, settings: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The same in our own bins, and the settings to train on it with. The block is in a random order."""
        import xgboost

        arguments = self._make_arguments(block)
        if isinstance(block["x"], np.ndarray):
            bins = settings["max_bin"] + 2 * TAIL_EDGES + 2
            edges = self._tabulate_edges(block, settings["max_bin"])
            reference = self._make_arguments({"x": edges})
        else:  # A sparse matrix can have a million columns, so XGBoost finds the edges, with the classes balanced.
            bins = settings["max_bin"]
            labels = block["label"]
            reference = arguments | {"weight": len(labels) / np.bincount(labels)[labels]}
        binned = xgboost.QuantileDMatrix(**reference, max_bin=bins)
        return xgboost.QuantileDMatrix(**arguments, max_bin=bins, ref=binned), settings | {"max_bin": bins}

    def _tabulate_edges(self, block: Block, bins: int) -> np.ndarray:
        """A small matrix whose columns hold just the edges. XGBoost begins a bin at each of so few values."""
        classes = [rows for _, rows in by_value(block["label"])]
        columns = []
        for index, strided in enumerate(block["x"].T):
            values = np.ascontiguousarray(strided)
            if index in self.categories:
                columns.append(np.arange(np.fmax.reduce(values, initial=0) + 1))
            else:
                # Without the outer edges, a value beyond all those of training could be taken for a missing one.
                edges = choose_edges(values, classes, bins)
                columns.append(np.concatenate([[-_OUTER_EDGE], edges[np.abs(edges) < _OUTER_EDGE], [_OUTER_EDGE]]))
        table = np.full((max(map(len, columns)), len(columns)), np.nan, dtype=np.float32)
        for index, column in enumerate(columns):
            table[: len(column), index] = column
        return table

    def _make_arguments(self, block: Block) -> dict[str, Any]:
        kinds = None
        if self.categories:
            kinds = np.where(np.isin(np.arange(block["x"].shape[1]), self.categories), "c", "q").tolist()
        offsets = block.get("offset")
        if offsets is not None and self.classes == 2:
            offsets = offsets[:, 1] - offsets[:, 0]
        return {
            "data": block["x"],
            "label": block.get("label"),
            "weight": block.get("weight"),
            "base_margin": offsets,
            "feature_types": kinds,
            "enable_categorical": True,
            "nthread": 1,
        }
