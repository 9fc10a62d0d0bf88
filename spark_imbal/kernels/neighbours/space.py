"""The space in which distances are measured: which columns count, their scales, and what stands in for a gap."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from spark_imbal.kernels import arrays
from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.neighbours.knn import Points
from spark_imbal.kernels.random.hashing import mix

_FAR = 1e100
"""Scaled values are clipped here, so that their squares stay finite."""


@dataclass(frozen=True)
class SearchFeatures:
    """Plain columns, or one vector or array column with the slots in it that are categories."""

    numeric: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    vector: str | None = None
    width: int = 0
    sparse: bool = False
    nominal_slots: list[int] = field(default_factory=list)
    binary_slots: list[int] = field(default_factory=list)
    """Only in a sparse matrix, where they stay among the numbers; otherwise they are nominal."""
    stored: int = 0
    """Values held for each row."""

    @property
    def columns(self) -> list[str]:
        if self.vector:
            return [self.vector]
        return self.numeric + self.categorical

    @property
    def numeric_slots(self) -> np.ndarray:
        return np.delete(np.arange(self.width), self.nominal_slots)

    def read(self, table: pa.Table) -> tuple[Matrix, np.ndarray]:
        """Unscaled numbers and category codes."""
        if self.vector is None:
            numbers = np.empty((len(table), len(self.numeric)), order="F")
            for index, name in enumerate(self.numeric):
                numbers[:, index] = arrays.numbers(table[name])
            codes = np.array([arrays.codes(table[name]) for name in self.categorical], dtype=np.int64)
            return numbers, np.ascontiguousarray(codes.reshape(len(self.categorical), len(table)).T)
        numbers = arrays.matrix(table[self.vector], self.width, self.sparse)
        if not self.nominal_slots:
            return numbers, np.empty((len(table), 0), dtype=np.int64)
        nominal = numbers[:, self.nominal_slots]
        if self.sparse:
            nominal = nominal.toarray()
        return numbers[:, self.numeric_slots], slot_codes(nominal)


def slot_codes(values: np.ndarray) -> np.ndarray:
    """The codes of a vector's categories, as ``arrays.codes`` gives those of a column."""
    bits = np.ascontiguousarray(values + 0.0).view(np.int64)  # Adding 0 turns -0.0 into 0.0.
    return np.where(np.isfinite(values), mix(bits, 0) | 1, arrays.MISSING)


@dataclass(frozen=True)
class Space:
    """Turns rows into points. What fills a gap, and what a mismatch of categories costs, is kept for each class."""

    features: SearchFeatures
    scales: np.ndarray
    medians: dict[int, np.ndarray]
    modes: dict[int, np.ndarray]
    penalties: dict[int, float]
    binary: np.ndarray
    """Which of a sparse matrix's numbers are flags, which differ as categories do."""
    apart: Callable[[pa.Table], np.ndarray] | None = None
    """One more coordinate, which keeps sets of rows far from each other."""

    @classmethod
    def fit(
        cls, features: SearchFeatures, sample: pa.Table, classes: np.ndarray, weights: np.ndarray, standardise: bool
    ) -> "Space":
        """From a sample in a fixed order, each row of which stands for ``weights`` rows of the table."""
        numbers, codes = features.read(sample)
        binary = np.zeros(numbers.shape[1], dtype=bool)
        if features.sparse:
            binary = np.isin(features.numeric_slots, features.binary_slots)
        scales = _choose_scales(deviations_of(numbers, weights), standardise, features.sparse)
        fills = {}
        modes = {}
        penalties = {}
        for index, rows in by_value(classes):
            if not features.sparse:
                fills[index] = medians(numbers[rows])
            modes[index] = np.array([_mode(column) for column in codes[rows].T], dtype=np.int64)
            penalties[index] = _choose_penalty((deviations_of(numbers[rows], weights[rows]) * scales)[~binary])
        return cls(features, scales, fills, modes, penalties, binary)

    def points(self, table: pa.Table, classes: np.ndarray, penalty_class: int) -> Points:
        """The rows as points, between which a mismatch costs what it does in ``penalty_class``."""
        numbers, codes = self.features.read(table)
        penalty = self.penalties[penalty_class]
        if self.features.sparse:
            scales = np.where(self.binary, penalty**0.5, self.scales)[numbers.indices]
            numbers.data = np.clip(np.where(np.isfinite(numbers.data), numbers.data, 0) * scales, -_FAR, _FAR)
        else:
            numbers = _fill_gaps(numbers, ~np.isfinite(numbers), self.medians, classes)
            numbers = np.multiply(numbers, self.scales, order="C")
            np.clip(numbers, -_FAR, _FAR, out=numbers)
        points = Points(numbers, _fill_gaps(codes, codes == arrays.MISSING, self.modes, classes), penalty)
        if self.apart:
            return points.beside(self.apart(table))
        return points


