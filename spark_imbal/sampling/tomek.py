"""Tomek links."""

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.engine.frames import among
from spark_imbal.engine.routing import Found
from spark_imbal.engine.search import Search
from spark_imbal.kernels.blocks import Block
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

    def _unwanted(self, search: Search, groups: list[int]) -> DataFrame:
        with search.mark(search.against_all(np.arange(len(search.table.sizes))), 1, _half_links) as marks:
            halves = marks.to_frame("key", "group", "link")
        return (
            halves.selectExpr("*", "count(*) over (partition by link) = 2 as whole")
            .where("whole")
            .where(among("group", groups))
        )


def _half_links(found: Found) -> Block:
    """Rows whose nearest is a rival. Both ends of a link give it the same name."""
    return found.marked(found.rivals[:, 0], link=found.keys[found.queries] ^ found.keys[found.neighbours[:, 0]])
