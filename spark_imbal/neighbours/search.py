"""One neighbour search, for any query rows against any reference rows. Callers never know whether it was exact."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.errors import log
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.blocks import RowStats, hold_stats
from spark_imbal.engine.cores import count_slots
from spark_imbal.engine.frames import Batches, to_blob
from spark_imbal.engine.keys import Keyed, is_in_share
from spark_imbal.engine.naming import pick_columns
from spark_imbal.engine.queries import put_column, read_column
from spark_imbal.kernels.blocks import Block, LocalBlocks, by_value, take
from spark_imbal.kernels.neighbours.cells import Effort
from spark_imbal.kernels.neighbours.editing import Cell
from spark_imbal.kernels.neighbours.regions import Crossing
from spark_imbal.neighbours import unshuffled
from spark_imbal.neighbours.graph import NeighbourGraph, NeighbourJoin
from spark_imbal.neighbours.planning import Planner
from spark_imbal.neighbours.recall import check_routed, get_asked_recall, warn_of_shapeless
from spark_imbal.neighbours.routing import RegionRouter, answer_queries, route_rows
from spark_imbal.neighbours.sample import DriverSample, RowMeasure
from spark_imbal.neighbours.visiting import has_visits, visit_and_fetch, visit_and_merge

CELL_SIZE = 4_000
_THINNING_SALT = -2
Note = Callable[[NeighbourGraph], Block]


class Search:
    """``cargo`` names the columns, other than features, that will travel with the queries."""

    def __init__(self, rows: Keyed, standardise: bool, mode: str, effort: Effort, cargo: Sequence[str] = ()) -> None:
        self.rows = rows
        self.table = rows.table
        self.cargo = cargo
        self.sample = DriverSample(rows, standardise, cargo)
        shares = np.ones(len(self.table.sizes))
        slots = count_slots(rows.frame.sparkSession)
        self._planner = Planner(self.table, self.sample, self.sample.space, mode, effort, shares, slots)

    def keep_apart(self, set_of: RowMeasure, diameter: float) -> None:
        """From now on, look for neighbours within numbered sets of rows. ``diameter`` is about the longest distance."""
        # Sets lie several diameters apart along one more axis, so that no row of another set can be nearer.
        space = replace(self.sample.space, apart=lambda rows: set_of(rows) * 4.0 * diameter)
        self._planner = replace(self._planner, space=space)

    def against_all(self, cohorts: Iterable[int]) -> list[NeighbourJoin]:
        """These cohorts' rows against every row of their stratum."""
        wanted = set(map(int, cohorts))
        joins = []
        for _, members in by_value(self.table.stratum_of):
            asking = [cohort for cohort in members.tolist() if cohort in wanted]
            if asking:
                joins.append(NeighbourJoin(asking, members.tolist()))
        return joins

    def row_stats(
        self,
        joins: list[NeighbourJoin],
        k: int,
        note: Note,
        asking: DataFrame | None = None,
        farthest: bool = False,
        notes_per_row: int = 1,
    ) -> AbstractContextManager[RowStats]:
        """Search, and keep the few numbers that ``note`` takes from each answer. ``asking`` limits it to some keys."""
        planner = self._planner
        frame = self._select_features()
        queries, references = np.sum([planner.sizes(join) for join in joins], axis=0)
        most_notes = notes_per_row * int(queries)
        is_single = len(joins) == 1 and not farthest
        if is_single and unshuffled.has_few_queries(planner, joins[0], k):
            self._log(joins, k)
            graph = unshuffled.stream_references(planner, frame, asking, joins[0], k)
            return nullcontext(RowStats(LocalBlocks([note(graph)]), frame))
        if is_single and unshuffled.has_few_references(planner, joins[0]):
            self._log(joins, k)
            return hold_stats(unshuffled.broadcast_notes(planner, frame, asking, joins[0], k, note), most_notes, 0)

        if asking is not None:
            frame = frame.join(put_column(asking.distinct(), "times", 1), "key", "left").fillna({"times": 0})
        # Whichever side is fewer crosses the borders, so that most of the table is shuffled once.
        crossing: Crossing = "references"
        if not farthest and LIMITS.few_ratio * queries <= references:
            crossing = "queries"
        router = self._plan_routes(joins, k, crossing, farthest)

        def take_notes(graph: NeighbourGraph) -> Batches:
            return [to_blob(note(graph))]

        if has_visits(router):
            notes, partitions = visit_and_merge(planner, frame, router, take_notes)
            return hold_stats(notes, most_notes, partitions)
        return hold_stats(answer_queries(frame, router, take_notes), most_notes, router.partitions)

    def run(
        self,
        frame: DataFrame,
        joins: list[NeighbourJoin],
        k: int,
        work: Callable[[NeighbourGraph], Iterable[pa.RecordBatch]],
        schema: T.StructType | str,
    ) -> DataFrame:
        """``work`` on every answer, beside the neighbours' rows. A row whose ``times`` is 0 does not ask."""
        router = self._plan_routes(joins, k, "references")
        frame = self.table.compact(frame)
        if has_visits(router):
            return visit_and_fetch(self._planner, frame, router, work, schema, self.cargo)
        return answer_queries(frame, router, work, schema, self.cargo)

    def verdicts(self, judge: Callable[[Cell], np.ndarray], k: int) -> AbstractContextManager[RowStats]:
        """Show ``judge`` every cell of every stratum. Keep each row's ``verdict`` from its own cell, unless it is 0."""
        router = self._plan_routes(self.against_all(range(len(self.table.sizes))), k, "references", by_cell=True)

        def receive(task: int, table: pa.Table, roles: np.ndarray) -> Batches:
            for cell, _ in router.cells(task, table, roles):
                block = {"cohort": cell.cohorts, "key": cell.keys, "verdict": judge(cell)}
                yield to_blob(take(block, cell.owned & (block["verdict"] != 0)))

        return hold_stats(route_rows(self._select_features(), router, receive), self.table.rows, router.partitions)

    def in_cells_of_cohorts(
        self,
        frame: DataFrame,
        shares: np.ndarray,
        kept: str,
        work: Callable[[Cell, pa.Table], Batches],
        schema: T.StructType,
    ) -> DataFrame:
        """``work`` on cells that divide a random share of each cohort, and its rows whose column ``kept`` is 1."""
        joins = [NeighbourJoin([cohort], [cohort]) for cohort in np.flatnonzero(shares).tolist()]
        is_wanted = (read_column(frame, kept) == 1) | is_in_share(frame, shares, _THINNING_SALT)
        frame = self.table.compact(frame.where(is_wanted))
        self._log(joins, 1)
        planner = replace(self._planner, shares=shares)
        router = RegionRouter(planner.plans(frame, joins, 1, "nothing", by_cell=True), 1)

        def receive(task: int, table: pa.Table, roles: np.ndarray) -> Batches:
            for cell, rows in router.cells(task, table, roles):
                yield from work(cell, table.take(rows))

        return route_rows(frame, router, receive, schema)

    def _select_features(self) -> DataFrame:
        return self.table.compact(pick_columns(self.rows.frame, [*self.table.features.columns, "cohort", "key"]))

    def _log(self, joins: list[NeighbourJoin], k: int) -> None:
        is_exact = not any(self._planner.effort_for(join, k) for join in joins)
        log.info("Searching for neighbours %s", "exactly" if is_exact else "within cells")

    def _plan_routes(
        self,
        joins: list[NeighbourJoin],
        k: int,
        crossing: Crossing,
        farthest: bool = False,
        by_cell: bool = False,
    ) -> RegionRouter:
        self._log(joins, k)
        frame = self.rows.frame
        router = RegionRouter(self._planner.plans(frame, joins, k, crossing, farthest, by_cell), k, farthest)
        recall = get_asked_recall()
        if recall and not farthest and any(plan.effort for plan in router.plans):
            check_routed(recall, frame, self.sample, router)
        else:
            for plan in router.plans:
                warn_of_shapeless(plan)
        return router
