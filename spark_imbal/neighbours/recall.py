"""How many of the true neighbours a search finds, from a sample of its queries that is also answered exactly."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_imbal.core.errors import log
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.blocks import fold_chunks
from spark_imbal.engine.exchange import partitions_for, scatter
from spark_imbal.engine.frames import BLOB, collect_blobs, keep_cached, to_blob
from spark_imbal.engine.naming import pick_columns
from spark_imbal.kernels.blocks import Block, add_all, take
from spark_imbal.kernels.neighbours.cells import HELD_RECALL
from spark_imbal.kernels.neighbours.closest import NEIGHBOUR_BYTES, Closest
from spark_imbal.kernels.neighbours.index import Index, Probe, TaggedPoints
from spark_imbal.neighbours.planning import streams_for
from spark_imbal.neighbours.routing import Plan, RegionRouter
from spark_imbal.neighbours.sample import DriverSample

LOW_RECALL = 0.9


@dataclass
class Recall:
    """The estimated recall of the worst search so far."""

    estimate: float = 1.0
    queries: int = 0
    """The queries behind the estimate. There are none where every search was exact."""

    def recorded(self) -> dict[str, Any]:
        """The entries of a job's record that give it."""
        if not self.queries:
            return {}
        return {"neighbours": {"recall": round(self.estimate, 4), "queries": self.queries}}

    def add(self, found: Closest, exact: Closest) -> None:
        """Take in one search's answers to some queries, and the exact ones."""
        estimate = found.recall(exact)
        log.info("The search finds about %.1f%% of the true neighbours", 100 * estimate)
        if estimate <= self.estimate:
            self.estimate = estimate
            self.queries = len(exact.keys)


_ASKED: ContextVar[Recall | None] = ContextVar("recall", default=None)


def get_asked_recall() -> Recall | None:
    """The estimate that searches are to add to, within ``measure_recall``."""
    return _ASKED.get()


@contextmanager
def measure_recall() -> Iterator[Recall]:
    """Check every approximate search that starts within the block, and warn at its end if one was poor."""
    recall = Recall()
    token = _ASKED.set(recall)
    try:
        yield recall
    finally:
        _ASKED.reset(token)
    if recall.estimate < LOW_RECALL:
        warnings.warn(
            f"The search finds only about {recall.estimate:.0%} of the true nearest neighbours, judged on"
            f" {recall.queries:,} rows. Raise searchEffort to find more, in more time.",
            stacklevel=3,
        )


def warn_of_shapeless(plan: Plan) -> None:
    """Say so if the regions part too many rows from their neighbours, whatever the plan has spent."""
    if not plan.effort or plan.effort.arriving >= HELD_RECALL:
        return
    if plan.effort.adapts and plan.crossing == "queries":
        remedy = f"Each row visits {plan.visits} tasks. Twice the searchEffort allows twice the visits and time."
    else:
        remedy = "A higher searchEffort finds more, in more time."
    log.warning(
        "The search will find only about %.0f%% of the true nearest neighbours, and take the next nearest rows for the"
        " others, because the rows vary in too many independent directions to be divided among tasks. %s"
        " Fewer features help most.",
        100 * plan.effort.arriving,
        remedy,
    )


def check_routed(recall: Recall, frame: DataFrame, sample: DriverSample, router: RegionRouter) -> None:
    """One pass answers a few queries exactly. Another sends on their regions, to answer them as the search does."""
    # Copies only share out queries, so one of each region gives the same answers.
    plans = [
        replace(plan, regions=replace(plan.regions, copies=np.ones_like(plan.regions.copies))) for plan in router.plans
    ]
    router = RegionRouter(plans, router.k)
    rows, order = sample.of(sorted({cohort for plan in plans for cohort in plan.join.query_cohorts}))
    checked = rows.take(np.sort(order[: LIMITS.checked_queries]))
    if not len(checked):
        return
    involved = pick_columns(router.select_involved(frame), checked.column_names)
    values = sample.weights[np.isin(sample.cohorts, list(router.members.joins_of))].sum() * sample.space.features.stored
    with ExitStack() as caches:
        if values <= LIMITS.exact_search_values:
            caches.enter_context(keep_cached(involved))  # A small class is read from the table once, and not twice.
        exact = _answer_exactly(involved, router, checked, streams_for(values))
        found = _answer_in_regions(involved, router, checked)
    recall.add(found, exact)


def _answer_exactly(frame: DataFrame, router: RegionRouter, checked: pa.Table, tasks: int) -> Closest:
    """The true neighbours of the checked rows."""
    keys = checked["key"].to_numpy()
    probes = {}
    for index, table, _ in router.members(checked):
        plan = router.plans[index]
        asks, _ = plan.roles(table)
        queries = plan.read(table.filter(asks))
        no_sample = Index(queries.take(slice(0)))
        probes[index] = Probe(queries, router.k, no_sample, None)

    def answer(chunks: Iterator[pa.Table]) -> Closest:
        found = {index: probe.start() for index, probe in probes.items()}
        for index, table, _ in chain.from_iterable(map(router.members, chunks)):
            if index in probes:
                plan = router.plans[index]
                _, answers = plan.roles(table)
                probes[index].meet(found[index], plan.read(table.filter(answers)))
        return add_all(_align(keys, probes[index].queries.keys, best) for index, best in found.items())

    return fold_chunks(frame, answer, tasks, NEIGHBOUR_BYTES * router.k * len(keys))


def _answer_in_regions(frame: DataFrame, router: RegionRouter, checked: pa.Table) -> Closest:
    """The neighbours that the search finds for the checked rows. Only the tasks in which those ask are run."""
    keys = checked["key"].to_numpy()
    own_pairs = router.send(checked)
    visited = np.unique(own_pairs["task"][own_pairs["carries"]])

    def send(chunk: pa.Table) -> Block:
        is_checked = np.isin(chunk["key"], keys)
        pairs = router.send(chunk.append_column("times", pa.array(is_checked.astype(np.int8))))
        return take(pairs, np.isin(pairs["task"], visited))

    def answer(task: int, table: pa.Table, roles: np.ndarray) -> Iterator[pa.RecordBatch]:
        if router.plans[0].regions.shares_cells:
            for cell, _ in router.cells(task, table, roles):
                held = TaggedPoints(cell.points, cell.keys, cell.cohorts)
                yield to_blob((cell.keys[cell.owned], Index(held).search(held.take(cell.owned), router.k, None)))
        elif graph := router.answer(task, table, roles):
            yield to_blob((graph.keys[graph.queries], graph.closest))

    answers = collect_blobs(scatter(frame, send, partitions_for(len(visited), len(visited)), answer, BLOB))
    return add_all(_align(keys, query_keys, best) for query_keys, best in answers)


def _align(keys: np.ndarray, query_keys: np.ndarray, best: Closest) -> Closest:
    """The answers to some queries, as an answer to all the sorted ``keys`` that can be added to others."""
    aligned = Closest.none(len(keys), best.keys.shape[1])
    aligned[np.searchsorted(keys, query_keys)] = best
    return aligned
