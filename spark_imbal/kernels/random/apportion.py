"""Largest remainder over rows that are spread across blocks."""

from collections.abc import Callable
from itertools import groupby

import numpy as np

from spark_imbal.kernels.blocks import Block, Blocks, take
from spark_imbal.kernels.random.boundaries import key_boundaries, places
from spark_imbal.kernels.random.hashing import position
from spark_imbal.kernels.random.quotas import row_shares

Tiers = dict[tuple[int, int], int]
"""The number of rows of each cohort and positive whole weight."""

_WEIGHTS = 2**20


def _tier_codes(block: Block) -> np.ndarray:
    return block["cohort"].astype(np.int64) * _WEIGHTS + block["weight"]


def weight_tiers(block: Block) -> Tiers:
    codes, counts = np.unique(_tier_codes(block)[block["weight"] > 0], return_counts=True)
    return {divmod(code, _WEIGHTS): count for code, count in zip(codes.tolist(), counts.tolist())}


def apportion(blocks: Blocks, tiers: Tiers, totals: np.ndarray) -> Callable[[Block], Block]:
    """A function that gives a block's rows their ``times``, which add up to ``totals[c]`` in each cohort c.

    Among rows of equal weight, the lowest keys get the remainder. Rows that get nothing are left out.
    """
    order = sorted(tiers)
    codes = np.array([cohort * _WEIGHTS + weight for cohort, weight in order])
    bases, extras = [], []
    for cohort, members in groupby(order, key=lambda tier: tier[0]):
        weights, counts = zip(*[(tier[1], tiers[tier]) for tier in members])
        base, extra = row_shares(int(totals[cohort]), weights, counts)
        bases += base
        extras += extra

    def weighty(block: Block) -> tuple[np.ndarray, Block]:
        rows = take(block, block["weight"] > 0)
        return np.searchsorted(codes, _tier_codes(rows)), rows

    def place(block: Block) -> np.ndarray:
        tier, rows = weighty(block)
        return places(tier, rows["key"])

    sizes, ranks = dict(enumerate(map(tiers.__getitem__, order))), dict(enumerate([extra] for extra in extras))
    boundaries = np.ravel(list(key_boundaries(blocks, sizes, ranks, place).values()))

    def with_times(block: Block) -> Block:
        tier, rows = weighty(block)
        times = np.array(bases)[tier] + (position(rows["key"]) < boundaries[tier])
        return take(rows | {"times": times}, times > 0)

    return with_times
