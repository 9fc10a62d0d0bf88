"""Boosters that each stop on their own held-out rows, and one model made from them all."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import Block, join, take
from spark_imbal.kernels.trees.margins import Problem, load_booster, log_loss, margins_of, save_booster, sum_split_gains
from spark_imbal.kernels.trees.members import XGBoostMember
from spark_imbal.kernels.trees.spikes import Spike, find_spikes, sum_jumps

MOST_TREES = 1_200
"""In one member at the default settings, which is 300 rounds for up to four classes."""

_BESIDE_HISTORY = {"colsample_bynode": 0.3, "reg_lambda": 30.0}
_DEPTHS_BESIDE_HISTORY = (4, 3, 5, 3, 4)
"""The members' defaults beside a history. Its many columns say much the same, and deep trees use them to single out
the days of training. Logs differ in the depth that suits them, so the members do too."""

_LEVELLING_STEPS = 3
_OVERRUN = 1.2
"""A mean of members overfits later than each does, so they run this far past their best round."""
_UNCHECKED_ROUNDS = 30
"""For a table so small that no rows can be held out."""
_EXACT_FIT = {
    "learning_rate": 1.0,
    "reg_lambda": 0.0,
    "min_child_weight": 0.0,
    "subsample": 1.0,
    "colsample_bytree": 1.0,
    "colsample_bylevel": 1.0,
    "colsample_bynode": 1.0,
}
"""Under these settings a tree takes the very steps that it is given."""
_LIMITS_ON_LEAVES = {"min_child_weight", "max_delta_step", "gamma", "reg_alpha"}
"""A user who sets one of these has asked for no leaps on a few rows."""
_SLOPE_PRIOR = 10.0
_LEAST_SLOPE = 0.05
"""A slope below 0, which noise can give, would turn the ranking upside down."""


def choose_settings(sizes: np.ndarray) -> dict[str, Any]:
    """The defaults. Small tables get more randomness and less penalty, and very large ones longer steps."""
    rare_rows = sizes.sum() - sizes.max()
    # From 0 at 300 rare rows to 1 at 3,000.
    large = float(np.interp(np.log(rare_rows), np.log([300, 3000]), [0, 1]))
    stride = float(np.clip(sizes.sum() / 1e6, 1, 3))
    return {
        "n_estimators": 300,
        "early_stopping_rounds": round(20 / stride),
        "learning_rate": 0.1 * stride,
        "max_depth": 6,
        "reg_lambda": 5**large * stride,
        "min_child_weight": 0.3 + 0.7 * large,
        "subsample": 0.6 + 0.2 * large,
        "colsample_bytree": 1.0,
        "colsample_bylevel": 1.0,
        "colsample_bynode": 0.3 + 0.2 * large,
        "max_bin": int(64 * 3.5**large),  # At most 224, so that with the tails' bins a value fits one byte.
    }


class Run(NamedTuple):
    """What one member's task returns."""

    model: bytes
    losses: list[float]
    """On the held-out rows, after each round. Empty if none could be held out."""
    held: Block
    """Some of those rows."""
    refitted: bytes | None
    """As many rounds on all the rows."""
    level_rows: Block
    """The rows on which the mean score of the refitted model is set."""


class _GrowingBooster:
    """A booster on some rows, which grows a round at a time. Its first tree jumps to the spikes, if there are any."""

    def __init__(self, problem: Problem, rows: Block, settings: dict[str, Any], spikes: list[Spike] | None) -> None:
        """Without ``spikes``, they are looked for in these rows."""
        import xgboost

        self.data, settings = problem.bin_data(rows, settings)
        self.booster = xgboost.Booster(settings, [self.data])
        self.rounds = 0
        if spikes is None:
            starts, cuts = self.data.get_quantile_cut()
            spikes = find_spikes(rows, np.split(cuts, starts[1:-1].astype(np.intp)), problem.categories)
        self.spikes = spikes
        if spikes:
            self._jump(sum_jumps(spikes, rows["x"], problem.classes), settings)

    def grow(self) -> None:
        self.booster.update(self.data, self.rounds)
        self.rounds += 1

    def _jump(self, jumps: np.ndarray, settings: dict[str, Any]) -> None:
        if jumps.shape[1] == 2:
            jumps = jumps[:, 1] - jumps[:, 0]
        self.booster.set_param(_EXACT_FIT)
        self.booster.boost(self.data, self.rounds, grad=-jumps, hess=np.ones_like(jumps))
        self.booster.set_param({name: settings[name] for name in _EXACT_FIT})
        self.rounds += 1


