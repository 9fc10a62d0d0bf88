"""A column's values against the classes, in a summary of bounded size that adds up the same in any order.

Each value becomes a 64-bit *key*: one that keeps the order of numbers and times, or a hash of text. A bin holds the
keys that agree in all but their last few bits, and no more bits are ignored than the number of bins requires.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spark_imbal.kernels.arrays import flags, whole
from spark_imbal.kernels.random.hashing import mix

Kind = Literal["number", "time", "text"]

_SIGN = np.uint64(2**63)
_SAMPLED_VALUES = 2048
_DATE = r"^(\d{4}-\d\d-\d\d($|[ T])|\d\d?[/.]\d\d?[/.]\d{4}($| ))"


class ValueBins(NamedTuple):
    """Ranges of keys, in order. A bin whose ``low`` is its ``high`` holds one value."""

    low: np.ndarray
    high: np.ndarray
    counts: np.ndarray
    """Rows, by bin and class."""

    def take(self, places: np.ndarray) -> "ValueBins":
        return ValueBins(self.low[places], self.high[places], self.counts[places])

    def interleave(self, other: "ValueBins") -> "ValueBins":
        """The bins of both, in order. Bins that overlap are not merged."""
        both = ValueBins(*map(np.concatenate, zip(self, other)))
        return both.take(np.argsort(both.low, kind="stable"))

    def holds(self, keys: np.ndarray) -> np.ndarray:
        """Whether each key lies in one of the bins."""
        place = np.searchsorted(self.low, keys, side="right") - 1
        return (place >= 0) & (keys <= self.high[place])


class DistinctSample(NamedTuple):
    """The distinct values of least hash, which are a fair sample of the distinct values, and the rows of each."""

    hashes: np.ndarray
    rows: np.ndarray

    def merge(self, other: "DistinctSample", size: int) -> "DistinctSample":
        distinct, place = np.unique(np.append(self.hashes, other.hashes), return_inverse=True)
        rows = np.bincount(place, np.append(self.rows, other.rows)).astype(np.int64)
        return DistinctSample(distinct[:size], rows[:size])


@dataclass(frozen=True)
class Summary:
    """What the audit knows of one column."""

    kind: Kind
    bins: ValueBins
    missing: np.ndarray
    """Rows of each class that are null or NaN."""
    sample: DistinctSample
    is_whole: bool
    """Whether every value is a whole number."""
    spells_dates: bool
    """Whether every value is text that starts with a date."""
    ignored_bits: int
    most_bins: int

    def __add__(self, other: "Summary") -> "Summary":
        bins = self.bins.interleave(other.bins)
        starts, ignored_bits = _find_bin_starts(bins.low, max(self.ignored_bits, other.ignored_bits), self.most_bins)
        if len(starts):
            high = np.maximum.reduceat(bins.high, starts)
            bins = ValueBins(bins.low[starts], high, np.add.reduceat(bins.counts, starts))
        return replace(
            self,
            bins=bins,
            missing=self.missing + other.missing,
            sample=self.sample.merge(other.sample, _sample_size(self.most_bins)),
            is_whole=self.is_whole and other.is_whole,
            spells_dates=self.spells_dates and other.spells_dates,
            ignored_bits=ignored_bits,
        )

    @property
    def class_rows(self) -> np.ndarray:
        """The rows of each class, with or without a value."""
        return self.bins.counts.sum(axis=0) + self.missing

    @property
    def distinct(self) -> float:
        """How many distinct values there are: exact while the sample holds them all (Bar-Yossef and others 2002)."""
        held = len(self.sample.hashes)
        if held < _sample_size(self.most_bins):
            return held
        return (held - 1) * 2.0**64 / float(self.sample.hashes[-1])

    def refine(self, finer: "Summary") -> "Summary":
        """This summary with some of its bins replaced by a summary of just their rows."""
        replaced = np.searchsorted(self.bins.low, finer.bins.low, side="right") - 1
        kept = np.setdiff1d(np.arange(len(self.bins.low)), replaced)
        return replace(self, bins=self.bins.take(kept).interleave(finer.bins))


class _KeyedValues(NamedTuple):
    kind: Kind
    keys: np.ndarray
    identities: np.ndarray
    """Longs that tell the values apart even where doubles cannot."""
    is_whole: bool = False
    spells_dates: bool = False


def summarise(
    column: pa.Array | pa.ChunkedArray,
    labels: np.ndarray,
    classes: int,
    most_bins: int,
    within: ValueBins | None = None,
) -> Summary:
    """``labels`` numbers each row's class. With ``within``, only the values in those bins are counted."""
    column = whole(column)
    absent = flags(pc.is_null(column, nan_is_null=True))
    missing = np.bincount(labels[absent], minlength=classes)
    if absent.any():
        column = column.filter(pa.array(~absent))
        labels = labels[~absent]

    values = _key_values(column)
    keys = values.keys
    if within is not None:
        inside = within.holds(keys)
        keys = keys[inside]
        labels = labels[inside]
    bins, ignored_bits = _count_in_bins(keys, labels, classes, most_bins)
    sample = _sample_distinct(values.identities, _sample_size(most_bins))
    return Summary(values.kind, bins, missing, sample, values.is_whole, values.spells_dates, ignored_bits, most_bins)


