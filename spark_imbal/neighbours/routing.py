"""The part of a neighbour search that runs on the executors: rows go to their cells' tasks, which answer them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spark_imbal.kernels import arrays
from spark_imbal.kernels.blocks import Block, by_value
from spark_imbal.kernels.neighbours import cells
from spark_imbal.kernels.neighbours.editing import Cell
from spark_imbal.kernels.neighbours.knn import Points, nearest_others
from spark_imbal.kernels.neighbours.space import Space


@dataclass(frozen=True)
class NeighbourJoin:
    """A nearest-neighbour join: rows of the query cohorts look for neighbours among rows of the reference cohorts."""

    query_cohorts: Sequence[int]
    reference_cohorts: Sequence[int]
    yields: int = 0
    """The rows that will be made from the answer, which decides how widely the work is spread."""


@dataclass(frozen=True)
class NeighbourGraph:
    """One task's answer. ``queries`` and ``neighbours`` are places in ``keys``, nearest first; -1 is no row."""

    table: pa.Table
    """The rows at those places. A search for row statistics may hold only the queries."""
    keys: np.ndarray
    cohorts: np.ndarray
    classes: np.ndarray
    queries: np.ndarray
    neighbours: np.ndarray
    distances: np.ndarray

    @property
    def rivals(self) -> np.ndarray:
        """Which neighbours belong to another class than the query."""
        return (self.classes[self.neighbours] != self.classes[self.queries, None]) & (self.neighbours >= 0)

    @property
    def surroundings(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What a sampler's hook sees. A missing neighbour has the query's own class, so that it is no rival."""
        own = self.classes[self.queries]
        return own, np.where(self.neighbours >= 0, self.classes[self.neighbours], own[:, None]), self.distances

    def stats(self, where: np.ndarray | slice = slice(None), **values: np.ndarray) -> Block:
        block = {"cohort": self.cohorts[self.queries], "key": self.keys[self.queries], **values}
        return {name: column[where] for name, column in block.items()}


@dataclass(frozen=True)
class Plan:
    join: NeighbourJoin
    region: cells.Region
    penalty_class: int
    cell_sizes: cells.CellSizes | None
    """None for an exact search."""
    work: float


class Router:
    def __init__(self, space: Space, class_of: np.ndarray, plans: list[Plan], k: int, farthest: bool) -> None:
        self.space, self.class_of, self.plans, self.k, self.farthest = space, class_of, plans, k, farthest
        self.first_tasks = np.cumsum([0] + [plan.region.tasks for plan in plans])
        self.plans_of = defaultdict(list)
        for index, plan in enumerate(plans):
            for cohort in {*plan.join.query_cohorts, *plan.join.reference_cohorts}:
                self.plans_of[cohort].append(index)

    def _points(self, table: pa.Table, plan: Plan) -> Points:
        return self.space.points(table, self.class_of[table["cohort"].to_numpy()], plan.penalty_class)

    def send(self, chunk: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        members = defaultdict(list)
        for cohort, rows in by_value(chunk["cohort"].to_numpy()):
            for index in self.plans_of[cohort]:
                members[index].append(rows)
        for index, parts in members.items():
            plan, rows = self.plans[index], np.concatenate(parts)
            table = chunk if len(rows) == len(chunk) else chunk.take(rows)
            cohorts = table["cohort"].to_numpy()
            asks, answers = np.isin(cohorts, plan.join.query_cohorts), np.isin(cohorts, plan.join.reference_cohorts)
            if "times" in table.column_names:
                asks &= table["times"].to_numpy() > 0
            outline = cells.sketch(self._points(table, plan)) if plan.region.needs_outline else None
            row, task, asked = plan.region.deal(outline, table["key"].to_numpy(), asks, answers)
            for number, pairs in by_value(task):
                payload = table.take(row[pairs]).append_column("asks", pa.array(asked[pairs]))
                yield int(self.first_tasks[index]) + number, payload

    def _received(self, task: int, payloads: list[pa.Table]) -> tuple[Plan, pa.Table]:
        plan = self.plans[np.searchsorted(self.first_tasks, task, side="right") - 1]
        # In key order, so that tied distances go to the same row whatever order the payloads came in.
        table = pa.concat_tables(payloads).sort_by("key").combine_chunks()
        payloads.clear()
        return plan, table

    def cells(self, task: int, payloads: list[pa.Table]) -> Iterator[tuple[Cell, pa.Table]]:
        """A task's cells, each with its rows."""
        plan, table = self._received(task, payloads)
        keys, cohorts, points = table["key"].to_numpy(), table["cohort"].to_numpy(), self._points(table, plan)
        asks = arrays.flags(table["asks"])
        for rows, owned in cells.inner_cells(points, keys, asks, self.k, plan.cell_sizes, plan.region.lends):
            if owned.any():
                cell = Cell(points[rows], keys[rows], cohorts[rows], self.class_of[cohorts[rows]], owned)
                yield cell, table.take(rows)

    def answer(self, task: int, payloads: list[pa.Table]) -> NeighbourGraph | None:
        plan, table = self._received(task, payloads)
        keys, cohorts = table["key"].to_numpy(), table["cohort"].to_numpy()
        queries = np.flatnonzero(arrays.flags(table["asks"]))
        references = np.flatnonzero(np.isin(cohorts, plan.join.reference_cohorts))
        if not len(queries):
            return None
        points = self._points(table, plan)
        sides = points[queries], keys[queries], points[references], keys[references]
        if self.farthest or plan.cell_sizes is None:
            indices, squares = nearest_others(*sides, self.k, self.farthest)
        else:
            indices, squares = cells.search_cell(*sides, self.k, plan.cell_sizes)
        neighbours = np.append(references, -1)[indices]
        return NeighbourGraph(table, keys, cohorts, self.class_of[cohorts], queries, neighbours, np.sqrt(squares))
