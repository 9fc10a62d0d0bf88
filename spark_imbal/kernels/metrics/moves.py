"""Whether a column has moved: by enough to matter, and by more than chance would give in two samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import betainc, chdtrc, xlogy

from spark_imbal.kernels.metrics.drift import MISSING, UNSEEN, sum_tails

Kind = Literal["number", "category", "score", "clock", "hashes", "growing", "bounded", "unsettled"]
"""The last three move by themselves. A growing column may only rise, and a bounded one not fall below all of training.
Of an unsettled one, only the gaps can be judged."""

_LARGE_PSI = 0.25
"""By custom, a greater population stability index is a large move."""
_LEAST_SHARE = 1e-4
"""Stands in for an empty bin, whose logarithm would be infinite."""
_ENOUGH_ROWS = 10
"""Chance hardly ever empties a bin that expects so many."""
_FEWEST_GROUPS = 10
_GOLDEN_RATIO = (1 + 5**0.5) / 2

# The least changes that matter, as Cohen's h. An h of 0.2 is from 0 to 1%, from 10% to 17%, or from 50% to 60%.
_MISSING_CHANGE = 0.2
_UNSEEN_CHANGE = 0.12
_BIN_CHANGE = 0.3
_FALL = 0.4
# And as factors: the least that must be seen, and the least that must be beyond doubt.
_TAIL_FACTORS = (1.6, 1.1)
_DYING_FACTORS = (5.0, 2.0)

_NEARLY_ALL = 0.99
_LARGEST_TAIL = 0.25
_TAILS_AS_ONE = 5
_HOURS = 24
_LEAST_CLOCK_PSI = 0.03
_ROTATION_GAIN = 4.0
"""Turning the clock must divide its index by this, which a batch of only some hours of the day does not."""


class Shift(NamedTuple):
    """Two shares of the rows."""

    old: float
    new: float

    def __str__(self) -> str:
        return f"{_write_share(self.new)} of rows, from {_write_share(self.old)}"


def _write_share(share: float) -> str:
    if 0 < share < 0.1:
        return f"{100 * share:.2g}%"
    return f"{share:.0%}"


@dataclass(frozen=True)
class Movement:
    """One column's shares in each bin. New rows may be like ``own``, like ``fresh``, or anything in between."""

    kind: Kind
    own: np.ndarray
    fresh: np.ndarray
    new: np.ndarray
    old_rows: float
    new_rows: float
    chance: float
    """How often each test may be wrong about rows that have not moved."""
    tail_rows: np.ndarray | None = None
    """The rows behind ``own`` and behind ``fresh`` for the share from each bin up, where they differ."""

    @cached_property
    def nearest(self) -> np.ndarray:
        """The reference that the new rows are most like."""
        if np.array_equal(self.own, self.fresh):
            return self.own
        mixes = [self.own + part * (self.fresh - self.own) for part in np.linspace(0, 1, 11)]
        return min(mixes, key=self._measure)

    @cached_property
    def psi(self) -> float:
        return self._measure(self.nearest)

    def describe(self) -> str:
        """What has moved, in a few words, or nothing."""
        if self.kind == "clock":
            return self._describe_clock()
        if self.kind == "hashes":
            piled = self._find_change(lambda shares: shares[:UNSEEN], _BIN_CHANGE)
            return f"one category has gained about {piled.new - piled.old:.0%} of rows" if piled else ""
        if self.kind == "score":
            return self._describe_tail() or self._describe_bulk()
        is_steady = self.kind in ("number", "category")
        # A history's gaps close as its log grows.
        if shift := self._find_change(lambda shares: shares[[MISSING]], _MISSING_CHANGE, either_way=is_steady):
            return f"missing in {shift}"
        if self.kind == "growing" and self._find_change(lambda shares: np.cumsum(shares[:UNSEEN]), _FALL):
            return "lower values"
        if self.kind == "bounded" and self._find_change(lambda shares: shares[:1], _BIN_CHANGE):
            return "lower values than any before"
        if not is_steady:
            return ""
        # A few new categories are no news.
        if self.new[UNSEEN] > 0.01 and (shift := self._find_change(lambda shares: shares[[UNSEEN]], _UNSEEN_CHANGE)):
            return f"unseen categories in {shift}"
        return self._describe_bulk()

    def _describe_bulk(self) -> str:
        commonest = self.own.argmax()
        # A rare flag whose feed dies moves too few rows for any index.
        dying = self._find_factor(lambda shares: 1 - shares[[commonest]], _DYING_FACTORS, self.old_rows)
        if dying and dying.new < dying.old < 0.5 and self.kind != "score":
            return f"other than its usual value in {dying}"
        is_large = self.psi > _LARGE_PSI and self._differs_from(self.nearest)
        if not is_large and self.kind == "score":
            return ""
        if not is_large and not self._find_change(lambda shares: shares[:UNSEEN], _BIN_CHANGE, either_way=True):
            return ""
        if self.kind == "category":
            return "another mix of categories"
        fullest = self.new[:UNSEEN].argmax()
        if self.new[fullest] > _NEARLY_ALL and self.own[:fullest].any() and self.own[fullest + 1 : UNSEEN].any():
            return "stuck at about one value"
        gains = sum_tails(self.new - self.nearest)
        rises = gains[1:] - gains[0] / 2  # Half of any change in the gaps is laid to each end.
        if rises.max() > -2 * rises.min():
            return "higher values"
        if -rises.min() > 2 * rises.max():
            return "lower values"
        return "another spread of values"

    def _describe_tail(self) -> str:
        is_tail = sum_tails(self.own) <= _LARGEST_TAIL
        rows = self.old_rows if self.tail_rows is None else self.tail_rows[:, is_tail]
        # Each tail holds the next, so they are far from being separate chances to be wrong.
        nested = replace(self, chance=self.chance * _TAILS_AS_ONE)
        if shift := nested._find_factor(lambda shares: sum_tails(shares)[is_tail], _TAIL_FACTORS, rows):
            return f"top scores in {shift}"
        return ""

    def _describe_clock(self) -> str:
        if self.psi < _LEAST_CLOCK_PSI or not self._differs_from(self.own):
            return ""
        turned = [np.append(np.roll(self.own[:_HOURS], hours), self.own[_HOURS:]) for hours in range(_HOURS)]
        hours = int(np.argmax([self.new @ np.log(each + _LEAST_SHARE) for each in turned]))
        if self._measure(turned[hours]) > min(self.psi / _ROTATION_GAIN, _LARGE_PSI):
            return ""
        if hours > _HOURS / 2:
            return f"times of day are {_HOURS - hours} h earlier"
        return f"times of day are {hours} h later"

    def _group(self, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The old and the new shares, with neighbouring bins joined where they are too small for these samples."""
        least = min(_ENOUGH_ROWS / min(self.old_rows, self.new_rows), 1 / _FEWEST_GROUPS)
        is_small = (old < least) & (self.new < max(least, _ENOUGH_ROWS / self.new_rows))
        is_small[UNSEEN:] = False
        # Groups that followed one sample's luck would make the other look unlike it.
        sizes = np.average([old, self.new], axis=0, weights=[self.old_rows, self.new_rows])
        sizes[~is_small] = 0
        order = np.arange(len(old))
        if self.kind == "category":  # They are numbered by their rows in training, so neighbours share their luck.
            order = np.argsort(order * _GOLDEN_RATIO % 1)
        joined = np.empty(len(old), dtype=np.intp)
        joined[order] = len(old) + (np.cumsum(sizes[order]) - sizes[order] / 2) // least
        groups = np.where(is_small, joined, np.arange(len(old)))
        before = np.bincount(groups, old)
        after = np.bincount(groups, self.new)
        return before[before + after > 0], after[before + after > 0]

    def _measure(self, old: np.ndarray) -> float:
        """The population stability index, less what chance gives on average."""
        old_shares, new_shares = self._group(old)
        before = _fill_empty(old_shares, new_shares, self.old_rows)
        after = _fill_empty(new_shares, old_shares, self.new_rows)
        by_chance = (len(before) - 1) * (1 / self.old_rows + 1 / self.new_rows)
        return max(float((after - before) @ np.log(after / before)) - by_chance, 0.0)

    def _differs_from(self, old: np.ndarray) -> bool:
        """The G-test of whether two samples have one source."""
        before, after = self._group(old)
        both = (self.old_rows * before + self.new_rows * after) / (self.old_rows + self.new_rows)
        evidence = self.old_rows * xlogy(before, before / both) + self.new_rows * xlogy(after, after / both)
        return bool(chdtrc(len(both) - 1, 2 * evidence.sum()) < self.chance)

    def _watch(self, watch: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Some shares of the rows: the nearest that any reference gives, and the new ones."""
        new = np.clip(watch(self.new), 0, 1)
        ends = np.sort(np.clip([watch(self.own), watch(self.fresh)], 0, 1), axis=0)
        return np.clip(new, *ends), new

    def _find_change(
        self, watch: Callable[[np.ndarray], np.ndarray], least: float, either_way: bool = False
    ) -> Shift | None:
        """A share that has risen by this much, and surely by half of it."""
        old, new = self._watch(watch)
        start = 2 * np.arcsin(np.sqrt(old))
        change = 2 * np.arcsin(np.sqrt(new)) - start
        halfway = np.sin((start + np.sign(change) * least / 2) / 2) ** 2
        size = np.abs(change) if either_way else change
        return self._find_surest(size >= least, old, halfway, new, self.old_rows)

    def _find_factor(
        self, watch: Callable[[np.ndarray], np.ndarray], factors: tuple[float, float], old_rows: np.ndarray | float
    ) -> Shift | None:
        """A share that has been multiplied or divided by these factors, from either reference."""
        least, surely = factors
        old, new = self._watch(watch)
        ends = np.clip([watch(self.own), watch(self.fresh)], 0, 1)
        sure = np.minimum(ends * surely ** np.sign(new - old), 1)
        return self._find_surest(np.maximum(old, new) > least * np.minimum(old, new), old, sure, new, old_rows)

    def _find_surest(
        self, is_large: np.ndarray, old: np.ndarray, sure: np.ndarray, new: np.ndarray, old_rows: np.ndarray | float
    ) -> Shift | None:
        """Of the large changes, the one that is most clearly beyond ``sure``, or beyond each of its rows."""
        if not is_large.any():
            return None
        chances = np.atleast_2d(_find_chance(sure, new, old_rows, self.new_rows)).max(axis=0)
        chances = np.where(is_large, chances, 1)
        surest = chances.argmin()
        # The chance is shared among the shares that hold rows, since any of them might have been the one.
        if chances[surest] * np.count_nonzero(old + new) >= self.chance:
            return None
        return Shift(old[surest], new[surest])


def _fill_empty(shares: np.ndarray, others: np.ndarray, rows: float) -> np.ndarray:
    """A bin that chance may have left empty counts as half a row, or as the other sample's share if that is less."""
    stand_ins = np.where(others * rows < _ENOUGH_ROWS, np.minimum(others, 0.5 / rows), 0)
    return np.maximum(np.where(shares > 0, shares, stand_ins), _LEAST_SHARE)


def _find_chance(old: np.ndarray, new: np.ndarray, old_rows: np.ndarray | float, new_rows: float) -> np.ndarray:
    """How often two samples of one source have shares so far apart in this direction.

    Given the rows that both have in a bin, the new sample's part of them is binomial. That holds for any few rows.
    """
    is_most = old > 0.5  # The rows outside the bin then say more.
    old_hits = old_rows * np.where(is_most, 1 - old, old)
    new_hits = new_rows * np.where(is_most, 1 - new, new)
    part = new_rows / (old_rows + new_rows)
    too_many = betainc(np.maximum(new_hits, 1e-9), old_hits + 1, part)
    too_few = betainc(np.maximum(old_hits, 1e-9), new_hits + 1, 1 - part)
    return np.minimum(too_many, too_few)
