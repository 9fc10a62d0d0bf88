"""Whether a column gives a class away, judged from its ``Summary``.

A *condition*, such as "is missing" or "is at least 181", is tried as a predictor of one class. An honest measurement
fades from one class into another, so a range must be nearly perfect to count. Less is asked of an *abrupt* condition:
being missing or filled in, some categories, or one number that is unlike its neighbours.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from spark_imbal.kernels.metrics.summaries import Bins, Summary, numbers_of


class Bar(NamedTuple):
    """The least that a condition must reach."""

    recall: float
    precision: float
    ratio: float
    """How many times likelier it is in the class than outside, where one row more than was seen is counted."""


_BARS = (Bar(0.98, 0.98, 10), Bar(0.8, 0.8, 350), Bar(0.5, 1.0, 2500))
_ABRUPT_BARS = (*_BARS, Bar(0.95, 0.5, 40), Bar(0.1, 0.99, 300))
_FEWEST_ROWS, _FEWEST_ABRUPT_ROWS = 10, 5
_FEWEST_APART = 100
"""Among many classes, one that is smaller can lie apart in an honest measurement, as one of Fisher's irises does."""
_LARGEST_SHARE = 2 / 3
"""It is ordinary for some values to occur only in a class that has most of the rows."""
_PENALTIES = (0.3, 1.0, 4.0, 2.0**20)
"""What a row of another class counts against a range, beside 1 for a row of the class."""
_CHANCE = 0.001
_NAMED_VALUES = 3


class Leak(NamedTuple):
    """``inside`` of the class's ``rows`` meet the condition, and so do ``outside`` of the ``others``."""

    label: int
    condition: str
    is_abrupt: bool
    inside: int
    outside: int
    rows: int
    others: int

    @property
    def mistakes(self) -> float:
        return (self.rows - self.inside + self.outside) / self.rows


def find_leak(summary: Summary) -> Leak | None:
    """The condition that gives a class away best, if any does."""
    totals = _totals(summary)
    suspects = _suspects(totals)
    leaks = [leak for label in suspects for leak in _leaks(summary, label, totals)]
    if len(totals) > 2 and len({leak.label for leak in leaks}) < len(suspects):
        leaks = [leak for leak in leaks if leak.is_abrupt or leak.inside >= _FEWEST_APART]
    # Of two that are as good, one that can be spelled out in full is the clearer.
    return min(
        leaks, key=lambda leak: (leak.mistakes, leak.rows, -leak.label, "certain " in leak.condition), default=None
    )


def crowded_bins(summary: Summary) -> Bins | None:
    """Bins too wide to judge by: they hold several values, much of some class, and other classes too."""
    bins, totals = summary.bins, _totals(summary)
    rows = bins.counts.sum(axis=1, keepdims=True)
    shares = bins.counts / np.maximum(totals, 1)
    crowded = (bins.counts >= _FEWEST_ABRUPT_ROWS) & (bins.counts < rows) & (shares >= 0.05)
    crowded &= shares >= 10 * rows / totals.sum()
    places = np.flatnonzero(crowded.any(axis=1) & (bins.low < bins.high))
    return bins.take(places) if len(places) else None


