"""Tomek links."""

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.settings import Rule, Setting
from spark_imbal.engine.frames import among
from spark_imbal.neighbours.search import Search
from spark_imbal.sampling.neighbour_sampler import SEARCH
from spark_imbal.sampling.shapes import Cleaner


class TomekLinks(Cleaner):
    """Remove rows that form a link: two rows of different classes, each the other's nearest. The smallest class stays.

    Returns
    -------
    DataFrame
        From ``transform``: the rows that stay.

    References
    ----------
    Tomek (1976), "Two Modifications of CNN".

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "if(id = 90, 89.1d, id) as x", "id >= 90 as label")
    >>> df.subtract(si.TomekLinks(inputCols=["x"]).transform(df)).collect()
    [Row(id=89, x=89.0, label=False)]
    """

    settings = {**SEARCH, "k": Setting(1, "A link joins nearest neighbours.", Rule("int", "1", lambda k: k == 1, int))}

    def reject(self, classes: np.ndarray, neighbour_classes: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return neighbour_classes[:, 0] != classes

    def _unwanted(self, search: Search, cohorts: list[int]) -> DataFrame:
        """The rejected rows that are each other's nearest: both ends of a link give it the same name."""
        ends = self._rejected(
            search,
            range(len(search.table.sizes)),
            cohort=lambda graph: graph.cohorts[graph.queries],
            link=lambda graph: graph.keys[graph.queries] ^ graph.keys[graph.neighbours[:, 0]],
        )
        ends = ends.selectExpr("*", "count(*) over (partition by link) = 2 as whole")
        return ends.where("whole").where(among("cohort", cohorts))
