"""Cells of nearby rows, which turn one quadratic neighbour search into many small ones."""

from dataclasses import dataclass, replace

import numpy as np

from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.neighbours.hubs import find_hubs
from spark_imbal.kernels.neighbours.knn import Points, nearest, nearest_others
from spark_imbal.kernels.random.hashing import mix, uniform

SKETCH_WIDTH = 128
HELD_RECALL = 0.95
"""The recall that a search of the default effort or more spends what it must to hold."""
BEST_IN_TASK = 0.995
"""The most that is asked of the search within a task."""
TRIAL_QUERIES = 256
"""The rows on which a task tries its search."""
_FEW_CENTRES = 16
_ROWS_AT_ONCE = 2**12
_LEARNERS = 100
"""Rows for each centre that k-means learns from."""
_ROUNDS = 6
"""Of k-means, and of dividing the cells that are too large. Cells need only be roughly even."""

CellRows = tuple[np.ndarray, np.ndarray]
"""The rows of a cell, and which of them it owns. The others are borrowed from just beyond its edge."""


@dataclass(frozen=True)
class Effort:
    """How hard an approximate search looks. A ``level`` of 1 is the default.

    Its numbers come from no theory. They trade recall for time, as ``benchmarks/neighbours.py`` measures them.
    """

    cell_rows: int
    level: float = 1.0
    arriving: float = 1.0
    """The share of the true neighbours that are expected to meet their query in some task."""

    @property
    def adapts(self) -> bool:
        """Whether the search looks harder where it would miss too much. Less than the default is a choice of speed."""
        return self.level >= 1

    @property
    def visits(self) -> int:
        """The most cells that a query searches."""
        return max(round(16 * self.level), 1)

    @property
    def reach(self) -> float:
        """A cell is searched if its border is within this share of the distance to beat. At 1, no neighbour is lost."""
        return min(0.5 * self.level**0.5, 1.0)

    @property
    def least_recall(self) -> float:
        """A search within one task that would find less of the true neighbours looks harder."""
        return max(1 - 0.025 / self.level, self.needed_recall)

    @property
    def needed_recall(self) -> float:
        """What a task must find of the neighbours that arrive, for the whole search to hold its recall."""
        return HELD_RECALL / max(self.arriving, HELD_RECALL / BEST_IN_TASK)

    @property
    def least_reach(self) -> float:
        """A query that visits as many regions as it needs is to meet this share of its true neighbours."""
        return 1 - 0.02 / self.level

    @property
    def most_regions(self) -> int:
        """That such a query visits. This bounds the time that shapeless rows can take."""
        return round(64 * self.level)

    @property
    def loans(self) -> int:
        """The most cells that borrow one row."""
        return max(round(5 * self.level), 1)

    def margin(self, owned: float, k: int) -> float:
        """A row is lent to a cell whose centre is at most this much farther, squared, than its own.

        The more rows a cell owns, the nearer they are to their neighbours, for its size.
        """
        sparseness = min(800 * max(k, 5) / owned, 100)  # 1 for five neighbours in a cell of 4,000 rows.
        return 1 + 0.8 * self.level**0.5 * sparseness**0.2


def sketch(points: Points) -> np.ndarray:
    """Dense coordinates, few enough to cluster, whose distances approximate the true ones."""
    numbers = points.numbers
    if not points.dense or numbers.shape[1] > SKETCH_WIDTH:
        numbers = _project(numbers)
    if not points.codes.shape[1]:
        return numbers
    # Each category is a random point in four dimensions; two differ by the penalty on average.
    corners = np.ascontiguousarray(points.codes).view(np.int16) * ((1.5 * points.penalty) ** 0.5 / 2**16)
    return np.hstack([numbers, corners])


def _project(numbers: Matrix) -> np.ndarray:
    """The count sketch: each column is added to one of a few, with a random sign."""
    from scipy import sparse

    slots = np.arange(numbers.shape[1])
    signs = np.sign(uniform(slots, 0) - 0.5)
    targets = mix(slots, 1) % SKETCH_WIDTH
    projected = numbers @ sparse.csr_matrix((signs, (slots, targets)), shape=(len(slots), SKETCH_WIDTH))
    if sparse.issparse(projected):
        return projected.toarray()
    return projected


