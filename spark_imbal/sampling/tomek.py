"""Tomek links."""

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.engine.frames import among
from spark_imbal.kernels.blocks import Block
from spark_imbal.neighbours.routing import NeighbourGraph
from spark_imbal.neighbours.search import Search
from spark_imbal.sampling.shapes import SEARCH, Cleaner


class TomekLinks(Cleaner):
    """Remove rows that form a link: two rows of different classes, each the other's nearest. The smallest class stays.

    References
    ----------
    Tomek (1976), "Two Modifications of CNN".

    Examples
    --------
    >>> TomekLinks(labelCol="status", inputCols=["amount", "rate"]).transform(loans)  # doctest: +SKIP
    """

    settings = SEARCH

    def _unwanted(self, search: Search, cohorts: list[int]) -> DataFrame:
        with search.row_stats(search.against_all(np.arange(len(search.table.sizes))), 1, _half_links) as stats:
            halves = stats.to_frame("key", "cohort", "link")
        return (
            halves.selectExpr("*", "count(*) over (partition by link) = 2 as whole")
            .where("whole")
            .where(among("cohort", cohorts))
        )


def _half_links(graph: NeighbourGraph) -> Block:
    """Rows whose nearest is a rival. Both ends of a link give it the same name."""
    return graph.stats(graph.rivals[:, 0], link=graph.keys[graph.queries] ^ graph.keys[graph.neighbours[:, 0]])
