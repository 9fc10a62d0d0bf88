"""Whether a column gives a class away, judged from its ``Summary``.

A *condition*, such as "is missing" or "is above some value", is tried as a predictor of one class. An honest
measurement fades from one class into another, so a range must be nearly perfect to count. Less is asked of an *abrupt*
condition: being missing or filled in, some categories, or one number that is unlike its neighbours.

A condition never names a value, because a value can be a person: a customer's number as well as an address.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import bdtrc

from spark_imbal.kernels.metrics.summaries import Summary, ValueBins

Shape = Literal["abrupt", "range", "fading"]
"""A range is *fading* where the rows of the class that it misses lie just outside it."""


class Bar(NamedTuple):
    """The least that a condition must reach."""

    recall: float
    precision: float
    ratio: float
    """How many times likelier it is in the class than outside, where one row more than was seen is counted."""


_NEARLY_PERFECT = Bar(0.98, 0.98, 10)
_RANGE_BARS = (_NEARLY_PERFECT, Bar(0.8, 0.8, 350), Bar(0.5, 1.0, 2500))
_BARS: dict[Shape, tuple[Bar, ...]] = {
    "fading": (_NEARLY_PERFECT, Bar(0.95, 0.95, 350)),
    "range": _RANGE_BARS,
    "abrupt": (*_RANGE_BARS, Bar(0.95, 0.5, 40), Bar(0.1, 0.99, 300)),
}
"""A condition is a leak if it reaches any one bar of its shape."""
_FEWEST_ROWS: dict[Shape, int] = {"fading": 10, "range": 10, "abrupt": 5}
_FEWEST_APART = 100
"""Among many classes, one that is smaller can lie apart in an honest measurement, as one of Fisher's irises does."""
_LARGEST_SHARE = 2 / 3
"""It is ordinary for some values to occur only in a class that has most of the rows."""
_PENALTIES = (0.3, 1.0, 4.0, 2.0**20)
"""What a row of another class counts against a range, beside 1 for a row of the class."""
_CHANCE = 0.001


class _Condition(NamedTuple):
    """``inside`` rows of the class meet it, and so do ``outside`` rows of other classes."""

    words: str
    shape: Shape
    inside: int
    outside: int


class Leak(NamedTuple):
    """``inside`` of the class's ``rows`` meet the condition, and so do ``outside`` of the ``others``."""

    label: int
    condition: str
    shape: Shape
    inside: int
    outside: int
    rows: int
    others: int

    @property
    def mistakes(self) -> float:
        """The rows that the condition gets wrong, for each row of the class."""
        return (self.rows - self.inside + self.outside) / self.rows


def find_leak(summary: Summary) -> Leak | None:
    """The condition that gives a class away best, if any does."""
    class_rows = summary.class_rows
    suspects = np.flatnonzero((class_rows > 0) & (class_rows <= _LARGEST_SHARE * class_rows.sum())).tolist()
    leaks = [leak for label in suspects for leak in _find_leaks_of_class(summary, label)]
    if len(class_rows) > 2 and len({leak.label for leak in leaks}) < len(suspects):
        leaks = [leak for leak in leaks if leak.shape == "abrupt" or leak.inside >= _FEWEST_APART]
    # Of two that are as good, a range or a gap tells the reader more than a count of values does.
    return min(
        leaks, key=lambda leak: (leak.mistakes, leak.rows, -leak.label, "one of" in leak.condition), default=None
    )


def find_crowded_bins(summary: Summary) -> ValueBins | None:
    """Bins too wide to judge by: they hold several values, much of some class, and other classes too."""
    bins = summary.bins
    rows = bins.counts.sum(axis=1, keepdims=True)
    shares = bins.counts / np.maximum(summary.class_rows, 1)
    is_mixed = (bins.counts >= _FEWEST_ROWS["abrupt"]) & (bins.counts < rows)
    # A twentieth of the class, and ten times what the bin's size would give it.
    is_crowded = (shares >= 0.05) & (shares >= 10 * rows / summary.class_rows.sum())
    places = np.flatnonzero((is_mixed & is_crowded).any(axis=1) & (bins.low < bins.high))
    return bins.take(places) if len(places) else None


def _find_leaks_of_class(summary: Summary, label: int) -> Iterator[Leak]:
    rows = int(summary.class_rows[label])
    others = int(summary.class_rows.sum()) - rows
    own = summary.bins.counts[:, label]
    other = summary.bins.counts.sum(axis=1) - own
    known = int(own.sum())
    known_others = int(other.sum())

    missing = _Condition("is missing", "abrupt", rows - known, others - known_others)
    filled = _Condition("has a value", "abrupt", known, known_others)
    for condition in (missing, filled):
        if _reaches_a_bar(condition, rows, others):
            yield Leak(label, *condition, rows, others)
    if not known or not known_others:
        return

    conditions = list(_list_value_conditions(summary, own, other))
    if summary.kind != "text":
        conditions += _list_range_conditions(summary, own, other)
    for condition in conditions:
        # Gaps in a column do not excuse the values that it has, unless they are few.
        among_known = known >= rows / 10 and _reaches_a_bar(condition, known, known_others)
        if among_known or _reaches_a_bar(condition, rows, others):
            yield Leak(label, *condition, rows, others)


