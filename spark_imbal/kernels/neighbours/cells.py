"""Cells of nearby rows, which turn one quadratic neighbour search into many small ones."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.neighbours.knn import Points, nearest, nearest_others
from spark_imbal.kernels.random.hashing import mix, position, uniform
from spark_imbal.kernels.random.quotas import spread

_SKETCH_WIDTH = 128
_LENT_TO = 5
_LENDING_MARGIN = 1.6
"""A row is lent to a cell whose centre is at most this much farther, squared, than its own."""


@dataclass(frozen=True)
class CellSizes:
    rows: int
    """About how many references a cell owns."""
    most_cells: int
    nesting_factor: int

    def cells_for(self, references: float) -> int:
        return min(int(references // self.rows), self.most_cells)

    def is_oversized(self, queries: int, references: int) -> bool:
        return min(queries, references // self.nesting_factor) > self.nesting_factor * self.rows


def sketch(points: Points) -> np.ndarray:
    """Dense coordinates, few enough to cluster, whose distances approximate the true ones."""
    numbers = points.numbers
    if not points.dense or numbers.shape[1] > _SKETCH_WIDTH:
        from scipy import sparse

        slots = np.arange(numbers.shape[1])
        signs, targets = np.sign(uniform(slots, 0) - 0.5), mix(slots, 1) % _SKETCH_WIDTH
        numbers = numbers @ sparse.csr_matrix((signs, (slots, targets)), shape=(len(slots), _SKETCH_WIDTH))
        numbers = numbers if points.dense else numbers.toarray()
    # Each category is a random point in four dimensions; two differ by the penalty on average.
    corners = np.ascontiguousarray(points.codes).view(np.int16) * ((1.5 * points.penalty) ** 0.5 / 2**16)
    return np.hstack([numbers, corners]) if corners.shape[1] else numbers


def nearest_centres(rows: np.ndarray, centres: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    return nearest(Points.of(rows), Points.of(centres), min(count, len(centres)))


def cluster_of(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return nearest_centres(rows, centres, 1)[0][:, 0]


def fair_order(keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """An order of a weighted sample in which any first rows are a fair sample. Rows of no weight come last."""
    return np.argsort(uniform(keys, 6) / np.maximum(weights, 1e-300))


def find_centres(sample: np.ndarray, cells: int, least: int) -> np.ndarray:
    """Centres that each own ``least`` rows of the sample, which must be in a random order.

    Starting from random rows puts centres where the rows are, so a tight cluster gets its share of cells.
    """
    centres = np.unique(sample[: max(min(cells, len(sample) // (2 * least)), 1)], axis=0)
    for _ in range(6):
        learners = sample[: 100 * len(centres)]
        owner = cluster_of(learners, centres)
        centres = np.array([learners[rows].mean(axis=0) for _, rows in by_value(owner)])
    owned = np.bincount(cluster_of(sample, centres), minlength=len(centres))
    return centres[owned >= min(least, owned.max())]


def memberships(rows: np.ndarray, centres: np.ndarray, lends: bool = True) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of a row and a cell that holds it, and whether that cell owns it."""
    cells, distances = nearest_centres(rows, centres, 1 + _LENT_TO * lends)
    row, order = np.nonzero(distances <= _LENDING_MARGIN * distances[:, :1])
    return row, cells[row, order], order == 0


def _nested_centres(outline: np.ndarray, keys: np.ndarray, k: int, sizes: CellSizes) -> np.ndarray:
    return find_centres(outline[np.argsort(mix(keys, 2))], sizes.cells_for(len(outline)), k + 1)


def search_cell(
    queries: Points, query_keys: np.ndarray, references: Points, keys: np.ndarray, k: int, sizes: CellSizes
) -> tuple[np.ndarray, np.ndarray]:
    """``nearest_others``, in cells of its own when an approximate search meets a cell far above its size."""
    if not sizes.is_oversized(len(queries), len(references)):
        return nearest_others(queries, query_keys, references, keys, k)
    outline = sketch(references)
    centres = _nested_centres(outline, keys, k, sizes)
    row, cell, _ = memberships(outline, centres)
    held = {index: row[members] for index, members in by_value(cell)}
    indices, distances = np.empty((len(queries), k), dtype=np.intp), np.empty((len(queries), k))
    for index, asking in by_value(cluster_of(sketch(queries), centres)):
        rows = held[index]
        inner, distances[asking] = nearest_others(queries[asking], query_keys[asking], references[rows], keys[rows], k)
        indices[asking] = np.append(rows, -1)[inner]
    return indices, distances


