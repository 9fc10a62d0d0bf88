"""XGBoost in margins: a column for each class, whose softmax is the probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax

from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import Block


def log_loss(margins: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The weighted sum. One number for each row is the log odds of class 1."""
    if margins.ndim == 1:
        return float((weights * (np.logaddexp(0, margins) - labels * margins)).sum())
    return float(-(weights * log_softmax(margins, axis=1)[np.arange(len(labels)), labels]).sum())


def loaded(model: bytes) -> Any:
    import xgboost

    return xgboost.Booster({"nthread": 1}, model_file=bytearray(model))


def margins_of(booster: Any, rows: Matrix) -> np.ndarray:
    rows = np.ascontiguousarray(rows) if isinstance(rows, np.ndarray) else rows
    margins = booster.inplace_predict(rows, predict_type="margin", validate_features=False)
    return np.column_stack([np.zeros(len(margins)), margins]) if margins.ndim == 1 else margins.astype(np.float64)


@dataclass(frozen=True)
class Problem:
    """What all the boosters of one fit share."""

    classes: int
    categories: list[int]
    seed: int

    def settings(self, number: int) -> dict[str, Any]:
        many = {"objective": "multi:softprob", "num_class": self.classes}
        return {
            **(many if self.classes > 2 else {"objective": "binary:logistic"}),
            # A margin of 0. It is also what an older XGBoost falls back to when it cannot read a newer one's.
            "base_score": 0.5,
            "tree_method": "hist",
            "max_cat_to_onehot": 1024,  # Splits into sets of categories overfit when positives are few.
            "disable_default_eval_metric": True,
            "nthread": 1,
            "seed": (self.seed + number) % 2**31,
        }

    def data(self, block: Block) -> Any:
        """From ``x``, ``label``, ``weight``, and the margins to start from in ``offset``."""
        import xgboost

        rows, offsets, categories = block["x"], block["offset"], set(self.categories)
        return xgboost.DMatrix(
            rows,
            block["label"],
            weight=block["weight"],
            base_margin=offsets[:, 1] - offsets[:, 0] if self.classes == 2 else offsets,
            feature_types=["c" if index in categories else "q" for index in range(rows.shape[1])]
            if categories
            else None,
            enable_categorical=True,
            nthread=1,
        )
