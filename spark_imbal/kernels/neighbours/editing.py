"""The fate of one cell's rows, for the methods in which one row's fate depends on another's.

A class is given as its place among the sorted labels. ``spared`` is the class that loses no row.
"""

from dataclasses import dataclass

import numpy as np

from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.neighbours.knn import Points, nearest, nearest_others

_KEPT_FOR_EACH_IN_BATCH = 16
"""Hart keeps one row at a time, which costs a search for each. A batch of this share of the rows kept so far needs few
searches, and keeps few rows that another of its rows would have made needless.
"""


@dataclass(frozen=True)
class Cell:
    """Nearby rows in a random order. The cell decides about those that it owns, and the others surround them."""

    points: Points
    keys: np.ndarray
    """A number that tells each row from every other."""
    cohorts: np.ndarray
    """Each row's class within its stratum, by which the caller counts the verdicts."""
    classes: np.ndarray
    owned: np.ndarray
    """False for a row that is borrowed from another cell."""

    def neighbours(self, queries: np.ndarray, among: np.ndarray, k: int) -> np.ndarray:
        """Each query's k nearest other rows. Where there are too few, the query itself stands in."""
        found, _ = nearest_others(self.points[queries], self.keys[queries], self.points[among], self.keys[among], k)
        # One more entry, so that the -1 of a missing row can be looked up even among no rows.
        return np.where(found >= 0, np.append(among, 0)[found], queries[:, None])

    def squares_to(self, queries: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Each query's squared distance to the nearest of some rows."""
        _, squares = nearest(self.points[queries], self.points[among], 1)
        return squares[:, 0]


def is_outvoted(classes: np.ndarray, neighbour_classes: np.ndarray, vote: str) -> np.ndarray:
    """Whether any neighbour is a rival, or the commonest class is. The lowest class wins a tie, as in scikit-learn."""
    if vote == "unanimous":
        return (neighbour_classes != classes[:, None]).any(axis=1)
    ballots = np.sort(neighbour_classes, axis=1)
    support = np.zeros(ballots.shape, dtype=np.int32)
    for ballot in ballots.T:
        support += ballots == ballot[:, None]
    return ballots[np.arange(len(ballots)), support.argmax(axis=1)] != classes


def edit_in_rounds(cell: Cell, spared: int, ks: list[int], vote: str) -> np.ndarray:
    """The round, from 1, in which each row is outvoted by its k nearest among those left; 0 for a row that stays."""
    rounds = np.zeros(len(cell.keys), dtype=np.int64)
    judged = np.flatnonzero(cell.classes != spared)
    neighbours = np.zeros((len(rounds), max(ks)), dtype=np.intp)
    stale = judged
    for number, k in enumerate(ks, 1):
        neighbours[stale] = cell.neighbours(stale, np.flatnonzero(rounds == 0), max(ks))
        lost = is_outvoted(cell.classes[judged], cell.classes[neighbours[judged, :k]], vote)
        if not lost.any() and k == max(ks):
            break
        rounds[judged[lost]] = number
        judged = judged[~lost]
        # Only a row that has lost a neighbour needs another search.
        stale = judged[rounds[neighbours[judged]].any(axis=1)]
    return rounds


def last_round(removed: np.ndarray, sizes: np.ndarray, spared: int) -> int:
    """The first round, from 1, that leaves a class smaller than the spared one, or one past the last if none does.

    ``removed[r, c]`` counts the rows that class c loses in round r. Its row 0 is before any round, and holds zeros.
    """
    left = sizes - removed.cumsum(axis=0)
    is_too_small = (left < sizes[spared]).any(axis=1)
    return int(np.append(is_too_small, True).argmax())


def condense(cell: Cell, spared: int) -> np.ndarray:
    """Which rows stay, by Hart's rule: keep rows, in order, until every other's nearest kept row is of its class.

    A borrowed row may be kept or dropped by its own cell, so it counts as kept for its rivals, and as dropped for its
    own class.
    """
    kept = cell.classes == spared
    waiting = np.flatnonzero(cell.owned & ~kept)
    fresh = np.flatnonzero(kept | ~cell.owned)
    to_friend = np.full(len(kept), np.inf)
    to_rival = np.full(len(kept), np.inf)
    taken = 0
    while len(waiting):
        for index, members in by_value(cell.classes[waiting]):
            rows = waiting[members]
            is_own = cell.classes[fresh] == index
            to_friend[rows] = np.minimum(to_friend[rows], cell.squares_to(rows, fresh[is_own & cell.owned[fresh]]))
            to_rival[rows] = np.minimum(to_rival[rows], cell.squares_to(rows, fresh[~is_own]))
        # A further copy of a kept row settles nothing.
        wrong = (to_rival[waiting] <= to_friend[waiting]) & (to_friend[waiting] > 0)
        fresh = waiting[wrong][: taken // _KEPT_FOR_EACH_IN_BATCH + 1]
        if not len(fresh):
            break
        kept[fresh] = True
        taken += len(fresh)
        waiting = waiting[~kept[waiting]]
    return kept


def select_one_sided(cell: Cell, spared: int, seeds: int) -> np.ndarray:
    """Which rows stay. Each class keeps its first ``seeds`` rows, and any row that is nearer to the spared class than
    to those first rows. Then a kept row that is in a Tomek link is dropped, unless its class is spared.
    """
    kept = cell.classes == spared
    minority = np.flatnonzero(kept)
    for index, rows in by_value(cell.classes):
        if index != spared:
            kept[rows] = cell.squares_to(rows, minority) < cell.squares_to(rows, rows[:seeds])
            kept[rows[:seeds]] = True
    chosen = np.flatnonzero(kept)
    nearest_row = np.arange(len(kept))
    nearest_row[chosen] = cell.neighbours(chosen, chosen, 1)[:, 0]
    linked = (nearest_row[nearest_row] == np.arange(len(kept))) & (cell.classes[nearest_row] != cell.classes)
    return kept & ~(linked & (cell.classes != spared))
