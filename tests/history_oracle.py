"""History worked out row by row from its definitions, in exact fractions."""

import math
from fractions import Fraction
from typing import NamedTuple


class Event(NamedTuple):
    entity: object
    time: float
    value: float | None
    label: int | None
    arrival: float | None = None


def divide(above, below):
    if above is None or not below:
        return None
    try:
        quotient = float(above) / float(below)
    except (OverflowError, ZeroDivisionError):
        return None
    return quotient if math.isfinite(quotient) else None


def list_values(events):
    return [Fraction(each.value) for each in events if each.value is not None and math.isfinite(each.value)]


def average(events):
    return divide(sum(list_values(events)), len(list_values(events)))


def count_since(row, times, choose):
    return row.time - choose(times) if times else None


def look_back(row, log, window, delay, lag=math.inf):
    """Every measure of one row. A delay of None means that each event says when its label arrived.

    ``lag`` is the longest that a label took in the fitted log.
    """
    own = [each for each in log if row.entity is not None and each.entity == row.entity and each.time < row.time]
    earlier = [each for each in own if row.time - window <= each.time]
    if delay is None:
        arrived = [(each, max(each.arrival, each.time)) for each in own if each.arrival is not None]
        known = [(each, at) for each, at in arrived if row.time - window <= at < row.time]
        newest = [(each, at) for each, at in arrived if at < row.time and each.time >= row.time - window - lag] + known
    else:
        known = [(each, each.time) for each in own if row.time - delay - window <= each.time <= row.time - delay]
        newest = known
    positives = [each for each, _ in known if each.label == 1]
    negatives = [each for each, _ in known if each.label == 0]
    return {
        "count": len(earlier),
        "sum": float(sum(list_values(earlier))),
        "mean": average(earlier),
        "ratio": divide(row.value, average(earlier)),
        "ratio_to_negatives": divide(row.value, average(negatives)),
        "positives": len(positives),
        "rate": divide(len(positives), len(positives) + len(negatives)),
        "since_last": count_since(row, [each.time for each in earlier], max),
        "since_first": count_since(row, [each.time for each in earlier], min),
        "since_positive": count_since(row, [each.time for each, _ in newest if positives and each.label == 1], max),
        "since_first_positive": count_since(row, [at for each, at in known if each.label == 1], min),
        "since_negative": count_since(row, [each.time for each, _ in newest if negatives and each.label == 0], max),
    }
