"""Feature columns as the single-precision matrix that a learner sees."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_imbal.kernels import arrays
from spark_imbal.kernels.features.units import needed_origin_and_scale, needed_sparse_scales
from spark_imbal.kernels.neighbours.space import medians
from spark_imbal.kernels.random.quotas import spread

MAX_CATEGORIES = 255
"""Rarer categories than these count as missing, as unseen ones do."""

LARGEST = float(np.finfo(np.float32).max) / 4
_ONE_HOT_CATEGORIES = 32

AnyEncoder = TypeVar("AnyEncoder", bound="Encoder")


@dataclass(frozen=True)
class Encoder:
    """Numbers as they are, categories as their place in a vocabulary, and NaN for what is missing."""

    columns: list[str]
    width: int
    is_vector: bool = False
    sparse: bool = False
    vocabularies: dict[int, list[str]] = field(default_factory=dict)
    times: list[int] = field(default_factory=list)
    """Features that are seconds since 1970."""
    fills: np.ndarray | None = None
    """When set, gaps get these values and categories are one-hot, for learners that take neither."""
    origins: np.ndarray | None = None
    scales: np.ndarray | None = None
    """When set, a number x is learned as ``(x - origin) * scale``."""

    def matrix(self, columns: list[pa.Array]) -> Any:
        """From one array for each plain column, or from a vector's sizes, indices and values."""
        rows: Any = self._from_vector(*columns) if self.is_vector else self._from_columns(columns)
        if self.sparse:
            rows.data[~np.isfinite(rows.data)] = 0
            rows.eliminate_zeros()
            return rows
        rows[np.isinf(rows)] = np.nan
        if self.fills is None:
            return rows
        owners, levels = self.outputs()
        wide = rows[:, owners]
        return np.where(levels >= 0, wide == levels, np.where(np.isnan(wide), self.fills[owners], wide))

    def observed(self, columns: list[pa.Array], features: np.ndarray, in_training: bool) -> np.ndarray:
        """One number for each of these features: NaN where it is missing, and infinity for an unseen category."""
        rows = replace(self, fills=None).matrix(columns)
        for index in () if self.is_vector else self.vocabularies:
            rows[np.isnan(rows[:, index]) & arrays.flags(columns[index].is_valid()), index] = np.inf
        return rows[:, features].toarray() if self.sparse else rows[:, features]

    def completing(self, sample: Any) -> "Encoder":
        return self if self.sparse else replace(self, fills=medians(sample).astype(np.float32))

    def outputs(self) -> tuple[np.ndarray, np.ndarray]:
        """For each column of the matrix, its feature, and the category that it flags or -1."""
        counts, is_category = np.ones(self.width, dtype=np.intp), np.zeros(self.width, dtype=bool)
        for index, words in self.vocabularies.items() if self.fills is not None else ():
            counts[index], is_category[index] = np.clip(len(words), 1, _ONE_HOT_CATEGORIES), True
        owners, levels = spread(counts)
        return owners, np.where(is_category[owners], levels, -1)

    def in_units_of(self: AnyEncoder, sample: list[pa.Array]) -> AnyEncoder:
        """This encoder or, if single precision would spoil some of these numbers, one that moves and scales them."""
        origins, scales = np.zeros(self.width), np.ones(self.width)
        rows = self._doubles(*sample) if self.is_vector else None
        if self.sparse:
            scales = needed_sparse_scales(rows)
        for index in () if self.sparse else set(range(self.width)) - set(self.vocabularies):
            values = arrays.numbers(sample[index]) if rows is None else rows[:, index]
            origins[index], scales[index] = needed_origin_and_scale(values)
        return replace(self, origins=origins, scales=scales) if origins.any() or (scales != 1).any() else self

    def singles(self, values: np.ndarray, features: Any = slice(None)) -> np.ndarray:
        """Values of these features, as a learner sees them."""
        with np.errstate(over="ignore"):
            if self.origins is not None and self.scales is not None:
                moved = (values - self.origins[features]) * self.scales[features]
                values = np.where(np.isinf(values), np.nan, np.clip(moved, -LARGEST, LARGEST))
            return values.astype(np.float32, copy=False)

    def last_at_most(self, threshold: float, feature: int) -> float:
        """A short number x, in the feature's own unit, such that ``value <= x`` is a learner's test of the threshold.

        Values that differ from x only beyond single precision can fall either way. A whole x is the last of its kind.
        """
        low = np.float32(threshold)
        low = low if float(low) <= threshold else np.nextafter(low, np.float32(-np.inf))
        ends = np.array([low, np.nextafter(low, np.float32(np.inf))], dtype=np.float64)
        if self.origins is not None and self.scales is not None:
            ends = ends / self.scales[feature] + self.origins[feature]
        turn = float(ends[0] / 2 + ends[1] / 2)
        wholes = [np.floor(turn), np.floor(turn) - 1] if 1 <= ends[1] - ends[0] < 2**20 else []
        shortest = [float(f"{ends[0]:.{digits}e}") for digits in range(17)]
        return next((float(x) for x in wholes + shortest if self.singles(np.array([x]), feature)[0] == low), turn)

    def _from_columns(self, columns: list[pa.Array]) -> np.ndarray:
        rows = np.empty((len(columns[0]), self.width), dtype=np.float32, order="F")
        for index, column in enumerate(columns):
            if index in self.vocabularies:
                column = pc.index_in(column.cast(pa.string()), pa.array(self.vocabularies[index], pa.string()))
            values = arrays.whole(column).to_numpy(zero_copy_only=False)
            rows[:, index] = self.singles(values.astype(np.float64) if values.dtype == object else values, index)
        return rows

    def _from_vector(self, *parts: pa.Array) -> Any:
        rows = self._doubles(*parts)
        if self.sparse:
            rows.data = self.singles(rows.data, rows.indices)
            return rows
        rows = self.singles(rows)
        for index, words in self.vocabularies.items():
            rows[~np.isin(rows[:, index], np.arange(len(words))), index] = np.nan
        return rows

    def _doubles(self, sizes: pa.Array, indices: pa.Array, values: pa.Array) -> Any:
        if odd := set(pc.unique(sizes).drop_null().to_pylist()) - {self.width}:
            raise ValueError(f"The model takes vectors of length {self.width}, but one has length {int(odd.pop())}.")
        return arrays.matrix(arrays.vectors_of_parts(indices, values), self.width, self.sparse)
