"""A metric's mean over periods, and the difference between two models, with clusters resampled. It needs no Spark."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spark_imbal.core.errors import ImbalError
from spark_imbal.evaluation.result import Evaluation
from spark_imbal.kernels.metrics.clusters import FEWEST_CLUSTERS, Jackknife, find_reach, spread_within
from spark_imbal.kernels.metrics.outcomes import mean_where, range_of


@dataclass(frozen=True)
class Difference:
    """A mean over periods, with its 95% interval. The ends are NaN where too few clusters hold a positive row."""

    value: float
    low: float
    high: float
    pairs: int
    """The periods in which the metric is defined, which are those that count."""


def measure_difference(
    first: Sequence[Evaluation | None], second: Sequence[Evaluation | None], metric: str
) -> Difference:
    """The first model's metric less the second's. Each has an evaluation of the same rows for each period.

    A cluster is left out of both models and of all periods at once, so what they share cancels.
    """
    values = []
    shifts = []
    jackknives = []
    for one, other in zip(first, second, strict=True):
        if one is None or other is None or not (_is_defined(one, metric) and _is_defined(other, metric)):
            continue
        values.append(one.metrics[metric] - other.metrics[metric])
        pair = [_require_jackknife(one), _require_jackknife(other)]
        shifts.append(pair[0].shifts[metric] - pair[1].shifts[metric])
        jackknives += pair
    value, reach = _average(values, shifts, jackknives)
    return Difference(value, value - reach, value + reach, len(values))


def measure_mean(evaluations: Sequence[Evaluation | None], metric: str) -> Difference:
    """One model's metric, averaged over periods."""
    defined = [each for each in evaluations if each is not None and _is_defined(each, metric)]
    jackknives = [_require_jackknife(each) for each in defined]
    values = [each.metrics[metric] for each in defined]
    value, reach = _average(values, [each.shifts[metric] for each in jackknives], jackknives)
    low, high = spread_within(value, reach, *range_of(metric))
    return Difference(value, float(low), float(high), len(values))


def _is_defined(evaluation: Evaluation, metric: str) -> bool:
    return not math.isnan(evaluation.metrics.get(metric, math.nan))


def _require_jackknife(evaluation: Evaluation) -> Jackknife:
    if evaluation._jackknife is None:
        raise ImbalError("Evaluations are paired by their clusters, but one has none.", fix="Give each a clusterCol.")
    return evaluation._jackknife


def _average(values: list[float], shifts: list[np.ndarray], jackknives: list[Jackknife]) -> tuple[float, float]:
    """The mean of the periods' values, and half the width of its interval."""
    if not values:
        return math.nan, math.nan
    mean = float(np.mean(values))
    rare_buckets = int(np.any([each.is_rare for each in jackknives], axis=0).sum())
    if rare_buckets < FEWEST_CLUSTERS:
        return mean, math.nan
    is_filled = np.any([each.is_filled for each in jackknives], axis=0)
    without_bucket = np.array(values) + np.column_stack(shifts)[is_filled]
    # A period whose only positives are in a bucket drops out with that bucket.
    means = mean_where(without_bucket, ~np.isnan(without_bucket))
    return mean, find_reach(means - mean, rare_buckets)
