"""The two shapes of a neighbour sampler: a synthesiser weighs parents, and a cleaner names rows to remove."""

from collections.abc import Iterable

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.settings import FEATURES, FLAG, Setting, one_of, whole
from spark_imbal.engine.blocks import RowStats
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.table import Table
from spark_imbal.kernels.random.apportion import apportion, weight_tiers
from spark_imbal.neighbours.search import Search
from spark_imbal.neighbours.synthesis import synthesise
from spark_imbal.sampling.base import ADDS_ROWS, SAMPLER, TARGETS, Sampler

NEIGHBOURS = whole(1, 1_000)
SEARCH = {
    **SAMPLER,
    **FEATURES,
    "standardization": Setting(True, "Measure distances on standardised features. Output keeps its units.", FLAG),
    "knn": Setting(
        "auto", "Search exactly, within cells, or exactly while that is cheap.", one_of("auto", "exact", "approximate")
    ),
    "cellSize": Setting(4_000, "About how many rows a cell of an approximate search owns.", whole(10, 1_000_000)),
}
SYNTHESIS = {**SEARCH, **TARGETS, **ADDS_ROWS, "k": Setting(5, "Neighbours to interpolate toward.", NEIGHBOURS)}


class NeighbourSampler(Sampler):
    def _search(self, rows: Keyed) -> Search:
        return Search(rows, self.getStandardization(), self.getKnn(), self.getCellSize())

    def _require(self, place: str, size: int, setting: str, itself: bool = True) -> None:
        """Refuse a set of rows too small to give each row as many neighbours as ``setting`` asks for."""
        wanted = self._get(setting)
        if size < wanted + itself:
            fix = f"Use {setting} ≤ {size - itself}" if size > itself else "Use a random sampler"
            raise ImbalError(
                f"{place} has {size:,} rows, but {type(self).__name__} with {setting}={wanted} needs"
                f" {wanted + itself}. {fix}{', or coarser strata' if self.getStrataCols() else ''}."
            )

    def _require_in_strata(self, table: Table, cohorts: Iterable[int], setting: str) -> None:
        sizes = np.bincount(table.stratum_of, table.sizes).astype(int)
        for cohort in cohorts:
            self._require(f"The table{table.describe_stratum(cohort)}", sizes[table.stratum_of[cohort]], setting)


class Synthesiser(NeighbourSampler):
    """Adds rows between neighbours."""

    settings = SYNTHESIS
    _grows = True

    def _parents(self, search: Search, added: np.ndarray) -> tuple[DataFrame, np.ndarray]:
        """The rows with the number of children of each in ``times``, and the resulting number for each cohort."""
        raise NotImplementedError

    def _check(self, table: Table, final: np.ndarray) -> None:
        for cohort in np.flatnonzero(final > table.sizes).tolist():
            self._require(table.describe(cohort), table.sizes[cohort], "k")

    def _resample(self, rows: Keyed, final: np.ndarray) -> DataFrame:
        search = self._search(rows)
        parents, added = self._parents(search, final - rows.table.sizes)
        return self._with_added(rows.table, synthesise(search, parents, added, self.getK(), self.getIdCol()))

    def _weighted_parents(
        self, search: Search, stats: RowStats, added: np.ndarray, *carried: str
    ) -> tuple[DataFrame, np.ndarray]:
        """Share the new rows among the rows of ``stats`` in proportion to their ``weight``, a whole number."""
        table, tiers = search.table, stats.blocks.total(weight_tiers)
        has_parents = np.isin(np.arange(len(added)), [cohort for cohort, _ in tiers])
        totals = np.bincount(table.class_of, added).astype(np.int64)
        for index in np.setdiff1d(np.flatnonzero(totals), table.class_of[has_parents]):
            raise ImbalError(
                f"No row of class {table.classes[index]!r} is near the border with another class, so"
                f" {type(self).__name__} has no parents. Use SMOTE, which needs no border."
            )
        if added[~has_parents].any():
            log.info("Strata with no row near the border hand their share to the others")
            added = table.shared_out(totals.tolist(), table.sizes * has_parents)
        parents = stats.to_frame("key", "times", *carried, select=apportion(stats.blocks, tiers, added))
        return search.rows.frame.join(parents, "key", "left").fillna({"times": 0}), added


class Cleaner(NeighbourSampler):
    """Removes rows that its neighbours contradict, from every class but the smallest."""

    settings = SEARCH
    _cleans_smallest = False

    def _unwanted(self, search: Search, cohorts: list[int]) -> DataFrame:
        """The ``key`` of each row to remove from these cohorts."""
        raise NotImplementedError

    def _resample(self, rows: Keyed, final: np.ndarray) -> DataFrame:
        table = rows.table
        cohorts = np.flatnonzero((table.class_of != smallest_class(table)) | self._cleans_smallest).tolist()
        return table.restored(rows.frame.join(self._unwanted(self._search(rows), cohorts), "key", "anti"))


def smallest_class(table: Table) -> int:
    return int(np.argmin(list(table.counts.values())))
