"""The search of a billion rows of 100 features in 20 clusters, at its real sizes. It needs no Spark and no disk.

The library plans the search of the whole table. Clusters do not touch, so it places the regions of only one. A true
neighbour can then be lost in two ways: it may not reach its query's task, and the search within that task may miss it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.harness import Bench, Figures, Job
from spark_imbal.engine.keys import SAMPLE_SALT
from spark_imbal.kernels.blocks import take
from spark_imbal.kernels.neighbours.cells import Effort
from spark_imbal.kernels.neighbours.space import SearchFeatures, Space
from spark_imbal.kernels.random.hashing import uniform
from spark_imbal.neighbours.graph import NeighbourJoin
from spark_imbal.neighbours.placing import Demand, count_sampled, place_regions
from spark_imbal.neighbours.planning import Planner
from spark_imbal.neighbours.routing import ASKS, Plan, RegionRouter
from spark_imbal.neighbours.sample import DriverSample
from spark_imbal.neighbours.search import CELL_SIZE

_ROWS, _CLUSTERS, _WIDTH, _SUBSPACE, _NOISE = 10**9, 20, 100, 10, 0.3
_K, _QUERIES, _TASKS, _QUERIES_IN_TASK = 3, 4_000, 2, 2_000
_DRAWS, _CHUNK = 1_000, 100_000


@dataclass(frozen=True)
class Cluster:
    """Normal rows, as ``benchmarks/data.py`` makes them, but turned so that the first axes are their subspace."""

    rows: int
    spreads: np.ndarray
    random: np.random.Generator

    def make(self, count: int, axes: slice = slice(None)) -> np.ndarray:
        return self.random.standard_normal((count, len(self.spreads[axes]))) * self.spreads[axes]

    def make_around(self, points: np.ndarray) -> Iterator[np.ndarray]:
        """Of all the rows, those in the ball of the subspace that holds nearly all these points."""
        middle = points[:, :_SUBSPACE].mean(axis=0)
        reach = np.quantile(np.square(points[:, :_SUBSPACE] - middle).sum(axis=1), 0.95)
        held = []
        for start in range(0, self.rows, _CHUNK):
            places = self.make(min(_CHUNK, self.rows - start), slice(_SUBSPACE))
            places = places[np.square(places - middle).sum(axis=1) <= reach]
            held.append(np.hstack([places, self.make(len(places), slice(_SUBSPACE, None))]))
            if sum(map(len, held)) >= _CHUNK or start + _CHUNK >= self.rows:
                yield np.vstack(held)
                held = []

    def draw_neighbours(self, query: np.ndarray) -> np.ndarray:
        """The nearest of all the rows to this point, by importance sampling, without making the others.

        The draws are pulled toward the query, and each stands for as many rows as its weight. Going outward, the
        numbers of rows expected between one neighbour and the next are exponential.
        """
        pulls = np.geomspace(1e-3, 1e3, 100)[:, None]
        shrinks = 1 / (1 + pulls * self.spreads**2)
        means = (1 - shrinks) * query
        divergences = (shrinks + (means / self.spreads) ** 2 - 1 - np.log(shrinks)).sum(axis=1) / 2
        # The pull whose typical draw is about as rare as the neighbours are.
        best = np.abs(divergences - np.log(self.rows / _K) + 2).argmin()
        steps = self.random.standard_normal((_DRAWS, len(query)))
        draws = means[best] + steps * self.spreads * shrinks[best] ** 0.5
        logs = (steps**2 - (draws / self.spreads) ** 2 + np.log(shrinks[best])).sum(axis=1) / 2
        order = np.argsort(np.square(draws - query).sum(axis=1))
        expected = np.cumsum(np.exp(logs[order])) * self.rows / _DRAWS
        return draws[order[np.searchsorted(expected[:-1], np.cumsum(self.random.exponential(size=_K)))]]

    def to_table(self, points: np.ndarray, keys: np.ndarray | None = None) -> pa.Table:
        if keys is None:
            keys = self.make_keys(len(points))
        columns = {f"x{axis}": values for axis, values in enumerate(points.T)}
        return pa.table(columns | {"cohort": np.zeros(len(keys), dtype=np.int32), "key": keys})

    def make_keys(self, count: int) -> np.ndarray:
        return self.random.integers(-(2**63), 2**63, count)


class _Sample(DriverSample):
    """The rows of a cluster that the library would draw at this rate."""

    def __init__(self, cluster: Cluster, rate: float) -> None:
        chunks = (cluster.make_keys(min(_CHUNK, cluster.rows - start)) for start in range(0, cluster.rows, _CHUNK))
        self.keys = np.sort(np.concatenate([keys[uniform(keys, SAMPLE_SALT) < rate] for keys in chunks]))
        self.table = cluster.to_table(cluster.make(len(self.keys)), self.keys)
        self.cohorts = np.zeros(len(self.keys), dtype=np.intp)
        self.rates = np.array([rate])
        self.weights = np.full(len(self.keys), 1 / rate)
        self.cargo_bytes = np.zeros(1)
        features = SearchFeatures(self.table.column_names[:-2], stored=len(cluster.spreads))
        self.space = Space.fit(features, self.table, self.cohorts, self.weights, standardise=False)


def simulate(cluster: Cluster, clusters: int, effort: Effort, queries: int = _QUERIES) -> Figures:
    """The recall of a search of every row among all the others, in a table of so many such clusters."""
    plan, sample = plan_cluster(cluster, clusters, effort)
    asking = cluster.make(queries)
    homes = plan.deal(cluster.to_table(asking))
    tasks = homes.place[homes.asks][np.argsort(homes.row[homes.asks])]
    dealt = plan.deal(cluster.to_table(np.vstack([cluster.draw_neighbours(query) for query in asking])))
    reached = np.sum(dealt.answers & (dealt.place == tasks[dealt.row // _K])) / (queries * _K)
    found = np.mean([_search_task(cluster, plan, sample, task) for task in tasks[:_TASKS]])
    return {"reached": reached, "found": found, "recall": reached * found, "copies": len(homes.row) / queries}


def plan_cluster(cluster: Cluster, clusters: int, effort: Effort) -> tuple[Plan, pa.Table]:
    """The plan of one cluster's share of the search, and the sample that placed its regions."""
    sample = _Sample(cluster, 100 / cluster.rows)
    sizes = np.array([cluster.rows * clusters])
    table: Any = SimpleNamespace(sizes=sizes, class_of=np.zeros(1, dtype=np.intp), features=sample.space.features)
    planner = Planner(table, sample, sample.space, "approximate", effort, np.ones(1))
    whole = planner.draft(NeighbourJoin([0], [0]), _K, "references")
    assert isinstance(whole, Demand), "The table is too small to need regions."
    demand = replace(whole, regions=whole.regions // clusters, references=cluster.rows, queries=cluster.rows)
    sample = _Sample(cluster, min(count_sampled(demand, _K) / cluster.rows, 1))
    no_frame: Any = None  # The sample is large enough, so the table is not read.
    (regions,) = place_regions(no_frame, sample, [demand], _K, np.ones(1))
    return replace(demand.plan, regions=regions), sample.table


def _search_task(cluster: Cluster, plan: Plan, sample: pa.Table, task: int) -> float:
    """The recall within one task, against an exact search of its rows."""
    router = RegionRouter([plan], _K)

    def select(rows: pa.Table) -> pa.Table:
        pairs = router.send(rows)
        pairs = take(pairs, pairs["task"] == task)
        return rows.take(pairs["row"]).append_column("role", pa.array(pairs["role"]))

    around = cluster.make_around(plan.read(select(sample)).points.numbers)
    rows = pa.concat_tables(select(cluster.to_table(points)) for points in around).sort_by("key")
    roles = rows["role"].to_numpy().copy()
    roles[np.flatnonzero(roles & ASKS)[_QUERIES_IN_TASK:]] &= ~ASKS
    found = router.answer(task, rows, roles)
    exact = RegionRouter([replace(plan, effort=None)], _K).answer(task, rows, roles)
    assert found and exact
    return found.closest.recall(exact.closest)


def a_billion_rows(bench: Bench) -> Figures:
    random = np.random.default_rng(0)
    subspace = random.normal(0, _SUBSPACE**-0.5, (_SUBSPACE, _WIDTH))
    spreads = np.full(_WIDTH, _NOISE)
    spreads[:_SUBSPACE] = np.hypot(np.linalg.svd(subspace, compute_uv=False), _NOISE)
    rows = max(int(_ROWS * bench.shrink) // _CLUSTERS, _CHUNK)
    return simulate(Cluster(rows, spreads, random), _CLUSTERS, Effort(CELL_SIZE))


JOBS = [Job("recall-billion", a_billion_rows)]
