"""Feature columns as the single-precision matrix that a learner sees."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_imbal.kernels import arrays
from spark_imbal.kernels.neighbours.space import medians
from spark_imbal.kernels.random.quotas import spread

MAX_CATEGORIES = 255
"""Rarer categories than these count as missing, as unseen ones do."""

_ONE_HOT_CATEGORIES = 32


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

    def _from_columns(self, columns: list[pa.Array]) -> np.ndarray:
        rows = np.empty((len(columns[0]), self.width), dtype=np.float32, order="F")
        for index, column in enumerate(columns):
            if index in self.vocabularies:
                column = pc.index_in(column.cast(pa.string()), pa.array(self.vocabularies[index], pa.string()))
            rows[:, index] = arrays.whole(column).cast(pa.float32()).to_numpy(zero_copy_only=False)
        return rows

    def _from_vector(self, sizes: pa.Array, indices: pa.Array, values: pa.Array) -> Any:
        if odd := set(pc.unique(sizes).drop_null().to_pylist()) - {self.width}:
            raise ValueError(f"The model takes vectors of length {self.width}, but one has length {int(odd.pop())}.")
        indices, values = (
            arrays.whole(part).cast(pa.list_(kind), safe=False)
            for part, kind in ((indices, pa.int32()), (values, pa.float64()))
        )
        parts = [indices.is_null().cast(pa.int8()), indices, values]
        vectors = pa.StructArray.from_arrays(parts, ["type", "indices", "values"], mask=values.is_null())
        with np.errstate(over="ignore"):
            rows = arrays.matrix(vectors, self.width, self.sparse).astype(np.float32)
        for index, words in self.vocabularies.items():
            rows[~np.isin(rows[:, index], np.arange(len(words))), index] = np.nan
        return rows