def _reaches_a_bar(condition: _Condition, rows: int, others: int) -> bool:
    if condition.inside < _FEWEST_ROWS[condition.shape]:
        return False
    recall = condition.inside / rows
    precision = condition.inside / (condition.inside + condition.outside)
    ratio = recall * others / (condition.outside + 1)
    bars = _BARS[condition.shape]
    return any(recall >= bar.recall and precision >= bar.precision and ratio >= bar.ratio for bar in bars)


def _list_value_conditions(summary: Summary, own: np.ndarray, other: np.ndarray) -> Iterator[_Condition]:
    """Having one of the values that belong to the class, or any but the usual one.

    ``own`` and ``other`` are each bin's rows of the class, and of the other classes.
    """
    is_single = summary.bins.low == summary.bins.high
    purity = own / (own + other)
    is_telling = _find_telling_bins(own, other)
    if summary.kind == "text":
        choices = [(is_telling, True)]
    else:
        padded = np.pad(purity, 1)
        is_unlike_neighbours = np.maximum(padded[:-2], padded[2:]) < 0.5
        choices = [(is_telling & is_single & is_unlike_neighbours, True), (is_telling & is_single, False)]

    for candidates, is_abrupt in choices:
        for chosen in (candidates & (purity >= 0.99), candidates):
            if chosen.any():
                yield _make_condition(_describe_values(chosen, is_single), chosen, own, other, is_abrupt)
    usual = other.argmax()
    if is_single[usual]:
        is_unusual = np.arange(len(own)) != usual
        yield _make_condition("has a value other than its usual one", is_unusual, own, other, is_abrupt=True)


def _find_telling_bins(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether each bin is mostly of the class, and too lopsided for chance, as a value that is seen once never is."""
    rows = own + other
    is_telling = (own >= other) & (own > 1)
    chance = bdtrc(own[is_telling] - 1.0, rows[is_telling], own.sum() / rows.sum())
    is_telling[is_telling] = chance * len(rows) < _CHANCE
    return is_telling


def _describe_values(chosen: np.ndarray, is_single: np.ndarray) -> str:
    if not is_single[chosen].all():
        return "has one of certain values"
    if chosen.sum() == 1:
        return "has one particular value"
    return f"has one of {chosen.sum():,} values"


def _list_range_conditions(summary: Summary, own: np.ndarray, other: np.ndarray) -> Iterator[_Condition]:
    """Lying inside the range that suits the class best, or outside the one that suits it worst."""
    places = np.arange(len(own))
    for penalty in _PENALTIES:
        gain = own - penalty * other
        start, stop = _find_best_run(gain)
        inside = (start <= places) & (places < stop)
        yield _make_condition(_describe_range(summary.bins, start, stop), inside, own, other)

        start, stop = _find_best_run(-gain)
        if start > 0 and stop < len(own):
            outside = (places < start) | (stop <= places)
            yield _make_condition("is at one end of its range or the other", outside, own, other)


def _describe_range(bins: ValueBins, start: int, stop: int) -> str:
    if bins.low[start] == bins.high[stop - 1]:
        return "has one particular value"
    if start == 0:
        return "is at the bottom of its range"
    if stop == len(bins.low):
        return "is at the top of its range"
    return "is within one band of its range"


def _make_condition(
    words: str, chosen: np.ndarray, own: np.ndarray, other: np.ndarray, is_abrupt: bool = False
) -> _Condition:
    """The condition that a value lies in one of the ``chosen`` bins."""
    shape: Shape = "range"
    if is_abrupt:
        shape = "abrupt"
    elif _fades(chosen, own, other):
        shape = "fading"
    return _Condition(words, shape, int(own[chosen].sum()), int(other[chosen].sum()))


def _fades(chosen: np.ndarray, own: np.ndarray, other: np.ndarray) -> bool:
    """Whether nine in ten of the class's rows outside the chosen bins are nearer to them than nine in ten others are.

    The rows that a leak misses look like any others, while those that a measurement misses only just fall short.
    """
    through = np.cumsum(other)
    before = through - other
    to_chosen_below = through - np.maximum.accumulate(np.where(chosen, through, -np.inf))
    to_chosen_above = np.minimum.accumulate(np.where(chosen, before, np.inf)[::-1])[::-1] - before
    is_near = np.minimum(to_chosen_below, to_chosen_above) <= 0.1 * other.sum()
    return bool(own[~chosen & is_near].sum() > 0.9 * own[~chosen].sum())


def _find_best_run(gain: np.ndarray) -> tuple[int, int]:
    """The start and stop of the run of bins with the greatest sum."""
    before = np.append(0, np.cumsum(gain))
    stop = int((before[1:] - np.minimum.accumulate(before[:-1])).argmax()) + 1
    return int(before[:stop].argmin()), stop
