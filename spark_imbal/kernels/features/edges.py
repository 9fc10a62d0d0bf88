"""Numbers that a model saves about a column: the edges of its bins, and its middle. None is one person's value."""

import numpy as np

from spark_imbal.kernels.privacy import HANDFUL

TAIL_EDGES = 15
"""Edges at each end of a column, beyond those of its equal bins."""

_POINTS_OF_A_CLASS = 4096


def choose_edges(values: np.ndarray, classes: list[np.ndarray], bins: int) -> np.ndarray:
    """Where a column's bins begin. ``classes`` holds the row numbers of each class, in a random order.

    Each class gets as many of the ``bins``, or a few rare rows would share one with many others.
    """
    ordered = _sort_known(values)
    starts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if len(starts) >= bins:
        points = _find_balanced_quantiles(values, classes, bins)
        tails = ordered[find_tail_ranks(len(ordered), bins, TAIL_EDGES)]
        # A value that fills several bins gets one to itself, so the next value begins another.
        common = points[1:][points[1:] == points[:-1]]
        first_rows = np.searchsorted(ordered, np.append(points, tails))
        wanted = np.unique(np.append(first_rows, np.searchsorted(ordered, common, side="right")))
        starts = wanted[(wanted > 0) & (wanted < len(ordered))]  # A search of sorted values ends where one begins.
    below = ordered[starts - 1]
    above = ordered[starts]
    edges = _round_between(below.astype(np.float64), above.astype(np.float64)).astype(np.float32)
    return np.where(edges > below, edges, above)  # No number lies between two neighbours in single precision.


def find_tail_ranks(rows: int, bins: int, each_end: int) -> np.ndarray:
    """Ranks that cut the first and the last of so many equal bins into ever smaller ones, down to a handful of rows.

    Rare events gather in the tails, where one equal bin of a large table holds thousands of ordinary rows.
    """
    in_a_bin = 2 * rows / bins  # Twice the mean, since the commonest class gets only its share of the bins.
    if not HANDFUL < in_a_bin < rows:
        return np.zeros(0, dtype=np.intp)
    from_the_end = np.geomspace(HANDFUL, in_a_bin, each_end, endpoint=False).round().astype(np.intp)
    return np.append(from_the_end, rows - from_the_end)


def find_middle(values: np.ndarray) -> float:
    """The median if a handful of rows share it, and otherwise a round number near it. NaN if no value is known."""
    ordered = _sort_known(values).astype(np.float64)
    if not len(ordered):
        return np.nan
    middle = (len(ordered) - 1) // 2
    if np.count_nonzero(ordered == ordered[middle]) >= HANDFUL:
        return float(ordered[middle])
    below = ordered[max(middle - HANDFUL // 2, 0)]
    above = ordered[min(middle + HANDFUL // 2, len(ordered) - 1)]
    if below == above:  # So few rows have a value at all that only its order of magnitude is told.
        return float(np.ldexp(np.sign(below), np.frexp(below)[1] - 1))
    return float(_round_between(below, above))


def _sort_known(values: np.ndarray) -> np.ndarray:
    return np.sort(values[np.isfinite(values)])


def _find_balanced_quantiles(values: np.ndarray, classes: list[np.ndarray], bins: int) -> np.ndarray:
    """The values that begin all bins but the first, were every class as common as the others."""
    points = []
    for rows in classes:
        ordered = _sort_known(values[rows[: _POINTS_OF_A_CLASS * 4]])
        if len(ordered):
            points.append(ordered[np.arange(_POINTS_OF_A_CLASS) * len(ordered) // _POINTS_OF_A_CLASS])
    if not points:
        return values[:0]
    mixed = np.sort(np.concatenate(points))
    return mixed[np.arange(1, bins) * len(mixed) // bins]


def _round_between(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """A number of few binary digits in the middle half of each gap."""
    half_gap = above / 2 - below / 2  # Halved first, so that the largest doubles do not overflow.
    step = np.ldexp(1.0, np.frexp(half_gap)[1] - 1)
    return np.rint((below + half_gap) / step) * step
