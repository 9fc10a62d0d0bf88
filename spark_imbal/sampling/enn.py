"""Edited nearest neighbours."""

from pyspark.sql import DataFrame

from spark_imbal.core.settings import Setting
from spark_imbal.neighbours.search import Search
from spark_imbal.sampling.shapes import NEIGHBOURS, SEARCH, Cleaner


class EditedNearestNeighbours(Cleaner):
    """Remove rows that have another class among their k nearest. The smallest class stays.

    References
    ----------
    Wilson (1972), "Asymptotic Properties of Nearest Neighbor Rules Using Edited Data".

    Examples
    --------
    >>> EditedNearestNeighbours(labelCol="status", inputCols=["amount", "rate"]).transform(loans)  # doctest: +SKIP
    """

    settings = {**SEARCH, "k": Setting(3, "Neighbours that must all share a row's class.", NEIGHBOURS)}

    def _unwanted(self, search: Search, cohorts: list[int]) -> DataFrame:
        joins = search.against_all(cohorts)
        with search.row_stats(joins, self.getK(), lambda graph: graph.stats(graph.rivals.sum(axis=1) > 0)) as stats:
            return stats.to_frame("key")
