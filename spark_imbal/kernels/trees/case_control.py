"""Local case-control sampling: a pilot finds the hard rows, and each row is drawn with a chance that is known.

From Fithian and Hastie (2014), and Wang, Zhang and Wang (2021). Among rows drawn with the chance π_k(x) for class k,
the margins are the true ones plus log π_k(x). So boosting from that offset learns the true ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_softmax

from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import Block, take
from spark_imbal.kernels.trees.margins import Problem, loaded, margins_of

_PILOT = {"eta": 0.3, "max_leaves": 16, "max_depth": 0, "grow_policy": "lossguide", "lambda": 5, "max_bin": 64}
_PILOT_ROUNDS, _FEWEST_PILOT_ROWS = 20, 200
_FLOOR = 0.2
"""The easiest row's chance, as a share of the mean chance in its class."""

_DRAWN_FOR_EACH_RARE, _FEWEST_DRAWN = 5, 20_000


def wanted_rows(sizes: np.ndarray, ratio: float | None, room: int) -> np.ndarray:
    """The rows of each class in one member's subset. If they pass ``room``, the largest classes give way."""
    rare = sizes.sum() - sizes.max()
    each = max(_DRAWN_FOR_EACH_RARE * rare, _FEWEST_DRAWN) if ratio is None else rare / ratio if ratio else np.inf
    wanted = np.minimum(sizes, each)
    if wanted.sum() > room:
        wanted = np.minimum(wanted, brentq(lambda cap: np.minimum(wanted, cap).sum() - room, 0, room))
    return wanted


@dataclass(frozen=True)
class Pilot:
    """Two small models of balanced classes. Each scores the folds that the other learned from, not its own."""

    models: dict[int, bytes]
    classes: int

    @classmethod
    def fit(cls, sample: Block, problem: Problem) -> "Pilot":
        """``sample`` is in a random order."""
        import xgboost

        labels, models = sample["label"], {}
        each = max(np.sort(np.bincount(labels))[-2] // 2, _FEWEST_PILOT_ROWS)
        for half in range(2):
            is_other = sample["fold"] % 2 != half
            chosen = [np.flatnonzero((labels == label) & is_other)[:each] for label in range(problem.classes)]
            rows = take(sample, np.concatenate(chosen))
            shares = np.log(np.bincount(rows["label"], rows["weight"], problem.classes) + 0.5)
            rows["offset"] = np.tile(shares, (len(rows["label"]), 1))
            if is_other.any():
                booster = xgboost.train(problem.settings(-1) | _PILOT, problem.data(rows), _PILOT_ROUNDS)
                models[half] = bytes(booster.save_raw("ubj"))
        return cls(models, problem.classes)

    def margins(self, rows: Matrix, folds: np.ndarray) -> np.ndarray:
        margins = np.zeros((len(folds), self.classes))
        for half, model in self.models.items():
            if len(own := np.flatnonzero(folds % 2 == half)):
                margins[own] = margins_of(loaded(model), rows[own])
        return margins

    def odds_against(self, rows: Matrix, folds: np.ndarray) -> np.ndarray:
        """How hard each row would be, were it of each class."""
        return np.expm1(np.minimum(-log_softmax(self.margins(rows, folds), axis=1), 50)) + 1e-12


@dataclass(frozen=True)
class Chances:
    """The chance of drawing a row, were it of each class, such that class k gives ``shares[k]`` of its rows."""

    pilot: Pilot | None
    scales: np.ndarray
    floors: np.ndarray

    @classmethod
    def fit(cls, sample: Block, shares: np.ndarray, problem: Problem) -> "Chances":
        scales, floors = np.zeros(len(shares)), np.where(shares < 1, _FLOOR * shares, 1)
        if shares.min() >= 1:
            return cls(None, scales, floors)
        pilot = Pilot.fit(sample, problem)
        odds = pilot.odds_against(sample["x"], sample["fold"])
        for label in np.flatnonzero(shares < 1):
            scales[label] = _scale(odds[sample["label"] == label, label], floors[label], shares[label])
        return cls(pilot, scales, floors)

    def of(self, rows: Matrix, folds: np.ndarray) -> np.ndarray:
        odds = self.pilot.odds_against(rows, folds) if self.pilot else np.zeros((len(folds), 1))
        return np.clip(self.scales * odds, self.floors, 1)


def _scale(odds: np.ndarray, floor: float, share: float) -> float:
    return float(np.exp(brentq(lambda power: np.clip(np.exp(power) * odds, floor, 1).mean() - share, -100, 30)))
