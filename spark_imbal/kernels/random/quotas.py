"""Whole numbers that add up: shares of a total, and how often each row is drawn."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np


def shares(total: int, weights: Sequence[float]) -> list[int]:
    """``total`` split in proportion to ``weights``, by largest remainder."""
    bases, extras = row_shares(total, weights, [1] * len(weights))
    return [base + extra for base, extra in zip(bases, extras, strict=True)]


def row_shares(total: int, weights: Sequence[float], rows: Sequence[int]) -> tuple[list[int], list[int]]:
    """Largest remainder over ``rows[i]`` rows of weight ``weights[i]``, without listing the rows.

    Returns, for each weight, what every such row gets and how many of them get one more.
    """
    exact = [Fraction(weight) for weight in np.asarray(weights).tolist()]
    whole = sum(weight * count for weight, count in zip(exact, rows, strict=True)) or 1
    parts = [divmod(total * weight, whole) for weight in exact]
    bases = [int(base) for base, _ in parts]
    left = total - sum(base * count for base, count in zip(bases, rows, strict=True))
    extras = [0] * len(parts)
    for index in sorted(range(len(parts)), key=lambda index: -parts[index][1]):
        extras[index] = min(left, rows[index])
        left -= extras[index]
    return bases, extras


def deal_out(sizes: Sequence[int] | np.ndarray, weights: Sequence[float]) -> np.ndarray:
    """Each size split in proportion to ``weights``. Remainders carry over, so small sizes do not all go one way."""
    exact = np.outer(sizes, weights) / sum(weights)
    counts = np.floor(exact + 1e-9).astype(np.int64)  # A whole share may have been rounded to just under itself.
    owed = np.zeros(len(weights))
    for size, share, count in zip(sizes, exact, counts):
        most_owed = np.argsort(np.round(count - share - owed, 9), kind="stable")
        count[most_owed[: size - count.sum()]] += 1
        owed += share - count
    return counts


def fill_empty_parts(counts: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    """``counts`` is cohorts by parts. An empty part gets one from wherever that is furthest over its share."""
    counts = counts.copy()
    exact = np.outer(counts.sum(axis=1), weights) / sum(weights)
    for empty in np.flatnonzero(counts.sum(axis=0) == 0):
        can_give = (counts > 0) & (counts.sum(axis=0) > 1)
        if can_give.any():
            cohort, part = np.unravel_index(np.where(can_give, counts - exact, -np.inf).argmax(), counts.shape)
            counts[cohort, part] -= 1
            counts[cohort, empty] += 1
    return counts


def share_within_caps(total: int, weights: Sequence[float], caps: Sequence[int]) -> list[int]:
    """``shares`` in which no part passes its cap: what does not fit goes to the others."""
    given = np.zeros(len(caps), dtype=np.int64)
    room = np.asarray(caps)
    while given.sum() < min(total, room.sum()):
        # A part of no weight still fills, once the others are full.
        open_weights = np.where(given < room, np.maximum(weights, 1e-300), 0.0)
        given = np.minimum(room, given + shares(int(total - given.sum()), open_weights.tolist()))
    return given.tolist()


def occupancy(rows: int, draws: int, rng: np.random.Generator) -> tuple[list[int], list[int]]:
    """Simulate ``draws`` uniform draws with replacement: the distinct multiplicities, and how many rows have each.

    Poisson multiplicities are uniform draws given their sum, so only the shortfall of about 4·sqrt(draws) is
    drawn one by one.
    """
    from scipy.special import gammaln  # Every worker imports this file, and few need SciPy.

    rate = max(draws - 4 * draws**0.5, 0) / rows
    levels = np.array([0])
    sizes = np.array([rows])
    while rate:
        reach = 9 * rate**0.5 + 30  # Poisson's chance of a multiplicity beyond is below a double's precision.
        levels = np.arange(max(int(rate - reach), 0), int(rate + reach))
        chances = np.exp(levels * np.log(rate) - rate - gammaln(levels + 1))
        sizes = rng.multinomial(rows, chances / chances.sum())
        if levels @ sizes <= draws:
            break
    hit, times = np.unique(rng.integers(rows, size=draws - int(levels @ sizes)), return_counts=True)
    before = np.searchsorted(np.cumsum(sizes), hit, side="right")
    untouched = sizes - np.bincount(before, minlength=len(sizes))
    multiplicities, index = np.unique(np.concatenate([levels, levels[before] + times]), return_inverse=True)
    counts = np.bincount(index, np.concatenate([untouched, np.ones(len(hit))])).astype(np.int64)
    return multiplicities[counts > 0].tolist(), counts[counts > 0].tolist()


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index repeated ``counts`` times, and the number of each repeat."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def level_off(wanted: np.ndarray, room: float) -> np.ndarray:
    """The wants, with the greatest cut to one level so that all fit the room."""
    if wanted.sum() <= room:
        return wanted
    ordered = np.sort(wanted)
    # For each want, the level if it and all greater ones share what the smaller ones leave.
    levels = (room - np.cumsum(ordered) + ordered) / np.arange(len(ordered), 0, -1)
    return np.minimum(wanted, levels.max())
