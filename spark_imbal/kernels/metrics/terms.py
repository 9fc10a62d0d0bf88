"""What each scored row adds to the losses and the costs."""

from dataclasses import dataclass

import numpy as np

from spark_imbal.kernels.blocks import Block

LEAST_CHANCE = float(np.finfo(np.float64).eps)
"""The log loss takes no probability to be nearer to 0 or 1 than this."""


@dataclass(frozen=True)
class RowTerms:
    """It reads a block of each row's ``actual`` class, a ``score<class>`` for each scored class, and the amounts."""

    classes: int
    positive: int | None
    are_probabilities: bool
    grid: list[list[float | str]] | None
    """The costs by actual and then predicted class. Text names an array of the block."""

    def compute_losses(self, block: Block) -> list[np.ndarray]:
        """Each row's log loss and Brier score, as scikit-learn defines them."""
        actual = block["actual"]
        if self.positive is None:
            scores = np.array([block[f"score{index}"] for index in range(self.classes)])
            own = scores[actual, np.arange(len(actual))]
            squares = (scores * scores).sum(axis=0) - 2 * own + 1
        else:
            score = block[f"score{self.positive}"]
            own = np.where(actual == self.positive, score, 1 - score)
            squares = np.square(1 - own)
        return [-np.log(np.clip(own, LEAST_CHANCE, 1 - LEAST_CHANCE)), squares]

    def sum_losses(self, block: Block) -> np.ndarray | None:
        """For either loss, the weighted sum and the sum of squares. Only probabilities have losses."""
        if not self.are_probabilities:
            return None
        losses = self.compute_losses(block)
        if "weight" in block:
            losses = [block["weight"] * loss for loss in losses]
        return np.array([[loss.sum(), np.square(loss).sum()] for loss in losses])

    def compute_gains(self, block: Block) -> np.ndarray | None:
        """What predicting each row positive costs over predicting it negative, where there are such costs."""
        if not self.grid or self.positive is None:
            return None
        costs = compute_costs(self.grid, block["actual"], block)
        return costs[self.positive] - costs[1 - self.positive]


def compute_costs(grid: list[list[float | str]], actual: np.ndarray, amounts: Block) -> list[np.ndarray]:
    """What predicting each class would cost on each row. Text in the grid names one of the ``amounts``."""
    costs = []
    for by_actual in zip(*grid):
        cost = np.array([0.0 if isinstance(each, str) else each for each in by_actual], dtype=float)[actual]
        for index, each in enumerate(by_actual):
            if isinstance(each, str):
                cost = np.where(actual == index, amounts[each], cost)
        costs.append(cost)
    return costs
