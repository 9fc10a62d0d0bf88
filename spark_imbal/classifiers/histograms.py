"""Classifiers that train on every row, from histograms of binned features."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_imbal.classifiers.base import CLASSIFIER, Classifier
from spark_imbal.classifiers.training import Training
from spark_imbal.classifiers.twin import Twin
from spark_imbal.core.costs import COSTS, Cost, grid_or_balanced
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.labels import Label
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.settings import Setting, whole
from spark_imbal.engine.blocks import as_blocks, solve_blocks
from spark_imbal.engine.table import Table
from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import Block, Blocks, LocalBlocks
from spark_imbal.kernels.trees.bins import BINS, Bins
from spark_imbal.kernels.trees.growth import Grower
from spark_imbal.kernels.trees.members import Member

WITH_COSTS = {"costs": Setting(None, "What each outcome costs. Default: inverse to the class's frequency.", COSTS)}
DENSE_VALUES = 2**23
"""The values of a sparse matrix that are made dense at once."""


def make_tree_settings(depth: int) -> dict[str, Setting]:
    return {
        **CLASSIFIER,
        "maxDepth": Setting(depth, "Splits from the root to the deepest leaf.", whole(1, 20)),
        "maxBins": Setting(BINS - 1, "Bins that each numeric feature is cut into.", whole(2, BINS - 1)),
        "minInstancesPerNode": Setting(1, "The fewest training rows in a leaf.", whole(1)),
    }


class HistogramClassifier(Classifier):
    """A subclass gives the algorithm that makes its one member from blocks of binned rows."""

    def _make_algorithm(self, training: Training, grower: Grower) -> Callable[[Blocks], Member]:
        raise NotImplementedError

    def _make_blocks(self, training: Training, bin_rows: Callable[[pa.Table], Block]) -> DataFrame:
        return as_blocks(training.frame, bin_rows)

    def _count_row_values(self, table: Table) -> int:
        """A sparse row is binned whole."""
        return table.features.width or table.features.stored

    def _count_held_rows(self, table: Table) -> int:
        """The size of the blocks, in binned rows."""
        return table.rows

    def _check(self, table: Table, positive: Label | None) -> None:
        width = self._count_row_values(table)
        if width * len(table.classes) > LIMITS.histogram_features_times_classes:
            raise ImbalError(
                f"{type(self).__name__} holds a histogram for each of {width:,} features and {len(table.classes):,}"
                f" classes; the limit on their product is {LIMITS.histogram_features_times_classes:,}. Use fewer"
                " features, or EasyEnsembleClassifier."
            )
        if self._get("costs"):
            self.getCosts()._grid(table.classes, positive)

    def _learn(self, training: Training) -> list[Member]:
        grower = self._make_grower(training, training.take_sample_matrix())
        # A byte for each feature, or a double for each class's cost.
        row_bytes = max(grower.bins.width, 8 * grower.classes)
        fits_a_task = self._count_held_rows(training.table) * row_bytes <= LIMITS.binned_values_in_task
        read = training.reader(self._make_cost_grid(training))
        blocks = self._make_blocks(training, lambda rows: bin_block(grower.bins, read(rows)))
        return [solve_blocks(blocks, self._make_algorithm(training, grower), fits_a_task)]

    def _learn_twin(self, training: Training, sample: pa.Table, twin: Twin) -> list[Member]:
        rows = twin.take_rows(training.reader(self._make_cost_grid(training))(sample))
        return [self._fit_in_process(training, self._make_grower(training, rows["x"]), rows, twin)]

    def _fit_in_process(self, training: Training, grower: Grower, rows: Block, twin: Twin) -> Member:
        return self._make_algorithm(training, grower)(LocalBlocks([bin_block(grower.bins, rows)]))

    def _make_grower(self, training: Training, sample: Matrix) -> Grower:
        bins = Bins.fit(to_dense(sample), training.encoder.vocabularies, self.getMaxBins())
        return Grower(bins, len(training.table.classes), self.getMaxDepth(), self.getMinInstancesPerNode())

    def _make_cost_grid(self, training: Training) -> list[list[Cost]] | None:
        if "costs" not in self.settings:
            return None
        weights = dict(zip(training.table.classes, training.census.weights.tolist()))
        return grid_or_balanced(self.getCosts(), weights, training.positive)


def bin_block(bins: Bins, block: Block) -> Block:
    """The block with ``bins`` in place of ``x``."""
    matrix = block["x"]
    step = DENSE_VALUES // bins.width + 1
    parts = [bins.of(to_dense(matrix[start : start + step])) for start in range(0, matrix.shape[0], step)]
    others = {name: values for name, values in block.items() if name != "x"}
    return others | {"bins": np.asfortranarray(np.concatenate(parts))}


def to_dense(matrix: Matrix) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        return matrix
    return matrix.toarray()
