"""Exact draws from blocks. Within a group, rows take their lots in the order of their keys."""

from collections.abc import Callable, Sequence

import numpy as np

from spark_imbal.kernels.blocks import Block, Blocks, by_value, take
from spark_imbal.kernels.cuts import key_cuts, places
from spark_imbal.kernels.hashing import POSITIONS, mix, position
from spark_imbal.kernels.quotas import occupancy

Lots = tuple[Sequence[int], Sequence[int]]
"""Values, and how many rows of a group get each."""


def draw_lots(sizes: Sequence[int], draws: Sequence[int], replacement: Sequence[bool], salt: int) -> list[Lots]:
    """How many times the rows of each group are drawn. Rows that are not drawn come last."""
    lots: list[Lots] = []
    for group, (size, count) in enumerate(zip(map(int, sizes), map(int, draws))):
        if replacement[group] and size:
            levels, rows = occupancy(size, count, np.random.default_rng([salt, group]))
            lots.append((levels[::-1], rows[::-1]))
        else:
            lots.append(([1, 0], [count, size - count]))
    return lots


def drawer(
    blocks: Blocks, lots: list[Lots], salt: int, group: Callable[[Block], np.ndarray] = lambda block: block["group"]
) -> Callable[[Block], Block]:
    """A function that takes each block's share of the draw."""
    sizes = {index: sum(counts) for index, (_, counts) in enumerate(lots) if sum(counts)}
    ranks = {index: np.cumsum(lots[index][1])[:-1].tolist() for index in sizes}
    cuts = key_cuts(blocks, sizes, ranks, lambda block: places(group(block), mix(block["key"], salt)))

    def draw(block: Block) -> Block:
        positions, times = position(mix(block["key"], salt)), np.zeros(len(block["key"]), dtype=np.intp)
        for index, rows in by_value(group(block)):
            times[rows] = np.take(lots[index][0], np.searchsorted(cuts[index], positions[rows], side="right"))
        return take(block, np.repeat(np.arange(len(times)), times))

    return draw


def reach(lots: list[Lots]) -> np.ndarray:
    """For each group, the share of positions that holds the draw. It falls short once in a billion times."""
    drawn = np.array([sum(count for value, count in zip(*own) if value) for own in lots])
    return np.minimum((drawn + 6 * np.sqrt(drawn) + 25) / [sum(counts) for _, counts in lots], 1)


def shortlist(block: Block, lots: list[Lots], salt: int) -> Block:
    """Rows that the draw may take, found without a look at other blocks."""
    return take(block, np.flatnonzero(position(mix(block["key"], salt)) < POSITIONS * reach(lots)[block["group"]]))


def draw_from_shortlist(block: Block, lots: list[Lots], salt: int) -> Block:
    """What ``drawer`` would take, from the joined shortlists."""
    order = np.argsort(places(block["group"], mix(block["key"], salt)))
    chosen = []
    for index, members in by_value(block["group"][order]):
        values, counts = lots[index]
        times = np.take(values, np.searchsorted(np.cumsum(counts), np.arange(len(members)), side="right"))
        chosen.append(np.repeat(order[members], times))
    return take(block, np.concatenate(chosen))
