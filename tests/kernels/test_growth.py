"""A search spends more as its table grows. These run the simulation of a billion rows at a small size."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from spark_imbal.core.limits import LIMITS
from spark_imbal.kernels.neighbours.cells import Effort


@pytest.fixture
def billion(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("benchmarks.billion")


@pytest.fixture
def cluster(billion):
    return billion.Cluster(12_000, np.repeat([3.0, 0.3], [10, 2]), np.random.default_rng(0))


def test_drawn_neighbours_are_as_near_as_true_ones(cluster):
    queries = cluster.make(300)
    true = np.sort(cdist(queries, cluster.make(cluster.rows)), axis=1)[:, :3]
    drawn = [np.linalg.norm(cluster.draw_neighbours(query) - query, axis=1) for query in queries]
    assert np.mean(drawn, axis=0) == pytest.approx(true.mean(axis=0), rel=0.025)


def test_a_cluster_of_a_larger_table_gets_more_copies_and_loses_fewer_neighbours(billion, cluster):
    with LIMITS.changed(search_values_in_task=9_600):  # A task has room for 1,600 rows.
        alone = billion.simulate(cluster, 1, Effort(100), queries=800)
        among_many = billion.simulate(cluster, 1_000, Effort(100), queries=800)
    assert alone["copies"] < 7 and 12 < among_many["copies"] < 16
    assert 1 - among_many["reached"] < 0.7 * (1 - alone["reached"])
    assert among_many["found"] > 0.96


@pytest.mark.parametrize(("width", "is_low"), [(4, False), (30, True)])
def test_the_driver_foresees_how_many_neighbours_reach_their_task(billion, width, is_low):
    cluster = billion.Cluster(20_000, np.ones(width), np.random.default_rng(0))
    with LIMITS.changed(search_values_in_task=1_000 * max(width, 8)):
        plan = billion.plan_cluster(cluster, 1, Effort(100))
    rows = cluster.make(cluster.rows)
    true = np.argpartition(cdist(rows[:300], rows[300:]), 3)[:, :3].ravel() + 300
    homes = plan.deal(cluster.to_table(rows[:300]))
    tasks = dict(zip(homes.row[homes.asks], homes.place[homes.asks]))
    dealt = plan.deal(cluster.to_table(rows[true]))
    reached = sum(tasks[row // 3] == task for row, task in zip(dealt.row, dealt.place)) / 900
    assert (reached < 0.9) == is_low
    assert plan.regions.borders.estimate_reach(rows[:1_000], 0.05, 300, 3) == pytest.approx(reached, abs=0.05)
    assert plan.regions.borders.estimate_reach(rows[[0] * 30], 0.05, 300, 3) == 1
