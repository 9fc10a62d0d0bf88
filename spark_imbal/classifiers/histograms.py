"""Classifiers that train on every row, from histograms of binned features."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_imbal.classifiers.base import CLASSIFIER, Classifier
from spark_imbal.classifiers.training import Training
from spark_imbal.core.costs import COSTS, grid_or_balanced
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.settings import Setting, whole
from spark_imbal.engine.blocks import as_blocks, solve_blocks
from spark_imbal.engine.table import Table
from spark_imbal.kernels.blocks import Block, Blocks
from spark_imbal.kernels.trees.growth import BINS, Bins, Grower
from spark_imbal.kernels.trees.members import Member

WITH_COSTS = {"costs": Setting(None, "What each outcome costs. Default: inverse to the class's frequency.", COSTS)}


def tree_settings(depth: int) -> dict[str, Setting]:
    return {
        **CLASSIFIER,
        "maxDepth": Setting(depth, "Splits from the root to the deepest leaf.", whole(1, 20)),
        "maxBins": Setting(BINS - 1, "Bins that each numeric feature is cut into.", whole(2, BINS - 1)),
        "minInstancesPerNode": Setting(1, "The fewest training rows in a leaf.", whole(1)),
    }


class HistogramClassifier(Classifier):
    def _algorithm(self, training: Training, grower: Grower) -> Callable[[Blocks], Member]:
        raise NotImplementedError

    def _blocks(self, training: Training, prepare: Callable[[pa.Table], Block]) -> DataFrame:
        return as_blocks(training.frame, prepare)

    def _held_rows(self, table: Table) -> int:
        """The size of the blocks, in binned rows."""
        return table.rows

    def _check(self, table: Table, positive: Any) -> None:
        width = table.features.width or table.features.stored
        if width * len(table.classes) > LIMITS.histogram_features_times_classes:
            raise ImbalError(
                f"{type(self).__name__} holds a histogram for each of {width:,} features and {len(table.classes):,}"
                f" classes; the limit on their product is {LIMITS.histogram_features_times_classes:,}. Use fewer"
                " features, or EasyEnsembleClassifier."
            )
        if self._get("costs"):
            self.getCosts()._grid(table.classes, positive)

    def _learn(self, training: Training) -> list[Member]:
        table = training.table
        weights = dict(zip(table.classes, training.class_weights.tolist()))
        grid = grid_or_balanced(self.getCosts(), weights, training.positive) if "costs" in self.settings else None
        bins = Bins.fit(dense(training.sample()), training.encoder.vocabularies, self.getMaxBins())
        grower = Grower(bins, len(table.classes), self.getMaxDepth(), self.getMinInstancesPerNode())
        read = training.reader(grid)

        def prepare(rows: pa.Table) -> Block:
            block = read(rows)
            matrix, step = block.pop("x"), 2**23 // bins.width + 1
            parts = [bins.of(dense(matrix[start : start + step])) for start in range(0, len(rows), step)]
            return block | {"bins": np.asfortranarray(np.concatenate(parts))}

        small = self._held_rows(table) * max(bins.width, 8 * len(table.classes)) <= LIMITS.binned_values_in_task
        return [solve_blocks(self._blocks(training, prepare), self._algorithm(training, grower), small)]


def dense(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
