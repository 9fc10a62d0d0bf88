"""A search for few queries, as an addable state: they meet the table where it lies, with no shuffle."""

from dataclasses import dataclass

import numpy as np

from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.neighbours.cells import nearest_centres, sketch
from spark_imbal.kernels.neighbours.knn import Points, nearest_others

_VISITS = 8


@dataclass(frozen=True)
class Closest:
    """For each query, its neighbours' squared distances, keys and cohorts. A missing one is infinitely far."""

    squares: np.ndarray
    keys: np.ndarray
    cohorts: np.ndarray

    def best(self, k: int) -> "Closest":
        order = np.lexsort((self.keys, self.squares))[:, :k]  # Ties go to the lower key, as in one search.
        return Closest(*(np.take_along_axis(part, order, axis=1) for part in vars(self).values()))

    def __add__(self, other: "Closest") -> "Closest":
        return Closest(*map(np.hstack, zip(vars(self).values(), vars(other).values()))).best(self.keys.shape[1])


class Probe:
    """Each query visits the cells of its nearest few centres. Without centres, the search is exact."""

    def __init__(self, queries: Points, keys: np.ndarray, k: int, centres: np.ndarray | None = None) -> None:
        self.queries, self.keys, self.k, self.centres = queries, keys, k, centres
        self.visits = self._cells(queries, _VISITS)
        self.share = 1.0 if centres is None else self.visits.shape[1] / len(centres)

    def _cells(self, points: Points, count: int) -> np.ndarray:
        if self.centres is None:
            return np.zeros((len(points), 1), dtype=np.intp)
        return nearest_centres(sketch(points), self.centres, count)[0]

    def closest(self, references: Points, keys: np.ndarray, cohorts: np.ndarray) -> Closest:
        order, shape = np.argsort(keys), (*self.visits.shape, self.k)
        indices, squares = np.full(shape, -1), np.full(shape, np.inf)
        for cell, members in by_value(self._cells(references, 1)[order, 0]):
            rows, (asking, visit) = order[members], np.nonzero(self.visits == cell)
            sides = self.queries[asking], self.keys[asking], references[rows], keys[rows]
            inner, squares[asking, visit] = nearest_others(*sides, self.k)
            indices[asking, visit] = np.append(rows, -1)[inner]
        indices, squares = indices.reshape(len(indices), -1), squares.reshape(len(indices), -1)
        return Closest(squares, np.append(keys, 0)[indices], np.append(cohorts, 0)[indices]).best(self.k)
