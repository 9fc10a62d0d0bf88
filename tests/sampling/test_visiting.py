"""Samplers on shapeless rows, of which a task holds so few that a row must visit many regions."""

import logging

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors
from tables import names

import spark_imbal as si
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.holding import hold, to_frame
from spark_imbal.neighbours import search

FEATURES = names(20)
SEARCH = {"inputCols": FEATURES, "standardization": False, "idCol": "id", "knn": "approximate", "cellSize": 50}
ROWS = 1500
MAJORITY = 1200


@pytest.fixture(autouse=True)
def small_tasks(caplog):
    caplog.set_level(logging.INFO, "spark_imbal")
    with LIMITS.changed(search_values_in_task=2000, partitions=2, fewest_streams=2, forecast_queries=300):
        yield


@pytest.fixture(scope="module")
def tables(spark):
    """The same rows in pandas, in Spark, and held."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 20)), columns=FEATURES)
    table = table.assign(
        id=range(ROWS), label=(np.arange(ROWS) >= MAJORITY).astype(int), note=lambda rows: rows.id.map(str)
    )
    df = spark.createDataFrame(table)
    with LIMITS.changed(held_rows=ROWS):
        return table, df, hold(df, ROWS)


def list_children(sample):
    return sample.where("origin is not null").selectExpr("origin.*", "*").drop("origin").orderBy("parent").toPandas()


def test_parents_visit_regions_and_then_fetch_their_neighbours(tables, caplog):
    table, df, held = tables
    sampler = si.SMOTE(**SEARCH, originCol="origin", counts={0: 2 * MAJORITY})
    new = list_children(sampler.transform(df))
    assert "rows visit" in caplog.text and "only about" not in caplog.text
    assert list(new.parent) == list(range(MAJORITY)) and list(new.note) == list(table.note[:MAJORITY])

    rows = table[FEATURES].to_numpy()[:MAJORITY]
    nearest = NearestNeighbors(n_neighbors=5).fit(rows).kneighbors(return_distance=False)
    assert (nearest == new[["neighbor"]].to_numpy()).any(axis=1).mean() > 0.95
    steps = (new[FEATURES].to_numpy() - rows) / (rows[new.neighbor] - rows)
    assert np.ptp(steps, axis=1).max() < 1e-6 and 0 <= steps.min() < steps.max() <= 1
    pd.testing.assert_frame_equal(list_children(to_frame(sampler.transform(held))), new)


def test_a_cleaner_removes_nearly_the_rows_that_an_exact_search_would(tables, caplog):
    table, _, held = tables
    kept = set(si.EditedNearestNeighbours(**SEARCH).transform(held).read("id").to_pylist())
    nearest = NearestNeighbors(n_neighbors=3).fit(table[FEATURES]).kneighbors(return_distance=False)
    stays = (table.label == 1) | (nearest < MAJORITY).all(axis=1)
    assert "rows visit" in caplog.text and len(kept ^ set(table.id[stays])) < 0.02 * ROWS


def test_a_method_that_decides_within_cells_cannot_visit_and_gives_its_recall(tables, caplog):
    sampler = si.AllKNN(**SEARCH)
    sampler.transform(tables[2])
    (warning,) = [record for record in caplog.records if record.levelno == logging.WARNING]
    with pytest.warns(UserWarning, match="searchEffort"):
        assert warning.args[0] / 100 == pytest.approx(sampler.estimateRecall(tables[2]), abs=0.06)


def test_a_local_session_makes_the_same_rows_in_fewer_copies_of_one_region(tables, monkeypatch):
    sampler = si.SMOTE(**SEARCH, originCol="origin", counts={1: MAJORITY})
    routers = []
    answer = search.answer_queries
    monkeypatch.setattr(search, "answer_queries", lambda *given: routers.append(given[1]) or answer(*given))
    with LIMITS.changed(search_values_in_task=8000, new_values_in_task=4000, partitions=8):
        local = sampler.transform(tables[2])
        monkeypatch.setattr(search, "count_slots", lambda _: np.inf)
        on_cluster = sampler.transform(tables[2])
    assert [router.partitions for router in routers] == [2, 6]
    assert sorted(local.read("x0").to_pylist()) == sorted(on_cluster.read("x0").to_pylist())