def inner_cells(
    points: Points, keys: np.ndarray, owned: np.ndarray, k: int, sizes: CellSizes | None, lends: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of a task as one cell or, far above the size of one, as several; and which rows each one owns."""
    if sizes is None or not sizes.is_oversized(len(points), len(points)):
        yield np.arange(len(points)), owned
        return
    outline = sketch(points)
    centres = _nested_centres(outline, keys, k, sizes)
    row, cell, is_home = memberships(outline, centres, lends)
    for _, pairs in by_value(cell):
        yield row[pairs], owned[row[pairs]] & is_home[pairs]


@dataclass
class Region:
    """How the rows of one search (a class, a stratum, or both) are dealt to tasks.

    Cell i has ``splits[i] * copies[i]`` tasks. A split takes a keyed share of queries and references alike, which
    bounds memory. A copy takes a share of the queries and all the references, which spreads the work.
    """

    splits: np.ndarray
    copies: np.ndarray
    centres: np.ndarray | None = None
    crowds: np.ndarray | None = None
    """Points that very many rows share. They get the last cells, where any row is as near as any other."""
    crowd_lending: np.ndarray | None = None
    outermost: tuple[np.ndarray, complex] | None = None
    """For a search of the farthest rows: a centre, and the place beyond which references count."""
    lends: bool = True
    """Whether a cell also holds the rows near its edge."""

    @property
    def needs_outline(self) -> bool:
        return self.centres is not None or self.outermost is not None

    @property
    def tasks(self) -> int:
        return int(self.splits @ self.copies)

    def cells_of(self, outline: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        assert self.centres is not None
        row, cell, owned = memberships(outline, self.centres, self.lends)
        if self.crowds is None or self.crowd_lending is None or not len(self.crowds):
            return row, cell, owned
        crowd, gap = (part[:, 0] for part in nearest_centres(outline, self.crowds, 1))
        crowded = gap == 0
        stays = (~crowded | (uniform(keys, 3) < self.crowd_lending[crowd] * self.lends))[row]
        return (
            np.concatenate([row[stays], np.flatnonzero(crowded)]),
            np.concatenate([cell[stays], len(self.centres) + crowd[crowded]]),
            np.concatenate([(owned & ~crowded[row])[stays], np.ones(crowded.sum(), dtype=bool)]),
        )

    def deal(
        self, outline: np.ndarray | None, keys: np.ndarray, asks: np.ndarray, answers: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs of a row and a task that needs it, and whether the row is a query there."""
        if outline is not None and self.outermost is not None:
            answers = answers & (_outwardness(outline, self.outermost[0], keys) >= self.outermost[1])
        if outline is None or self.centres is None:
            row, cell, owned = np.arange(len(keys)), np.zeros(len(keys), dtype=np.intp), np.ones(len(keys), dtype=bool)
        else:
            row, cell, owned = self.cells_of(outline, keys)
        sizes = self.splits * self.copies
        first = (np.cumsum(sizes) - sizes)[cell] + mix(keys, 4)[row] % self.splits[cell] * self.copies[cell]
        asked_in = np.where(owned & asks[row], mix(keys, 5)[row] % self.copies[cell], -1)
        pair, copy = spread(np.where(answers[row], self.copies[cell], asked_in >= 0))
        copy = np.where(answers[row[pair]], copy, asked_in[pair])
        return row[pair], first[pair] + copy, copy == asked_in[pair]


def tasks_for(rows: np.ndarray | float, rows_in_task: float) -> np.ndarray:
    return np.maximum(np.ceil(np.atleast_1d(rows) / rows_in_task), 1).astype(np.int64)


def whole_region(queries: float, queries_in_task: float) -> Region:
    """One cell, so an exact search."""
    return Region(np.array([1]), tasks_for(queries, queries_in_task))


def _outwardness(outline: np.ndarray, centre: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return np.square(outline - centre).sum(axis=1) + 1j * position(keys)


def outermost_region(
    sample: np.ndarray, keys: np.ndarray, answers: np.ndarray, rows: int, queries: float, queries_in_task: float
) -> Region:
    """A region of the outermost references, about ``rows`` of them: the farthest from any row are among those."""
    sample, keys, answers = (part[answers > 0] for part in (sample, keys, answers))
    centre = sample.mean(axis=0)
    outwardness = _outwardness(sample, centre, keys)
    order = np.argsort(outwardness)[::-1]
    last = min(int(np.searchsorted(np.cumsum(answers[order]), rows)), len(order) - 1)
    region = whole_region(queries, queries_in_task)
    region.outermost = centre, complex(outwardness[order[last]])
    return region


def cell_region(
    sample: np.ndarray,
    keys: np.ndarray,
    asks: np.ndarray,
    answers: np.ndarray,
    k: int,
    sizes: CellSizes,
    rows_in_task: float,
    queries_in_task: float,
) -> Region:
    """Cells from a sample, each row of which stands for ``asks`` queries and ``answers`` references."""
    order = fair_order(keys, answers)
    sample, keys, asks, answers = sample[order], keys[order], asks[order], answers[order]
    _, first, point = np.unique(
        np.ascontiguousarray(sample + 0.0).view(f"V{8 * sample.shape[1]}").ravel(),
        return_index=True,
        return_inverse=True,
    )
    sharing = np.bincount(point, answers)
    is_crowd = (sharing > sizes.rows) & (np.bincount(point, answers > 0) > 2 * k)
    lending = np.minimum((4 * k + 40) / sharing[is_crowd], 1)
    ordinary = ~is_crowd[point] & (answers > 0)
    basis = sample[ordinary] if ordinary.sum() > k else sample[answers > 0]
    centres = find_centres(basis, sizes.cells_for(answers[ordinary].sum()), k + 1)

    region = Region(np.array([]), np.array([]), centres, sample[first[is_crowd]], lending)
    row, cell, owned = region.cells_of(sample, keys)
    cells = len(centres) + len(lending)
    references, queries = np.bincount(cell, answers[row], cells), np.bincount(cell, asks[row] * owned, cells)
    region.splits = tasks_for(references, rows_in_task)
    region.splits[len(centres) :] = tasks_for(references[len(centres) :], 2 * sizes.rows)
    region.copies = tasks_for(queries / region.splits, queries_in_task)
    return region
