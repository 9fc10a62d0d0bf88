"""Searches in which one side is few enough to go to every partition, so that the table is not shuffled."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.blocks import as_blocks, fold_chunks
from spark_imbal.engine.keys import collect_rows, take_cohorts
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.neighbours.cells import Effort, centres_of
from spark_imbal.kernels.neighbours.closest import NEIGHBOUR_BYTES
from spark_imbal.kernels.neighbours.hubs import find_hubs
from spark_imbal.kernels.neighbours.index import Index, Probe, TaggedPoints, answer_probes
from spark_imbal.neighbours.graph import NeighbourGraph, NeighbourJoin
from spark_imbal.neighbours.planning import Planner, streams_for
from spark_imbal.neighbours.recall import get_asked_recall


def has_few_queries(planner: Planner, join: NeighbourJoin, k: int) -> bool:
    queries, references = planner.sizes(join)
    return _is_few(planner, queries, references) and queries * k <= LIMITS.streamed_neighbours


def has_few_references(planner: Planner, join: NeighbourJoin) -> bool:
    queries, references = planner.sizes(join)
    return _is_few(planner, references, queries)


def _is_few(planner: Planner, rows: float, others: float) -> bool:
    """Whether one side is far smaller than the other, and fits the driver."""
    return rows <= min(others / LIMITS.few_ratio, LIMITS.sample_values / planner.width)


def stream_references(
    planner: Planner, frame: DataFrame, keys: DataFrame | None, join: NeighbourJoin, k: int
) -> NeighbourGraph:
    """Every partition answers every query, and keeps only the rows that are among the nearest to one.

    The queries are the rows of the join's query cohorts or, with ``keys``, only those of them that have such a key.
    """
    read = planner.reader(join)
    effort = planner.effort_for(join, k)
    if keys is None:
        asking = _collect_cohorts(planner, frame, join.query_cohorts)
    else:
        asking = collect_rows(_select_queries(frame, keys, join))
    queries = read(asking)
    _, references = planner.sizes(join)
    rows, order = planner.sample.of(join.reference_cohorts)
    known = read(rows)
    index = _index_sample(known, order, effort, k, len(asking), references)
    probes = [Probe(queries, k, index, index.fit_effort(k, effort))]
    recall = get_asked_recall() if effort else None
    checked = slice(LIMITS.checked_queries)
    if recall:
        probes.append(Probe(queries.take(checked), k, Index(known), None))

    if planner.sample.holds_all(join.reference_cohorts):
        answers = tuple(probe.in_sample for probe in probes)
    else:
        answers = fold_chunks(
            take_cohorts(frame, join.reference_cohorts),
            lambda chunks: answer_probes(probes, map(read, chunks)),
            tasks=streams_for(references * planner.width),
            state_bytes=NEIGHBOUR_BYTES * k * len(asking),
        )
    if recall:
        recall.add(answers[0][checked], answers[1])
    return NeighbourGraph.of(asking, answers[0], read.class_of)


def _index_sample(
    known: TaggedPoints, order: np.ndarray, effort: Effort | None, k: int, queries: int, references: float
) -> Index:
    """The sampled references, in the cells that all the references will be put in."""
    if effort is None:
        return Index(known)
    # A reference is compared with every centre, so more cells than the root of the queries cost more than they save.
    cells = int(min(references // effort.cell_rows, queries**0.5))
    if cells < 2:
        return Index(known)
    hubs = find_hubs(known.points, known.keys, k, effort.cell_rows)
    return Index(known, centres_of(known.points, order, cells, k), hubs)


def broadcast_notes(
    planner: Planner,
    frame: DataFrame,
    keys: DataFrame | None,
    join: NeighbourJoin,
    k: int,
    note: Callable[[NeighbourGraph], Block],
) -> DataFrame:
    """Every partition gets all the references, and answers its own queries."""
    read = planner.reader(join)
    effort = planner.effort_for(join, k)
    references = read(_collect_cohorts(planner, frame, join.reference_cohorts))
    index = Index.of(references, k, effort)
    effort = index.fit_effort(k, effort)
    recall = get_asked_recall()
    if effort and recall:
        rows, order = planner.sample.of(join.query_cohorts)
        checked = read(rows.take(order[: LIMITS.checked_queries]))
        recall.add(index.search(checked, k, effort), Index(references).search(checked, k, None))

    def answer(rows: pa.Table) -> Block:
        return note(NeighbourGraph.of(rows, index.search(read(rows), k, effort), read.class_of))

    return as_blocks(_select_queries(frame, keys, join), answer)


def _select_queries(frame: DataFrame, keys: DataFrame | None, join: NeighbourJoin) -> DataFrame:
    rows = take_cohorts(frame, join.query_cohorts)
    if keys is None:
        return rows
    return rows.join(keys, "key", "semi")


def _collect_cohorts(planner: Planner, frame: DataFrame, cohorts: Sequence[int]) -> pa.Table:
    if planner.sample.holds_all(cohorts):
        rows, _ = planner.sample.of(cohorts)
        return rows
    return collect_rows(take_cohorts(frame, cohorts))
