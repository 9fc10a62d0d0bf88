"""Counting the rows that share a hash, and giving each copy a key of its own."""

from collections.abc import Iterator

import numpy as np

from spark_imbal.kernels.blocks import Block, by_value, take
from spark_imbal.kernels.random.hashing import mix
from spark_imbal.kernels.random.quotas import spread

_CACHED_KEYS = 2**18
"""Blocks of no more keys stay in the processor's cache while their boundaries are found."""


def count_copies(block: Block) -> Block:
    """Each distinct ``key`` once, with its number of ``copies``. The block's rows may have been counted before."""
    keys = block["key"]
    copies = block.get("copies", np.ones(len(keys), dtype=np.int32))
    ordered = np.sort(keys)
    is_first = np.append(True, ordered[1:] != ordered[:-1])
    if is_first.all():
        return {"key": keys, "copies": copies}
    ordered_copies = copies[np.argsort(keys)].astype(np.int64)
    return {"key": ordered[is_first], "copies": np.add.reduceat(ordered_copies, np.flatnonzero(is_first))}


def number_copies(counted: Block, copies_at_once: int, keys_in_block: int) -> Iterator[Block]:
    """A row for each copy, in blocks of bounded size however many copies there are.

    Copy 0 keeps the hash as its key, and the count in ``copies``. The others get new keys, and a count of 0.
    """
    most = counted["copies"].max(initial=0)
    if most <= 1:
        step = min(keys_in_block, _CACHED_KEYS)
        for start in range(0, len(counted["key"]), step):
            yield take(counted, slice(start, start + step))
        return
    for first in range(0, most, copies_at_once):
        left = take(counted, counted["copies"] > first)
        ends = np.cumsum(np.minimum(left["copies"] - first, copies_at_once))
        for _, members in by_value((ends - 1) // keys_in_block):
            yield _number_from(take(left, members), first, copies_at_once)


def number_in_order(keys: np.ndarray, orders: list[np.ndarray]) -> np.ndarray:
    """Each row's number among those that share its key, as the first of ``orders`` sorts them, and then the next."""
    order = np.lexsort([*reversed(orders), keys])
    ordered = keys[order]
    numbers = np.empty(len(keys), dtype=np.int64)
    numbers[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return numbers


def _number_from(counted: Block, first: int, most_copies: int) -> Block:
    """At most ``most_copies`` copies of each row, from copy number ``first`` on."""
    owner, offset = spread(np.minimum(counted["copies"] - first, most_copies))
    rows = take(counted, owner)
    copy = first + offset
    keys = np.where(copy == 0, rows["key"], mix(rows["key"], copy))
    return rows | {"key": keys, "copies": np.where(copy == 0, rows["copies"], 0)}
