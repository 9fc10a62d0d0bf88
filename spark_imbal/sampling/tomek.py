"""Tomek links."""

from dataclasses import replace

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.settings import Rule, Setting
from spark_imbal.engine.keys import take_cohorts
from spark_imbal.engine.naming import pick_columns
from spark_imbal.engine.queries import take_pairs
from spark_imbal.kernels.blocks import Block
from spark_imbal.neighbours.graph import NeighbourGraph
from spark_imbal.neighbours.search import Search
from spark_imbal.sampling.losses import count_by_class, count_distinct_by_class, find_lost_classes, warn_of_lost_classes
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

    def _find_unwanted(self, search: Search, cohorts: list[int]) -> DataFrame:
        """The ``key`` of each rejected row of these cohorts whose nearest row was rejected for it in turn.

        Every link has an end outside the largest class, so a row of that class asks only once such an end names it.
        """
        table = search.table
        largest = int(table.class_sizes.argmax())
        with self._hook("reject", gives_weights=False) as reject:

            def note(graph: NeighbourGraph) -> Block:
                other = graph.neighbours[:, 0]
                is_rejected = reject(*graph.surroundings)
                # The exclusive or of two keys is the same from either end, so it names the pair.
                pair = graph.keys[graph.queries] ^ graph.keys[other]
                return graph.stats(is_rejected, pair=pair, other=graph.keys[other], other_class=graph.classes[other])

            def select_named(block: Block) -> Block:
                return {"key": block["other"][block["other_class"] == largest]}

            with search.row_stats(search.against_all(np.flatnonzero(table.class_of != largest)), 1, note) as stats:
                ends = stats.to_frame("key", "cohort", "pair", joined=False)
                named = stats.to_frame("key", select=select_named)
                count = stats.blocks.total(lambda block: len(select_named(block)["key"]))
                at_most = count_by_class(table, stats)
                at_most[largest] = count
            if count:
                joins = [replace(join, most_queries=count) for join in search.against_all(range(len(table.sizes)))]
                with search.row_stats(joins, 1, note, named) as stats:
                    ends = ends.union(stats.to_frame("key", "cohort", "pair", joined=False))
        links = take_cohorts(take_pairs(ends, "pair"), cohorts)  # A link has both its ends.
        # Counting the links runs the searches again on a large table, so it is done only where a class is at risk.
        if np.isin(find_lost_classes(table.class_sizes, at_most), table.class_of[cohorts]).any():
            warn_of_lost_classes(table, count_distinct_by_class(table, links))
        return pick_columns(links, ["key"])
