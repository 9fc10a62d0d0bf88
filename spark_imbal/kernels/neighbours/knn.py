"""Exact nearest neighbours whose answer does not depend on how rows are batched.

A matrix product finds candidates within its known rounding error; their distances are then computed directly, and
ties go to the earlier reference row. Library searches return whichever tied row their blocking meets first, and
know nothing of categories.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.random.hashing import mix
from spark_imbal.kernels.random.quotas import spread

_REFERENCE_ROWS = 8192
_TILE = 2**20
"""The distances that are held at once: a *tile* has a row for each of some queries, and a column for each reference."""
_FOLD = 16
"""Columns of a tile whose minimum stands for them all, until it is near enough to matter."""
_LARGEST_SINGLE = 1e30
"""Larger squares could overflow single precision when they are added."""

Candidates = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Pairs of a query and a reference, and their squared distances, which are negated in a search for the farthest."""


@dataclass(frozen=True)
class Points:
    """Scaled numbers (dense or CSR), category codes, and what a mismatch adds to the squared distance."""

    numbers: Matrix
    codes: np.ndarray
    penalty: float = 1.0

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Points":
        return cls(numbers, np.empty((len(numbers), 0), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Points":
        if self.dense and isinstance(rows, np.ndarray) and rows.dtype != bool:  # Twice as fast as indexing.
            return Points(self.numbers.take(rows, axis=0), self.codes.take(rows, axis=0), self.penalty)
        return Points(self.numbers[rows], self.codes[rows], self.penalty)

    def beside(self, values: np.ndarray) -> "Points":
        """The points with these values as one more coordinate."""
        from scipy import sparse

        if self.dense:
            return Points(np.column_stack([self.numbers, values]), self.codes, self.penalty)
        return Points(sparse.hstack([self.numbers, values[:, None]], format="csr"), self.codes, self.penalty)

    @property
    def dense(self) -> bool:
        return isinstance(self.numbers, np.ndarray)


def nearest(
    queries: Points, references: Points, k: int, farthest: bool = False, within: np.ndarray | float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """The k nearest references of each query, and their squared distances; -1 and infinity where there are fewer.

    References beyond a query's squared distance in ``within`` may be left out, which saves most of the work.
    """
    sign = -1.0 if farthest else 1.0
    indices = np.full((len(queries), k), -1)
    distances = np.full((len(queries), k), np.inf)
    useful = without_surplus_copies(references, k)
    if not len(useful):
        return indices, distances
    beyond = np.nextafter(within, np.inf)
    for block in np.array_split(useful, math.ceil(len(useful) / _REFERENCE_ROWS)):
        to_beat = np.minimum(distances[:, -1], beyond)
        for rows, columns, values in _find_candidates(queries, references[block], k, sign, to_beat):
            _merge(indices, distances, rows, block[columns], values)
    return indices, np.abs(distances)


def nearest_others(
    queries: Points, query_keys: np.ndarray, references: Points, keys: np.ndarray, k: int, farthest: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """``nearest``, with each row left out of its own neighbours by its key."""
    indices, distances = nearest(queries, references, k + 1, farthest)
    itself = (np.append(keys, 0)[indices] == query_keys[:, None]) & (indices >= 0)
    others = np.argsort(itself, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(indices, others, 1), np.take_along_axis(distances, others, 1)


def without_surplus_copies(points: Points, k: int) -> np.ndarray:
    """The places of the rows that can be neighbours: of identical rows, the first k. More would all be candidates."""
    if len(points) <= 4 * k:
        return np.arange(len(points))
    numbers = points.numbers
    if points.dense:
        # Copies have the same sum, and in most tables few rows do, which is far quicker to see.
        sums = np.sort(np.einsum("ij->i", numbers))
        if (sums[k:] != sums[:-k]).all():
            return np.arange(len(points))
    summary = numbers
    if not points.dense:
        # One number for each row, from weights that differ for every column.
        summary = (numbers @ (1 + np.sin(np.arange(numbers.shape[1])) / 2))[:, None]
    words = np.hstack([np.ascontiguousarray(summary, dtype=np.float64).view(np.int64), points.codes])
    # A quick hash, sorted by which a row is a surplus copy if it equals the row k places before it.
    # The shift brings a double's high bits down, since a round number's low ones are all zero.
    prints = (words ^ (words >> 29)) @ _multipliers(words.shape[1])
    order = np.argsort(prints, kind="stable")
    same = np.flatnonzero(prints[order[k:]] == prints[order[:-k]])
    same = same[(words[order[same + k]] == words[order[same]]).all(axis=1)]
    if not points.dense and len(same):
        same = same[(numbers[order[same + k]] != numbers[order[same]]).getnnz(axis=1) == 0]
    return np.delete(np.arange(len(points)), order[same + k])


@cache
def _multipliers(count: int) -> np.ndarray:
    return mix(np.arange(count), 0) | 1


def _merge(
    indices: np.ndarray, distances: np.ndarray, rows: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> None:
    """Keep the best of what each query has and of its candidates, which come sorted by query and reference."""
    k = indices.shape[1]
    touched, counts = np.unique(rows, return_counts=True)
    if not len(touched):
        return
    line, slot = spread(counts)
    pool = np.full((len(touched), k + counts.max()), np.inf)
    names = np.full(pool.shape, -1)
    pool[:, :k] = distances[touched]
    names[:, :k] = indices[touched]
    pool[line, k + slot] = values
    names[line, k + slot] = columns
    best = np.argsort(pool, axis=1, kind="stable")[:, :k]
    distances[touched] = np.take_along_axis(pool, best, 1)
    indices[touched] = np.take_along_axis(names, best, 1)


def _find_candidates(
    queries: Points, references: Points, k: int, sign: float, to_beat: np.ndarray
) -> Iterator[Candidates]:
    """Pairs that include each query's best k."""
    measure: _DenseTiles | _SparseTiles
    if references.dense:
        measure = _DenseTiles(references, sign)
        step = max(_TILE // max(references.numbers.shape), 1)
    else:
        measure = _SparseTiles(references, sign)
        step = max(_TILE // len(references), 1)
    for start in range(0, len(queries), step):
        part = slice(start, start + step)
        rows, columns, values = measure(queries[part], k, to_beat[part])
        yield rows + start, columns, values


def _count_mismatches(queries: Points, references: Points) -> np.ndarray:
    """A tile of the number of categories in which two rows differ."""
    counts = np.zeros((len(queries), len(references)), dtype=np.uint16)
    for ours, theirs in zip(queries.codes.T, np.ascontiguousarray(references.codes.T), strict=True):
        counts += ours[:, None] != theirs
    return counts


def _pad(references: int) -> int:
    """The width of a tile that can be folded."""
    return math.ceil(references / _FOLD) * _FOLD


def _fold(tile: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The minima of strided sets of columns, and a bound on each row's k-th smallest entry, in one read."""
    minima = tile
    # With few sets, the nearest rows would share one, and the bound would be loose.
    if tile.shape[1] % _FOLD == 0 and tile.shape[1] >= _FOLD * max(4 * k, 48):
        minima = tile.reshape(len(tile), _FOLD, -1).min(axis=1)
    if k == 1:
        return minima, minima.min(axis=1)
    if k > minima.shape[1]:
        return minima, np.full(len(tile), np.inf)
    return minima, np.partition(minima, k - 1, axis=1)[:, k - 1]


def _find_within(tile: np.ndarray, minima: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the entries that are within their row's bound. Only some sets need a second read."""
    width = tile.shape[1]
    stride = minima.shape[1]
    rows, columns = np.divmod(np.flatnonzero(minima <= bounds[:, None]), stride)
    members = (rows * width + columns)[:, None] + np.arange(0, width, stride)
    return np.divmod(np.sort(members[tile.ravel()[members] <= bounds[rows, None]]), width)


class _DenseTiles:
    """Finds candidates among some dense references, at single precision where that is enough."""

    def __init__(self, references: Points, sign: float) -> None:
        self.references = references
        self.sign = sign
        # Rounding error grows with distance from the origin, so put the origin among the rows.
        some = np.sort(references.numbers[:: len(references) // 16 + 1], axis=0)
        self.origin = some[len(some) // 2]
        self.operands: dict[type, np.ndarray] = {}

    def __call__(self, queries: Points, k: int, to_beat: np.ndarray) -> Candidates:
        with np.errstate(over="ignore", invalid="ignore"):
            pairs = self._find_pairs(queries, k, to_beat, np.float32)
            # Many candidates mean that the rounding error is as large as the differences between distances.
            if pairs is None or len(pairs[0]) > len(queries) * (4 * k + 32):
                pairs = self._find_pairs(queries, k, to_beat, np.float64)
        assert pairs is not None
        rows, columns = pairs
        values = np.empty(len(rows))
        step = _TILE // (queries.numbers.shape[1] + queries.codes.shape[1]) + 1
        for start in range(0, len(rows), step):
            ours = queries[rows[start : start + step]]
            theirs = self.references[columns[start : start + step]]
            gaps = np.ascontiguousarray(ours.numbers - theirs.numbers)
            squares = np.square(gaps, out=gaps).sum(axis=1)
            values[start : start + step] = squares + queries.penalty * (ours.codes != theirs.codes).sum(axis=1)
        return rows, columns, self.sign * values

    def _operand(self, precision: type) -> np.ndarray:
        """A column (-2r, |r|²) for each reference r, so that a query (q, 1) times it is |q - r|² - |q|²."""
        if precision not in self.operands:
            centred = self.references.numbers - self.origin
            operand: np.ndarray = np.zeros((centred.shape[1] + 1, _pad(len(centred))), dtype=precision)
            np.multiply(centred.T, -2 * self.sign, out=operand[:-1, : len(centred)], casting="same_kind")
            operand[-1, : len(centred)] = self.sign * np.einsum("ij,ij->i", centred, centred)
            self.operands[precision] = operand
        return self.operands[precision]

    def _find_pairs(
        self, queries: Points, k: int, to_beat: np.ndarray, precision: Any
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The pairs that may be among the best, or None if the numbers are too large for this precision."""
        count = len(self.references)
        operand = self._operand(precision)
        centred = np.ones((len(queries), len(operand)), dtype=precision)
        np.subtract(queries.numbers, self.origin, out=centred[:, :-1], casting="same_kind")
        norms = np.einsum("ij,ij->i", centred[:, :-1], centred[:, :-1]).astype(np.float64)
        if precision is np.float32 and max(norms.max(), np.abs(operand[-1]).max(), queries.penalty) > _LARGEST_SINGLE:
            return None
        # Each entry is a signed squared distance less the query's own norm.
        tile = centred @ operand
        if queries.codes.shape[1]:
            tile[:, :count] += _count_mismatches(queries, self.references) * precision(self.sign * queries.penalty)
        tile[:, count:] = np.inf
        limits = np.finfo(precision)
        bounds = to_beat - self.sign * norms

        def widen(bounds: np.ndarray) -> np.ndarray:
            """The bounds plus the most that rounding can add to an entry, and can have taken from a bound."""
            error = (len(operand) + 8) * limits.eps * (3 * norms + 2 * np.abs(bounds + self.sign * norms))
            return np.minimum(bounds + 2 * error + limits.tiny, limits.max).astype(precision)

        if np.isfinite(to_beat).all():
            passes = tile <= widen(bounds)[:, None]
            if np.count_nonzero(passes) <= k * len(tile):
                return np.divmod(np.flatnonzero(passes), tile.shape[1])
        minima, kth = _fold(tile, k)
        return _find_within(tile, minima, widen(np.minimum(kth, bounds)))


class _SparseTiles:
    """Finds candidates among some sparse references.

    A sparse product sums each pair in column order, so it is the same in any batch and needs no second look.
    """

    def __init__(self, references: Points, sign: float) -> None:
        self.references = references
        self.sign = sign
        self.operand = (-2 * references.numbers).T.tocsr()
        self.norms = square_lengths(references.numbers)

    def __call__(self, queries: Points, k: int, to_beat: np.ndarray) -> Candidates:
        count = len(self.references)
        tile = np.full((len(queries), _pad(count)), np.inf)
        np.add(square_lengths(queries.numbers)[:, None], self.norms, out=tile[:, :count])
        products = (queries.numbers @ self.operand).tocoo()
        tile[products.row, products.col] = np.maximum(tile[products.row, products.col] + products.data, 0)
        if queries.codes.shape[1]:
            tile[:, :count] += _count_mismatches(queries, self.references) * queries.penalty
        if self.sign < 0:
            tile[:, :count] *= -1
        minima, kth = _fold(tile, k)
        rows, columns = _find_within(tile, minima, np.minimum(kth, np.nextafter(to_beat, -np.inf)))
        return rows, columns, tile[rows, columns]


def square_lengths(matrix: Matrix) -> np.ndarray:
    """Each row's squared distance from the origin."""
    if isinstance(matrix, np.ndarray):
        return np.square(matrix).sum(axis=1)
    return matrix.power(2) @ np.ones(matrix.shape[1])
