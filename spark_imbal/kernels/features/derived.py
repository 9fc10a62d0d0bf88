"""Feature columns as they come, with the further columns that trees cannot work out for themselves."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_imbal.kernels import arrays
from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.features.encoding import LARGEST, Encoder
from spark_imbal.kernels.features.rates import RateTable
from spark_imbal.kernels.neighbours.space import slot_codes
from spark_imbal.kernels.random.hashing import mix

_HOUR, _DAY = 3600, 86_400
_HASH_BINS = 16


class Difference(NamedTuple):
    """``first - slope * second``, of two correlated features."""

    first: int
    second: int
    slope: float


@dataclass(frozen=True)
class DerivedEncoder(Encoder):
    """The matrix has a column for each feature, the weekday and hour of each time, the differences, and the rates.

    Numbers come as doubles, and times as the seconds since 1970 on a wall clock in ``zone``. Within a vocabulary of n
    words, the code n is a missing value and n + 1 is any other word.
    """

    zone: str = "UTC"
    differences: list[Difference] = field(default_factory=list)
    rated_words: list[int] = field(default_factory=list)
    """Features with too many words for a vocabulary."""
    rated_pairs: list[tuple[int, int]] = field(default_factory=list)
    """Columns of the matrix whose values are rated together."""
    rates: list[RateTable] = field(default_factory=list)
    """For the words, and then for the pairs."""

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "DerivedEncoder":
        differences, rates = [Difference(*each) for each in saved["differences"]], saved["rates"]
        return replace(cls(**saved), differences=differences, rates=[RateTable(**each) for each in rates])

    def matrix(self, columns: list[pa.Array]) -> Matrix:
        rows = self.unrated(columns)
        return with_rates(
            rows, [table.features_of(keys) for table, keys in zip(self.rates, self.keys(columns, rows).T)]
        )

    def unrated(self, columns: list[pa.Array]) -> Matrix:
        """The matrix without its rates, which is all that can be known without the label."""
        rows = super().matrix(columns) if self.is_vector else self._plain(columns)
        if not self.times and not self.differences:
            return rows
        seconds = [arrays.numbers(columns[index]) for index in self.times]
        clock = [part for each in seconds for part in ((each // _DAY + 3) % 7, each % _DAY // _HOUR)]
        differences = [
            rows[:, first] - np.float64(slope) * rows[:, second] for first, second, slope in self.differences
        ]
        extra = np.clip([*clock, *differences], -LARGEST, LARGEST)
        return np.hstack([rows, extra.T], dtype=np.float32)

    def keys(self, columns: list[pa.Array], rows: Matrix) -> np.ndarray:
        """For each row, the key of each rated value."""
        keys = [arrays.codes(columns[index].cast(pa.string())) for index in self.rated_words]
        keys += [mix(*(slot_codes(rows[:, index].astype(np.float64)) for index in pair)) for pair in self.rated_pairs]
        return np.array(keys, dtype=np.int64).reshape(len(keys), rows.shape[0]).T

    @cached_property
    def _words(self) -> dict[int, pa.Array]:
        return {index: pa.array([*words, None], pa.string()) for index, words in self.vocabularies.items()}

    def _plain(self, columns: list[pa.Array]) -> np.ndarray:
        rows = np.empty((len(columns[0]), self.width), order="F")
        for index, column in enumerate(columns):
            if index in self.vocabularies:
                column = pc.index_in(column.cast(pa.string()), self._words[index]).fill_null(len(self._words[index]))
            rows[:, index] = arrays.numbers(column)
        return self.singles(rows)

    def owners(self) -> Any:
        """A sparse matrix of each column's share in each feature. A column made from two belongs to both."""
        from scipy import sparse

        made_from = [[index] for index in self.times for _ in range(2)]
        made_from += [[first, second] for first, second, _ in self.differences]
        clock_owners = dict(enumerate(np.repeat(self.times, 2).tolist(), self.width))
        rated = [[index] for index in self.rated_words]
        rated += [[clock_owners.get(index, index) for index in pair] for pair in self.rated_pairs]
        made_from += [each for each, table in zip(rated, self.rates) for _ in range(table.features.shape[1])]
        extra = sparse.lil_matrix((len(made_from), self.width))
        for column, features in enumerate(made_from):
            for feature in features:
                extra[column, feature] += 1 / len(features)
        return sparse.vstack([sparse.identity(self.width), extra], format="csr")

    def observed(self, columns: list[pa.Array], features: np.ndarray, in_training: bool) -> np.ndarray:
        if self.is_vector:
            plain = Encoder(self.columns, self.width, True, self.sparse, origins=self.origins, scales=self.scales)
            return plain.observed(columns, features, in_training)
        rows = self._plain(columns)
        for index, words in self.vocabularies.items():
            rows[:, index] = np.append(np.arange(len(words)), [np.nan, np.inf])[rows[:, index].astype(np.intp)]
        for index, table in zip(self.rated_words, self.rates):
            keys = arrays.codes(columns[index].cast(pa.string()))
            # A training row that is the only one of its value would be unseen if it were new.
            known = (table.rows_of(keys) > in_training) & (keys != arrays.MISSING)
            rows[known, index] = (keys[known] >> 1) % _HASH_BINS
        return rows[:, features]


def with_rates(rows: Matrix, rates: list[np.ndarray]) -> Matrix:
    return np.hstack([rows, *rates]) if rates else rows
