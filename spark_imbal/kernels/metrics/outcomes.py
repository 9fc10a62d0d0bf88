"""Metrics as pure functions of sums. Classes are on the last axis, so many segments or thresholds go at once."""

from dataclasses import dataclass

import numpy as np

LABEL_METRICS = (
    "accuracy",
    "errorRate",
    "precision",
    "recall",
    "specificity",
    "fMeasure",
    "gMean",
    "balancedAccuracy",
    "mcc",
)
RANK_METRICS = ("areaUnderROC", "averagePrecision")
LOSS_METRICS = ("logLoss", "brier")
COST_METRICS = ("cost", "savings")
METRICS = LABEL_METRICS + RANK_METRICS + LOSS_METRICS + COST_METRICS
SMALLER_IS_BETTER = ("errorRate", "logLoss", "brier", "cost")


def range_of(name: str) -> tuple[float, float]:
    return {"mcc": (-1, 1), "savings": (-np.inf, 1), "cost": (0, np.inf), "logLoss": (0, np.inf)}.get(name, (0, 1))


def when_undefined(name: str) -> float:
    """The worst value of a metric, to stand for NaN in a search. It is finite, so that other folds still count.

    ``savings`` has no worst value, but the rows alone make it undefined, for every candidate alike. The metrics of
    which less is better are always defined.
    """
    return -1.0 if name == "mcc" else 0.0


def ratio(top: np.ndarray | float, bottom: np.ndarray | float) -> np.ndarray:
    """NaN where the bottom is zero."""
    return top / np.where(bottom == 0, np.nan, bottom)


def mean_where(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return ratio(np.where(counted, values, 0).sum(axis=-1), counted.sum(axis=-1))


@dataclass(frozen=True)
class Outcomes:
    """For each class, the weight of its rows that were predicted right, of all its rows, and of its predictions."""

    hits: np.ndarray
    actual: np.ndarray
    said: np.ndarray

    @classmethod
    def of(cls, confusion: np.ndarray) -> "Outcomes":
        return cls(np.diagonal(confusion, 0, -2, -1), confusion.sum(axis=-1), confusion.sum(axis=-2))

    def by_class(self, beta: float) -> dict[str, np.ndarray]:
        others = self.actual.sum(axis=-1, keepdims=True) - self.actual
        return {
            "precision": ratio(self.hits, self.said),
            "recall": ratio(self.hits, self.actual),
            "specificity": ratio(np.maximum(others - (self.said - self.hits), 0), others),
            "fMeasure": ratio((1 + beta**2) * self.hits, beta**2 * self.actual + self.said),
        }

    def metrics(self, positive: int | None, beta: float) -> dict[str, np.ndarray]:
        """Of the positive class; with more than two, the mean over classes, where an undefined value counts as 0."""
        each, total, right = self.by_class(beta), self.actual.sum(axis=-1), self.hits.sum(axis=-1)
        if positive is None:
            chosen = {name: mean_where(np.nan_to_num(each[name]), self.actual + self.said > 0) for name in each}
        else:
            chosen = {name: each[name][..., positive] for name in each}
        present = self.actual > 0 if positive is None else np.ones(self.actual.shape, dtype=bool)
        with np.errstate(divide="ignore"):
            geometric = np.exp(mean_where(np.log(each["recall"]), present))
        unit = 2.0 ** -np.frexp(total[..., None])[1]  # The fourth power of a weight can pass a double's range.
        actual, said, whole = self.actual * unit, self.said * unit, total[..., None] * unit
        spreads = [(side * (whole - side)).sum(axis=-1) for side in (actual, said)]
        agreement = (self.hits * unit * whole - actual * said).sum(axis=-1)
        defined = ((self.actual > 0).sum(axis=-1) > 1) & ((self.said > 0).sum(axis=-1) > 1)
        return {
            "accuracy": ratio(right, total),
            "errorRate": ratio(total - right, total),
            **chosen,
            "gMean": geometric,
            "balancedAccuracy": mean_where(each["recall"], present),
            "mcc": ratio(agreement, np.sqrt(np.abs(spreads[0] * spreads[1])) * defined),
        }


def over_classes(values: np.ndarray) -> np.ndarray:
    """The mean of a one-against-the-rest metric, over the classes for which it is defined."""
    return mean_where(values, ~np.isnan(values))


def cost_metrics(cost: np.ndarray, constant: np.ndarray) -> dict[str, np.ndarray]:
    """``constant`` is the cost of always predicting each class."""
    return {"cost": cost, "savings": 1 - ratio(cost, constant.min(axis=-1))}
