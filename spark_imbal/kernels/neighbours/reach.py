"""A search's *reach* is the share of the true neighbours that meet their query in some task. A sample foresees it."""

from dataclasses import dataclass, replace

import numpy as np

from spark_imbal.kernels.neighbours.cells import Effort, sketch
from spark_imbal.kernels.neighbours.index import TaggedPoints
from spark_imbal.kernels.neighbours.knn import nearest_others
from spark_imbal.kernels.neighbours.regions import Borders

_RANKS_FOR_DIMENSION = 20
_MOST_JUDGED = 10
"""Neighbours of each query."""


@dataclass(frozen=True)
class Forecast:
    """The outlines of some queries, and of points that lie as their neighbours in the whole table would."""

    queries: np.ndarray
    neighbours: np.ndarray
    """Those of the first query, then as many of the second, and so on."""

    @classmethod
    def of(cls, queries: TaggedPoints, references: TaggedPoints, rate: float, k: int) -> "Forecast | None":
        """From a fair sample of the references at this rate, or None if it has too few distinct rows to tell.

        The table's neighbours are nearer than the sample's, by a power of the rate that the rows' intrinsic dimension
        gives. That is estimated as by Levina and Bickel (2004).
        """
        ranks = min(_RANKS_FOR_DIMENSION, len(references.keys) - 1)
        if ranks < 2:
            return None
        found, squares = nearest_others(queries.points, queries.keys, references.points, references.keys, ranks)
        apart = squares[squares[:, 0] > 0]  # Copies say nothing of the dimension.
        if not len(apart):
            return None
        shrink = rate ** (np.log(apart[:, -1:] / apart[:, :-1]).mean() / 2)
        starts = sketch(queries.points)[:, None]
        ends = sketch(references.points)[found[:, : min(k, _MOST_JUDGED)]]
        return cls(starts[:, 0], np.vstack(starts + shrink * (ends - starts)))

    def estimate_reach(self, borders: Borders) -> float:
        """The share of the neighbours that answer in a region where their query asks."""
        everyone = np.ones(len(self.queries), dtype=bool)
        asked, _ = borders.pairs(self.queries, np.arange(len(everyone)), everyone, ~everyone)
        everyone = np.ones(len(self.neighbours), dtype=bool)
        held, _ = borders.pairs(self.neighbours, np.arange(len(everyone)), ~everyone, everyone)
        query = held.row // (len(self.neighbours) // len(self.queries))
        meets = np.isin(query * len(borders) + held.place, asked.row * len(borders) + asked.place)
        return len(np.unique(held.row[meets])) / len(self.neighbours)

    def fit_visits(self, borders: Borders, effort: Effort) -> Borders:
        """These borders, with each query visiting its nearest regions: as few as give the reach, or else the most."""
        fewest = 1
        most = min(effort.most_regions, len(borders.centres))
        while fewest < most:
            middle = (fewest + most) // 2
            if self.estimate_reach(_with_visits(borders, middle)) >= effort.least_reach:
                most = middle
            else:
                fewest = middle + 1
        return _with_visits(borders, most)


def _with_visits(borders: Borders, visits: int) -> Borders:
    return replace(borders, loans=visits - 1, margin=np.inf)
