"""Feature columns as they come, with the further columns that trees cannot work out for themselves."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_imbal.kernels import arrays
from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.features.encoding import LARGEST, Encoder
from spark_imbal.kernels.features.rates import RateTable
from spark_imbal.kernels.neighbours.space import slot_codes
from spark_imbal.kernels.privacy import HANDFUL
from spark_imbal.kernels.random.hashing import mix

_HOUR = 3600
_DAY = 86_400
_FIRST_WEEKDAY = 3
"""The first day of 1970 was a Thursday, and Monday is 0."""


class ColumnDifference(NamedTuple):
    """``first - slope * second``, of two correlated features."""

    first: int
    second: int
    slope: float


@dataclass(frozen=True)
class DerivedEncoder(Encoder):
    """The matrix has a column for each feature, the weekday and hour of each time, the differences, and the rates.

    Numbers come as doubles, and times as the seconds since 1970 on a wall clock in ``zone``. Within a plain column's
    vocabulary of n words, the code n is a missing value and n + 1 is any other word.
    """

    zone: str = "UTC"
    differences: list[ColumnDifference] = field(default_factory=list)
    rated_words: list[int] = field(default_factory=list)
    """Features with too many words for a vocabulary. Theirs is empty."""
    rated_pairs: list[tuple[int, int]] = field(default_factory=list)
    """Columns of the matrix whose values are rated together."""
    rates: list[RateTable] = field(default_factory=list)
    """For the words, and then for the pairs. It is empty until the members are trained."""

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "DerivedEncoder":
        differences = [ColumnDifference(*each) for each in saved["differences"]]
        rates = [RateTable(**each) for each in saved["rates"]]
        return replace(cls(**saved), differences=differences, rates=rates)

    def read(self, columns: list[pa.Array]) -> Matrix:
        """A rated word is read as its place in its table. The weekday and the hour of each time follow the features."""
        rows = super().read(columns)
        for index, table in zip(self.rated_words, self.rates):
            places = table.find(self._hash_words(columns[index]))
            is_known = places < len(table.keys)
            rows[is_known, index] = places[is_known]
        clock = []
        for index in self.times:
            seconds = arrays.numbers(columns[index])
            clock.append((seconds // _DAY + _FIRST_WEEKDAY) % 7)
            clock.append(seconds % _DAY // _HOUR)
        return append_columns(rows, [values[:, None] for values in clock])

    def make_keys(self, columns: list[pa.Array], rows: Matrix) -> np.ndarray:
        """Rows by rated words and pairs: the key of each value. ``rows`` is the matrix of the same inputs."""
        keys = [self._hash_words(columns[index]) for index in self.rated_words]
        keys += [_hash_pair(rows, pair) for pair in self.rated_pairs]
        return np.array(keys, dtype=np.int64).reshape(len(keys), rows.shape[0]).T

    def owners(self) -> Any:
        """A sparse matrix of each column's share in each feature. A column made from two belongs to both."""
        from scipy import sparse

        feature_of = [*range(self.width), *np.repeat(self.times, 2).tolist()]
        made_from = [[feature] for feature in feature_of[self.width :]]
        made_from += [[first, second] for first, second, _ in self.differences]
        rated = [[index] for index in self.rated_words]
        rated += [[feature_of[index] for index in pair] for pair in self.rated_pairs]
        for features, table in zip(rated, self.rates):
            made_from += [features] * table.features.shape[1]
        extra = sparse.lil_matrix((len(made_from), self.width))
        for column, features in enumerate(made_from):
            for feature in features:
                extra[column, feature] += 1 / len(features)
        return sparse.vstack([sparse.identity(self.width), extra], format="csr")

    def observe(self, columns: list[pa.Array], features: np.ndarray, word_bins: int) -> np.ndarray:
        if not self.rated_words:
            return super().observe(columns, features, word_bins)
        rows = super().read(columns)
        for index, table in zip(self.rated_words, self.rates):
            keys = self._hash_words(columns[index])
            is_known = (table.count_rows(keys) > 0) & (keys != arrays.MISSING)
            rows[is_known, index] = (keys[is_known] >> 1) % word_bins  # A key's lowest bit is always 1.
        return rows[:, features]

    def measure_barely_known(self, columns: list[pa.Array], feature: int, share: float) -> float:
        if feature not in self.rated_words:
            return super().measure_barely_known(columns, feature, share)
        table = self.rates[self.rated_words.index(feature)]
        rows = table.rows[table.keys != arrays.MISSING]
        return float(rows[rows == HANDFUL].sum() / max(rows.sum(), 1))

    def knows(self, feature: int, words: pa.Array) -> np.ndarray:
        if feature not in self.rated_words:
            return super().knows(feature, words)
        keys = self._hash_words(words)
        table = self.rates[self.rated_words.index(feature)]
        return (table.count_rows(keys) > 0) & (keys != arrays.MISSING)

    def _hash_words(self, column: pa.Array) -> np.ndarray:
        return arrays.codes(self.to_words(column))

    def _arrange(self, rows: Matrix) -> Matrix:
        if self.sparse:
            return rows
        coded = self._code_categories(rows)
        added = []
        for first, second, slope in self.differences:
            difference = coded[:, first] - np.float64(slope) * coded[:, second]
            added.append(np.clip(difference, -LARGEST, LARGEST)[:, None])
        for index, table in zip(self.rated_words, self.rates):
            places = np.where(np.isfinite(rows[:, index]), rows[:, index], len(table.keys))
            added.append(table.features[places.astype(np.intp)])
        for pair, table in zip(self.rated_pairs, self.rates[len(self.rated_words) :]):
            added.append(table.features[table.find(_hash_pair(coded, pair))])
        return append_columns(coded, added)

    def _code_categories(self, rows: np.ndarray) -> np.ndarray:
        """Give a missing value and an unseen word the two codes after their vocabulary's."""
        if self.is_vector or not self.vocabularies:
            return super()._arrange(rows)
        coded = rows.copy(order="F")
        for index, table in zip(self.rated_words, self.rates):
            is_missing = rows[:, index] == table.place_of_missing
            coded[np.isfinite(rows[:, index]), index] = np.inf
            coded[is_missing, index] = np.nan
        categories = list(self.vocabularies)
        sizes = np.array([len(words) for words in self.vocabularies.values()], dtype=np.float32)
        places = coded[:, categories]
        # Infinity is the only place past a vocabulary's end.
        coded[:, categories] = np.where(np.isnan(places), sizes, np.minimum(places, sizes + 1))
        return coded


def append_columns(rows: Matrix, parts: list[np.ndarray]) -> Matrix:
    """The rows with these matrices to their right, in single precision."""
    if not parts:
        return rows
    return np.concatenate([rows, *parts], axis=1, dtype=np.float32)


def _hash_pair(rows: np.ndarray, pair: tuple[int, int]) -> np.ndarray:
    first, second = (slot_codes(rows[:, index].astype(np.float64)) for index in pair)
    return mix(first, second)
