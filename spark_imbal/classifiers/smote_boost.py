"""SMOTEBoost."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_imbal.classifiers.boosting import BOOSTING
from spark_imbal.classifiers.histograms import DENSE_VALUES, HistogramClassifier, bin_block, to_dense
from spark_imbal.classifiers.training import Training
from spark_imbal.classifiers.twin import Twin
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.labels import Label
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.settings import Setting, number, whole
from spark_imbal.core.targets import final_counts
from spark_imbal.engine.blocks import as_blocks
from spark_imbal.engine.frames import BLOB, to_blob
from spark_imbal.engine.keys import take_cohorts
from spark_imbal.engine.table import Table
from spark_imbal.kernels.blocks import Block, Blocks, LocalBlocks, by_value, take
from spark_imbal.kernels.neighbours.cells import Effort
from spark_imbal.kernels.random.hashing import salt_of
from spark_imbal.kernels.trees.boosting import Booster
from spark_imbal.kernels.trees.growth import Grower
from spark_imbal.kernels.trees.members import Member
from spark_imbal.kernels.trees.smote_draw import SmoteDraw, parents_of
from spark_imbal.neighbours.graph import NeighbourGraph, NeighbourJoin
from spark_imbal.neighbours.search import CELL_SIZE, Search


class SMOTEBoostClassifier(HistogramClassifier):
    """AdaBoost in which each tree also sees fresh SMOTE rows, while the error and the weights use the real ones.

    A new row has its parent's weight. A parent gets at most five children in a round, which stand for all that
    ``ratio`` asks for, so a very rare class costs little. Neighbours are found once, on standardised features.

    Returns
    -------
    ClassifierModel
        From ``fit``.

    References
    ----------
    Chawla, Lazarevic, Hall and Bowyer (2003), "SMOTEBoost: Improving Prediction of the Minority Class in Boosting".

    Examples
    --------
    >>> df = spark.range(200).selectExpr("id % 100 as x", "id % 100 < 10 as label")
    >>> model = si.SMOTEBoostClassifier(inputCols=["x"], numEstimators=5).fit(df)
    >>> model.transform(df).where("x in (3, 70)").select("x", "prediction").distinct().sort("x").collect()
    [Row(x=3, prediction=True), Row(x=70, prediction=False)]
    """

    settings = {
        **BOOSTING,
        "ratio": Setting(1.0, "Smallest class / largest class, with the new rows.", number(0, 1, inclusive=False)),
        "k": Setting(5, "Neighbours to interpolate toward.", whole(1, 1_000)),
    }

    def _count_added(self, table: Table) -> np.ndarray:
        """The new rows of each class that ``ratio`` asks for."""
        return np.array(list(final_counts(table.counts, True, self.getRatio()).values())) - table.sizes

    def _check(self, table: Table, positive: Label | None) -> None:
        super()._check(table, positive)
        k = self.getK()
        too_small = np.flatnonzero((self._count_added(table) > 0) & (table.sizes <= k)).tolist()
        if not too_small:
            return
        rows = table.sizes[too_small[0]]
        found = f"{table.describe(too_small[0])} has {rows:,} rows, but {type(self).__name__} with k={k} needs {k + 1}."
        if rows == 1:
            raise ImbalError(f"{found} Use RUSBoostClassifier.")
        raise ImbalError(f"{found} Use k ≤ {rows - 1}.", setting="k")

    def _count_held_rows(self, table: Table) -> int:
        """A parent and its neighbours are also held unbinned, in four bytes a value."""
        parents = int(table.sizes[self._count_added(table) > 0].sum())
        return table.rows + 4 * (self.getK() + 1) * parents

    def _fits_one_process(self, table: Table) -> bool:
        values = self._count_held_rows(table) * self._count_row_values(table)
        return super()._fits_one_process(table) and values <= LIMITS.binned_values_in_task

    def _make_blocks(self, training: Training, bin_rows: Callable[[pa.Table], Block]) -> DataFrame:
        """The blocks of a class that grows also hold each row's neighbours."""
        added = self._count_added(training.table)
        growing = np.flatnonzero(added).tolist()
        others = as_blocks(take_cohorts(training.frame, np.flatnonzero(added == 0).tolist()), bin_rows)
        if not growing:
            return others
        k = self.getK()
        read = training.reader()
        categories = list(training.encoder.vocabularies)
        step = DENSE_VALUES // ((k + 1) * training.encoder.width) + 1

        def add_parents(graph: NeighbourGraph) -> Iterator[pa.RecordBatch]:
            matrix = read(graph.table)["x"]
            for start in range(0, len(graph.queries), step):
                rows = graph.queries[start : start + step]
                neighbours = graph.neighbours[start : start + step]
                neighbours = np.where(neighbours >= 0, neighbours, rows[:, None])  # A row stands in for any it lacks.
                partners = to_dense(matrix[neighbours.ravel()]).reshape(len(rows), k, -1)
                parents = parents_of(to_dense(matrix[rows]), partners, categories)
                yield to_blob(bin_rows(graph.table.take(rows)) | {"parents": parents})

        frame = training.make_frame({}, training.table.features.columns)
        joins = [NeighbourJoin([cohort], [cohort]) for cohort in growing]
        search = Search(training.rows, True, "auto", Effort(CELL_SIZE))
        return others.union(search.run(frame, joins, k, add_parents, BLOB))

    def _fit_in_process(self, training: Training, grower: Grower, rows: Block, twin: Twin) -> Member:
        """The twin's new rows are copies, which spares it a search for neighbours."""
        added = self._count_added(training.table)
        blocks = []
        for label, members in by_value(rows["label"]):
            own = take(rows, members)
            blocks.append(bin_block(grower.bins, own))
            if added[label]:
                parents = to_dense(own["x"])
                blocks[-1]["parents"] = (parents, parents[:, None])  # type: ignore[assignment]
        return self._make_algorithm(training, grower)(LocalBlocks(blocks))

    def _make_algorithm(self, training: Training, grower: Grower) -> Callable[[Blocks], Member]:
        added = self._count_added(training.table)
        sizes = training.table.sizes
        seed = training.rows.salt

        def draw(blocks: Blocks, number: int) -> Callable[[Block], Block]:
            return SmoteDraw(grower.bins, added / sizes, salt_of(seed, number))

        return Booster(grower, self.getNumEstimators(), int((sizes + added).sum()), draw=draw).fit
