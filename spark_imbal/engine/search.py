"""One neighbour search, for any query rows against any reference rows. Callers never know whether it was exact."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.engine.blocks import Marks, marks
from spark_imbal.engine.exchange import each_chunk, exchange, partitions_for
from spark_imbal.engine.frames import BLOB, among, blob
from spark_imbal.engine.keys import Keyed
from spark_imbal.kernels import arrays, cells
from spark_imbal.kernels.blocks import Block, by_value
from spark_imbal.kernels.knn import Points, nearest_others
from spark_imbal.kernels.space import Space

CHEAP_PAIRS = 2.5e9
CHEAP_REFERENCES = 20_000
"""With no more pairs, or no more references, than these, "auto" searches exactly."""

MAX_EXACT_VALUES = 2**26
"""Reference rows times features that an exact search holds in one task."""

_VALUES_IN_TASK = 2**23
_PAIRS_IN_TASK = 3e8
_NEW_VALUES_IN_TASK = 2**23


@dataclass(frozen=True)
class Question:
    """Rows of the ``asking`` groups look for neighbours among rows of the ``answering`` groups."""

    asking: Sequence[int]
    answering: Sequence[int]
    yields: int = 0
    """The rows that will be made from the answer, which decides how widely the work is spread."""


@dataclass(frozen=True)
class Found:
    """One task's answer. ``queries`` and ``neighbours`` are rows of ``table``, nearest first; -1 is no row."""

    question: Question
    table: pa.Table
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


