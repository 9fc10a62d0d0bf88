"""The shuffle of a neighbour search: rows go to their regions' tasks, which answer them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.engine.exchange import partitions_for, scatter
from spark_imbal.engine.frames import BLOB, Batches
from spark_imbal.engine.keys import take_cohorts
from spark_imbal.kernels.blocks import Block, by_value, join
from spark_imbal.kernels.neighbours.cells import Effort, inner_cells, sketch
from spark_imbal.kernels.neighbours.editing import Cell
from spark_imbal.kernels.neighbours.index import Index, TaggedPoints
from spark_imbal.kernels.neighbours.knn import nearest_others
from spark_imbal.kernels.neighbours.regions import Crossing, Pairs, Regions
from spark_imbal.neighbours.graph import NeighbourGraph, NeighbourJoin, RowReader

# The bits of a row's role in a task.
ASKS = 1
ANSWERS = 2


@dataclass(frozen=True)
class Plan:
    """How one join is searched."""

    join: NeighbourJoin
    read: RowReader
    effort: Effort | None
    """None for an exact search."""
    crossing: Crossing
    regions: Regions
    work: float
    """In units of what one partition should do."""

    @property
    def visits(self) -> int:
        """The most regions in which one query asks."""
        borders = self.regions.borders
        if borders is None or self.crossing != "queries":
            return 1
        return min(1 + borders.loans, len(borders))

    def roles(self, table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Which rows ask, and which answer."""
        cohorts = table["cohort"].to_numpy()
        asks = np.isin(cohorts, self.join.query_cohorts)
        if "times" in table.column_names:
            asks &= table["times"].to_numpy() > 0
        return asks, np.isin(cohorts, self.join.reference_cohorts)

    def deal(self, table: pa.Table) -> Pairs:
        """Pairs of a row and a task that needs it."""
        asks, answers = self.roles(table)
        if not self.regions.needs_outline:
            return self.regions.deal(None, table["key"].to_numpy(), asks, answers)
        points, keys, _ = self.read(table)
        pairs = self.regions.deal(sketch(points), keys, asks, answers)
        if self.regions.hubs is None:
            return pairs
        return self.regions.lend_to_all(pairs, answers & self.regions.hubs.holds(points, keys))


class Members:
    """Sorts rows by the joins that they take part in."""

    def __init__(self, joins: Sequence[NeighbourJoin]) -> None:
        self.joins_of = defaultdict(list)
        for index, each in enumerate(joins):
            for cohort in {*each.query_cohorts, *each.reference_cohorts}:
                self.joins_of[cohort].append(index)

    def __call__(self, chunk: pa.Table) -> Iterator[tuple[int, pa.Table, np.ndarray]]:
        """Each join's number, its rows, and their places in the chunk."""
        members = defaultdict(list)
        for cohort, rows in by_value(chunk["cohort"].to_numpy()):
            for index in self.joins_of.get(cohort, ()):
                members[index].append(rows)
        for index, parts in members.items():
            rows = np.sort(np.concatenate(parts))
            if len(rows) == len(chunk):
                yield index, chunk, rows
            else:
                yield index, chunk.take(rows), rows


class RegionRouter:
    """Sends the rows of several joins to their tasks, and answers them there. Tasks are numbered plan by plan."""

    def __init__(self, plans: list[Plan], k: int, farthest: bool = False) -> None:
        self.plans = plans
        self.k = k
        self.farthest = farthest
        self.first_tasks = np.cumsum([0] + [plan.regions.tasks for plan in plans])
        self.members = Members([plan.join for plan in plans])
        self.partitions = partitions_for(sum(plan.work for plan in plans), most=int(self.first_tasks[-1]))

    def select_involved(self, frame: DataFrame) -> DataFrame:
        """The rows that take part in any join."""
        return take_cohorts(frame, sorted(self.members.joins_of))

    def send(self, chunk: pa.Table) -> Block:
        """The pairs of a row and a task that ``scatter`` asks for. Only a query carries its row's other columns."""
        parts = []
        for index, table, places in self.members(chunk):
            plan = self.plans[index]
            row, task, asks, answers = plan.deal(table)
            role = np.where(asks, ASKS, 0) | np.where(answers, ANSWERS, 0)
            parts.append({"row": places[row], "task": self.first_tasks[index] + task, "role": role, "carries": asks})
        return join(parts)

    def _plan_of(self, task: int) -> tuple[Plan, int]:
        """The plan that a task belongs to, and the task's number within it."""
        index = np.searchsorted(self.first_tasks, task, side="right") - 1
        return self.plans[index], task - self.first_tasks[index]

    def cells(self, task: int, table: pa.Table, roles: np.ndarray) -> Iterator[tuple[Cell, np.ndarray]]:
        """A task's cells, each with its places in the table."""
        plan, number = self._plan_of(task)
        points, keys, cohorts = plan.read(table)
        copy, copies = plan.regions.copy_of(number)
        cells = inner_cells(points, keys, self.k, plan.effort, lends=plan.crossing != "nothing")
        for rows, owned in islice(cells, copy, None, copies):
            decided = owned & ((roles[rows] & ASKS) > 0)
            if decided.any():
                yield Cell(points[rows], keys[rows], cohorts[rows], plan.read.class_of[cohorts[rows]], decided), rows

    def answer(self, task: int, table: pa.Table, roles: np.ndarray) -> NeighbourGraph | None:
        """The neighbours of a task's queries, or None if it has none."""
        queries = np.flatnonzero(roles & ASKS)
        references = np.flatnonzero(roles & ANSWERS)
        if not len(queries):
            return None
        plan, _ = self._plan_of(task)
        points, keys, cohorts = plan.read(table)
        rows = TaggedPoints(points, keys, np.arange(len(keys)))
        asking = _take_without_copying(rows, queries)
        held = _take_without_copying(rows, references)
        if self.farthest:
            found, squares = nearest_others(asking.points, asking.keys, held.points, held.keys, self.k, farthest=True)
            neighbours = np.append(references, -1)[found]  # A missing row, -1, stays so.
        else:
            index = Index.of(held, self.k, plan.effort)
            best = index.search(asking, self.k, index.fit_effort(self.k, plan.effort))
            neighbours = best.tags
            squares = best.squares
        return NeighbourGraph(table, keys, cohorts, plan.read.class_of[cohorts], queries, neighbours, squares)


def _take_without_copying(rows: TaggedPoints, places: np.ndarray) -> TaggedPoints:
    """These rows, which are not copied if they are all the rows."""
    if len(places) == len(rows.keys):
        return rows
    return rows.take(places)


def route_rows(
    frame: DataFrame,
    router: RegionRouter,
    receive: Callable[[int, pa.Table, np.ndarray], Batches],
    schema: T.StructType | str = BLOB,
    cargo: Sequence[str] = (),
) -> DataFrame:
    """Shuffle the rows to their tasks, each of which ``receive`` gets with its rows and their roles."""
    return scatter(router.select_involved(frame), router.send, router.partitions, receive, schema, cargo)


def answer_queries(
    frame: DataFrame,
    router: RegionRouter,
    work: Callable[[NeighbourGraph], Batches],
    schema: T.StructType | str = BLOB,
    cargo: Sequence[str] = (),
) -> DataFrame:
    """Search, and give what ``work`` makes of each task's answer."""

    def receive(task: int, table: pa.Table, roles: np.ndarray) -> Batches:
        graph = router.answer(task, table, roles)
        if graph is None:
            return []
        return work(graph)

    return route_rows(frame, router, receive, schema, cargo)
