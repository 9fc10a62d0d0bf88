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

Kind = Literal["number", "date", "time", "text"]

_SIGN = np.uint64(2**63)
_SAMPLED_VALUES = 2048
_WORD_BYTES = 60


class Bins(NamedTuple):
    """In order of key. A bin whose ``low`` is its ``high`` holds one value."""

    low: np.ndarray
    high: np.ndarray
    counts: np.ndarray
    """Rows, by bin and class."""
    words: np.ndarray
    """For text, the start of the value whose key is ``low``."""

    def take(self, places: np.ndarray) -> "Bins":
        return Bins(*(part[places] for part in self))

    def beside(self, other: "Bins") -> "Bins":
        both = Bins(*map(np.concatenate, zip(self, other)))
        return both.take(np.argsort(both.low, kind="stable"))

    def holds(self, keys: np.ndarray) -> np.ndarray:
        place = np.searchsorted(self.low, keys, side="right") - 1
        return (place >= 0) & (keys <= self.high[place])


class Sample(NamedTuple):
    """The distinct values of least hash, which are a fair sample of the distinct values, and the rows of each."""

    hashes: np.ndarray
    rows: np.ndarray

    @staticmethod
    def of(hashes: np.ndarray, rows: np.ndarray, size: int) -> "Sample":
        distinct, place = np.unique(hashes, return_inverse=True)
        return Sample(distinct[:size], np.bincount(place, rows)[:size].astype(np.int64))


@dataclass(frozen=True)
class Summary:
    kind: Kind
    bins: Bins
    missing: np.ndarray
    """Rows of each class that are null or NaN."""
    sample: Sample
    is_whole: bool
    """Whether every value is a whole number."""
    ignored_bits: int
    most_bins: int

    def __add__(self, other: "Summary") -> "Summary":
        bins = self.bins.beside(other.bins)
        starts, ignored = _bin_starts(bins.low, max(self.ignored_bits, other.ignored_bits), self.most_bins)
        if len(starts):
            high, counts = np.maximum.reduceat(bins.high, starts), np.add.reduceat(bins.counts, starts)
            bins = Bins(bins.low[starts], high, counts, bins.words[starts])
        hashes, rows = map(np.concatenate, zip(self.sample, other.sample))
        sample, is_whole = Sample.of(hashes, rows, _sample_size(self.most_bins)), self.is_whole and other.is_whole
        return Summary(self.kind, bins, self.missing + other.missing, sample, is_whole, ignored, self.most_bins)

    @property
    def distinct(self) -> float:
        """How many distinct values there are: exact while the sample holds them all (Bar-Yossef and others 2002)."""
        held = len(self.sample.hashes)
        return held if held < _sample_size(self.most_bins) else (held - 1) * 2.0**64 / float(self.sample.hashes[-1])

    def refined(self, finer: "Summary") -> "Summary":
        """This summary with some of its bins replaced by a summary of just their rows."""
        replaced = np.searchsorted(self.bins.low, finer.bins.low, side="right") - 1
        kept = np.setdiff1d(np.arange(len(self.bins.low)), replaced)
        return replace(self, bins=self.bins.take(kept).beside(finer.bins))


