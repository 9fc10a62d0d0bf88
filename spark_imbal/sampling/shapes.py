"""The two shapes of a neighbour sampler: a synthesiser weighs parents, and a cleaner rejects rows.

``Interpolator`` is the base of ``Synthesiser``, and of any sampler that chooses its parents in another way.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.settings import Setting
from spark_imbal.engine.blocks import RowStats
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.table import Table
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.random.apportion import Tiers, apportion
from spark_imbal.neighbours.graph import NeighbourGraph
from spark_imbal.neighbours.search import Search
from spark_imbal.neighbours.synthesis import Parents, synthesise
from spark_imbal.sampling.base import ADDS_ROWS, TARGETS
from spark_imbal.sampling.losses import count_by_class, warn_of_lost_classes
from spark_imbal.sampling.neighbour_sampler import NEIGHBOURS, SEARCH, Measure, NeighbourSampler, smallest_class

SYNTHESIS = {**SEARCH, **TARGETS, **ADDS_ROWS, "k": Setting(5, "Neighbours to interpolate toward.", NEIGHBOURS)}


class Interpolator(NeighbourSampler):
    """A sampler that adds rows between parents and their k nearest rows of the same class."""

    _grows = True

    def _choose_parents(self, search: Search, added: np.ndarray) -> Parents:
        """The rows that get children, and how many each. ``added`` is each cohort's number of new rows."""
        raise NotImplementedError

    def _check(self, table: Table, final_sizes: np.ndarray) -> None:
        for cohort in np.flatnonzero(final_sizes > table.sizes).tolist():
            self._require_neighbours(table.describe(cohort), table.sizes[cohort], "k")

    def _resample(self, rows: Keyed, final_sizes: np.ndarray) -> DataFrame:
        added = final_sizes - rows.table.sizes
        search = self._search(rows, carries_rows=True)
        parents = self._choose_parents(search, added)
        return self._with_added(rows.table, synthesise(search, parents, self.getK()))

    def _share_among_parents(self, search: Search, stats: RowStats, added: np.ndarray, *carried: str) -> Parents:
        """Share the new rows among the rows of ``stats`` in proportion to their ``weight``.

        Each row's number of children is its ``times``. The parents keep the columns of ``stats`` named in ``carried``.
        """
        table = search.table
        # A tier is the rows of one cohort that have one weight. The driver shares the children among the tiers, and so
        # must hold them all.
        most = LIMITS.distinct_weights
        tiers = stats.blocks.total(lambda block: Tiers.of(block, most))
        if len(tiers.codes) > most:
            raise ImbalError(
                f"{type(self).__name__} gives more than {most:,} distinct weights, counted in each class and stratum."
                " Round the weights, or use coarser strata."
            )
        has_parents = np.isin(np.arange(len(added)), tiers.cohorts)
        added_by_class = np.bincount(table.class_of, added).astype(np.int64)
        barren = np.setdiff1d(np.flatnonzero(added_by_class), table.class_of[has_parents])
        if len(barren):
            raise ImbalError(
                f"{type(self).__name__} has no parents in class {table.classes[barren[0]]!r}: every row has the weight"
                " 0, as happens when no row is near the border with another class. Use SMOTE, which needs no border."
            )
        if added[~has_parents].any():
            log.info("Strata with no parents hand their share to the others")
            added = table.share_out(added_by_class.tolist(), np.where(has_parents, table.sizes, 0))
        add_times = apportion(stats.blocks, tiers, added)
        times = stats.to_frame("key", "times", *carried, select=add_times)
        return Parents(search.rows.frame.join(times, "key", "left").fillna({"times": 0}), added)