class _Level:
    """Shifts margins to the class shares of some rows, so that a loss on them judges the ranking and not the rate."""

    def __init__(self, rows: Block, classes: int) -> None:
        self.weights = rows["weight"]
        # Half a row keeps the shift finite for a class that the rows lack.
        self.wanted = np.bincount(rows["label"], self.weights, classes) + 0.5
        self.shifts = np.zeros(classes)

    def match(self, margins: np.ndarray) -> np.ndarray:
        """Each call starts from the last one's shifts, so a few steps are enough."""
        if margins.ndim == 1:
            margins = np.column_stack([np.zeros(len(margins)), margins])
        for _ in range(_LEVELLING_STEPS):
            expected = self.weights @ softmax(margins + self.shifts, axis=1) + 0.5
            self.shifts += np.log(self.wanted / expected)
        return margins + self.shifts


@dataclass(frozen=True)
class Boosting:
    """How every member trains. Rows that a sampler made resemble their parents, so only real ones find when to stop."""

    problem: Problem
    defaults: dict[str, Any]
    given: dict[str, Any]
    """The user's settings."""
    refits: bool
    """Whether a member trains again on all its rows, once it knows for how many rounds."""
    returned_rows: int
    real_shares: np.ndarray
    """Of each class's weight, the share that real rows have."""
    is_timed: bool = False
    """Whether the held-out rows are a period, whose rate need not be the table's."""
    has_history: bool = False
    """Whether some features come from a history."""

    def run(self, subset: Block, learns: np.ndarray, is_held: np.ndarray, held_rows: Matrix, number: int) -> Run:
        """``subset`` is in a random order. The rows that are held out judge, by ``held_rows``, those that learn."""
        if not learns.any() or not is_held.any():
            rounds = min(self._get("n_estimators"), _UNCHECKED_ROUNDS)
            no_rows = take(subset, np.arange(0))
            return Run(self._train_on_all(subset, rounds, [], number), [], no_rows, None, no_rows)

        held = self._take_real(subset, is_held) | {"x": held_rows}
        seeks_spikes = isinstance(subset["x"], np.ndarray) and _LIMITS_ON_LEAVES.isdisjoint(self.given)
        # The rows in the tail of a history's column are one burst, and not as many pieces of evidence.
        seeks_spikes = seeks_spikes and not self.has_history
        known_spikes: list[Spike] | None = None if seeks_spikes else []
        growing = self._start(self._take_real(subset, learns), known_spikes, number)
        losses = self._grow_until_worse(growing, held)
        model = save_booster(growing.booster)
        spikes = growing.spikes
        del growing  # Its rows are freed before any others are binned.
        refitted = None
        if self.refits:
            refitted = self._train_on_all(subset, len(losses), spikes, number)
        held = take(held, slice(self.returned_rows))
        if not self.is_timed:
            return Run(model, losses, held, refitted, held)
        # The threshold is the whole table's rate, so the scores must have that level, and not the last period's.
        every_period = np.flatnonzero(~subset["made"])[: self.returned_rows]
        return Run(model, losses, held, refitted, take(subset, every_period))

    def _get(self, setting: str) -> Any:
        return self.given.get(setting, self.defaults[setting])

    def _start(self, rows: Block, spikes: list[Spike] | None, number: int) -> _GrowingBooster:
        settings = self.problem.make_settings(number) | self.defaults
        if self.has_history:
            settings |= _BESIDE_HISTORY | {"max_depth": _DEPTHS_BESIDE_HISTORY[number % len(_DEPTHS_BESIDE_HISTORY)]}
        settings |= self.given
        del settings["n_estimators"], settings["early_stopping_rounds"]
        return _GrowingBooster(self.problem, rows, settings, spikes)

    def _take_real(self, subset: Block, wanted: np.ndarray) -> Block:
        """Some real rows, whose offsets allow for the made ones that are left out."""
        rows = take(subset, np.flatnonzero(wanted))
        return rows | {"offset": rows["offset"] + np.log(self.real_shares).astype(np.float32)}

    def _grow_until_worse(self, growing: _GrowingBooster, held: Block) -> list[float]:
        """Returns the loss on the held-out rows after each round."""
        validation = self.problem.make_data(held)
        level = _Level(held, self.problem.classes)
        losses = []
        for done in range(self._get("n_estimators")):
            if growing.rounds == done:  # A jump is a round already.
                growing.grow()
            margins = growing.booster.predict(validation, output_margin=True)
            if self.is_timed:
                margins = level.match(margins)
            losses.append(log_loss(margins, held["label"], held["weight"]))
            best = int(np.argmin(losses))
            if done - best >= max(self._get("early_stopping_rounds"), (_OVERRUN - 1) * best):
                break
        return losses

    def _train_on_all(self, subset: Block, rounds: int, spikes: list[Spike], number: int) -> bytes:
        # Made rows bring no new evidence, so they must not outweigh the penalties that were set for the real ones.
        growing = self._start(subset | {"weight": subset["weight"] * self.real_shares.min()}, spikes, number)
        while growing.rounds < rounds:
            growing.grow()
        return save_booster(growing.booster)


