"""The part of a neighbour search that runs on the executors: rows go to their cells' tasks, which answer them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spark_imbal.kernels import arrays, cells
from spark_imbal.kernels.blocks import Block, by_value
from spark_imbal.kernels.knn import Points, nearest_others
from spark_imbal.kernels.space import Space


@dataclass(frozen=True)
class Question:
    """Rows of the ``asking`` groups look for neighbours among rows of the ``answering`` groups."""

    asking: Sequence[int]
    answering: Sequence[int]
    yields: int = 0
    """The rows that will be made from the answer, which decides how widely the work is spread."""


@dataclass(frozen=True)
class Found:
    """One task's answer. ``queries`` and ``neighbours`` are places in ``keys``, nearest first; -1 is no row."""

    table: pa.Table
    """The rows at those places. A search for marks may hold only the queries."""
    keys: np.ndarray
    groups: np.ndarray
    classes: np.ndarray
    queries: np.ndarray
    neighbours: np.ndarray
    distances: np.ndarray

    @property
    def rivals(self) -> np.ndarray:
        """Which neighbours belong to another class than the query."""
        return (self.classes[self.neighbours] != self.classes[self.queries, None]) & (self.neighbours >= 0)

    def marked(self, where: np.ndarray | slice = slice(None), **values: np.ndarray) -> Block:
        block = {"group": self.groups[self.queries], "key": self.keys[self.queries], **values}
        return {name: column[where] for name, column in block.items()}


@dataclass(frozen=True)
class Plan:
    question: Question
    region: cells.Region
    penalty_class: int
    cell_size: int | None
    work: float


class Router:
    def __init__(self, space: Space, class_of: np.ndarray, plans: list[Plan], k: int, farthest: bool) -> None:
        self.space, self.class_of, self.plans, self.k, self.farthest = space, class_of, plans, k, farthest
        self.first_tasks = np.cumsum([0] + [plan.region.tasks for plan in plans])
        self.plans_of = defaultdict(list)
        for index, plan in enumerate(plans):
            for group in {*plan.question.asking, *plan.question.answering}:
                self.plans_of[group].append(index)

    def _points(self, table: pa.Table, plan: Plan) -> Points:
        return self.space.points(table, self.class_of[table["grp"].to_numpy()], plan.penalty_class)

    def send(self, chunk: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        members = defaultdict(list)
        for group, rows in by_value(chunk["grp"].to_numpy()):
            for index in self.plans_of[group]:
                members[index].append(rows)
        for index, parts in members.items():
            plan, rows = self.plans[index], np.concatenate(parts)
            table = chunk if len(rows) == len(chunk) else chunk.take(rows)
            groups = table["grp"].to_numpy()
            asks, answers = np.isin(groups, plan.question.asking), np.isin(groups, plan.question.answering)
            if "times" in table.column_names:
                asks &= table["times"].to_numpy() > 0
            outline = cells.sketch(self._points(table, plan)) if plan.region.needs_outline else None
            row, task, asked = plan.region.deal(outline, table["key"].to_numpy(), asks, answers)
            for number, pairs in by_value(task):
                parcel = table.take(row[pairs]).append_column("asks", pa.array(asked[pairs]))
                yield int(self.first_tasks[index]) + number, parcel

    def answer(self, task: int, parcels: list[pa.Table]) -> Found | None:
        plan = self.plans[np.searchsorted(self.first_tasks, task, side="right") - 1]
        # In key order, so that tied distances go to the same row whatever order the parcels came in.
        table = pa.concat_tables(parcels).sort_by("key").combine_chunks()
        parcels.clear()
        keys, groups = table["key"].to_numpy(), table["grp"].to_numpy()
        queries = np.flatnonzero(arrays.flags(table["asks"]))
        references = np.flatnonzero(np.isin(groups, plan.question.answering))
        if not len(queries):
            return None
        points = self._points(table, plan)
        sides = points[queries], keys[queries], points[references], keys[references]
        if self.farthest or plan.cell_size is None:
            found, squares = nearest_others(*sides, self.k, self.farthest)
        else:
            found, squares = cells.search_cell(*sides, self.k, plan.cell_size)
        neighbours = np.append(references, -1)[found]
        return Found(table, keys, groups, self.class_of[groups], queries, neighbours, np.sqrt(squares))