def numbers_of(keys: np.ndarray) -> np.ndarray:
    """The numbers that these keys stand for."""
    return np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float64)


def _key_values(column: pa.Array) -> _KeyedValues:
    """The keys of a column that has no gaps."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        return _key_numbers("time", column.cast(pa.timestamp("us", kind.tz), safe=False).cast(pa.int64()))
    if pa.types.is_date32(kind):
        return _key_numbers("time", column.cast(pa.int32()))
    if pa.types.is_decimal(kind):
        # Databases keep long ids as decimals, and neighbouring ones are the same double.
        numbers = _key_numbers("number", pc.cast(column, pa.float64()))
        return numbers._replace(identities=_key_text(column).identities) if kind.scale == 0 else numbers
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return _key_numbers("number", column)
    return _key_text(column)


def _key_numbers(kind: Kind, column: pa.Array) -> _KeyedValues:
    values = column.to_numpy()
    numbers = values.astype(np.float64) + 0.0  # Adding zero turns -0.0 into 0.0.
    bits = numbers.view(np.int64)
    # A negative number has all its bits flipped, and any other just its sign.
    keys = bits.view(np.uint64) ^ ((bits >> 63).view(np.uint64) | _SIGN)
    if pa.types.is_integer(column.type):
        return _KeyedValues(kind, keys, values.astype(np.int64), is_whole=True)
    is_whole = np.isfinite(numbers).all() and (numbers == np.floor(numbers)).all()
    return _KeyedValues(kind, keys, bits, is_whole=bool(is_whole))


def _key_text(column: pa.Array) -> _KeyedValues:
    if not pa.types.is_large_string(column.type):
        column = column.cast(pa.string())
    # Spark does not check that text is UTF-8, so it is never decoded here.
    encoded = column.cast(pa.large_binary()).dictionary_encode()
    words = encoded.dictionary
    hashes = pd.util.hash_array(words.to_numpy(zero_copy_only=False), categorize=False)
    keys = hashes[encoded.indices.to_numpy()]
    # The first word nearly always settles it, which saves matching the rest.
    spells_dates = _are_dates(words[:1]) and _are_dates(words)
    return _KeyedValues("text", keys, keys.view(np.int64), spells_dates=spells_dates)


def _are_dates(words: pa.Array) -> bool:
    return bool(flags(pc.match_substring_regex(words, _DATE)).all())


def _count_in_bins(keys: np.ndarray, labels: np.ndarray, classes: int, most_bins: int) -> tuple[ValueBins, int]:
    """The bins, and the bits that they ignore."""
    ordered = np.sort(keys)
    starts, ignored_bits = _find_bin_starts(ordered, 0, most_bins)
    ends = np.append(starts, len(keys))[1:]
    low = ordered[starts]
    # Only the rows outside the commonest class are looked up; that class has the rest of each bin.
    commonest = np.bincount(labels, minlength=classes).argmax()
    rest = np.flatnonzero(labels != commonest)
    cells = (np.searchsorted(low, keys[rest], side="right") - 1) * classes + labels[rest]
    counts = np.bincount(cells, minlength=len(low) * classes).reshape(len(low), classes)
    counts[:, commonest] = ends - starts - counts.sum(axis=1)
    return ValueBins(low, ordered[ends - 1], counts), ignored_bits


def _find_bin_starts(ordered: np.ndarray, ignored: int, most: int) -> tuple[np.ndarray, int]:
    """Where each bin starts among sorted keys, and the fewest bits, ``ignored`` or more, that leave ``most`` bins."""
    if not len(ordered):
        return np.zeros(0, dtype=np.intp), ignored
    # Two neighbouring keys share a bin when all the bits in which they differ are ignored.
    changes = ordered[1:] ^ ordered[:-1]
    steps = changes[changes > 0]
    if len(steps) >= most:
        ignored = max(ignored, int(np.partition(steps, -most)[-most]).bit_length())
    return np.append(0, np.flatnonzero(changes >> np.uint64(ignored)) + 1), ignored


def _sample_size(most_bins: int) -> int:
    return min(_SAMPLED_VALUES, 8 * most_bins)


def _sample_distinct(identities: np.ndarray, size: int) -> DistinctSample:
    hashes = mix(identities, 0).view(np.uint64)
    # Where most values differ, about four times the sample lie under this bound, and the others need not be sorted.
    bound = (2**64 - 1) // max(len(hashes) // (4 * size), 1)
    least = hashes[hashes <= np.uint64(bound)]
    distinct, rows = np.unique(least, return_counts=True)
    if len(distinct) < size and len(least) < len(hashes):
        distinct, rows = np.unique(hashes, return_counts=True)
    return DistinctSample(distinct[:size], rows[:size])