class Synthesiser(Interpolator):
    """The base of a sampler that adds rows between neighbours. A subclass defines ``weigh``.

    ``weigh`` gives each row of a growing class a weight, from its k nearest rows of any class. The new rows are shared
    among those rows, their parents, in proportion. Each lies between its parent and one of the parent's k nearest rows
    of the same class.

    Returns
    -------
    DataFrame
        From ``transform``: the original rows and the new ones.

    Examples
    --------
    >>> class SafeSMOTE(si.Synthesiser):
    ...     def weigh(self, classes, neighbour_classes, distances):
    ...         return (neighbour_classes == classes[:, None]).all(axis=1)
    >>> df = spark.range(100).selectExpr("id", "double(id) as x", "id >= 90 or id = 40 as label")
    >>> sample = SafeSMOTE(inputCols=["x"], k=3, syntheticCol="new").transform(df)
    >>> sample.where("new").selectExpr("count(*) as added", "min(x) >= 90 as safe").first()
    Row(added=78, safe=True)
    """

    settings = SYNTHESIS
    _weighed_among = "k"
    """The setting that says how many neighbours ``weigh`` sees."""

    def weigh(self, classes: np.ndarray, neighbour_classes: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """A finite weight of 0 or more for each of n rows, which must depend on that row alone.

        ``classes`` has the shape (n,), and holds each row's class as its place among the sorted labels.
        ``neighbour_classes`` and ``distances`` have the shape (n, k), with the nearest neighbour first.
        """
        raise NotImplementedError

    def _transform(self, dataset: DataFrame) -> DataFrame:
        self._require_hook(Synthesiser, "weigh")
        return super()._transform(dataset)

    def _check(self, table: Table, final_sizes: np.ndarray) -> None:
        super()._check(table, final_sizes)
        self._require_in_strata(table, np.flatnonzero(final_sizes > table.sizes).tolist(), self._weighed_among)

    def _choose_parents(self, search: Search, added: np.ndarray) -> Parents:
        with self._weigh_rows(search, added) as stats:
            return self._share_among_parents(search, stats, added)

    @contextmanager
    def _weigh_rows(
        self, search: Search, added: np.ndarray, may_be_parent: Measure | None = None, **more: Measure
    ) -> Iterator[RowStats]:
        """The ``weight`` of each row of the growing cohorts, and any other measures, from one search.

        A row for which ``may_be_parent`` is false has no weight.
        """
        with self._hook("weigh", gives_weights=True) as weigh:

            def note(graph: NeighbourGraph) -> Block:
                weight = weigh(*graph.surroundings)
                if may_be_parent:
                    weight = np.where(may_be_parent(graph), weight, 0.0)
                return graph.stats(weight=weight, **{name: measure(graph) for name, measure in more.items()})

            joins = search.against_all(np.flatnonzero(added))
            with search.row_stats(joins, self._get(self._weighed_among), note) as stats:
                yield stats


class Cleaner(NeighbourSampler):
    """The base of a sampler that removes rows by their neighbours. A subclass defines ``reject``.

    ``reject`` judges each row from its k nearest rows of any class. The smallest class always stays whole, and
    there is a warning if another is all but emptied.

    Returns
    -------
    DataFrame
        From ``transform``: the rows that were not rejected.

    Examples
    --------
    >>> class Outvoted(si.Cleaner):
    ...     def reject(self, classes, neighbour_classes, distances):
    ...         return (neighbour_classes != classes[:, None]).mean(axis=1) > 0.5
    >>> df = spark.range(100).selectExpr("id", "double(id) as x", "id >= 80 and id != 90 as label")
    >>> df.subtract(Outvoted(inputCols=["x"], k=4).transform(df)).collect()
    [Row(id=90, x=90.0, label=False)]
    """

    settings = {**SEARCH, "k": Setting(3, "Neighbours, of any class, that judge a row.", NEIGHBOURS)}
    _cleans_smallest = False
    """True after SMOTE, which leaves no class to protect."""

    def reject(self, classes: np.ndarray, neighbour_classes: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """A boolean for each of n rows, true to remove it, which must depend on that row alone.

        ``classes`` has the shape (n,), and holds each row's class as its place among the sorted labels.
        ``neighbour_classes`` and ``distances`` have the shape (n, k), with the nearest neighbour first. Where a stratum
        has too few rows, a missing neighbour has the row's own class and an infinite distance.
        """
        raise NotImplementedError

    def _transform(self, dataset: DataFrame) -> DataFrame:
        self._require_hook(Cleaner, "reject")
        return super()._transform(dataset)

    def _resample(self, rows: Keyed, final_sizes: np.ndarray) -> DataFrame:
        table = rows.table
        cohorts = list(range(len(table.sizes)))
        if not self._cleans_smallest:
            cohorts = np.flatnonzero(table.class_of != smallest_class(table)).tolist()
        unwanted = self._find_unwanted(self._search(rows), cohorts)
        return table.restore(rows.frame.join(unwanted, "key", "anti"))

    def _find_unwanted(self, search: Search, cohorts: list[int]) -> DataFrame:
        """The ``key`` of each row to remove from these cohorts."""
        with self._hook("reject", gives_weights=False) as reject:

            def note(graph: NeighbourGraph) -> Block:
                return graph.stats(reject(*graph.surroundings))

            with search.row_stats(search.against_all(cohorts), self.getK(), note) as stats:
                warn_of_lost_classes(search.table, count_by_class(search.table, stats))
                return stats.to_frame("key")
