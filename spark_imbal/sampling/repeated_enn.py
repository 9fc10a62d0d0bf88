"""Edited nearest neighbours in several rounds."""

from functools import partial

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.settings import Setting, whole
from spark_imbal.engine.keys import Keyed
from spark_imbal.kernels.blocks import Block, take
from spark_imbal.kernels.neighbours.editing import edit_in_rounds, last_round
from spark_imbal.sampling.enn import EDITING
from spark_imbal.sampling.losses import warn_of_lost_classes
from spark_imbal.sampling.neighbour_sampler import NeighbourSampler, smallest_class


class _EditedInRounds(NeighbourSampler):
    """Each cell runs every round. The totals then show at which round the whole table should have stopped."""

    def _list_ks(self) -> list[int]:
        """The number of neighbours in each round."""
        raise NotImplementedError

    def _resample(self, rows: Keyed, final_sizes: np.ndarray) -> DataFrame:
        table = rows.table
        spared = smallest_class(table)
        ks = self._list_ks()
        class_of = table.class_of
        sizes = table.class_sizes

        def count_by_round_and_class(block: Block) -> np.ndarray:
            """A row's verdict is the round that removes it."""
            places = block["verdict"] * len(sizes) + class_of[block["cohort"]]
            return np.bincount(places, minlength=(len(ks) + 1) * len(sizes)).reshape(-1, len(sizes))

        judge = partial(edit_in_rounds, spared=spared, ks=ks, vote=self.getVote())
        with self._search(rows).verdicts(judge, max(ks)) as stats:
            by_round = stats.blocks.total(count_by_round_and_class)
            last = last_round(by_round, sizes, spared)
            removed = stats.to_frame("key", select=lambda block: take(block, block["verdict"] <= last))
        warn_of_lost_classes(table, by_round[: last + 1].sum(axis=0))
        return table.restore(rows.frame.join(removed, "key", "anti"))


class RepeatedEditedNearestNeighbours(_EditedInRounds):
    """Edited nearest neighbours, again on what is left, until nothing changes. The smallest class stays.

    It also stops after a round that leaves a class smaller than the smallest. In an approximate search, each cell
    runs the rounds on its own rows and those that it borrows.

    Returns
    -------
    DataFrame
        From ``transform``: the rows that stay.

    References
    ----------
    Tomek (1976), "An Experiment with the Edited Nearest-Neighbor Rule".

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "double(id * id) as x", "id >= 80 or id = 40 as label")
    >>> sample = si.RepeatedEditedNearestNeighbours(inputCols=["x"], k=2, maxIter=2).transform(df)
    >>> sorted(row.id for row in df.subtract(sample).collect())
    [39, 41, 42, 79]
    """

    settings = {**EDITING, "maxIter": Setting(100, "The most rounds.", whole(1, 1_000))}

    def _list_ks(self) -> list[int]:
        return [self.getK()] * self.getMaxIter()


class AllKNN(_EditedInRounds):
    """Edited nearest neighbours with 1, 2, ... k neighbours, each on what is left. The smallest class stays.

    It stops after a round that leaves a class smaller than the smallest. In an approximate search, each cell runs the
    rounds on its own rows and those that it borrows.

    Returns
    -------
    DataFrame
        From ``transform``: the rows that stay.

    References
    ----------
    Tomek (1976), "An Experiment with the Edited Nearest-Neighbor Rule".

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "double(id * id) as x", "id >= 80 or id = 40 as label")
    >>> sample = si.AllKNN(inputCols=["x"], k=2).transform(df)
    >>> sorted(row.id for row in df.subtract(sample).collect())
    [39, 41, 42, 79]
    """

    settings = EDITING

    def _list_ks(self) -> list[int]:
        return list(range(1, self.getK() + 1))
