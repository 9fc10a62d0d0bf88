"""One class's scores as sums between thresholds, from which every curve, area and threshold follows."""

from dataclasses import dataclass

import numpy as np

from spark_imbal.kernels.metrics.outcomes import Outcomes, ratio

TOP_SHARES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_CURVE_POINTS = 1_000
_STEPS_IN_LEVEL = 2**24


def thresholds_for(least: float, most: float, positives: np.ndarray) -> np.ndarray:
    """A grid that is finest at both ends, and a level for each positive's score alone, which makes the areas exact."""
    share = 1 / (1 + np.exp(np.linspace(-25, 25, 10_001)))
    grid = np.maximum(least * (1 - share) + most * share, least)
    return np.unique(np.concatenate([[least], grid, positives, np.nextafter(positives, np.inf)]))


def level_sums(
    thresholds: np.ndarray, scores: np.ndarray, positive: np.ndarray, weights: np.ndarray, gains: np.ndarray | None
) -> np.ndarray:
    """The addable state behind ``Levels``. No score is below the first threshold."""
    order, level, size = np.argsort(scores), np.empty(len(scores), dtype=np.intp), len(thresholds)
    level[order] = np.searchsorted(thresholds, scores[order], side="right") - 1  # In order, it stays in the cache.
    sides = np.bincount(level + size * ~positive, weights, 2 * size).reshape(2, size)
    extra = np.zeros(size) if gains is None else np.bincount(level, weights * gains, size)
    # Whole steps above a level's threshold add up the same in any order, which the scores themselves would not.
    steps = np.rint((scores - thresholds[level]) / _step_sizes(thresholds)[level])
    return np.vstack([sides, np.bincount(level, weights * steps, size), extra])


def _step_sizes(thresholds: np.ndarray) -> np.ndarray:
    """The last level has no upper end, and takes the widest one's steps."""
    gaps = np.diff(thresholds / _STEPS_IN_LEVEL)
    return np.maximum(np.append(gaps, gaps.max(initial=0)), np.finfo(float).tiny)


def areas(positives: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ROC area and the average precision, from levels in falling order on the last axis."""
    caught, alarms = positives.cumsum(axis=-1), negatives.cumsum(axis=-1)
    ordered = (negatives * (caught - positives / 2)).sum(axis=-1)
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
        filled = np.flatnonzero(sums[0] + sums[1])[::-1]
        sums = sums[:, filled]
        sums[2] = (sums[0] + sums[1]) * thresholds[filled] + sums[2] * _step_sizes(thresholds)[filled]
        return cls(np.append(np.inf, thresholds[filled]), *np.pad(sums, [(0, 0), (1, 0)]))

    def at(self, kept: np.ndarray) -> "Levels":
        """Only these thresholds, each with the rows of those left out before it."""
        sums = np.add.reduceat(
            [self.positives, self.negatives, self.score_sums, self.gains], np.append(0, kept[:-1] + 1), axis=1
        )
        return Levels(self.thresholds[kept], *sums)

    def table(self, beta: float, cost_of_none: float | None = None) -> dict[str, np.ndarray]:
        """What ``score >= threshold`` gives at every threshold."""
        caught, alarms = self.positives.cumsum(), self.negatives.cumsum()
        actual, alerts = np.array([alarms[-1], caught[-1]]), caught + alarms
        outcomes = Outcomes(
            np.column_stack([alarms[-1] - alarms, caught]),
            np.broadcast_to(actual, (len(caught), 2)),
            np.column_stack([alerts[-1] - alerts, alerts]),
        )
        table = {"threshold": self.thresholds, "alertRate": ratio(alerts, alerts[-1]), **outcomes.metrics(1, beta)}
        return table if cost_of_none is None else table | {"cost": cost_of_none + self.gains.cumsum()}

    def landmarks(self) -> np.ndarray:
        """Levels enough to draw any curve: all of them, or some evenly spread along recall and along alerts."""
        if len(self.thresholds) <= 3 * _CURVE_POINTS:
            return np.arange(len(self.thresholds))
        caught, alerts = self.positives.cumsum(), (self.positives + self.negatives).cumsum()
        even, early = np.linspace(0, 1, _CURVE_POINTS), np.geomspace(1e-6, 1, _CURVE_POINTS)
        levels = [
            np.searchsorted(sums, sums[-1] * at) for sums, at in ((caught, even), (alerts, even), (alerts, early))
        ]
        return np.unique(np.concatenate(levels))

    def top(self, rows: int) -> dict[str, np.ndarray]:
        """The best-scored shares of the rows. Where the cut falls among tied scores, the expected value."""
        k = np.unique(np.ceil(np.round(np.array(TOP_SHARES) * rows, 6)).astype(np.int64))
        caught, alerts = self.positives.cumsum(), (self.positives + self.negatives).cumsum()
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
        weights, positives, score_sums = (
            each[:0:-1] for each in (self.positives + self.negatives, self.positives, self.score_sums)
        )
        mass = weights / weights.sum() + positives / (positives.sum() or 1)
        place = np.unique(((mass.cumsum() - mass / 2) / mass.sum() * bins).astype(int), return_inverse=True)[1]
        rows, scored, hits = (np.bincount(place, each) for each in (weights, score_sums, positives))
        return {"meanScore": scored / rows, "positiveRate": hits / rows, "rows": rows}
