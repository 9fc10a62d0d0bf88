"""How common each class is among the rows that share a value, for columns with too many values to split on.

Rows are summed by value, fold and class, so that a training row can take its rates from other folds than its own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spark_imbal.kernels.arrays import MISSING
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.privacy import HANDFUL

FOLDS = 5
_MOST_RATED_CLASSES = 8
_SMOOTHING = 1.0
"""Rows of a class, at the table's own rate, that are added to each value's."""
_WEIGHT_UNIT = 2.0**16
"""Weights are summed as whole numbers of this fraction, so that the order of rows cannot change a sum."""


def number_rated_classes(sizes: np.ndarray) -> np.ndarray:
    """For each class, its number from 1 among those that get a rate, which are the rarest. The others share 0."""
    numbers = np.zeros(len(sizes), dtype=np.intp)
    rated = np.argsort(sizes, kind="stable")[: min(len(sizes) - 1, _MOST_RATED_CLASSES)]
    numbers[rated] = np.arange(1, len(rated) + 1)
    return numbers


def tally(
    keys: np.ndarray, folds: np.ndarray, classes: np.ndarray, weights: np.ndarray, groups: np.ndarray | None = None
) -> Block:
    """The ``rows`` and the ``weight`` of each ``key`` in each ``slot``, which is a class within a fold.

    With the hashes of the rows' ``groups``, each group also sets one of 64 bits. The bits of any number of tallies can
    be joined, and there are never more of them than groups.
    """
    distinct, key_of_row = np.unique(keys, return_inverse=True)
    slots = FOLDS * (_MOST_RATED_CLASSES + 1)
    slot_of_row = classes * FOLDS + folds
    entries, entry_of_row, rows = np.unique(key_of_row * slots + slot_of_row, return_inverse=True, return_counts=True)
    tallies = {
        "key": distinct[entries // slots],
        "slot": (entries % slots).astype(np.int8),
        "rows": rows,
        "weight": np.bincount(entry_of_row, np.rint(weights * _WEIGHT_UNIT)),
    }
    if groups is not None:
        bits = np.left_shift(np.uint64(1), (groups % 64).astype(np.uint64))
        tallies["group_bits"] = _join_bits(entry_of_row, bits, len(entries))
    return tallies


def _join_bits(places: np.ndarray, bits: np.ndarray, size: int) -> np.ndarray:
    joined = np.zeros(size, dtype=np.uint64)
    np.bitwise_or.at(joined, places, bits)
    return joined


def _count_bits(bits: np.ndarray) -> np.ndarray:
    return np.unpackbits(bits.view(np.uint8)).reshape(len(bits), 64).sum(axis=1)


def _find(known: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each key's place among the sorted known ones. An unknown key gets the place after the last."""
    if not len(known):
        return np.zeros(len(keys), dtype=np.intp)
    places = np.searchsorted(known, keys)
    return np.where(known.take(places, mode="clip") == keys, places, len(known))


@dataclass(frozen=True)
class RateTable:
    """What scoring looks up. ``features`` has one row more than ``keys``, for a value that is not among them."""

    keys: np.ndarray
    rows: np.ndarray
    features: np.ndarray

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's row of ``features``."""
        return _find(self.keys, keys)

    @cached_property
    def place_of_missing(self) -> int:
        """The row of ``features`` for a missing value, or -1 if too few rows had one."""
        places = np.flatnonzero(self.keys == MISSING)
        return int(places[0]) if len(places) else -1

    def count_rows(self, keys: np.ndarray) -> np.ndarray:
        """The training rows that had each key, or 0 if it was not kept."""
        return np.append(self.rows, 0)[self.find(keys)]


@dataclass(frozen=True)
class RateSums:
    """The addable state behind a ``RateTable``: weights by key, fold and class, and by fold and class alone."""

    keys: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, tallies: Block, classes: int, most_keys: int) -> "RateSums":
        """From every tally of some keys. ``totals`` has them all, but only the commonest keys are kept.

        A key of fewer than a handful of rows, or of groups, is never kept: its rate would give away their labels.
        """
        keys, key_of_tally = np.unique(tallies["key"], return_inverse=True)
        rows = np.bincount(key_of_tally, tallies["rows"]).astype(np.int64)
        sharers = rows
        if "group_bits" in tallies:
            sharers = _count_bits(_join_bits(key_of_tally, tallies["group_bits"], len(keys)))
        shared = np.flatnonzero(sharers >= HANDFUL)
        kept = np.sort(shared[np.argsort(-rows[shared], kind="stable")[:most_keys]])

        slots = classes * FOLDS
        places = _find(kept, key_of_tally) * slots + tallies["slot"]
        sums = np.bincount(places, tallies["weight"], (len(kept) + 1) * slots)
        weights = sums.reshape(-1, classes, FOLDS).transpose(0, 2, 1) / _WEIGHT_UNIT
        return cls(keys[kept], rows[kept], weights[:-1].astype(np.float32), weights.sum(axis=0))

    def __add__(self, other: "RateSums") -> "RateSums":
        """The two must have no key in common."""
        keys = np.concatenate([self.keys, other.keys])
        rows = np.concatenate([self.rows, other.rows])
        weights = np.concatenate([self.weights, other.weights])
        order = np.argsort(keys, kind="stable")
        return RateSums(keys[order], rows[order], weights[order], self.totals + other.totals)

    def look_up(self, keys: np.ndarray) -> np.ndarray:
        """The weight of each key's rows, by fold and class. It is 0 for a key that was not kept."""
        if not len(self.keys):
            return np.zeros((len(keys), *self.totals.shape), dtype=np.float32)
        places = _find(self.keys, keys)
        weights = self.weights.take(places, axis=0, mode="clip")
        weights[places == len(self.keys)] = 0
        return weights

    def make_features(self, keys: np.ndarray, sees: np.ndarray, own: np.ndarray | float = 0.0) -> np.ndarray:
        """Each class's lift, and then the value's share of all rows, in the folds where ``sees[row]`` is 1.

        A lift is a class's weight over what its rate in the table would give. ``own`` is a weight for each row and
        class to leave out of its value's.
        """
        by_class = np.maximum(np.einsum("rf,rfc->rc", sees, self.look_up(keys)) - own, 0)
        of_value = by_class.sum(axis=1, keepdims=True)
        rates = self.totals.sum(axis=0) / self.totals.sum()
        lifts = (by_class + _SMOOTHING) / (of_value * rates + _SMOOTHING)
        of_all_values = np.maximum(sees @ self.totals.sum(axis=1), 1e-9)  # The first period sees no fold at all.
        return np.concatenate([lifts[:, 1:], of_value / of_all_values[:, None]], axis=1, dtype=np.float32)

    def make_table(self) -> RateTable:
        """The features of each key from all folds, and then those of a key that no fold has."""
        sees = np.ones((len(self.keys) + 1, FOLDS))
        sees[-1] = 0
        return RateTable(self.keys, self.rows, self.make_features(np.append(self.keys, 0), sees))