class Search:
    def __init__(self, rows: Keyed, standardise: bool, mode: str, cell_size: int) -> None:
        self.rows, self.table, self.mode, self.cell_size = rows, rows.table, mode, cell_size
        self._sample, self._weights = rows.sample(self.table.features.columns)
        self._sample_groups = self._sample["grp"].to_numpy()
        classes = self.table.class_of[self._sample_groups]
        self.space = Space.fit(self.table.features, self._sample, classes, self._weights, standardise)

    def against_all(self, groups: Iterable[int]) -> list[Question]:
        """These groups' rows against every row of their stratum."""
        strata, wanted = self.table.stratum_of, set(map(int, groups))
        members = (together.tolist() for _, together in by_value(strata))
        return [Question(asking, all_) for all_ in members if (asking := [group for group in all_ if group in wanted])]

    def mark(
        self,
        questions: list[Question],
        k: int,
        note: Callable[[Found], Block],
        frame: DataFrame | None = None,
        farthest: bool = False,
        notes_per_row: int = 1,
    ) -> AbstractContextManager[Marks]:
        """Search, and keep the few numbers that ``note`` takes from each answer."""
        narrow = (frame or self.rows.frame).selectExpr(*self.table.features.columns, "grp", "key")
        notes = self.run(narrow, questions, k, lambda found: [blob(note(found))], BLOB, farthest)
        return marks(notes, notes_per_row * sum(int(self.table.sizes[question.asking].sum()) for question in questions))

    def run(
        self,
        frame: DataFrame,
        questions: list[Question],
        k: int,
        work: Callable[[Found], Iterable[pa.RecordBatch]],
        schema: T.StructType | str,
        farthest: bool = False,
    ) -> DataFrame:
        """``work`` on every answer. Where ``frame`` has a ``times`` column, rows with none do not ask."""
        plans = [self._plan(question, k, farthest) for question in questions]
        router = _Router(self.space, self.table.class_of, plans, k, farthest)
        approximate = sum(plan.cell_size is not None or plan.region.rim is not None for plan in plans)
        log.info("Searching for neighbours %s", "within cells" if approximate else "exactly")
        involved = {group for question in questions for group in (*question.asking, *question.answering)}
        if len(involved) < len(self.table.sizes):
            frame = frame.where(among("grp", sorted(involved)))
        partitions = partitions_for(sum(plan.work for plan in plans), most=int(router.first_tasks[-1]))

        def receive(task: int, parcels: list[pa.Table]) -> Iterable[pa.RecordBatch]:
            found = router.answer(task, parcels)
            return work(found) if found else []

        return exchange(frame, each_chunk(router.send), partitions, receive, schema)

    def _plan(self, question: Question, k: int, farthest: bool) -> "_Plan":
        sizes, width = self.table.sizes, max(self.table.features.stored, 8)
        queries, references = (float(sizes[groups].sum()) for groups in (question.asking, question.answering))
        fits = references * width <= MAX_EXACT_VALUES
        if self.mode == "exact" and not fits:
            raise ImbalError(
                f"An exact search among {references:,.0f} rows of {width:,} values passes the limit of"
                f" {MAX_EXACT_VALUES:,} values in one task. Set knn='approximate' or 'auto'."
            )
        cheap = fits and (queries * references <= CHEAP_PAIRS or references <= CHEAP_REFERENCES)
        exact = self.mode == "exact" or references <= max(self.cell_size, 2 * k + 2) or self.mode == "auto" and cheap
        searched = references if exact else min(references, 2 * self.cell_size)
        held = queries + references * (1 if exact else 2)
        work = max(
            queries * searched / _PAIRS_IN_TASK,
            held * width / _VALUES_IN_TASK,
            question.yields * width / _NEW_VALUES_IN_TASK,
        )
        # Every copy of a region holds all its references, so copies that only share queries must repay that.
        copies = max(queries * width / _VALUES_IN_TASK, min(work, queries * searched / (500 * references) + 1))
        copies = max(copies, question.yields * width / _NEW_VALUES_IN_TASK)
        share = queries / partitions_for(copies)
        smallest = int(self.table.class_of[min(question.asking, key=lambda group: sizes[group])])
        if exact:
            return _Plan(question, cells.whole_region(queries, share), smallest, None, min(work, copies))
        return _Plan(question, self._cells(question, k, smallest, share, farthest), smallest, self.cell_size, work)

    def _cells(self, question: Question, k: int, penalty_class: int, share: float, farthest: bool) -> cells.Region:
        sides = [np.isin(self._sample_groups, groups) for groups in (question.asking, question.answering)]
        totals = [self.table.sizes[groups].sum() for groups in (question.asking, question.answering)]
        rows_in_task = max(4 * _VALUES_IN_TASK / max(self.table.features.stored, 8), 4 * self.cell_size, 8 * (k + 1))
        if sides[1].sum() < 2 * (k + 1):
            region = cells.whole_region(totals[0], share)
            region.splits = cells.tasks_for(totals[1], rows_in_task)
            return region
        used = np.flatnonzero(sides[0] | sides[1])
        sample, classes = self._sample.take(used), self.table.class_of[self._sample_groups[used]]
        outline, keys = cells.sketch(self.space.points(sample, classes, penalty_class)), sample["key"].to_numpy()
        asks, answers = (self._weights[used] * side[used] for side in sides)
        if farthest:
            return cells.rim_region(outline, keys, answers, max(self.cell_size, k), totals[0], share)
        return cells.cell_region(outline, keys, asks, answers, k, self.cell_size, rows_in_task, share)


@dataclass(frozen=True)
class _Plan:
    question: Question
    region: cells.Region
    penalty_class: int
    cell_size: int | None
    work: float


class _Router:
    """The part of a search that runs on the executors."""

    def __init__(self, space: Space, class_of: np.ndarray, plans: list[_Plan], k: int, farthest: bool) -> None:
        self.space, self.class_of, self.plans, self.k, self.farthest = space, class_of, plans, k, farthest
        self.first_tasks = np.cumsum([0] + [plan.region.tasks for plan in plans])
        self.plans_of = defaultdict(list)
        for index, plan in enumerate(plans):
            for group in {*plan.question.asking, *plan.question.answering}:
                self.plans_of[group].append(index)

    def _points(self, table: pa.Table, plan: _Plan) -> Points:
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
        return Found(plan.question, table, keys, groups, self.class_of[groups], queries, neighbours, np.sqrt(squares))