def nearest_centres(rows: np.ndarray, centres: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centres, and its squared distances to them."""
    count = min(count, len(centres))
    if len(centres) > max(4 * count, _FEW_CENTRES):
        return nearest(Points.of(rows), Points.of(centres), count)
    # Where so many of the centres are wanted, measuring them all is quicker than sifting them first.
    from scipy.spatial.distance import cdist

    found = np.empty((len(rows), count), dtype=np.intp)
    squares = np.empty(found.shape)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        every = cdist(rows[part], centres, "sqeuclidean")
        found[part] = every.argmin(axis=1)[:, None] if count == 1 else every.argsort(axis=1, kind="stable")[:, :count]
        squares[part] = np.take_along_axis(every, found[part], axis=1)
    return found, squares


def cluster_of(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each row's nearest centre."""
    found, _ = nearest_centres(rows, centres, 1)
    return found[:, 0]


def shuffle(keys: np.ndarray) -> np.ndarray:
    """A random order of these rows, which is independent of the order of their keys."""
    return np.argsort(mix(keys, 2))


def fair_order(keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """An order of a weighted sample in which any first rows are a fair sample. Rows of no weight come last."""
    return np.argsort(uniform(keys, 6) / np.maximum(weights, 1e-300))


def find_centres(sample: np.ndarray, cells: int, least: int) -> np.ndarray:
    """About ``cells`` centres that each own ``least`` rows of the sample, which must be in a random order.

    A cell of over twice its share is divided again, by where its rows lie, unless they all lie at one point.
    """
    share = max(len(sample) / max(cells, 1), 2 * least)
    centres = _k_means(sample, int(len(sample) / share + 0.5))
    owner = cluster_of(sample, centres)
    for _ in range(_ROUNDS):
        parts = []
        for cell, rows in by_value(owner):
            if len(rows) > 2 * share:
                parts.append(_k_means(sample[rows], int(len(rows) / share + 0.5)))
            else:
                parts.append(centres[[cell]])
        if max(map(len, parts)) == 1:
            break
        centres = np.vstack(parts)
        owner = cluster_of(sample, centres)
    owned = np.bincount(owner, minlength=len(centres))
    return centres[owned >= min(least, owned.max())]


def _k_means(sample: np.ndarray, cells: int) -> np.ndarray:
    """At most ``cells`` centres, from the first rows of the sample."""
    cells = max(cells, 1)
    learners = sample[: _LEARNERS * cells]
    _, distinct = np.unique(as_words(learners), return_index=True)
    # Starting from random rows puts centres where the rows are, so a tight cluster gets its share of cells.
    centres = learners[np.sort(distinct)[:cells]]
    for _ in range(_ROUNDS):
        centres = np.array([learners[rows].mean(axis=0) for _, rows in by_value(cluster_of(learners, centres))])
    return centres


def as_words(rows: np.ndarray) -> np.ndarray:
    """One value for each row, equal where the rows are."""
    rows = np.ascontiguousarray(rows + 0.0)  # Adding 0 turns -0.0 into 0.0.
    return rows.view(f"V{8 * rows.shape[1]}").ravel()


def centres_of(points: Points, order: np.ndarray, cells: int, k: int) -> np.ndarray:
    """Centres that each own more than k of the points. The first rows of ``order`` must be a fair sample."""
    wanted = max(cells, 1) * max(_LEARNERS, 4 * (k + 1))
    return find_centres(sketch(points[order[:wanted]]), cells, k + 1)


def inner_cells(points: Points, keys: np.ndarray, k: int, effort: Effort | None, lends: bool) -> list[CellRows]:
    """The cells of a task. They are doubled until a few rows find their true neighbours in them, or there is one."""
    whole = [(np.arange(len(points)), np.ones(len(points), dtype=bool))]
    if effort is None or len(points) < 2 * effort.cell_rows:
        return whole
    cells = _cut_into_cells(points, keys, k, effort, lends)
    if not lends or not effort.adapts:
        return cells
    tried = shuffle(keys)[-TRIAL_QUERIES:]  # The first rows place the centres.
    _, exact = nearest_others(points[tried], keys[tried], points, keys, k)
    while _try_cells(points, keys, cells, tried, exact) < effort.needed_recall:
        effort = replace(effort, cell_rows=2 * effort.cell_rows)
        # Cells of twice the size compare twice the pairs. One cell bounds that.
        if len(points) < 2 * effort.cell_rows or 2 * sum(len(rows) ** 2 for rows, _ in cells) >= len(points) ** 2:
            return whole
        cells = _cut_into_cells(points, keys, k, effort, lends)
    return cells


def _try_cells(points: Points, keys: np.ndarray, cells: list[CellRows], tried: np.ndarray, exact: np.ndarray) -> float:
    """The share of the tried rows' neighbours that are in their cells. A row that is just as near counts as one."""
    found = 0
    for rows, owned in cells:
        is_here = np.isin(tried, rows[owned])
        asking = tried[is_here]
        if len(asking):
            _, squares = nearest_others(points[asking], keys[asking], points[rows], keys[rows], exact.shape[1])
            found += int((squares <= exact[is_here, -1:]).sum())
    return found / exact.size


def _cut_into_cells(points: Points, keys: np.ndarray, k: int, effort: Effort, lends: bool) -> list[CellRows]:
    centres = centres_of(points, shuffle(keys), len(points) // effort.cell_rows, k)
    loans = effort.loans if lends else 0
    cells, squares = nearest_centres(sketch(points), centres, 1 + loans)
    margin = 1 + 0.75 * (effort.margin(effort.cell_rows, k) - 1)  # Narrower, as a cell works on what it borrows too.
    row, order = np.nonzero(squares <= margin * squares[:, :1])
    hubs = find_hubs(points, keys, k, effort.cell_rows)
    lent_to_all = np.empty(0, dtype=np.intp)
    if hubs and lends:
        lent_to_all = np.flatnonzero(hubs.holds(points, keys))
    members = {cell: np.union1d(row[pairs], lent_to_all) for cell, pairs in by_value(cells[row, order])}
    return [(rows, cells[rows, 0] == cell) for cell, rows in members.items()]
