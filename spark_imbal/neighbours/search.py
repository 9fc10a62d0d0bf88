"""One neighbour search, for any query rows against any reference rows. Callers never know whether it was exact."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.blocks import RowStats, held_stats, streamed
from spark_imbal.engine.exchange import exchange_rows, partitions_for
from spark_imbal.engine.frames import BLOB, Batches, among, blob, by_cohort
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.naming import picked
from spark_imbal.kernels.blocks import Block, LocalBlocks, by_value, take
from spark_imbal.kernels.neighbours import cells
from spark_imbal.kernels.neighbours.closest import Probe
from spark_imbal.kernels.neighbours.editing import Cell
from spark_imbal.kernels.random.hashing import POSITIONS
from spark_imbal.neighbours.routing import NeighbourGraph, NeighbourJoin, Plan, Router
from spark_imbal.neighbours.sample import RowMeasure, Sample

CELL_SIZE = 4_000
CellWork = Callable[[Cell, pa.Table], Batches]


class Search:
    def __init__(self, rows: Keyed, standardise: bool, mode: str, cell_size: int) -> None:
        self.rows, self.table, self.mode, self.cell_size = rows, rows.table, mode, cell_size
        self._cell_sizes = cells.CellSizes(cell_size, LIMITS.cells, LIMITS.nesting_factor)
        self._width = max(self.table.features.stored, 8)
        self.sample = Sample(rows, standardise)
        self.space, self._rows_in, self._weights = self.sample.space, self.table.sizes, self.sample.weights

    def keep_apart(self, set_of: RowMeasure, diameter: float) -> None:
        """From now on, look for neighbours within numbered sets of rows. ``diameter`` is about the longest distance."""
        self.space = replace(self.space, apart=lambda rows: set_of(rows) * 4.0 * diameter)

    def thinned(self, frame: DataFrame, shares: np.ndarray, kept: str) -> DataFrame:
        """A random share of each cohort, and the rows that meet an SQL condition. Later searches plan for so many."""
        self._rows_in, self._weights = self.table.sizes * shares, self.sample.weights * shares[self.sample.cohorts]
        bounds = by_cohort((shares * POSITIONS).tolist())
        return frame.where(f"{kept} or shiftrightunsigned(xxhash64(key, -2L), 11) < {bounds}")

    def against_all(self, cohorts: Iterable[int]) -> list[NeighbourJoin]:
        """These cohorts' rows against every row of their stratum."""
        strata, wanted = self.table.stratum_of, set(map(int, cohorts))
        members = (together.tolist() for _, together in by_value(strata))
        return [
            NeighbourJoin(asking, all_)
            for all_ in members
            if (asking := [cohort for cohort in all_ if cohort in wanted])
        ]

    def row_stats(
        self,
        joins: list[NeighbourJoin],
        k: int,
        note: Callable[[NeighbourGraph], Block],
        frame: DataFrame | None = None,
        farthest: bool = False,
        notes_per_row: int = 1,
    ) -> AbstractContextManager[RowStats]:
        """Search, and keep the few numbers that ``note`` takes from each answer."""
        narrow = picked(frame or self.rows.frame, self.table.features.columns, "cohort", "key")
        if frame is None and not farthest and self._has_few_queries(joins, k):
            return nullcontext(RowStats(LocalBlocks([note(self._streamed(narrow, joins[0], k))]), narrow.sparkSession))
        notes, partitions = self.run(narrow, joins, k, lambda graph: [blob(note(graph))], BLOB, farthest)
        queries = sum(int(self.table.sizes[join.query_cohorts].sum()) for join in joins)
        return held_stats(notes, notes_per_row * queries, partitions)

    def _has_few_queries(self, joins: list[NeighbourJoin], k: int) -> bool:
        """Whether they are far fewer than the references, and the sample on the driver already holds them all."""
        if len(joins) != 1:
            return False
        queries, references = self._sizes(joins[0])
        in_sample = np.isin(self.sample.cohorts, joins[0].query_cohorts).sum()
        return in_sample == queries <= min(LIMITS.streamed_neighbours / k, references / LIMITS.streamed_ratio)

    def _streamed(self, frame: DataFrame, join: NeighbourJoin, k: int) -> NeighbourGraph:
        """Every partition answers every query, so the table is not shuffled."""
        space, class_of, penalty_class = self.space, self.table.class_of, self._smallest_class(join)

        def read(rows: pa.Table) -> Block:
            cohorts = rows["cohort"].to_numpy()
            points = space.points(rows, class_of[cohorts], penalty_class)
            return {"references": points, "keys": rows["key"].to_numpy(), "cohorts": cohorts}

        asking = self.sample.table.filter(np.isin(self.sample.cohorts, join.query_cohorts))
        (points, keys, cohorts), (queries, references) = read(asking).values(), self._sizes(join)
        centres, answers = None, self._weights * np.isin(self.sample.cohorts, join.reference_cohorts)
        if not self._is_exact(join, k):
            order = cells.fair_order(self.sample.keys, answers)[: np.count_nonzero(answers)]
            outline = cells.sketch(read(self.sample.table.take(order))["references"])
            centres = cells.find_centres(outline, min(int(references // self.cell_size), LIMITS.streamed_cells), k + 1)
        log.info("Searching for neighbours %s", "exactly" if centres is None else "within cells")
        probe = Probe(points, keys, k, centres)
        work = max(
            queries * references * probe.share / LIMITS.pairs_in_task,
            references * self._width / LIMITS.search_values_in_task,
        )
        blocks = streamed(
            frame.where(among("cohort", join.reference_cohorts)), read, partitions_for(max(work, LIMITS.fewest_streams))
        )
        state_bytes = k * (2 * keys.nbytes + cohorts.nbytes)  # A distance, a key and a cohort for each neighbour.
        best = blocks.total(lambda block: probe.closest(**block), state_bytes)
        places = np.where(np.isfinite(best.squares), len(keys) + np.arange(best.keys.size).reshape(-1, k), -1)
        all_keys, all_cohorts = np.append(keys, best.keys), np.append(cohorts, best.cohorts)
        answer = np.arange(len(keys)), places, np.sqrt(best.squares)
        return NeighbourGraph(asking, all_keys, all_cohorts, class_of[all_cohorts], *answer)

    def _sizes(self, join: NeighbourJoin) -> tuple[float, float]:
        return float(self._rows_in[join.query_cohorts].sum()), float(self._rows_in[join.reference_cohorts].sum())

    def _smallest_class(self, join: NeighbourJoin) -> int:
        return int(self.table.class_of[min(join.query_cohorts, key=lambda cohort: self.table.sizes[cohort])])

    def run(
        self,
        frame: DataFrame,
        joins: list[NeighbourJoin],
        k: int,
        work: Callable[[NeighbourGraph], Iterable[pa.RecordBatch]],
        schema: T.StructType | str,
        farthest: bool = False,
    ) -> tuple[DataFrame, int]:
        """``work`` on every answer, and its number of partitions. A row whose ``times`` is 0 does not ask."""
        router = Router(self.space, self.table.class_of, [self._plan(join, k, farthest) for join in joins], k, farthest)

        def receive(task: int, payloads: list[pa.Table]) -> Batches:
            graph = router.answer(task, payloads)
            return work(graph) if graph else []

        return self._routed(frame, router, receive, schema)

    def verdicts(self, judge: Callable[[Cell], np.ndarray], k: int) -> AbstractContextManager[RowStats]:
        """Show ``judge`` every cell of every stratum. Keep each row's ``verdict`` from its own cell, unless it is 0."""

        def note(cell: Cell, _: pa.Table) -> Batches:
            block = {"cohort": cell.cohorts, "key": cell.keys, "verdict": judge(cell)}
            return [blob(take(block, cell.owned & (block["verdict"] != 0)))]

        narrow = picked(self.rows.frame, self.table.features.columns, "cohort", "key")
        notes, partitions = self._in_cells(narrow, self.against_all(range(len(self.table.sizes))), k, note, BLOB, True)
        return held_stats(notes, self.table.rows, partitions)

    def in_cells_of_cohorts(
        self, frame: DataFrame, cohorts: Iterable[int], work: CellWork, schema: T.StructType
    ) -> DataFrame:
        """``work`` on cells that divide each of these cohorts, so that a row is in just one."""
        joins = [NeighbourJoin([int(cohort)], [int(cohort)]) for cohort in cohorts]
        return self._in_cells(frame, joins, 1, work, schema, lends=False)[0]

    def _in_cells(
        self,
        frame: DataFrame,
        joins: list[NeighbourJoin],
        k: int,
        work: CellWork,
        schema: T.StructType | str,
        lends: bool,
    ) -> tuple[DataFrame, int]:
        plans = [self._plan(join, k, farthest=False) for join in joins]
        for plan in plans:  # A cell's rows are decided together, so no two tasks can share them.
            plan.region.copies, plan.region.lends = np.ones_like(plan.region.copies), lends
        router = Router(self.space, self.table.class_of, plans, k, farthest=False)

        def receive(task: int, payloads: list[pa.Table]) -> Batches:
            return (batch for cell in router.cells(task, payloads) for batch in work(*cell))

        return self._routed(frame, router, receive, schema)

    def _routed(
        self,
        frame: DataFrame,
        router: Router,
        receive: Callable[[int, list[pa.Table]], Batches],
        schema: T.StructType | str,
    ) -> tuple[DataFrame, int]:
        plans, joins = router.plans, [plan.join for plan in router.plans]
        approximate = sum(plan.cell_sizes is not None or plan.region.outermost is not None for plan in plans)
        log.info("Searching for neighbours %s", "within cells" if approximate else "exactly")
        involved = {cohort for join in joins for cohort in (*join.query_cohorts, *join.reference_cohorts)}
        if len(involved) < len(self.table.sizes):
            frame = frame.where(among("cohort", sorted(involved)))
        partitions = partitions_for(sum(plan.work for plan in plans), most=int(router.first_tasks[-1]))
        return exchange_rows(frame, router.send, partitions, receive, schema), partitions

    def _is_exact(self, join: NeighbourJoin, k: int) -> bool:
        queries, references = self._sizes(join)
        fits = references * self._width <= LIMITS.exact_search_values
        if self.mode == "exact" and not fits:
            raise ImbalError(
                f"An exact search among {references:,.0f} rows of {self._width:,} values passes the limit of"
                f" {LIMITS.exact_search_values:,} values in one task. Set knn='approximate' or 'auto'."
            )
        cheap = fits and (queries * references <= LIMITS.cheap_pairs or references <= LIMITS.cheap_references)
        return self.mode == "exact" or references <= max(self.cell_size, 2 * k + 2) or self.mode == "auto" and cheap

    def _plan(self, join: NeighbourJoin, k: int, farthest: bool) -> Plan:
        (queries, references), width, exact = self._sizes(join), self._width, self._is_exact(join, k)
        searched = references if exact else min(references, 2 * self.cell_size)
        held = queries + references * (1 if exact else 2)
        work = max(
            queries * searched / LIMITS.pairs_in_task,
            held * width / LIMITS.search_values_in_task,
            join.yields * width / LIMITS.new_values_in_task,
        )
        # Every copy of a region holds all its references, so copies that only share queries must repay that.
        repaid = queries * searched / (LIMITS.pairs_for_copy * references) + 1
        copies = max(queries * width / LIMITS.search_values_in_task, min(work, repaid))
        copies = max(copies, join.yields * width / LIMITS.new_values_in_task)
        share = queries / partitions_for(copies)
        smallest = self._smallest_class(join)
        if exact:
            return Plan(join, cells.whole_region(queries, share), smallest, None, min(work, copies))
        return Plan(join, self._cells(join, k, smallest, share, farthest), smallest, self._cell_sizes, work)

    def _cells(self, join: NeighbourJoin, k: int, penalty_class: int, share: float, farthest: bool) -> cells.Region:
        sides = [np.isin(self.sample.cohorts, cohorts) for cohorts in (join.query_cohorts, join.reference_cohorts)]
        totals = self._sizes(join)
        rows_in_task = max(4 * LIMITS.search_values_in_task / self._width, 4 * self.cell_size, 8 * (k + 1))
        if sides[1].sum() < 2 * (k + 1):
            region = cells.whole_region(totals[0], share)
            region.splits = cells.tasks_for(totals[1], rows_in_task)
            return region
        used = np.flatnonzero(sides[0] | sides[1])
        sample, classes = self.sample.table.take(used), self.table.class_of[self.sample.cohorts[used]]
        outline, keys = cells.sketch(self.space.points(sample, classes, penalty_class)), sample["key"].to_numpy()
        asks, answers = (self._weights[used] * side[used] for side in sides)
        if farthest:
            return cells.outermost_region(outline, keys, answers, max(self.cell_size, k), totals[0], share)
        return cells.cell_region(outline, keys, asks, answers, k, self._cell_sizes, rows_in_task, share)
