"""A search spends more as its table grows, and where its rows are shapeless. These run small simulations."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from spark_imbal.core.limits import LIMITS
from spark_imbal.kernels.neighbours.cells import Effort
from spark_imbal.kernels.neighbours.index import TaggedPoints
from spark_imbal.kernels.neighbours.knn import Points
from spark_imbal.kernels.neighbours.reach import Forecast
from spark_imbal.neighbours.recall import warn_of_shapeless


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


def shapeless(billion, width=30, rows=6_000):
    return billion.Cluster(rows, np.ones(width), np.random.default_rng(0))


@pytest.fixture
def small_tasks():
    """A task has room for 800 rows of 30 features."""
    with LIMITS.changed(search_values_in_task=12_000, sample_rows=1_000, forecast_queries=300):
        yield


def test_shapeless_rows_visit_as_many_regions_as_hold_their_recall(billion, small_tasks):
    cluster = shapeless(billion)
    plan = billion.plan_table(cluster, Effort(100))
    found = billion.search_table(cluster, plan, 300)
    assert found["recall"] > 0.95 and 1 < plan.visits < len(plan.regions.borders)
    assert billion.plan_table(cluster, Effort(100, 3)).visits > plan.visits


def test_less_than_the_default_effort_keeps_the_cheap_plan_and_is_told_its_recall(billion, small_tasks, caplog):
    cluster = shapeless(billion)
    plan = billion.plan_table(cluster, Effort(400, 0.9))
    recall = billion.search_table(cluster, plan, 300)["recall"]
    warn_of_shapeless(plan)
    assert plan.visits == 1 and recall < 0.9 and plan.effort.arriving == pytest.approx(recall, abs=0.05)
    assert f"only about {plan.effort.arriving:.0%}" in caplog.text and "searchEffort" in caplog.text


def test_visits_stop_at_their_bound_with_a_warning(billion, small_tasks, caplog, monkeypatch):
    monkeypatch.setattr(Effort, "most_regions", 4)
    plan = billion.plan_table(shapeless(billion), Effort(100))
    warn_of_shapeless(plan)
    assert plan.visits == 4 and "Each row visits 4 tasks. Twice the searchEffort" in caplog.text


def test_rows_that_keep_their_neighbours_keep_the_plan_that_their_number_gives(billion, small_tasks, caplog):
    plan = billion.plan_table(shapeless(billion, width=3), Effort(100))
    warn_of_shapeless(plan)
    assert plan.crossing == "references" and len(plan.regions.borders) > 5 and not caplog.text


def test_shapeless_rows_that_fit_one_task_are_not_divided_to_share_out_their_children(billion, small_tasks):
    with LIMITS.changed(new_values_in_task=30_000):
        divided, whole = (
            billion.plan_table(shapeless(billion, rows=800), Effort(10, each), 40_000) for each in (0.9, 1)
        )
    assert divided.effort.arriving < 0.95 and whole.regions.borders is None and whole.regions.tasks == 40


def test_copies_of_one_row_give_no_forecast():
    rows = TaggedPoints(Points.of(np.ones((30, 4))), np.arange(30), np.arange(30))
    assert Forecast.of(rows, rows, 0.05, 3) is None
