"""How a search is spread over tasks: whether it is exact, which rows cross borders, and how many regions there are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.exchange import partitions_for
from spark_imbal.engine.table import LEAST_ROW_VALUES, Table
from spark_imbal.kernels.neighbours.cells import BEST_IN_TASK, HELD_RECALL, SKETCH_WIDTH, Effort, sketch
from spark_imbal.kernels.neighbours.reach import Forecast
from spark_imbal.kernels.neighbours.regions import Crossing, Outermost, Regions, tasks_for
from spark_imbal.kernels.neighbours.space import Space
from spark_imbal.neighbours.graph import NeighbourJoin, RowReader
from spark_imbal.neighbours.placing import Demand, place_regions
from spark_imbal.neighbours.routing import Plan
from spark_imbal.neighbours.sample import DriverSample

_CELLS_VISITED = 5
"""By a typical query, for estimates of work."""
_GROWTH_STARTS = 10
"""References that would fill more tasks than this get more effort and more room, for each tenfold of rows."""
_EFFORT_FOR_TENFOLD = 0.5
_ROOM_FOR_TENFOLD = 1 / 6
_MOST_TENFOLDS = 3


def streams_for(values: float) -> int:
    """Tasks for a pass that meets references where they lie. Each returns an answer for every query, so few."""
    return partitions_for(max(values / (4 * LIMITS.search_values_in_task), LIMITS.fewest_streams))


def _grow_with_table(effort: Effort, room: float, references: float) -> tuple[Effort, float]:
    """The effort and the room of regions that borrow. The more regions there are, the more lie next to each row.

    Effort alone soon stops paying, since regions must shrink to make room for what they borrow. The numbers come from
    ``benchmarks/billion.py``.
    """
    tenfolds = float(np.clip(np.log10(references / room / _GROWTH_STARTS), 0, _MOST_TENFOLDS))
    level = effort.level * (1 + _EFFORT_FOR_TENFOLD * tenfolds)
    return replace(effort, level=level), room * (1 + _ROOM_FOR_TENFOLD * tenfolds)


def _expect(plan: Plan, forecast: Forecast | None) -> Plan:
    """The plan, whose tasks know what its borders lose, so that they can make up for it."""
    if not forecast or not plan.effort or not plan.regions.borders:
        return plan
    return replace(plan, effort=replace(plan.effort, arriving=forecast.estimate_reach(plan.regions.borders)))


@dataclass(frozen=True)
class _Load:
    """What a search costs, in tasks."""

    query_width: float
    """The values of a query, with the columns that it carries."""
    holding: float
    """The tasks that can hold the queries."""
    needed: float
    """The tasks that can also share out the rows that are made from them."""
    work: float
    """The tasks that can also hold the references and compare the pairs."""
    tasks: int
    """The tasks that are worth starting, if each must get all the references."""


@dataclass(frozen=True)
class Planner:
    """Plans the searches of one table. ``mode`` is the setting knn."""

    table: Table
    sample: DriverSample
    space: Space
    mode: str
    effort: Effort
    shares: np.ndarray
    """Of each cohort, the share of its rows that is searched."""
    slots: float = np.inf
    """The most tasks that run at once. It may change how work is shared out, but never a neighbour."""

    @property
    def width(self) -> int:
        """The values that a row's features cost to hold."""
        return max(self.table.features.stored, LEAST_ROW_VALUES)

    def sizes(self, join: NeighbourJoin) -> tuple[float, float]:
        """The numbers of queries and of references."""
        rows = self.table.sizes * self.shares
        return min(float(rows[join.query_cohorts].sum()), join.most_queries), float(rows[join.reference_cohorts].sum())

    def reader(self, join: NeighbourJoin) -> RowReader:
        """A reader in which a mismatch of categories costs what it does in the smallest class that asks."""
        smallest = min(join.query_cohorts, key=lambda cohort: self.table.sizes[cohort])
        return RowReader(self.space, self.table.class_of, int(self.table.class_of[smallest]))

    def effort_for(self, join: NeighbourJoin, k: int) -> Effort | None:
        """The effort of an approximate search, or None where the search is to be exact."""
        queries, references = self.sizes(join)
        fits = references * self.width <= LIMITS.exact_search_values
        if self.mode == "exact" and not fits:
            raise ImbalError(
                f"An exact search among {references:,.0f} rows of {self.width:,} values passes the limit of"
                f" {LIMITS.exact_search_values:,} values in one task. Set knn='approximate' or 'auto'.",
                setting="knn",
                value="approximate",
            )
        cheap = fits and (queries * references <= LIMITS.cheap_pairs or references <= LIMITS.cheap_references)
        is_small = references <= max(self.effort.cell_rows, 2 * k + 2)
        if self.mode == "exact" or is_small or (self.mode == "auto" and cheap):
            return None
        return self.effort

    def plans(
        self,
        frame: DataFrame,
        joins: Sequence[NeighbourJoin],
        k: int,
        crossing: Crossing,
        farthest: bool = False,
        by_cell: bool = False,
    ) -> list[Plan]:
        """A plan for each join. With ``by_cell``, a cell's rows are decided together, so no two tasks share them."""
        drafts = [self.draft(join, k, crossing, farthest, by_cell) for join in joins]
        plans = self._place(frame, drafts, k)
        forecasts = [self._forecast(plan, k) for plan in plans]
        plans = list(map(_expect, plans, forecasts))
        # What the sizes alone suggest is cheapest, and does for most tables. The others are planned again.
        drafts = [self._redraft(plan, forecast, k, by_cell) for plan, forecast in zip(plans, forecasts)]
        for index, plan in enumerate(self._place(frame, drafts, k)):
            if isinstance(drafts[index], Demand):
                plan = replace(_expect(plan, forecasts[index]), work=plan.regions.tasks)
                log.info("To find their neighbours, rows visit %d of %d regions", plan.visits, len(plan.regions.copies))
            plans[index] = replace(plan, regions=replace(plan.regions, shares_cells=by_cell))
        return plans

    def _place(self, frame: DataFrame, drafts: Sequence[Plan | Demand], k: int) -> list[Plan]:
        """The drafts as plans, with the regions that any of them demand."""
        demands = [draft for draft in drafts if isinstance(draft, Demand)]
        placed = iter(place_regions(frame, self.sample, demands, k, self.shares) if demands else [])
        return [replace(draft.plan, regions=next(placed)) if isinstance(draft, Demand) else draft for draft in drafts]

    def _forecast(self, plan: Plan, k: int) -> Forecast | None:
        """Where the true neighbours lie, if the plan has borders that could part them. This takes no pass."""
        if plan.regions.borders is None or plan.crossing == "nothing":
            return None
        if plan.regions.hubs:  # Where they lie says nothing of the neighbours of texts.
            return None
        rows, order = self.sample.of(plan.join.query_cohorts)
        queries = plan.read(rows.take(order[: LIMITS.forecast_queries]))
        rows, order = self.sample.of(plan.join.reference_cohorts)
        references = plan.read(rows.take(order[: LIMITS.sample_rows]))
        return Forecast.of(queries, references, min(len(references.keys) / self.sizes(plan.join)[1], 1), k)

    def _redraft(self, plan: Plan, forecast: Forecast | None, k: int, by_cell: bool) -> Plan | Demand:
        """The plan if it holds its recall, and otherwise a costlier one that does, as far as there is one."""
        effort = plan.effort
        if not effort or not effort.adapts or effort.arriving * BEST_IN_TASK >= HELD_RECALL:
            return plan
        effort = self.effort
        load = self._estimate_load(plan.join, effort)
        if self.sizes(plan.join)[1] <= self._count_room(effort, k):  # The regions only saved copies of the references.
            return replace(plan, effort=effort, regions=Regions(tasks_for(load.tasks, 1)), work=load.tasks)
        if by_cell:  # A cell's rows are decided together, so they cannot visit others.
            return plan
        # No rows are made during the visits.
        load = self._estimate_load(replace(plan.join, yields=0), effort)
        demand = self._ask_for_regions(replace(plan, crossing="queries"), effort, load, k)
        return replace(demand, forecast=forecast) if demand else plan

    def draft(
        self, join: NeighbourJoin, k: int, crossing: Crossing, farthest: bool = False, by_cell: bool = False
    ) -> Plan | Demand:
        """A plan with one region, or else what the search needs of several."""
        effort = self.effort_for(join, k)
        load = self._estimate_load(join, effort)
        tasks = load.tasks
        if by_cell and effort is None:
            tasks = 1  # An exact search has one cell.
        plan = Plan(join, self.reader(join), effort, crossing, Regions(tasks_for(tasks, 1)), min(load.work, tasks))
        if effort is None:
            return plan
        if farthest:
            return replace(plan, regions=replace(plan.regions, outermost=self._find_outermost(plan, k)))
        if demand := self._ask_for_regions(plan, effort, load, k):
            return demand
        # Every copy builds the same index, which is wasted on copies that would only wait for one another.
        tasks = int(min(tasks, max(self.slots, partitions_for(load.holding))))
        return replace(plan, regions=Regions(tasks_for(tasks, 1)), work=min(load.work, tasks))

    def _estimate_load(self, join: NeighbourJoin, effort: Effort | None) -> _Load:
        queries, references = self.sizes(join)
        compared = references
        if effort:
            compared = min(references, _CELLS_VISITED * effort.level * effort.cell_rows)
        cargo_bytes = self.sample.cargo_bytes[self.table.class_of[join.query_cohorts]].max()
        query_width = self.width + cargo_bytes / 8
        holding = queries * query_width / LIMITS.search_values_in_task
        needed = max(holding, join.yields * query_width / LIMITS.new_values_in_task)
        pairs = queries * compared
        work = max(needed, pairs / LIMITS.pairs_in_task, references * self.width / LIMITS.search_values_in_task)
        # Every copy of a region holds all its references, so copies that only share queries must repay that.
        repaid = pairs / (LIMITS.pairs_for_copy * references)
        return _Load(query_width, holding, needed, work, partitions_for(max(needed, min(work, repaid))))

    def count_fetching_tasks(self, join: NeighbourJoin, k: int) -> float:
        """The tasks that hold the queries, the rows that are made from them, and a copy of each one's neighbours."""
        queries, _ = self.sizes(join)
        return self._estimate_load(join, None).needed + k * queries * self.width / (2 * LIMITS.search_values_in_task)

    def _count_room(self, effort: Effort, k: int) -> float:
        """A task's references. However wide the rows, it has room for a few cells, and for many times k."""
        return max(2 * LIMITS.search_values_in_task / self.width, 4 * effort.cell_rows, 32 * (k + 1))

    def _ask_for_regions(self, plan: Plan, effort: Effort, load: _Load, k: int) -> Demand | None:
        """None where one region will do."""
        queries, references = self.sizes(plan.join)
        room = self._count_room(effort, k)
        if references <= room and load.tasks <= LIMITS.copies_of_references:
            return None
        if plan.crossing == "references":
            effort, room = _grow_with_table(effort, room, references)
        # A region that borrows has room for several times its own rows. Others need only a margin for error.
        headroom = 1 + effort.loans if plan.crossing == "references" else 3
        smallest_region = max(effort.cell_rows, 4 * (k + 1))
        most = min(references / smallest_region, LIMITS.centre_values / min(self.width, SKETCH_WIDTH))
        regions = int(min(max(references * headroom / room, load.needed), most))
        if regions < 2:
            return None

        work = max(load.tasks, regions)
        visits = 1 + effort.loans if plan.crossing == "queries" else 1
        # Up to twice a fair share of the queries, if they fit in half of the room.
        queries_in_task = max(min(2 * visits * queries / work, room / 2 * self.width / load.query_width), 1)
        # The sample cannot tell which rows of the query cohorts will ask, so it is measured against them all.
        candidates = float((self.table.sizes * self.shares)[plan.join.query_cohorts].sum())
        candidates_in_task = queries_in_task * candidates / queries
        return Demand(replace(plan, work=work), effort, regions, references, candidates, room, candidates_in_task)

    def _find_outermost(self, plan: Plan, k: int) -> Outermost | None:
        """The references among which the farthest are sought, or None for all, where the sample has too few."""
        rows, _ = self.sample.of(plan.join.reference_cohorts)
        if len(rows) < 2 * (k + 1):
            return None
        points, keys, cohorts = plan.read(rows)
        wanted = max(self.effort.cell_rows * self.effort.level, k)
        return Outermost.of(sketch(points), keys, 1 / self.sample.rates[cohorts], wanted)
