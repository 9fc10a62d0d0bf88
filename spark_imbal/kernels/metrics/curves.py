"""One class's scores as sums between thresholds, from which every curve, area and threshold follows."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_imbal.kernels.metrics.outcomes import Outcomes, ratio

TOP_SHARES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_CURVE_POINTS = 1_000
_STEPS_IN_LEVEL = 2**24
"""A score is summed as whole steps above its level's threshold. A double holds such a sum of 500 million exactly."""
_GRID_LOG_ODDS = np.linspace(-25, 25, 10_001)
"""Even steps in log odds, which come within 1e-11 of either end of the scores."""


def thresholds_for(least: float, most: float, positives: np.ndarray) -> np.ndarray:
    """A grid that is finest at both ends, and a level for each positive's score alone, which makes the areas exact."""
    share = 1 / (1 + np.exp(_GRID_LOG_ODDS))
    grid = np.maximum(least * (1 - share) + most * share, least)
    return np.unique(np.concatenate([[least], grid, positives, np.nextafter(positives, np.inf)]))


class TermBounds(NamedTuple):
    """Bounds, over a whole table, on what ``level_sums`` adds up."""

    rows: int
    heaviest_positive: float
    heaviest_negative: float
    largest_gain: float


def level_sums(
    thresholds: np.ndarray,
    scores: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray,
    gains: np.ndarray | None,
    bounds: TermBounds | None = None,
) -> np.ndarray:
    """The addable state behind ``Levels``: for each threshold, its positives, negatives, steps of score and gains.

    No score is below the first threshold. Weights and gains add up the same in any order only with ``bounds``. Each
    sum then has two parts, on an axis of their own.
    """
    # Scores that are looked up in order keep the thresholds in the processor's cache.
    order = np.argsort(scores)
    level = np.empty(len(scores), dtype=np.intp)
    level[order] = np.searchsorted(thresholds, scores[order], side="right") - 1
    # Whole steps above a level's threshold add up the same in any order, which the scores themselves would not.
    steps = np.rint((scores - thresholds[level]) / _step_sizes(thresholds)[level])
    gained = np.zeros(len(scores)) if gains is None else weights * gains
    terms = [np.where(positive, weights, 0.0), np.where(positive, 0.0, weights), weights * steps, gained]
    if bounds is None:
        return np.array([[np.bincount(level, term, len(thresholds))] for term in terms])
    heaviest = max(bounds.heaviest_positive, bounds.heaviest_negative)
    most = (
        bounds.heaviest_positive,
        bounds.heaviest_negative,
        heaviest * _STEPS_IN_LEVEL,
        heaviest * bounds.largest_gain,
    )
    parts = [_split_for_exact_sums(term, bound, bounds.rows) for term, bound in zip(terms, most)]
    return np.array([[np.bincount(level, part, len(thresholds)) for part in pair] for pair in parts])


