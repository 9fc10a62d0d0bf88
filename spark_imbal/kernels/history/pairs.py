"""Sorting and searching by entity and time."""

from typing import Literal

import numpy as np
import pyarrow as pa

Side = Literal["left", "right"]

_FEW = 1_000
"""Up to here the number of NumPy's calls matters, as it does to a live request, and not the work that each does."""
_LOPSIDED = 4
"""Where one side has so many pairs for each of the other's, binary searches for the fewer are quicker than a merge."""


def pair_up(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pairs that NumPy can sort and search in one call: it orders complex numbers by one part and then the other."""
    pairs = np.empty(len(first), np.complex128)
    pairs.real = first
    pairs.imag = second
    return pairs


def find_places(known: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each key's first place among the sorted ``known`` keys, or -1."""
    if not len(known):
        return np.full(len(keys), -1)
    places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
    return np.where(known[places] == keys, places, -1)


def find_order(keys: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The places of these rows in order of key and time."""
    if len(keys) <= _FEW:
        return np.lexsort((times, keys))
    if np.all((keys[1:] > keys[:-1]) | ((keys[1:] == keys[:-1]) & (times[1:] >= times[:-1]))):
        return np.arange(len(keys))
    # A key's rank and a time's fit one whole number, and those sort four times as fast as two columns do.
    by_time = np.argsort(times)
    encoded = pa.array(keys).dictionary_encode()
    key_ranks = np.argsort(np.argsort(encoded.dictionary.to_numpy()))[encoded.indices.to_numpy()]
    both = (key_ranks[by_time] << 32) | np.arange(len(keys))
    return by_time[np.sort(both) & (2**32 - 1)]


def search_pairs(known: np.ndarray, sought: np.ndarray, side: Side) -> np.ndarray:
    """What ``np.searchsorted`` gives. It is twice as quick where many pairs are sought in order."""
    if len(sought) <= _FEW or np.any(sought[1:] < sought[:-1]):
        return np.searchsorted(known, sought, side)
    first, end = np.searchsorted(known, sought[[0, -1]], side)
    between = known[first:end]
    if len(between) > _LOPSIDED * len(sought):
        return first + np.searchsorted(between, sought, side)
    if len(sought) > _LOPSIDED * len(between):
        opposite: Side = "right" if side == "left" else "left"
        passed = np.searchsorted(sought, between, opposite)
        return np.repeat(np.arange(first, end + 1), np.diff(passed, prepend=0, append=len(sought)))
    # A stable sort of two sorted runs is one merge, in which the first run wins the ties.
    if side == "left":
        is_sought = np.argsort(np.concatenate([sought, between]), kind="stable") < len(sought)
    else:
        is_sought = np.argsort(np.concatenate([between, sought]), kind="stable") >= len(between)
    return np.flatnonzero(is_sought) - np.arange(-first, len(sought) - first)
