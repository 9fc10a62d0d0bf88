"""Edited nearest neighbours."""

from pyspark.sql import DataFrame

from spark_imbal.core.params import Setting
from spark_imbal.engine.search import Search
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

    def _unwanted(self, search: Search, groups: list[int]) -> DataFrame:
        questions = search.against_all(groups)
        with search.mark(questions, self.getK(), lambda found: found.marked(found.rivals.sum(axis=1) > 0)) as marks:
            return marks.to_frame("key")
