"""Instance hardness: how sure a model that never saw a row is of the row's own class."""

from typing import Any

import numpy as np
import pyarrow as pa

from spark_imbal.kernels import arrays
from spark_imbal.kernels.blocks import by_value, take
from spark_imbal.kernels.features.encoding import LARGEST, MAX_CATEGORIES
from spark_imbal.kernels.neighbours.space import Space, medians
from spark_imbal.kernels.random.hashing import mix
from spark_imbal.kernels.trees.learners import Learner

_CAUTIOUS = {"min_child_weight": 1, "reg_lambda": 1}
"""Without these, most rows' probabilities would round to 1."""


class OutOfFold:
    """One booster for each fold, fitted on a sample's other folds. A row's key gives its fold."""

    def __init__(self, space: Space, sample: pa.Table, class_of: np.ndarray, folds: int, seed: int) -> None:
        self.features, self.scales, self.class_of, self.folds = space.features, space.scales, class_of, folds
        # Not the space's points, whose gaps are filled by class and so give the label away.
        numbers, codes = self.features.read(sample)
        self.origins = None if self.features.sparse else medians(numbers)
        self.vocabularies = [_commonest(column) for column in codes.T]
        keys, classes = sample["key"].to_numpy(), class_of[sample["cohort"].to_numpy()]
        block = {"x": self._matrix(sample), "label": classes, "key": keys, "weight": np.ones(len(keys))}
        categories = [] if self.features.sparse else list(range(numbers.shape[1], block["x"].shape[1]))
        self.classes = int(class_of.max()) + 1
        learner, fold = Learner("gbt", _CAUTIOUS, self.classes, categories, weighted=False), self._fold(keys)
        self.members = [learner.fit(take(block, np.flatnonzero(fold != index)), seed) for index in range(folds)]

    def __call__(self, rows: pa.Table) -> np.ndarray:
        matrix, classes, own = self._matrix(rows), self.class_of[rows["cohort"].to_numpy()], np.empty(len(rows))
        for fold, part in by_value(self._fold(rows["key"].to_numpy())):
            own[part] = self.members[fold].scorer(self.classes)(matrix[part])[np.arange(len(part)), classes[part]]
        return own

    def _fold(self, keys: np.ndarray) -> np.ndarray:
        return mix(keys, 7) % self.folds

    def _matrix(self, rows: pa.Table) -> Any:
        from scipy import sparse

        numbers, codes = self.features.read(rows)
        places = np.full(codes.shape, np.nan)
        for index, words in enumerate(self.vocabularies):
            known = np.isin(codes[:, index], words)
            places[known, index] = np.searchsorted(words, codes[known, index])
        if self.features.sparse:
            numbers.data = _bounded(numbers.data * self.scales[numbers.indices])
            return sparse.hstack([numbers, sparse.csr_matrix(places + 1)], format="csr", dtype=np.float32)
        return np.hstack([_bounded((numbers - self.origins) * self.scales), places]).astype(np.float32)


def _bounded(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), np.clip(values, -LARGEST, LARGEST), np.nan)


def _commonest(codes: np.ndarray) -> np.ndarray:
    words, counts = np.unique(codes[codes != arrays.MISSING], return_counts=True)
    return np.sort(words[np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]])