def summarise(
    column: pa.Array | pa.ChunkedArray, labels: np.ndarray, classes: int, most_bins: int, within: Bins | None = None
) -> Summary:
    """``labels`` numbers each row's class. With ``within``, only the values in those bins are counted."""
    column = whole(column)
    column = pc.cast(column, pa.float64()) if pa.types.is_decimal(column.type) else column
    absent = flags(pc.is_null(column, nan_is_null=True))
    missing = np.bincount(labels[absent], minlength=classes)
    if absent.any():
        column, labels = column.filter(pa.array(~absent)), labels[~absent]
    kind, keys, identities, is_whole = _keys(column)
    if within is not None:
        inside = within.holds(keys)
        column, keys, labels = column.filter(pa.array(inside)), keys[inside], labels[inside]

    ordered = np.sort(keys)
    starts, ignored = _bin_starts(ordered, 0, most_bins)
    ends = np.append(starts, len(keys))[1:]
    low, high = ordered[starts], ordered[ends - 1]
    # Only the rows outside the commonest class are looked up; that class has the rest of each bin.
    commonest = np.bincount(labels, minlength=classes).argmax()
    rest = np.flatnonzero(labels != commonest)
    cells = (np.searchsorted(low, keys[rest], side="right") - 1) * classes + labels[rest]
    counts = np.bincount(cells, minlength=len(low) * classes).reshape(len(low), classes)
    counts[:, commonest] = ends - starts - counts.sum(axis=1)

    words = np.full(len(low), None, dtype=object)
    if kind == "text" and len(low):
        rows = pc.index_in(pa.array(low), value_set=pa.array(keys))
        words[:] = [word[:_WORD_BYTES] for word in _bytes(column.take(rows)).to_pylist()]
    sample = _sample(identities, _sample_size(most_bins))
    return Summary(kind, Bins(low, high, counts, words), missing, sample, is_whole, ignored, most_bins)


def numbers_of(keys: np.ndarray) -> np.ndarray:
    """The numbers that these keys stand for. A date is in days from 1970, and a time in microseconds."""
    return np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float64)


def _keys(column: pa.Array) -> tuple[Kind, np.ndarray, np.ndarray, bool]:
    """The kind, the keys, longs that tell the values apart even where doubles cannot, and whether all are whole."""
    kind: Kind = "number"
    if pa.types.is_timestamp(column.type):
        kind, column = "time", column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64())
    elif pa.types.is_date32(column.type):
        kind, column = "date", column.cast(pa.int32())
    elif not pa.types.is_integer(column.type) and not pa.types.is_floating(column.type):
        encoded = _bytes(column).dictionary_encode()
        hashes = pd.util.hash_array(encoded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
        keys = hashes[encoded.indices.to_numpy()]
        return "text", keys, keys.view(np.int64), False
    values = column.to_numpy()
    numbers = values.astype(np.float64) + 0.0  # Adding zero turns -0.0 into 0.0.
    bits = numbers.view(np.int64)
    # A negative number has all its bits flipped, and any other just its sign.
    keys = bits.view(np.uint64) ^ ((bits >> 63).view(np.uint64) | _SIGN)
    if values.dtype.kind in "iu":
        return kind, keys, values.astype(np.int64), True
    return kind, keys, bits, bool(np.isfinite(numbers).all() and (numbers == np.floor(numbers)).all())


def _bytes(column: pa.Array) -> pa.Array:
    """Spark does not check that text is UTF-8, so it is never decoded here."""
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return (column if is_text else column.cast(pa.string())).cast(pa.large_binary())


def _bin_starts(ordered: np.ndarray, ignored: int, most: int) -> tuple[np.ndarray, int]:
    """Where each bin starts among sorted keys, and the fewest bits, ``ignored`` or more, that leave ``most`` bins."""
    if not len(ordered):
        return np.zeros(0, dtype=np.intp), ignored
    changes = ordered[1:] ^ ordered[:-1]
    steps = changes[changes > 0]
    if len(steps) >= most:
        ignored = max(ignored, int(np.partition(steps, -most)[-most]).bit_length())
    return np.append(0, np.flatnonzero(changes >> np.uint64(ignored)) + 1), ignored


def _sample_size(most_bins: int) -> int:
    return min(_SAMPLED_VALUES, 8 * most_bins)


def _sample(identities: np.ndarray, size: int) -> Sample:
    hashes = mix(identities, 0).view(np.uint64)
    # Where most values differ, the least hashes are under this bound, and the others need not be sorted.
    least = hashes[hashes <= np.uint64((2**64 - 1) // max(len(hashes) // (4 * size), 1))]
    distinct, rows = np.unique(least, return_counts=True)
    if len(distinct) < size and len(least) < len(hashes):
        distinct, rows = np.unique(hashes, return_counts=True)
    return Sample(distinct[:size], rows[:size])
