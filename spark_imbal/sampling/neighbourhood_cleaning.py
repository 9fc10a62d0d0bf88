"""The neighbourhood cleaning rule."""

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.settings import Setting, number
from spark_imbal.engine.keys import Keyed
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.neighbours.editing import is_outvoted
from spark_imbal.neighbours.graph import NeighbourGraph
from spark_imbal.sampling.losses import count_by_class, count_distinct_by_class, find_lost_classes, warn_of_lost_classes
from spark_imbal.sampling.neighbour_sampler import NEIGHBOURS, SEARCH, NeighbourSampler, smallest_class


class NeighbourhoodCleaningRule(NeighbourSampler):
    """Remove rows that their k nearest outvote, and the rivals around an outvoted row of the smallest class.

    The smallest class stays. As in imbalanced-learn, one of its rows votes on itself, with its k - 1 nearest.

    Returns
    -------
    DataFrame
        From ``transform``: the rows that stay.

    References
    ----------
    Laurikkala (2001), "Improving Identification of Difficult Small Classes by Balancing Class Distribution".

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "double(id * id) as x", "id >= 80 or id = 40 as label")
    >>> sample = si.NeighbourhoodCleaningRule(inputCols=["x"]).transform(df)
    >>> sorted(row.id for row in df.subtract(sample).collect())
    [38, 39, 41]
    """

    settings = {
        **SEARCH,
        "k": Setting(3, "Neighbours, of any class, that judge a row.", NEIGHBOURS),
        "thresholdCleaning": Setting(
            0.5, "Only classes of over this many times the smallest's size lose rows as its rivals.", number(0)
        ),
    }

    def _resample(self, rows: Keyed, final_sizes: np.ndarray) -> DataFrame:
        table = rows.table
        search = self._search(rows)
        spared = smallest_class(table)
        sizes = table.class_sizes
        is_large = sizes > self.getThresholdCleaning() * sizes[spared]

        def find_unwanted(graph: NeighbourGraph) -> Block:
            classes, around, _ = graph.surroundings
            is_edited = (classes != spared) & is_outvoted(classes, around, "majority")
            with_own_vote = np.column_stack([classes, around[:, :-1]])
            is_crowded = (classes == spared) & is_outvoted(classes, with_own_vote, "majority")
            rivals = graph.neighbours[is_crowded[:, None] & graph.rivals & is_large[around]]
            unwanted = np.union1d(graph.queries[is_edited], rivals)
            return {"key": graph.keys[unwanted], "cohort": graph.cohorts[unwanted]}

        with search.row_stats(search.against_all(range(len(table.sizes))), self.getK(), find_unwanted) as stats:
            # Several tasks can name one row, so the quick count is only an upper bound.
            if len(find_lost_classes(sizes, count_by_class(table, stats))):
                removed = stats.to_frame("key", "cohort", joined=False)
                warn_of_lost_classes(table, count_distinct_by_class(table, removed))
            return table.restore(rows.frame.join(stats.to_frame("key"), "key", "anti"))
