"""Searches in which a query visits several regions, so that a second shuffle must merge its answers."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.exchange import exchange, partitions_for, scatter
from spark_imbal.engine.frames import BLOB, Batches, read_blobs, to_blob
from spark_imbal.engine.naming import PREFIX, pick_columns
from spark_imbal.kernels.blocks import Block, by_value
from spark_imbal.kernels.neighbours.closest import Closest
from spark_imbal.neighbours.graph import NeighbourGraph
from spark_imbal.neighbours.planning import Planner
from spark_imbal.neighbours.routing import RegionRouter, answer_queries

Work = Callable[[NeighbourGraph], Batches]

_NEIGHBOUR_VALUES = 3
"""In an answer: a distance, a key and a cohort."""
_ASKER = f"{PREFIX}asker"
_RANK = f"{PREFIX}rank"
_SQUARE = f"{PREFIX}square"
_LINKS = f"key long, {_ASKER} long, {_RANK} long, {_SQUARE} double"
"""A row that a query needs, and its place among that query's neighbours. The query itself has the rank 0."""


def has_visits(router: RegionRouter) -> bool:
    return any(plan.visits > 1 for plan in router.plans)


def visit_and_merge(
    planner: Planner,
    frame: DataFrame,
    router: RegionRouter,
    work: Work,
    schema: str = BLOB,
    has_features: bool = True,
) -> tuple[DataFrame, int]:
    """What ``work`` makes of the merged answers, which know a neighbour only by key and cohort, and its partitions."""
    columns = ["cohort", "key"]
    answer_values = len(columns) + _NEIGHBOUR_VALUES * router.k
    if has_features:
        columns += planner.table.features.columns
        answer_values += planner.width
    answers = sum(planner.sizes(plan.join)[0] * plan.visits for plan in router.plans)
    tasks = partitions_for(answers * answer_values / LIMITS.search_values_in_task)
    class_of = planner.table.class_of

    def send(graph: NeighbourGraph) -> Iterator[pa.RecordBatch]:
        best = graph.closest
        table = graph.table.select(columns)
        for task, rows in by_value(_choose_tasks(graph.keys[graph.queries], tasks)):
            yield to_blob((task, (table.take(graph.queries[rows]), best[rows])))

    def receive(_: int, parts: list[tuple[pa.Table, Closest]]) -> Batches:
        queries = pa.concat_tables([table for table, _ in parts])
        places, best = Closest.stack([best for _, best in parts]).merge(queries["key"].to_numpy())
        return work(NeighbourGraph.of(queries.take(places), best, class_of))

    return exchange(answer_queries(frame, router, send), read_blobs, tasks, receive, schema), tasks


def visit_and_fetch(
    planner: Planner,
    frame: DataFrame,
    router: RegionRouter,
    work: Work,
    schema: T.StructType | str,
    cargo: Sequence[str],
) -> DataFrame:
    """``answer_queries``, for queries that visit. The visits find keys, and a join brings the rows that have them."""
    searched = [*planner.table.features.columns, "cohort", "key"]
    if "times" in frame.columns:
        searched.append("times")
    links, _ = visit_and_merge(planner, pick_columns(frame, searched), router, _list_links, _LINKS, has_features=False)
    tasks = math.ceil(sum(planner.count_fetching_tasks(plan.join, router.k) for plan in router.plans))
    class_of = planner.table.class_of
    k = router.k

    def send(chunk: pa.Table) -> Block:
        ranks = chunk[_RANK].to_numpy()
        task = _choose_tasks(chunk[_ASKER].to_numpy(), tasks)
        return {"row": np.arange(len(chunk)), "task": task, "role": ranks, "carries": ranks == 0}

    def receive(_: int, table: pa.Table, ranks: np.ndarray) -> Batches:
        return work(_assemble_graph(table, ranks, k, class_of))

    linked = links.join(router.select_involved(frame), "key", "left")
    return scatter(linked, send, partitions_for(tasks, most=tasks), receive, schema, cargo)


def _choose_tasks(keys: np.ndarray, tasks: int) -> np.ndarray:
    return (keys >> 32) % tasks


def _list_links(graph: NeighbourGraph) -> Batches:
    places = np.column_stack([graph.queries, graph.neighbours])
    squares = np.column_stack([np.zeros(len(places)), graph.squares])
    query, rank = np.nonzero(places >= 0)
    links = {
        "key": graph.keys[places[query, rank]],
        _ASKER: graph.keys[graph.queries[query]],
        _RANK: rank,
        _SQUARE: squares[query, rank],
    }
    return [pa.RecordBatch.from_pydict(links)]


def _assemble_graph(table: pa.Table, ranks: np.ndarray, k: int, class_of: np.ndarray) -> NeighbourGraph:
    """The graph of linked rows, among which a neighbour is once for each query that has it."""
    askers, asker = np.unique(table[_ASKER].to_numpy(), return_inverse=True)
    places = np.full((len(askers), 1 + k), -1)
    places[asker, ranks] = np.arange(len(table))
    queries = np.flatnonzero(ranks == 0)
    neighbours = places[asker[queries], 1:]
    squares = np.where(neighbours >= 0, table[_SQUARE].to_numpy()[neighbours], np.inf)
    keys = table["key"].to_numpy()
    cohorts = table["cohort"].to_numpy()
    return NeighbourGraph(table, keys, cohorts, class_of[cohorts], queries, neighbours, squares)
