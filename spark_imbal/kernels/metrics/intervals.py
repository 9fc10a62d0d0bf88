"""95% intervals, from sums alone. ``scale`` turns weights into an effective number of rows (Kish)."""

from dataclasses import astuple

import numpy as np

from spark_imbal.kernels.metrics.curves import Levels, areas
from spark_imbal.kernels.metrics.outcomes import Outcomes, over_classes

_DRAWS = 1_000
_ENDS = (0.025, 0.975)
_RESAMPLED_LEVELS = 1_000


def label_intervals(confusion: np.ndarray, scale: float, positive: int | None, beta: float) -> dict[str, np.ndarray]:
    """From the Dirichlet posterior of the confusion matrix; for a proportion that is Jeffreys' interval."""
    rng, seen = np.random.default_rng(0), confusion.any(axis=0) | confusion.any(axis=1)
    prior = 2 / confusion.size * (np.outer(seen, seen) if positive is None else 1)
    draws = int(np.clip(2e7 / confusion.size, 100, 2 * _DRAWS))
    at_once = min(2**20 // confusion.size + 1, draws)
    shapes = np.broadcast_to(confusion * scale + prior, (at_once, *confusion.shape))
    tables = (Outcomes.of(rng.gamma(shapes)) for _ in range(draws // at_once))
    metrics = Outcomes(*np.hstack([np.array(astuple(table)) for table in tables])).metrics(positive, beta)
    return {name: np.quantile(values, _ENDS) for name, values in metrics.items()}


def rank_intervals(by_class: list[Levels], scale: float) -> np.ndarray:
    """For the ROC area and the average precision, how far each end lies from the estimate (a Poisson bootstrap)."""
    rng, errors = np.random.default_rng(0), []
    for levels in by_class:
        has_positives = levels.positives > 0
        rank = has_positives.cumsum()
        merged = 2 * rank - has_positives if rank[-1] <= _RESAMPLED_LEVELS else rank * _RESAMPLED_LEVELS // rank[-1]
        sides = [np.bincount(merged, side) * scale for side in (levels.positives, levels.negatives)]
        drawn = areas(*(rng.poisson(side, (_DRAWS, len(side))).astype(float) for side in sides))
        errors.append(np.array(drawn) - np.array(areas(*sides))[:, None])
    spread = over_classes(np.stack(errors, axis=-1))
    return np.array(
        [np.quantile(row[~np.isnan(row)], _ENDS) if np.isfinite(row).any() else [np.nan] * 2 for row in spread]
    )


def sum_interval(sums: np.ndarray, rows: float) -> np.ndarray:
    """The normal interval of a sum of ``rows`` terms, from that sum and the sum of their squares."""
    total, squares = sums
    return np.maximum(total + np.array([-1.96, 1.96]) * np.sqrt(max(squares - total**2 / rows, 0)), 0)