class Pool(NamedTuple):
    """The margins are ``slope`` times the members' mean, plus ``shifts``."""

    members: list[XGBoostMember]
    slope: float
    shifts: np.ndarray


def pool_runs(runs: list[Run], boosting: Boosting) -> Pool:
    """Cut every member at the round that is best for all, and put right what is left of their calibration."""
    checked = [run for run in runs if run.losses]
    rounds = _UNCHECKED_ROUNDS
    slope = 1.0
    shifts = np.zeros(boosting.problem.classes)
    if checked:
        rounds = _find_best_rounds(checked)
        slope, shifts = _calibrate(join([_score(run.held, run.model, rounds) for run in checked]))
        # A model that has learned copies of the held-out rows would score them too well to take its level from them.
        if boosting.refits and boosting.real_shares.min() == 1:
            scored = [_score(run.level_rows, run.refitted or run.model, rounds) for run in checked]
            _, shifts = _calibrate(join(scored), slope)
        elif boosting.is_timed:
            shifts = np.zeros(boosting.problem.classes)
    boosters = [shorten_booster(run.refitted or run.model, rounds) for run in runs]
    members = [XGBoostMember(save_booster(each), importances=sum_split_gains(each)) for each in boosters]
    return Pool(members, slope, shifts)


def _find_best_rounds(runs: list[Run]) -> int:
    longest = max(len(run.losses) for run in runs)
    losses = [np.pad(run.losses, (0, longest - len(run.losses)), "edge") for run in runs]
    return round(_OVERRUN * (np.sum(losses, axis=0).argmin() + 1))


def shorten_booster(model: bytes, rounds: int) -> Any:
    booster = load_booster(model)
    return booster[: min(rounds, booster.num_boosted_rounds())]


def _score(rows: Block, model: bytes, rounds: int) -> Block:
    """The rows, with the model's margins in place of their features."""
    return rows | {"x": margins_of(shorten_booster(model, rounds), rows["x"])}


def _calibrate(held: Block, slope: float | None = None) -> tuple[float, np.ndarray]:
    """One slope, unless it is given, and a shift for each class. A weak prior holds them near 1 and 0."""
    from scipy.optimize import minimize

    margins = held["x"]
    labels = held["label"]
    weights = held["weight"]
    classes = margins.shape[1]
    centre = np.append(1.0, np.zeros(classes))
    prior = np.append(_SLOPE_PRIOR, np.ones(classes))

    def measure_loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        moved = held["offset"] + point[0] * margins + point[1:]
        errors = weights[:, None] * (softmax(moved, axis=1) - (labels[:, None] == np.arange(classes)))
        gradient = np.append((errors * margins).sum(), errors.sum(axis=0)) + prior * (point - centre)
        return log_loss(moved, labels, weights) + prior @ (point - centre) ** 2 / 2, gradient

    bounds = [(slope or _LEAST_SLOPE, slope), *[(None, None)] * classes]
    point = minimize(measure_loss_and_gradient, centre, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(point[0]), point[1:]