def shown(summary: Summary, place: int, end: str = "low") -> str:
    """The least or greatest value of a bin, as a user would write it."""
    if summary.kind == "text":
        return repr(summary.bins.words[place].decode(errors="replace"))
    number = float(numbers_of(getattr(summary.bins, end)[[place]])[0])
    if summary.kind == "date":
        return str(np.datetime64(int(number), "D"))
    if summary.kind == "time":
        return str(np.datetime64(int(number) // 10**6, "s")).replace("T", " ")
    return f"{number:.0f}" if number.is_integer() and abs(number) < 2**63 else f"{number:.7g}"


def _totals(summary: Summary) -> np.ndarray:
    return summary.bins.counts.sum(axis=0) + summary.missing


def _suspects(totals: np.ndarray) -> list[int]:
    return np.flatnonzero((totals > 0) & (totals <= _LARGEST_SHARE * totals.sum())).tolist()


class _Candidate(NamedTuple):
    condition: str
    is_abrupt: bool
    inside: int
    outside: int


def _leaks(summary: Summary, label: int, totals: np.ndarray) -> Iterator[Leak]:
    rows, others = int(totals[label]), int(totals.sum() - totals[label])
    own = summary.bins.counts[:, label]
    other = summary.bins.counts.sum(axis=1) - own
    known, known_others = int(own.sum()), int(other.sum())
    candidates = [
        _Candidate("is missing", True, rows - known, others - known_others),
        _Candidate("has a value", True, known, known_others),
    ]
    if known and known_others:
        candidates += _values(summary, own, other)
        candidates += _ranges(summary, own, other) if summary.kind != "text" else []
    for place, each in enumerate(candidates):
        # Gaps in a column do not excuse the values that it has, unless they are few.
        of_known = place > 1 and known >= rows / 10 and _passes(each, known, known_others)
        if of_known or _passes(each, rows, others):
            yield Leak(label, *each, rows, others)


def _passes(candidate: _Candidate, rows: int, others: int) -> bool:
    _, is_abrupt, inside, outside = candidate
    if inside < (_FEWEST_ABRUPT_ROWS if is_abrupt else _FEWEST_ROWS):
        return False
    recall, precision = inside / rows, inside / (inside + outside)
    ratio = recall * others / (outside + 1)
    bars = _ABRUPT_BARS if is_abrupt else _BARS
    return any(recall >= bar.recall and precision >= bar.precision and ratio >= bar.ratio for bar in bars)


def _values(summary: Summary, own: np.ndarray, other: np.ndarray) -> Iterator[_Candidate]:
    """Conditions that name values: all but the usual one, or those that belong to the class."""
    bins, rows = summary.bins, own + other
    is_single, usual = bins.low == bins.high, int(other.argmax())

    # A value seen once has one class whatever the column means, so each must be too lopsided for chance.
    purity = own / rows
    telling = np.flatnonzero((purity >= 0.5) & (own > 1))
    chance = bdtrc(own[telling] - 1.0, rows[telling], own.sum() / rows.sum())
    telling = telling[chance * len(rows) < _CHANCE]
    telling = telling[np.argsort(-own[telling], kind="stable")]
    choices = [(True, telling)]
    if summary.kind != "text":
        beside = np.pad(purity, 1)
        is_alone = (np.maximum(beside[:-2], beside[2:]) < 0.5) & is_single
        choices = [(True, telling[is_alone[telling]]), (False, telling[is_single[telling]])]
    for is_abrupt, places in choices:
        for chosen in (places[purity[places] >= 0.99], places):
            if len(chosen):
                yield _Candidate(_among(summary, chosen), is_abrupt, int(own[chosen].sum()), int(other[chosen].sum()))
    if is_single[usual]:
        inside, outside = int(own.sum() - own[usual]), int(other.sum() - other[usual])
        yield _Candidate(f"has a value other than {shown(summary, usual)}", True, inside, outside)


def _among(summary: Summary, places: Sequence[int] | np.ndarray) -> str:
    single = [place for place in places[:_NAMED_VALUES] if summary.bins.low[place] == summary.bins.high[place]]
    if not single:
        return "has certain values"
    names = [shown(summary, place) for place in single] + ["certain other values"] * (len(single) < len(places))
    return f"is {', '.join(names[:-1])} or {names[-1]}" if len(names) > 1 else f"is {names[0]}"


def _ranges(summary: Summary, own: np.ndarray, other: np.ndarray) -> Iterator[_Candidate]:
    last = len(own) - 1
    for penalty in _PENALTIES:
        gain = own - penalty * other
        start, stop = _best_run(gain)
        low, high = shown(summary, start), shown(summary, stop - 1, "high")
        words = f"is {low}" if low == high else f"is between {low} and {high}"
        if low != high and (not start or stop > last):
            words = f"is at least {low}" if start else f"is at most {high}"
        yield _Candidate(words, False, int(own[start:stop].sum()), int(other[start:stop].sum()))

        start, stop = _best_run(-gain)
        if start and stop <= last:
            words = f"is at most {shown(summary, start - 1, 'high')} or at least {shown(summary, stop)}"
            yield _Candidate(words, False, *(int(each.sum() - each[start:stop].sum()) for each in (own, other)))


def _best_run(gain: np.ndarray) -> tuple[int, int]:
    """The start and stop of the run of bins with the greatest sum."""
    before = np.append(0, np.cumsum(gain))
    stop = int((before[1:] - np.minimum.accumulate(before[:-1])).argmax()) + 1
    return int(before[:stop].argmin()), stop
