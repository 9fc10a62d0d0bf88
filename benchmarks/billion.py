"""The search of a billion rows of 100 features in 20 clusters, at its real sizes. It needs no Spark and no disk.

The library plans the search of the whole table. Clusters do not touch, so it places the regions of only one. A true
neighbour can then be lost in two ways: it may not reach its query's task, and the search within that task may miss it.

Shapeless tables are smaller, so all their rows are made, and every task that some queries visit is searched.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.harness import CORES, Bench, Figures, Job
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.keys import SAMPLE_SALT
from spark_imbal.kernels.blocks import add_all, take
from spark_imbal.kernels.neighbours.cells import Effort, cluster_of
from spark_imbal.kernels.neighbours.closest import Closest
from spark_imbal.kernels.neighbours.index import Index
from spark_imbal.kernels.neighbours.regions import Centres
from spark_imbal.kernels.neighbours.space import SearchFeatures, Space
from spark_imbal.kernels.random.hashing import uniform
from spark_imbal.neighbours.graph import NeighbourJoin
from spark_imbal.neighbours.placing import Demand, count_sampled, place_regions
from spark_imbal.neighbours.planning import Planner
from spark_imbal.neighbours.routing import ASKS, Plan, RegionRouter
from spark_imbal.neighbours.sample import DriverSample
from spark_imbal.neighbours.search import CELL_SIZE

_ROWS = 10**9
_CLUSTERS = 20
_WIDTH = 100
_SUBSPACE = 10
_NOISE = 0.3
_K = 3
_QUERIES = 4_000
_TASKS = 2
_QUERIES_IN_TASK = 2_000
_DRAWS = 1_000
_CHUNK = 100_000
_ROWS_IN_CACHE = 4_000
_SPARE_RANKS = 5
_SHAPELESS_ROWS = 4_000_000
_SHAPELESS_WIDTH = 30


@dataclass(frozen=True)
class Cluster:
    """Normal rows, as ``benchmarks/data.py`` makes them, but turned so that the first axes are their subspace."""

    rows: int
    spreads: np.ndarray
    random: np.random.Generator

    def make(self, count: int, axes: slice = slice(None)) -> np.ndarray:
        return self.random.standard_normal((count, len(self.spreads[axes]))) * self.spreads[axes]

    def make_around(self, centres: np.ndarray, home: int, ranks: int) -> np.ndarray:
        """Of all the rows, those that may have this centre among so many nearest, going by the subspace."""
        others = centres[self.random.permutation(len(centres))]
        # A row is nearer to another centre where it lies past the plane half way to it.
        normals = (others - centres[home])[:, :_SUBSPACE].T.astype(np.float32)
        planes = ((np.square(others).sum(axis=1) - np.square(centres[home]).sum()) / 2).astype(np.float32)
        kept = []
        for start in range(0, self.rows, _ROWS_IN_CACHE):
            places = self.make(min(_ROWS_IN_CACHE, self.rows - start), slice(_SUBSPACE))
            for count in (len(centres) // 20, len(centres)):  # A few centres rule out most rows.
                nearer = np.count_nonzero(places.astype(np.float32) @ normals[:, :count] > planes[:count], axis=1)
                places = places[nearer <= ranks * count / len(centres) + _SPARE_RANKS]
            kept.append(places)
        return np.hstack([np.vstack(kept), self.make(sum(map(len, kept)), slice(_SUBSPACE, None))])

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
    plan = plan_cluster(cluster, clusters, effort)
    asking = cluster.make(queries)
    homes = plan.deal(cluster.to_table(asking))
    tasks = homes.place[homes.asks][np.argsort(homes.row[homes.asks])]
    dealt = plan.deal(cluster.to_table(np.vstack([cluster.draw_neighbours(query) for query in asking])))
    reached = np.sum(dealt.answers & (dealt.place == tasks[dealt.row // _K])) / (queries * _K)
    # Each thread makes its rows with a generator of its own, so that the figures repeat.
    clones = [replace(cluster, random=np.random.default_rng([1, number])) for number in range(_TASKS)]
    with ThreadPoolExecutor(CORES) as pool:
        found = np.mean(list(pool.map(_search_task, clones, [plan] * _TASKS, asking)))
    return {"reached": reached, "found": found, "recall": reached * found, "copies": len(homes.row) / queries}


def plan_cluster(cluster: Cluster, clusters: int, effort: Effort) -> Plan:
    """The plan of one cluster's share of the search."""
    planner = _make_planner(_Sample(cluster, 100 / cluster.rows), cluster.rows * clusters, effort)
    whole = planner.draft(NeighbourJoin([0], [0]), _K, "references")
    assert isinstance(whole, Demand), "The table is too small to need regions."
    demand = replace(whole, regions=whole.regions // clusters, references=cluster.rows, queries=cluster.rows)
    sample = _Sample(cluster, min(count_sampled(demand, _K) / cluster.rows, 1))
    no_frame: Any = None  # The sample is large enough, so the table is not read.
    (regions,) = place_regions(no_frame, sample, [demand], _K, np.ones(1))
    return replace(demand.plan, regions=regions)


def _make_planner(sample: _Sample, rows: int, effort: Effort) -> Planner:
    class_of = np.zeros(1, dtype=np.intp)
    table: Any = SimpleNamespace(sizes=np.array([rows]), class_of=class_of, features=sample.space.features)
    return Planner(table, sample, sample.space, "approximate", effort, np.ones(1))


def plan_table(cluster: Cluster, effort: Effort, yields: int = 0) -> Plan:
    """The plan of a table that is one cluster, and from whose answers so many rows are made."""
    sample = _Sample(cluster, min(LIMITS.sample_values / len(cluster.spreads) / cluster.rows, 1))
    no_frame: Any = None  # The sample is large enough, so the table is not read.
    planner = _make_planner(sample, cluster.rows, effort)
    (plan,) = planner.plans(no_frame, [NeighbourJoin([0], [0], yields)], _K, "references")
    return plan


def search_table(cluster: Cluster, plan: Plan, queries: int) -> Figures:
    """The answers of a table's first rows, beside those of an exact search."""
    # Copies only share out queries, so one of each region gives the same answers.
    regions = replace(plan.regions, copies=np.ones_like(plan.regions.copies))
    router = RegionRouter([replace(plan, regions=regions)], _K)
    starts = range(0, cluster.rows, _CHUNK)
    chunks = [cluster.to_table(cluster.make(min(_CHUNK, cluster.rows - start))) for start in starts]
    asking = plan.read(chunks[0].slice(0, queries).sort_by("key"))
    exact = add_all(Index(plan.read(chunk)).search(asking, _K, None) for chunk in chunks)
    dealt = []
    for chunk in chunks:
        dealt.append(router.send(chunk.append_column("times", pa.array(1 * np.isin(chunk["key"], asking.keys)))))
    graphs = []
    for task in np.unique(dealt[0]["task"][dealt[0]["carries"]]):
        parts = []
        for chunk, pairs in zip(chunks, dealt):
            own = take(pairs, pairs["task"] == task)
            parts.append(chunk.take(own["row"]).append_column("role", pa.array(own["role"])))
        rows = pa.concat_tables(parts).sort_by("key")
        graph = router.answer(task, rows, rows["role"].to_numpy())
        assert graph
        graphs.append((graph.keys[graph.queries], graph.closest))
    keys, answers = zip(*graphs)
    _, found = Closest.stack(list(answers)).merge(np.concatenate(keys))
    farther = float(np.sqrt(found.squares / exact.squares).mean())
    return {"recall": found.recall(exact), "farther": farther, "visits": plan.visits}


def _search_task(cluster: Cluster, plan: Plan, query: np.ndarray) -> float:
    """The recall within the task of this query, against an exact search of that task's rows."""
    borders = plan.regions.borders
    assert borders
    centres = borders.centres.points
    # One cluster has so few centres that it is quicker to compare a row with them all.
    borders = replace(borders, centres=Centres(centres, len(centres)))
    router = RegionRouter([replace(plan, regions=replace(plan.regions, borders=borders))], _K)
    own = router.send(cluster.to_table(query[None]))
    (task,) = own["task"][own["carries"]]

    around = cluster.to_table(cluster.make_around(centres, cluster_of(query[None], centres)[0], borders.loans))
    pairs = router.send(around)
    pairs = take(pairs, pairs["task"] == task)
    rows = around.take(pairs["row"]).append_column("role", pa.array(pairs["role"])).sort_by("key")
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


def shapeless_rows(bench: Bench) -> Figures:
    rows = max(int(_SHAPELESS_ROWS * bench.shrink), _CHUNK)
    cluster = Cluster(rows, np.ones(_SHAPELESS_WIDTH), np.random.default_rng(0))
    return search_table(cluster, plan_table(cluster, Effort(CELL_SIZE)), _DRAWS)


JOBS = [Job("recall-billion", a_billion_rows), Job("recall-shapeless", shapeless_rows)]
