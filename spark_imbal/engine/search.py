"""One neighbour search, for any query rows against any reference rows. Callers never know whether it was exact."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.engine.blocks import Marks, marks, streamed
from spark_imbal.engine.exchange import exchange_rows, partitions_for
from spark_imbal.engine.frames import BLOB, among, blob
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.naming import picked
from spark_imbal.engine.routing import Found, Plan, Question, Router
from spark_imbal.kernels import cells
from spark_imbal.kernels.blocks import Block, LocalBlocks, by_value
from spark_imbal.kernels.closest import MAX_CENTRES, Probe
from spark_imbal.kernels.space import Space

CHEAP_PAIRS = 1e9
CHEAP_REFERENCES = 20_000
"""With no more pairs, or no more references, than these, "auto" searches exactly."""

MAX_EXACT_VALUES = 2**26
"""Reference rows times features that an exact search holds in one task."""

_VALUES_IN_TASK = 2**23
_PAIRS_IN_TASK = 3e8
_NEW_VALUES_IN_TASK = 2**23
_STREAMED_NEIGHBOURS = 2**18
"""Queries times k up to which a search is streamed. Each of its tasks returns that many."""
_FEWEST_STREAMS = 16


class Search:
    def __init__(self, rows: Keyed, standardise: bool, mode: str, cell_size: int) -> None:
        self.rows, self.table, self.mode, self.cell_size = rows, rows.table, mode, cell_size
        self._sample, self._weights = rows.sample(self.table.features.columns)
        self._width = max(self.table.features.stored, 8)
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
        narrow = picked(frame or self.rows.frame, self.table.features.columns, "grp", "key")
        if frame is None and not farthest and self._has_few_queries(questions, k):
            return nullcontext(Marks(LocalBlocks([note(self._streamed(narrow, questions[0], k))]), narrow))
        notes = self.run(narrow, questions, k, lambda found: [blob(note(found))], BLOB, farthest)
        return marks(notes, notes_per_row * sum(int(self.table.sizes[question.asking].sum()) for question in questions))

    def _has_few_queries(self, questions: list[Question], k: int) -> bool:
        """Whether they are far fewer than the references, and the sample on the driver already holds them all."""
        if len(questions) != 1:
            return False
        queries, references = self._sizes(questions[0])
        in_sample = np.isin(self._sample_groups, questions[0].asking).sum()
        return in_sample == queries and queries * k <= _STREAMED_NEIGHBOURS and 4 * queries <= references

    def _streamed(self, frame: DataFrame, question: Question, k: int) -> Found:
        """Every partition answers every query, so the table is not shuffled."""
        space, class_of, penalty_class = self.space, self.table.class_of, self._smallest_class(question)

        def read(rows: pa.Table) -> Block:
            groups = rows["grp"].to_numpy()
            points = space.points(rows, class_of[groups], penalty_class)
            return {"references": points, "keys": rows["key"].to_numpy(), "groups": groups}

        asking = self._sample.filter(np.isin(self._sample_groups, question.asking))
        (points, keys, groups), (queries, references) = read(asking).values(), self._sizes(question)
        centres, answers = None, self._weights * np.isin(self._sample_groups, question.answering)
        if not self._is_exact(question, k):
            order = cells.fair_order(self._sample["key"].to_numpy(), answers)[: np.count_nonzero(answers)]
            outline = cells.sketch(read(self._sample.take(order))["references"])
            centres = cells.find_centres(outline, min(int(references // self.cell_size), MAX_CENTRES), k + 1)
        log.info("Searching for neighbours %s", "exactly" if centres is None else "within cells")
        probe = Probe(points, keys, k, centres)
        work = max(queries * references * probe.share / _PAIRS_IN_TASK, references * self._width / _VALUES_IN_TASK)
        blocks = streamed(
            frame.where(among("grp", question.answering)), read, partitions_for(max(work, _FEWEST_STREAMS))
        )
        state_bytes = k * (2 * keys.nbytes + groups.nbytes)  # A distance, a key and a group for each neighbour.
        best = blocks.total(lambda block: probe.closest(**block), state_bytes)
        places = np.where(np.isfinite(best.squares), len(keys) + np.arange(best.keys.size).reshape(-1, k), -1)
        all_keys, all_groups = np.append(keys, best.keys), np.append(groups, best.groups)
        answer = np.arange(len(keys)), places, np.sqrt(best.squares)
        return Found(asking, all_keys, all_groups, class_of[all_groups], *answer)

    def _sizes(self, question: Question) -> tuple[float, float]:
        return float(self.table.sizes[question.asking].sum()), float(self.table.sizes[question.answering].sum())

    def _smallest_class(self, question: Question) -> int:
        return int(self.table.class_of[min(question.asking, key=lambda group: self.table.sizes[group])])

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
        router = Router(self.space, self.table.class_of, plans, k, farthest)
        approximate = sum(plan.cell_size is not None or plan.region.rim is not None for plan in plans)
        log.info("Searching for neighbours %s", "within cells" if approximate else "exactly")
        involved = {group for question in questions for group in (*question.asking, *question.answering)}
        if len(involved) < len(self.table.sizes):
            frame = frame.where(among("grp", sorted(involved)))
        partitions = partitions_for(sum(plan.work for plan in plans), most=int(router.first_tasks[-1]))

        def receive(task: int, parcels: list[pa.Table]) -> Iterable[pa.RecordBatch]:
            found = router.answer(task, parcels)
            return work(found) if found else []

        return exchange_rows(frame, router.send, partitions, receive, schema)

    def _is_exact(self, question: Question, k: int) -> bool:
        queries, references = self._sizes(question)
        fits = references * self._width <= MAX_EXACT_VALUES
        if self.mode == "exact" and not fits:
            raise ImbalError(
                f"An exact search among {references:,.0f} rows of {self._width:,} values passes the limit of"
                f" {MAX_EXACT_VALUES:,} values in one task. Set knn='approximate' or 'auto'."
            )
        cheap = fits and (queries * references <= CHEAP_PAIRS or references <= CHEAP_REFERENCES)
        return self.mode == "exact" or references <= max(self.cell_size, 2 * k + 2) or self.mode == "auto" and cheap

    def _plan(self, question: Question, k: int, farthest: bool) -> Plan:
        (queries, references), width, exact = self._sizes(question), self._width, self._is_exact(question, k)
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
        smallest = self._smallest_class(question)
        if exact:
            return Plan(question, cells.whole_region(queries, share), smallest, None, min(work, copies))
        return Plan(question, self._cells(question, k, smallest, share, farthest), smallest, self.cell_size, work)

    def _cells(self, question: Question, k: int, penalty_class: int, share: float, farthest: bool) -> cells.Region:
        sides = [np.isin(self._sample_groups, groups) for groups in (question.asking, question.answering)]
        totals = self._sizes(question)
        rows_in_task = max(4 * _VALUES_IN_TASK / self._width, 4 * self.cell_size, 8 * (k + 1))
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
