"""Samplers that drop the rows which a nearest-neighbour classifier does not need."""

from collections.abc import Callable
from functools import partial

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.settings import Setting, whole
from spark_imbal.engine.keys import Keyed
from spark_imbal.kernels.neighbours.editing import Cell, condense, select_one_sided
from spark_imbal.sampling.losses import count_by_class, warn_of_lost_classes
from spark_imbal.sampling.neighbour_sampler import SEARCH, NeighbourSampler, smallest_class


class _Condenser(NeighbourSampler):
    """A sampler that chooses the rows to keep in each cell."""

    def _make_judge(self, spared: int) -> Callable[[Cell], np.ndarray]:
        """A test for the rows of a cell that stay, which include all those of the class ``spared``."""
        raise NotImplementedError

    def _resample(self, rows: Keyed, final_sizes: np.ndarray) -> DataFrame:
        table = rows.table
        judge = self._make_judge(smallest_class(table))
        with self._search(rows).verdicts(judge, 1) as kept:
            # To keep very few rows of a class is the aim here, so only keeping none is worth a warning.
            warn_of_lost_classes(table, table.class_sizes - count_by_class(table, kept), fewest=1)
            return table.restore(rows.frame.join(kept.to_frame("key"), "key", "semi"))


class CondensedNearestNeighbour(_Condenser):
    """Keep the smallest class, and enough other rows that each dropped row's nearest kept row is of its own class.

    Rows are met in a random order that the seed fixes, again until none is wrong; imbalanced-learn makes one pass. In
    an approximate search, each cell is condensed against its own rows and those that it borrows.

    Returns
    -------
    DataFrame
        From ``transform``: the rows that stay.

    References
    ----------
    Hart (1968), "The Condensed Nearest Neighbor Rule".

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "if(id < 90, id, id + 500d) as x", "id >= 90 as label")
    >>> sample = si.CondensedNearestNeighbour(inputCols=["x"]).transform(df)
    >>> sample.groupBy("label").count().orderBy("label").collect()
    [Row(label=False, count=1), Row(label=True, count=10)]
    """

    settings = SEARCH

    def _make_judge(self, spared: int) -> Callable[[Cell], np.ndarray]:
        return partial(condense, spared=spared)


class OneSidedSelection(_Condenser):
    """Keep the smallest class, a few random rows of each other, and the rows nearer to the former than to those.

    Rows of the larger classes that then form Tomek links are removed. In an approximate search, each cell has its own
    random rows, so more rows are dropped than by one search of the whole table.

    Returns
    -------
    DataFrame
        From ``transform``: the rows that stay.

    References
    ----------
    Kubat and Matwin (1997), "Addressing the Curse of Imbalanced Training Sets: One-Sided Selection".

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "if(id < 90, id, id + 500d) as x", "id >= 90 as label")
    >>> sample = si.OneSidedSelection(inputCols=["x"], numSeeds=3).transform(df)
    >>> sample.groupBy("label").count().orderBy("label").collect()
    [Row(label=False, count=3), Row(label=True, count=10)]
    """

    settings = {**SEARCH, "numSeeds": Setting(1, "Random rows of each larger class to start from.", whole(1))}

    def _make_judge(self, spared: int) -> Callable[[Cell], np.ndarray]:
        return partial(select_one_sided, spared=spared, seeds=self.getNumSeeds())