def count_levels(thresholds: np.ndarray, scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """``level_sums`` of rows without weights or gains. Nothing has to follow the scores, so they sort far faster."""
    ordered = np.sort(scores)
    starts = np.searchsorted(ordered, thresholds)
    rows = np.diff(starts, append=len(ordered))
    steps = np.rint((ordered - thresholds.repeat(rows)) / _step_sizes(thresholds).repeat(rows))
    sums = np.zeros((4, len(thresholds)))
    sums[0] = np.bincount(np.searchsorted(thresholds, scores[positive], side="right") - 1, minlength=len(thresholds))
    sums[1] = rows - sums[0]
    sums[2, rows > 0] = np.add.reduceat(steps, starts[rows > 0])
    return sums[:, None]


def _split_for_exact_sums(values: np.ndarray, most: float, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A coarse and a fine part of values up to ``most``. Either adds up over ``rows`` values without any rounding.

    Each part is a whole number of some power of two, so few that a double holds their sum. What the two leave out of a
    value is under 1e-12 of ``most`` for a billion rows, and under 1e-18 for a million.
    """
    bits = 52 - rows.bit_length()
    unit = math.frexp(most)[1] - bits
    coarse = np.ldexp(np.rint(np.ldexp(values, -unit)), unit)
    fine = np.ldexp(np.rint(np.ldexp(values - coarse, bits - unit)), unit - bits)
    return coarse, fine


def _step_sizes(thresholds: np.ndarray) -> np.ndarray:
    """The size of a step in each level. The last level has no upper end, and takes the widest one's steps."""
    gaps = np.diff(thresholds / _STEPS_IN_LEVEL)
    return np.maximum(np.append(gaps, gaps.max(initial=0)), np.finfo(float).tiny)


def areas(positives: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ROC area and the average precision, from levels in falling order on the last axis."""
    caught = positives.cumsum(axis=-1)
    alarms = negatives.cumsum(axis=-1)
    # A positive that ties with a negative counts as half above it.
    ordered = (negatives * (caught - positives / 2)).sum(axis=-1)
    # The floor only keeps an empty first level from dividing zero by zero.
    precise = (positives * caught / np.maximum(caught + alarms, 1e-300)).sum(axis=-1)
    return ratio(ordered, caught[..., -1] * alarms[..., -1]), ratio(precise, caught[..., -1])


@dataclass(frozen=True)
class Levels:
    """From the highest threshold down, what the rows between it and the one before weigh. The first is infinite."""

    thresholds: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray
    score_sums: np.ndarray
    gains: np.ndarray
    """What predicting these rows positive costs over predicting them negative."""

    @classmethod
    def of(cls, thresholds: np.ndarray, sums: np.ndarray) -> "Levels":
        """From rising thresholds and their ``level_sums``. Levels without rows are dropped."""
        sums = sums.sum(axis=1)
        filled = np.flatnonzero(sums[0] + sums[1])[::-1]
        positives, negatives, steps, gains = sums[:, filled]
        score_sums = (positives + negatives) * thresholds[filled] + steps * _step_sizes(thresholds)[filled]
        with_empty_first = [np.append(0.0, each) for each in (positives, negatives, score_sums, gains)]
        return cls(np.append(np.inf, thresholds[filled]), *with_empty_first)

    @property
    def caught(self) -> np.ndarray:
        """The weight of the positives at or above each threshold."""
        return self.positives.cumsum()

    @property
    def alerts(self) -> np.ndarray:
        """The weight of all rows at or above each threshold."""
        return (self.positives + self.negatives).cumsum()

    def at(self, kept: np.ndarray) -> "Levels":
        """Only these thresholds, each with the rows of those left out before it."""
        starts = np.append(0, kept[:-1] + 1)
        sums = np.add.reduceat([self.positives, self.negatives, self.score_sums, self.gains], starts, axis=1)
        return Levels(self.thresholds[kept], *sums)

    def merge_small(self, least: float) -> "Levels":
        """Fewer levels, of which each but the empty first one weighs at least this much, if all together do."""
        alerts = self.alerts
        last = len(alerts) - 1
        kept = [0]
        for level in self.landmarks():
            if alerts[level] - alerts[kept[-1]] >= least and alerts[last] - alerts[level] >= least:
                kept.append(level)
        return self.at(np.array([*kept, last]))

    def table(self, beta: float, cost_of_none: float | None = None) -> dict[str, np.ndarray]:
        """What ``score >= threshold`` gives at every threshold. ``cost_of_none`` is the cost of no alerts."""
        caught = self.caught
        alarms = self.negatives.cumsum()
        alerts = caught + alarms
        outcomes = Outcomes(
            hits=np.column_stack([alarms[-1] - alarms, caught]),
            actual=np.broadcast_to(np.array([alarms[-1], caught[-1]]), (len(caught), 2)),
            said=np.column_stack([alerts[-1] - alerts, alerts]),
        )
        table = {"threshold": self.thresholds, "alertRate": ratio(alerts, alerts[-1]), **outcomes.metrics(1, beta)}
        if cost_of_none is not None:
            table["cost"] = cost_of_none + self.gains.cumsum()
        return table

    def landmarks(self) -> np.ndarray:
        """Levels enough to draw any curve: all of them, or some evenly spread along recall and along alerts."""
        if len(self.thresholds) <= 3 * _CURVE_POINTS:
            return np.arange(len(self.thresholds))
        caught = self.caught
        alerts = self.alerts
        even = np.linspace(0, 1, _CURVE_POINTS)
        early = np.geomspace(1e-6, 1, _CURVE_POINTS)  # Where a rare class's threshold lies.
        levels = [
            np.searchsorted(caught, caught[-1] * even),
            np.searchsorted(alerts, alerts[-1] * even),
            np.searchsorted(alerts, alerts[-1] * early),
        ]
        return np.unique(np.concatenate(levels))

    def top(self, rows: int) -> dict[str, np.ndarray]:
        """The best-scored shares of the rows. Where the cut falls among tied scores, the expected value."""
        # Rounded first, so that a product such as 7.000000000000001 does not become 8.
        k = np.unique(np.ceil(np.round(np.array(TOP_SHARES) * rows, 6)).astype(np.int64))
        caught = self.caught
        alerts = self.alerts
        weight = k * (alerts[-1] / rows)
        hits = np.interp(weight, alerts, caught)
        return {
            "share": k / rows,
            "k": k,
            "threshold": self.thresholds[np.minimum(np.searchsorted(alerts, weight), len(alerts) - 1)],
            "precision": ratio(hits, weight),
            "recall": ratio(hits, caught[-1]),
            "lift": ratio(hits * alerts[-1], weight * caught[-1]),
        }

    def calibration(self, bins: int = 10) -> dict[str, np.ndarray]:
        """Bins that are half by rows and half by positives, so that the rare high scores get bins of their own."""
        rising = slice(None, 0, -1)  # This also drops the empty first level.
        positives = self.positives[rising]
        weights = positives + self.negatives[rising]
        mass = weights / weights.sum() + positives / (positives.sum() or 1)
        middles = (mass.cumsum() - mass / 2) / mass.sum()
        _, place = np.unique((middles * bins).astype(int), return_inverse=True)
        rows = np.bincount(place, weights)
        return {
            "meanScore": np.bincount(place, self.score_sums[rising]) / rows,
            "positiveRate": np.bincount(place, positives) / rows,
            "rows": rows,
        }
