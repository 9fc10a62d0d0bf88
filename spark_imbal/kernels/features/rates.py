"""How common each class is among the rows that share a value, for columns with too many values to split on.

Rows are summed by value, fold and class, so that a training row can take its rates from other folds than its own.
"""

from dataclasses import dataclass

import numpy as np

from spark_imbal.kernels.blocks import Block

FOLDS = 5
_MOST_RATED_CLASSES = 8
_SMOOTHING = 1.0
"""Rows of a class, at the table's own rate, that are added to each value's."""
_UNIT = 2.0**16
"""Weights are summed as whole numbers of this fraction, so that the order of rows cannot change a sum."""


def rate_classes(sizes: np.ndarray) -> np.ndarray:
    """For each class, its number from 1 among those that get a rate, which are the rarest. The others share 0."""
    numbers = np.zeros(len(sizes), dtype=np.intp)
    rated = np.argsort(sizes, kind="stable")[: min(len(sizes) - 1, _MOST_RATED_CLASSES)]
    numbers[rated] = np.arange(1, len(rated) + 1)
    return numbers


def tallies(keys: np.ndarray, folds: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> Block:
    """The ``rows`` and the ``weight`` of each ``key`` in each ``slot``, which is a class within a fold."""
    distinct, key = np.unique(keys, return_inverse=True)
    slots = FOLDS * (_MOST_RATED_CLASSES + 1)
    entries, entry, rows = np.unique(key * slots + classes * FOLDS + folds, return_inverse=True, return_counts=True)
    weight = np.bincount(entry, np.rint(weights * _UNIT))
    return {
        "key": distinct[entries // slots],
        "slot": (entries % slots).astype(np.int8),
        "rows": rows,
        "weight": weight,
    }


def _places(known: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each key's place among the sorted known ones. An unknown key gets the place after the last."""
    if not len(known):
        return np.zeros(len(keys), dtype=np.intp)
    places = np.searchsorted(known, keys)
    return np.where(known.take(places, mode="clip") == keys, places, len(known))


@dataclass(frozen=True)
class RateTable:
    """What scoring looks up. ``features`` has one row more than ``keys``, for a value that training never saw."""

    keys: np.ndarray
    rows: np.ndarray
    features: np.ndarray

    def features_of(self, keys: np.ndarray) -> np.ndarray:
        return self.features[_places(self.keys, keys)]

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        return np.append(self.rows, 0)[_places(self.keys, keys)]


@dataclass(frozen=True)
class RateSums:
    """The addable state behind a ``RateTable``: weights by key, fold and class, and by fold and class alone."""

    keys: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, tallied: Block, classes: int, most_keys: int) -> "RateSums":
        """From every tally of some keys. Only the commonest keys are kept, but ``totals`` has them all."""
        keys, key = np.unique(tallied["key"], return_inverse=True)
        rows, slots = np.bincount(key, tallied["rows"]).astype(np.int64), classes * FOLDS
        kept = np.sort(np.argsort(-rows, kind="stable")[:most_keys])
        places = _places(kept, key) * slots + tallied["slot"]
        sums = np.bincount(places, tallied["weight"], (len(kept) + 1) * slots).reshape(-1, classes, FOLDS)
        weights = sums.transpose(0, 2, 1) / _UNIT
        return cls(keys[kept], rows[kept], weights[:-1].astype(np.float32), weights.sum(axis=0))

    def __add__(self, other: "RateSums") -> "RateSums":
        """The two must have no key in common."""
        parts = [np.concatenate([getattr(self, name), getattr(other, name)]) for name in ("keys", "rows", "weights")]
        keys, rows, weights = (part[np.argsort(parts[0], kind="stable")] for part in parts)
        return RateSums(keys, rows, weights, self.totals + other.totals)

    def features_of(self, keys: np.ndarray, sees: np.ndarray, own: np.ndarray | float = 0.0) -> np.ndarray:
        """Each class's lift, and then the value's share of all rows, in the folds where ``sees[row]`` is 1.

        ``own`` is a weight for each row and class to leave out of its value's.
        """
        places = _places(self.keys, keys)
        sees_key = sees * (places < len(self.keys))[:, None]
        seen = np.einsum("rf,rfc->rc", sees_key, self.weights.take(places, axis=0, mode="clip"))
        seen = np.maximum(seen - own, 0)
        weight, rates = seen.sum(axis=1, keepdims=True), self.totals.sum(axis=0) / self.totals.sum()
        lifts = (seen + _SMOOTHING) / (weight * rates + _SMOOTHING)
        shares = weight / np.maximum(sees @ self.totals.sum(axis=1), 1e-9)[:, None]
        return np.hstack([lifts[:, 1:], shares], dtype=np.float32)

    def table(self) -> RateTable:
        sees = np.ones((len(self.keys) + 1, FOLDS))
        sees[-1] = 0
        return RateTable(self.keys, self.rows, self.features_of(np.append(self.keys, 0), sees))
