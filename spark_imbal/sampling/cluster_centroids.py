"""Cluster centroids."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.settings import Setting, one_of
from spark_imbal.engine.draws import with_allocation
from spark_imbal.engine.keys import Keyed, take_cohorts
from spark_imbal.engine.naming import PREFIX, pick_columns
from spark_imbal.engine.new_rows import RowMaker
from spark_imbal.engine.table import Table
from spark_imbal.kernels.neighbours.cells import sketch
from spark_imbal.kernels.neighbours.editing import Cell
from spark_imbal.kernels.neighbours.interpolation import with_numbers
from spark_imbal.kernels.neighbours.kmeans import find_representatives, means
from spark_imbal.sampling.base import TARGETS
from spark_imbal.sampling.neighbour_sampler import SEARCH, NeighbourSampler

_DRAWN = f"{PREFIX}drawn"
"""A column that is 1 on as many random rows of each cohort as it is to have centres, and else 0."""


class ClusterCentroids(NeighbourSampler):
    """Under-sample by replacing a class with the centres of as many k-means clusters as it is to have rows.

    A centre takes its categories, gaps and other columns from the row nearest to it. In an approximate search, each
    cell is clustered alone, and gets centres in proportion to its rows. A very large class is first thinned at random
    to 100 rows for each centre.

    Returns
    -------
    DataFrame
        From ``transform``: the centres, and the whole of every other class.

    References
    ----------
    Lin, Tsai, Hu and Jhang (2017), "Clustering-based Undersampling in Class-imbalanced Data".

    Examples
    --------
    >>> df = spark.range(22).selectExpr("id % 10 + id div 10 * 100d as x", "id >= 20 as label")
    >>> sample = si.ClusterCentroids(inputCols=["x"]).transform(df)
    >>> sorted(round(row.x, 6) for row in sample.where("not label").collect())
    [4.5, 104.5]
    """

    settings = {
        **SEARCH,
        **TARGETS,
        "voting": Setting(
            "auto",
            "'soft' gives each cluster's mean, and 'hard' its row nearest to that. 'auto' is hard for sparse vectors.",
            one_of("auto", "soft", "hard"),
        ),
    }

    def _check(self, table: Table, final_sizes: np.ndarray) -> None:
        if table.features.sparse and self.getVoting() == "soft":
            raise ImbalError("The mean of sparse vectors is not sparse. Use voting='hard'.")

    def _resample(self, rows: Keyed, final_sizes: np.ndarray) -> DataFrame:
        table = rows.table
        maker = RowMaker(table)
        seed = rows.salt
        features = table.features
        is_soft = self.getVoting() != "hard" and not features.sparse

        def find_centres(cell: Cell, members: pa.Table) -> Iterator[pa.RecordBatch]:
            count = int(members[_DRAWN].to_numpy().sum())
            if not count:
                return
            cluster, nearest = find_representatives(sketch(cell.points), count, seed)
            centres = members.take(nearest)
            if is_soft:
                numbers = features.read(members)[0]
                centres = maker.without_id(with_numbers(features, centres, means(numbers, cluster)))
            yield from centres.select(maker.names).to_batches()

        # An exact draw says how many centres each cell gets, so that their total is exact too.
        allocations = [([1, 0], [kept, size - kept]) for kept, size in zip(final_sizes, table.sizes)]
        frame = maker.portable(with_allocation(rows, allocations, _DRAWN))
        is_cut = final_sizes < table.sizes
        clustered_rows = np.maximum(LIMITS.rows_for_centre * final_sizes, LIMITS.sample_rows)
        shares = np.where(is_cut, np.minimum(clustered_rows / table.sizes, 1), 0.0)
        search = self._search(rows, carries_rows=True)
        made = search.in_cells_of_cohorts(frame, shares, _DRAWN, find_centres, maker.schema)
        whole_cohorts = pick_columns(take_cohorts(rows.frame, np.flatnonzero(~is_cut)), table.columns)
        return table.restore(whole_cohorts.union(maker.restore(made)))
