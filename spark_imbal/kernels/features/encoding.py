"""Feature columns as the single-precision matrix that a learner sees."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_imbal.kernels import arrays
from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.features.edges import find_middle
from spark_imbal.kernels.features.stand_ins import Evidence, StandIns
from spark_imbal.kernels.features.units import choose_sparse_scales, choose_unit_if_needed
from spark_imbal.kernels.privacy import HANDFUL
from spark_imbal.kernels.random.quotas import spread
from spark_imbal.kernels.words import Vocabulary, normalise_words

MAX_CATEGORIES = 255
"""Rarer categories than these count as unseen."""

LARGEST = float(np.finfo(np.float32).max) / 4
"""Numbers are clipped here, so that a learner can add or subtract two without an overflow."""

_ONE_HOT_CATEGORIES = 32
_SURELY_COMMON = 30
_MOST_LUCKY = 0.6
_DIGITS_OF_A_DOUBLE = 17
_VALUES_AT_ONCE = 2**14

AnyEncoder = TypeVar("AnyEncoder", bound="Encoder")


@dataclass(frozen=True)
class Encoder:
    """Numbers as they are, categories as their place in a vocabulary, and NaN for what is missing.

    Its inputs are one array for each plain column, or a vector's sizes, indices and values. It works in two steps:
    ``read`` gives a number for each value, and ``_arrange`` puts those in the form that the learner takes.
    """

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
    types: list[str] = field(default_factory=list)
    """What each plain column was in training, which says how to read it. Formats 1 and 2 have none."""
    zone: str | None = None
    """The time zone of the session that trained the model."""
    stand_ins: StandIns | None = None
    """Set once the members are trained. Sparse vectors, and formats 1 and 2, have none."""

    def __post_init__(self) -> None:
        if isinstance(self.stand_ins, dict):  # As it is saved.
            object.__setattr__(self, "stand_ins", StandIns(**self.stand_ins))

    def matrix(self, columns: list[pa.Array]) -> Matrix:
        """What the learner sees. An unknown category becomes the commonest, so ``average`` gives a better score."""
        rows = self.read(columns)
        if self.stand_ins is not None:
            rows = self.stand_ins.fill(rows)
        return self._arrange(rows)

    def average(self, columns: list[pa.Array], score: Callable[[Matrix], np.ndarray]) -> np.ndarray:
        """``score`` of the matrix. A row with an unknown category gets its mean over the categories of training."""
        rows = self.read(columns)
        if self.sparse:
            return score(rows)

        def score_as_read(some: np.ndarray) -> np.ndarray:
            return score(np.ascontiguousarray(self._arrange(some)))

        if self.stand_ins is None:
            return score_as_read(rows)
        return self.stand_ins.average(rows, score_as_read)

    def find_averaged(self, columns: list[pa.Array]) -> np.ndarray:
        """Rows by features: whether ``average`` replaces the value by several categories."""
        if self.stand_ins is None:
            return np.zeros((len(columns[0]), self.width), dtype=bool)
        is_averaged = self.stand_ins.find_unknown(self.read(columns)) & self.stand_ins.is_category
        return is_averaged[:, : self.width]

    def read(self, columns: list[pa.Array]) -> Matrix:
        """One number for each value: NaN where it is missing, and infinity for a category outside the vocabulary."""
        if self.sparse:
            return self._read_sparse_vectors(columns)
        if self.is_vector:
            return self._read_dense_vectors(columns)
        return self._read_plain_columns(columns)

    def observe(self, columns: list[pa.Array], features: np.ndarray, word_bins: int) -> np.ndarray:
        """These features as ``read`` gives them, in a dense matrix, for a drift profile.

        The words of a column that has too many for a vocabulary share ``word_bins`` numbers.
        """
        rows = self.read(columns)[:, features]
        if self.sparse:
            return rows.toarray()
        return rows

    def measure_barely_known(self, columns: list[pa.Array], feature: int, share: float) -> float:
        """Of the training rows with a known word, the share whose word might be unseen had the row itself been new.

        ``columns`` are that ``share`` of the training rows.
        """
        if self.is_vector or not self.vocabularies.get(feature):
            return 0.0
        words = self.vocabularies[feature]
        codes = pc.index_in(self.to_words(columns[feature]), pa.array(words, pa.string())).drop_null()
        rows = np.bincount(codes.to_numpy(), minlength=len(words)) / share
        fewest = HANDFUL
        if len(words) == MAX_CATEGORIES:  # The last words got in by luck, unless they have many rows.
            fewest = np.clip(rows.min() + 1, HANDFUL, _SURELY_COMMON)
        # Where nearly all words tie, they are no accident, and some rows must still be known.
        return min(rows[rows <= fewest].sum() / max(rows.sum(), 1), _MOST_LUCKY)

    def to_words(self, column: pa.Array) -> pa.Array:
        """A category's values as the text that vocabularies and rates are kept under."""
        if self.types:
            return normalise_words(column)
        return column.cast(pa.string())

    def rank_words(self, counts: dict[str, int]) -> list[str]:
        """A vocabulary, commonest first, from the rows that have each spelling."""
        words = self.to_words(pa.array(list(counts), pa.string())).to_pylist()
        merged: Counter[str] = Counter()
        for word, rows in zip(words, counts.values()):
            if word is not None:
                merged[word] += rows
        return sorted(merged, key=lambda word: (-merged[word], word))[:MAX_CATEGORIES]

    def knows(self, feature: int, words: pa.Array) -> np.ndarray:
        """Whether the model tells each of these words apart from the unseen ones."""
        return arrays.flags(pc.is_in(self.to_words(words), pa.array(self.vocabularies[feature], pa.string())))

    def outputs(self) -> tuple[np.ndarray, np.ndarray]:
        """For each column of the matrix, its feature, and the category that it flags or -1."""
        counts = np.ones(self.width, dtype=np.intp)
        is_one_hot = np.zeros(self.width, dtype=bool)
        if self.fills is not None:
            for index, words in self.vocabularies.items():
                counts[index] = np.clip(len(words), 1, _ONE_HOT_CATEGORIES)
                is_one_hot[index] = True
        owners, levels = spread(counts)
        return owners, np.where(is_one_hot[owners], levels, -1)

    def with_fills(self, sample: Matrix) -> "Encoder":
        """An encoder for learners that take neither gaps nor categories. ``sample`` is a matrix from this one."""
        if self.sparse:
            return self
        middles = np.array([find_middle(column) for column in sample.T], dtype=np.float32)
        return replace(self, fills=np.nan_to_num(middles))

    def with_stand_ins(self: AnyEncoder, sample: list[pa.Array], evidence: Evidence) -> AnyEncoder:
        """An encoder for scoring, which replaces the gaps and unseen categories that this sample hardly has."""
        if self.sparse:
            return self
        return replace(self, stand_ins=StandIns.fit(self.read(sample), self.vocabularies, evidence))

    def in_units_of(self: AnyEncoder, sample: list[pa.Array]) -> AnyEncoder:
        """This encoder or, if single precision would spoil some of these numbers, one that moves and scales them."""
        origins = np.zeros(self.width)
        scales = np.ones(self.width)
        if self.sparse:
            scales = choose_sparse_scales(self.read_doubles(sample))
        else:
            for index, values in self._find_numbers(sample).items():
                origins[index], scales[index] = choose_unit_if_needed(values)
        if origins.any() or (scales != 1).any():
            return replace(self, origins=origins, scales=scales)
        return self

    def to_singles(self, values: np.ndarray, features: Any = slice(None)) -> np.ndarray:
        """Values of these features, as a learner sees them. One that is not finite is missing."""
        with np.errstate(over="ignore"):
            if self.origins is not None and self.scales is not None:
                moved = (values - self.origins[features]) * self.scales[features]
                values = np.where(np.isinf(values), np.nan, np.clip(moved, -LARGEST, LARGEST))
            singles = values.astype(np.float32)
        singles[np.isinf(singles)] = np.nan
        return singles

    def last_at_most(self, threshold: float, feature: int) -> float:
        """A short number x, in the feature's own unit, such that ``value <= x`` is a learner's test of the threshold.

        Values that differ from x only beyond single precision can fall either way. A whole x is the last of its kind.
        """
        last_left = np.float32(threshold)
        if float(last_left) > threshold:
            last_left = np.nextafter(last_left, np.float32(-np.inf))
        first_right = np.nextafter(last_left, np.float32(np.inf))
        ends = np.array([last_left, first_right], dtype=np.float64)
        if self.origins is not None and self.scales is not None:
            ends = ends / self.scales[feature] + self.origins[feature]
        turn = float(ends[0] / 2 + ends[1] / 2)
        candidates = []
        if 1 <= ends[1] - ends[0] < 2**20:  # Several whole numbers round to one single, and the last is wanted.
            candidates += [np.floor(turn), np.floor(turn) - 1]
        candidates += [float(f"{ends[0]:.{digits}e}") for digits in range(_DIGITS_OF_A_DOUBLE)]
        for candidate in candidates:
            if self.to_singles(np.array([candidate]), feature)[0] == last_left:
                return float(candidate)
        return turn

    def read_doubles(self, vectors: list[pa.Array]) -> Matrix:
        """The matrix of the vectors with these sizes, indices and values, in their own units."""
        sizes, indices, values = vectors
        if odd := set(pc.unique(sizes).drop_null().to_pylist()) - {self.width}:
            raise ValueError(f"The model takes vectors of length {self.width}, but one has length {int(odd.pop())}.")
        return arrays.matrix(arrays.vectors_of_parts(indices, values), self.width, self.sparse)

    def _arrange(self, rows: Matrix) -> Matrix:
        """From what ``read`` gives to the learner's matrix, in which an unseen category is missing."""
        if self.sparse:
            return rows
        if self.vocabularies:
            rows = np.where(np.isinf(rows), np.float32(np.nan), rows)
        if self.fills is None:
            return rows
        owners, levels = self.outputs()
        wide = rows[:, owners]
        filled = np.where(np.isnan(wide), self.fills[owners], wide)
        return np.where(levels >= 0, wide == levels, filled)

    def _find_numbers(self, columns: list[pa.Array]) -> dict[int, np.ndarray]:
        """The values of each feature that is no category, in its own unit."""
        numeric = [index for index in range(self.width) if index not in self.vocabularies]
        if self.is_vector:
            rows = self.read_doubles(columns)
            return {index: rows[:, index] for index in numeric}
        return {index: arrays.numbers(columns[index]) for index in numeric}

    @cached_property
    def _vocabularies(self) -> dict[int, Vocabulary]:
        return {index: Vocabulary(words) for index, words in self.vocabularies.items()}

    def _read_plain_columns(self, columns: list[pa.Array]) -> np.ndarray:
        rows = np.empty((len(columns[0]), self.width), dtype=np.float32, order="F")
        for index, vocabulary in self._vocabularies.items():
            rows[:, index] = vocabulary.find(self.to_words(columns[index]))
        numeric = [index for index in range(self.width) if index not in self.vocabularies]
        # A short batch is converted in one call, which costs a single request far less than one for each column.
        step = _VALUES_AT_ONCE // max(len(rows), 1) + 1
        for start in range(0, len(numeric), step):
            some = numeric[start : start + step]
            rows[:, some] = self.to_singles(np.array([arrays.numbers(columns[index]) for index in some]).T, some)
        return rows

    def _read_dense_vectors(self, vectors: list[pa.Array]) -> np.ndarray:
        rows = self.to_singles(self.read_doubles(vectors))
        for index, words in self.vocabularies.items():
            is_known = np.isin(rows[:, index], np.arange(len(words)))
            rows[~is_known & ~np.isnan(rows[:, index]), index] = np.inf
        return rows

    def _read_sparse_vectors(self, vectors: list[pa.Array]) -> Matrix:
        """A missing value is left out, as a zero is."""
        rows = self.read_doubles(vectors)
        rows.data = np.nan_to_num(self.to_singles(rows.data, rows.indices))
        rows.eliminate_zeros()
        return rows