def _choose_scales(deviations: np.ndarray, standardise: bool, is_sparse: bool) -> np.ndarray:
    """What each column is multiplied by."""
    if not standardise:
        return np.full(len(deviations), 1 / _common_unit(deviations))
    varies = deviations > 0
    fallback = 1.0
    if is_sparse and varies.any():
        fallback = np.median(deviations[varies])  # A column that the sample missed is as rare as the others.
    return 1 / np.where(varies, deviations, fallback)


def _choose_penalty(deviations: np.ndarray) -> float:
    """SMOTE-NC's cost of a mismatch: the square of a class's median deviation, or 1 with no spread to go by."""
    if not len(deviations):
        return 1.0
    return min(float(np.median(deviations)), _FAR) ** 2 or 1.0


def _fill_gaps(values: np.ndarray, gaps: np.ndarray, fills: dict[int, np.ndarray], classes: np.ndarray) -> np.ndarray:
    if not gaps.any():
        return values
    values = values.copy()
    for index, rows in by_value(classes):
        values[rows] = np.where(gaps[rows], fills[index], values[rows])
    return values


def deviations_of(numbers: Matrix, weights: np.ndarray) -> np.ndarray:
    """Each column's weighted standard deviation, over its finite values."""
    if not isinstance(numbers, np.ndarray):
        return _find_sparse_deviations(numbers, weights)
    columns = np.ascontiguousarray(numbers.T)
    known = np.isfinite(columns)
    varies = columns.max(axis=1, where=known, initial=-np.inf) > columns.min(axis=1, where=known, initial=np.inf)
    units = _unit(np.abs(columns).max(axis=1, where=known, initial=0))
    values = np.where(known, columns, 0) / units[:, None]
    shares = np.where(known, weights, 0.0)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
    values -= (values * shares).sum(axis=1, keepdims=True)
    # Rounding would give a constant column a tiny deviation.
    return np.where(varies, units * np.sqrt((values**2 * shares).sum(axis=1)), 0.0)


def _find_sparse_deviations(numbers: Matrix, weights: np.ndarray) -> np.ndarray:
    finite = numbers.copy()
    finite.data[~np.isfinite(finite.data)] = 0
    largest = np.zeros(numbers.shape[1])
    np.maximum.at(largest, finite.indices, np.abs(finite.data))
    units = _unit(largest)
    finite.data /= units[finite.indices]
    share = weights / weights.sum()
    return units * np.sqrt(np.maximum(finite.power(2).T @ share - (finite.T @ share) ** 2, 0))


def _unit(sizes: np.ndarray) -> np.ndarray:
    """A power of 2 near each size. Dividing by it is exact, and keeps squares within the range of a double."""
    _, exponents = np.frexp(sizes)
    return 2.0 ** np.clip(exponents, -1000, 1000)


def _common_unit(deviations: np.ndarray) -> float:
    """For unscaled distances: 1, unless their squares would pass the range of a double."""
    widest = deviations.max(initial=0)
    if not widest or _FAR**-0.5 < widest < _FAR**0.5:
        return 1.0
    return widest


def medians(numbers: np.ndarray) -> np.ndarray:
    """The median of each column's finite values, and 0 where it has none."""
    is_finite = np.isfinite(numbers)
    if is_finite.all():
        return np.median(numbers, axis=0)
    known = np.where(is_finite, numbers, np.nan)
    known[:, ~is_finite.any(axis=0)] = 0
    return np.nanmedian(known, axis=0)


def _mode(codes: np.ndarray) -> int:
    distinct, counts = np.unique(codes[codes != arrays.MISSING], return_counts=True)
    if not len(distinct):
        return arrays.MISSING
    return int(distinct[counts.argmax()])
