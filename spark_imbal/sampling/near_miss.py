"""NearMiss."""

import warnings

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.errors import warn_of_unused
from spark_imbal.core.settings import Setting, one_of
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.table import Table
from spark_imbal.kernels.blocks import Block
from spark_imbal.neighbours.graph import NeighbourGraph, NeighbourJoin
from spark_imbal.neighbours.search import Search
from spark_imbal.sampling.base import TARGETS, with_lowest
from spark_imbal.sampling.neighbour_sampler import NEIGHBOURS, SEARCH, NeighbourSampler, smallest_class


class NearMiss(NeighbourSampler):
    """Under-sample by mean distance to k rows of the smallest class.

    Variant 1 keeps the rows closest to their k nearest, and variant 2 those closest to their k farthest. Variant 3
    shortlists the m nearest to each minority row and keeps those farthest from their k nearest; a short shortlist
    leaves the class below its target, with a warning.

    Returns
    -------
    DataFrame
        From ``transform``: the rows that were kept, and the whole of every other class.

    References
    ----------
    Zhang and Mani (2003), "kNN Approach to Unbalanced Data Distributions".

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "double(id) as x", "id >= 90 as label")
    >>> sample = si.NearMiss(inputCols=["x"], counts={False: 3}).transform(df)
    >>> sorted(row.id for row in sample.where("not label").collect())
    [87, 88, 89]
    """

    settings = {
        **SEARCH,
        **TARGETS,
        "k": Setting(3, "Minority rows that a distance is averaged over.", NEIGHBOURS),
        "m": Setting(3, "Variant 3: rows shortlisted around each minority row.", NEIGHBOURS),
        "variant": Setting(1, "Which of the three rules to use.", one_of(1, 2, 3)),
    }

    def _check(self, table: Table, final_sizes: np.ndarray) -> None:
        if self.isSet("m") and self.getVariant() != 3:
            warn_of_unused("m", "only variant 3 makes a shortlist")
        minority = _find_minority_cohorts(table)
        label = table.classes[smallest_class(table)]
        for cohort in np.flatnonzero(final_sizes < table.sizes).tolist():
            own = minority.get(table.stratum_of[cohort])
            size = 0 if own is None else table.sizes[own]
            place = f"Class {label!r}{table.describe_stratum(cohort)}"
            self._require_neighbours(place, size, "k", holds_query=own == cohort)

    def _resample(self, rows: Keyed, final_sizes: np.ndarray) -> DataFrame:
        table = rows.table
        search = self._search(rows)
        variant = self.getVariant()
        minority = _find_minority_cohorts(table)
        cut = np.flatnonzero(final_sizes < table.sizes).tolist()
        joins = [NeighbourJoin([cohort], [minority[table.stratum_of[cohort]]]) for cohort in cut]
        candidates = self._shortlist(search, joins) if variant == 3 else None

        def rank(graph: NeighbourGraph) -> Block:
            """The rows of lowest rank are kept."""
            distance = graph.distances.mean(axis=1)
            if variant == 3:
                return graph.stats(rank=-distance)
            return graph.stats(rank=distance)

        with search.row_stats(joins, self.getK(), rank, candidates, farthest=variant == 2) as stats:
            sample, short = with_lowest(rows, stats, final_sizes)
        if short:
            warnings.warn(f"NearMiss 3 ends {short:,} rows below its target. Raise m to shortlist more.", stacklevel=2)
        return sample

    def _shortlist(self, search: Search, joins: list[NeighbourJoin]) -> DataFrame:
        """The ``key`` of the m nearest to each minority row."""

        def list_nearest(graph: NeighbourGraph) -> Block:
            return {"key": np.unique(graph.keys[graph.neighbours[graph.neighbours >= 0]])}

        reverse = [NeighbourJoin(join.reference_cohorts, join.query_cohorts) for join in joins]
        with search.row_stats(reverse, self.getM(), list_nearest, notes_per_row=self.getM()) as stats:
            return stats.to_frame("key")


def _find_minority_cohorts(table: Table) -> dict[int, int]:
    """The smallest class's cohort in each stratum."""
    return {int(table.stratum_of[cohort]): int(cohort) for cohort in table.cohorts_of([smallest_class(table)])}
