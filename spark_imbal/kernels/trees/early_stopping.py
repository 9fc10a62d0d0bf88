"""Boosters that each stop on their own held-out rows, and one model made from them all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import Block, join, take
from spark_imbal.kernels.trees.learners import split_gains
from spark_imbal.kernels.trees.margins import Problem, loaded, log_loss, margins_of
from spark_imbal.kernels.trees.members import XGBoostMember

_OVERRUN = 1.2
"""A mean of members overfits later than each does, so they run this far past their best round."""
_UNCHECKED_ROUNDS = 30
_SLOPE_PRIOR = 10.0


def default_settings(sizes: np.ndarray) -> dict[str, Any]:
    """Small tables get more randomness and less penalty, and very large ones take longer steps."""
    large = float(np.interp(np.log(sizes.sum() - sizes.max()), np.log([300, 3000]), [0, 1]))
    stride = float(np.clip(sizes.sum() / 1e6, 1, 3))
    return {
        "n_estimators": 300,
        "early_stopping_rounds": round(20 / stride),
        "learning_rate": 0.1 * stride,
        "max_depth": 6,
        "reg_lambda": 5**large * stride,
        "min_child_weight": 0.3 + 0.7 * large,
        "subsample": 0.6 + 0.2 * large,
        "colsample_bynode": 0.3 + 0.2 * large,
        "max_bin": int(64 * 4**large),
    }


class Run(NamedTuple):
    """What one member's task returns."""

    model: bytes
    losses: list[float]
    """On the held-out rows, after each round."""
    held: Block
    """Some of those rows."""
    refitted: bytes | None
    """As many rounds on all the rows."""


@dataclass(frozen=True)
class Boosting:
    problem: Problem
    settings: dict[str, Any]
    refits: bool
    """Whether all members hold out the same rows, which the model must then still learn from."""
    returned_rows: int

    def run(self, subset: Block, is_held: np.ndarray, held_rows: Matrix, number: int) -> Run:
        """``subset`` is in a random order. ``held_rows`` are the features by which its held-out rows judge."""
        import xgboost

        settings = self.problem.settings(number) | self.settings
        rounds, patience = settings.pop("n_estimators"), settings.pop("early_stopping_rounds")

        def on_all_rows(rounds: int) -> bytes:
            return bytes(
                xgboost.train(settings, self.problem.binned(subset, settings["max_bin"]), rounds).save_raw("ubj")
            )

        if is_held.all() or not is_held.any():
            return Run(on_all_rows(min(rounds, _UNCHECKED_ROUNDS)), [], take(subset, np.arange(0)), None)
        held = take(subset, np.flatnonzero(is_held)) | {"x": held_rows}
        training = self.problem.binned(take(subset, np.flatnonzero(~is_held)), settings["max_bin"])
        validation = self.problem.data(held)
        booster, losses = xgboost.Booster(settings, [training, validation]), []
        for done in range(rounds):
            booster.update(training, done)
            losses.append(log_loss(booster.predict(validation, output_margin=True), held["label"], held["weight"]))
            best = int(np.argmin(losses))
            if done - best >= max(patience, (_OVERRUN - 1) * best):
                break
        model, held = bytes(booster.save_raw("ubj")), take(held, np.arange(is_held.sum())[: self.returned_rows])
        del booster, training, validation
        return Run(model, losses, held, on_all_rows(len(losses)) if self.refits else None)


class Pooled(NamedTuple):
    """The margins are ``slope`` times the members' mean, plus ``shifts``."""

    members: list[XGBoostMember]
    slope: float
    shifts: np.ndarray


def pooled(runs: list[Run], classes: int) -> Pooled:
    """Cut every member at the round that is best for all, and put right what is left of their calibration."""
    checked = [run for run in runs if run.losses]
    longest = max((len(run.losses) for run in checked), default=0)
    losses = [np.pad(run.losses, (0, longest - len(run.losses)), "edge") for run in checked]
    rounds = round(_OVERRUN * (np.sum(losses, axis=0).argmin() + 1)) if checked else _UNCHECKED_ROUNDS

    def shortened(model: bytes) -> Any:
        booster = loaded(model)
        return booster[: min(rounds, booster.num_boosted_rounds())]

    def held_out(model: Callable[[Run], bytes]) -> Block:
        return join([run.held | {"x": margins_of(shortened(model(run)), run.held["x"])} for run in checked])

    slope, shifts = _calibrated(held_out(lambda run: run.model)) if checked else (1.0, np.zeros(classes))
    if any(run.refitted for run in runs):
        shifts = _calibrated(held_out(lambda run: run.refitted or run.model), slope)[1]
    boosters = [shortened(run.refitted or run.model) for run in runs]
    members = [XGBoostMember(bytes(each.save_raw("ubj")), importances=split_gains(each)) for each in boosters]
    return Pooled(members, slope, shifts)


def _calibrated(held: Block, slope: float | None = None) -> tuple[float, np.ndarray]:
    """One slope, unless it is given, and a shift for each class. A weak prior holds them near 1 and 0."""
    from scipy.optimize import minimize

    margins, labels, weights = held["x"], held["label"], held["weight"]
    centre = np.append(1.0, np.zeros(margins.shape[1]))
    prior = np.append(_SLOPE_PRIOR, np.ones(margins.shape[1]))

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        moved = held["offset"] + point[0] * margins + point[1:]
        errors = weights[:, None] * (softmax(moved, axis=1) - (labels[:, None] == np.arange(margins.shape[1])))
        gradient = np.append((errors * margins).sum(), errors.sum(axis=0)) + prior * (point - centre)
        return log_loss(moved, labels, weights) + prior @ (point - centre) ** 2 / 2, gradient

    # A slope below 0, which noise can give, would turn the ranking upside down.
    bounds = [(slope or 0.05, slope), *[(None, None)] * margins.shape[1]]
    point = minimize(objective, centre, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(point[0]), point[1:]
