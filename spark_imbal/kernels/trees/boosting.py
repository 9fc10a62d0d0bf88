"""AdaBoost (SAMME for many classes), and the two changes to it that make AdaCost and RUSBoost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from spark_imbal.kernels.blocks import Block, Blocks
from spark_imbal.kernels.trees.cost_tree import regret
from spark_imbal.kernels.trees.growth import Grower, Router, as_tree, fixed_point, largest
from spark_imbal.kernels.trees.members import BoostedMember, normalised

_LEAST_ERROR = 1e-10


def vote_weight(error: float, classes: int) -> float:
    """Alpha: zero or less for a tree that is no better than chance."""
    error = np.clip(error, _LEAST_ERROR, 1 - _LEAST_ERROR)
    alpha = 0.5 * float(np.log((1 - error) / error * (classes - 1)))
    return alpha if abs(alpha) > 1e-9 else 0.0


@dataclass(frozen=True)
class Booster:
    """Blocks hold ``bins``, ``label`` and ``weight``, and for AdaCost each row's ``cost``, scaled into [0, 1]."""

    grower: Grower
    rounds: int
    rows: int
    papers_alpha: bool = False
    draw: Callable[[Blocks, int], Callable[[Block], Block]] | None = None
    """For a round, the rows that its tree is fitted on. The error and the weights still use all rows."""

    def fit(self, blocks: Blocks) -> BoostedMember:
        trees, alphas, importances, alpha = [], [], np.zeros(self.grower.bins.width), 0.0
        for number in range(self.rounds):
            heaviest = largest(blocks, lambda block: block["weight"])
            unit = fixed_point(heaviest, self.rows)
            select = self.draw(blocks, number) if self.draw else dict
            nodes = self.grower.grow(blocks, partial(_whole_weights, select, unit))
            totals = np.array([node.totals for node in nodes])
            margins = partial(_margins, Router.of(nodes), totals.argmax(axis=1))
            total, wrong, agreement = blocks.total(partial(_errors, margins, unit))
            error = (1 - agreement / total) / 2 if self.papers_alpha else wrong / total
            alpha = vote_weight(error, 2 if self.papers_alpha else self.grower.classes)
            if alpha <= 0 and self.draw:
                continue  # The next draw gives another tree.
            if alpha <= 0:
                break
            trees.append(as_tree(nodes, totals, totals.argmax(axis=1)))
            alphas.append(alpha)
            importances += alpha * normalised(self.grower.importances(nodes))
            if not wrong or number == self.rounds - 1:
                break
            blocks.update(partial(_reweighted, margins, alpha, heaviest))
        return BoostedMember(trees, alphas, lastAlpha=alpha, importances=importances)


def _whole_weights(select: Callable[[Block], Block], unit: float, block: Block) -> Block:
    rows = select(block)
    return rows | {"weight": np.rint(rows["weight"] * unit)}


def _margins(route: Router, decisions: np.ndarray, block: Block) -> np.ndarray:
    """y·h·β: positive where the tree is right."""
    sign = np.where(decisions[route(block["bins"])] == block["label"], 1.0, -1.0)
    return sign * (0.5 - 0.5 * sign * block["cost"]) if "cost" in block else sign


class _Errors(NamedTuple):
    weight: float
    wrong: float
    agreement: float


def _errors(margins: Callable[[Block], np.ndarray], unit: float, block: Block) -> _Errors:
    weights, margin = np.rint(block["weight"] * unit), margins(block)
    return _Errors(weights.sum(), weights[margin < 0].sum(), np.rint(weights * margin).sum())


def _reweighted(margins: Callable[[Block], np.ndarray], alpha: float, heaviest: float, block: Block) -> Block:
    return block | {"weight": block["weight"] / heaviest * np.exp(-alpha * margins(block))}


def fit_adacost(booster: Booster, blocks: Blocks) -> BoostedMember:
    """Blocks also hold the ``costs`` of predicting each class. Weights start in proportion to the cost of a mistake."""
    dearest = largest(blocks, regret) or 1.0

    def started(block: Block) -> Block:
        cost = regret(block) / dearest
        return {"bins": block["bins"], "label": block["label"], "weight": block["weight"] * cost, "cost": cost}

    blocks.update(started)
    return booster.fit(blocks)
