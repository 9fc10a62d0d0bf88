"""The routes of a search, under limits that make a small table take them. Each is taken in Spark at least once."""

import numpy as np
import pandas as pd
import pytest
from imblearn import over_sampling, under_sampling
from pyspark.ml.linalg import SparseVector
from pyspark.sql import functions as F
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from tables import blobs, children, held_table, names, values

import spark_imbal as si
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.frames import collect_blobs, to_blob
from spark_imbal.engine.holding import hold
from spark_imbal.neighbours import placing, routing, search

PLAIN = {"inputCols": names(), "standardization": False, "idCol": "id"}
SMALL_TASKS = {"search_values_in_task": 2400, "partitions": 2, "fewest_streams": 2, "flat_centres": 8}


@pytest.fixture
def plans(monkeypatch):
    """Of every search that is shuffled."""
    made = []
    monkeypatch.setattr(search, "RegionRouter", lambda own, *rest: made.extend(own) or routing.RegionRouter(own, *rest))
    return made


def neighbours_drawn(sampler, df):
    return sorted(map(tuple, values(sampler.transform(df).where("origin is not null"), "origin")))


def neighbours_drawn_held(sampler, table):
    made = children(sampler, table)
    return sorted(zip(made.parent, made.neighbor))


def share_among_nearest(pairs, rows):
    nearest = NearestNeighbors(n_neighbors=5).fit(rows).kneighbors(return_distance=False)
    return np.mean([partner in nearest[parent] for parent, partner in pairs])


def test_regions_placed_from_the_executors_sample_keep_neighbours_whatever_the_partitions(spark, plans, monkeypatch):
    table, shuffles, exchange = blobs((3000, 20)), [], placing.exchange_rows
    monkeypatch.setattr(placing, "exchange_rows", lambda *arguments: shuffles.append(1) or exchange(*arguments))
    df = spark.createDataFrame(table).repartition(3)
    sampler = si.SMOTE(**PLAIN, originCol="origin", knn="approximate", cellSize=50, counts={0: 6000})
    with LIMITS.changed(**SMALL_TASKS, sample_values=900):  # The driver's sample has 280 of the 3,000 rows.
        pairs, again = neighbours_drawn(sampler, df), neighbours_drawn_held(sampler, table)
    assert len(shuffles) == 2 and len(plans[0].regions.borders) > 20 and plans[0].regions.splits.max() == 1
    assert pairs == again and [parent for parent, _ in pairs] == list(range(3000))
    assert share_among_nearest(pairs, table[names()][:3000]) > 0.97


def test_more_queries_than_the_driver_holds_visit_regions_and_the_table_is_shuffled_once(spark, plans):
    table, oracle = blobs((3000, 300)), over_sampling.BorderlineSMOTE(random_state=0)
    oracle.fit_resample(table[names()], table.label)
    sampler = si.BorderlineSMOTE(**PLAIN, originCol="origin", knn="approximate", cellSize=50)
    with LIMITS.changed(**SMALL_TASKS, streamed_neighbours=100):
        found = {parent for parent, _ in neighbours_drawn(sampler, spark.createDataFrame(table))}
    exact, everyone = set(oracle.in_danger_indices[1]), np.ones(3000, dtype=bool)
    assert len(found & exact) / len(found | exact) > 0.97 and len(plans[0].regions.borders) > 5
    dealt = plans[0].regions.deal(table[names()].to_numpy()[:3000], np.arange(3000), ~everyone, everyone)
    assert sorted(dealt.row) == list(range(3000))


@pytest.mark.parametrize(
    ("sampler", "oracle"),
    [
        (si.TomekLinks, under_sampling.TomekLinks()),
        (si.NearMiss, under_sampling.NearMiss()),
    ],
)
def test_a_rare_class_is_searched_without_a_shuffle(spark, plans, sampler, oracle):
    table = blobs((1500, 150))
    oracle.fit_resample(table[names()], table.label)
    with LIMITS.changed(sample_rows=100, fewest_streams=2):
        kept = values(sampler(**PLAIN).transform(spark.createDataFrame(table)))
    assert sorted(kept) == sorted(oracle.sample_indices_) and len(kept) < len(table) and not plans


@pytest.fixture(scope="module")
def shapeless():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 20)), columns=names(20))
    return table.assign(id=range(3000), label=(np.arange(3000) >= 2500).astype(int))


def test_the_estimate_is_near_the_recall_and_warns_until_the_effort_is_raised(shapeless):
    held = held_table(shapeless)
    sampler = si.SMOTE(**PLAIN | {"inputCols": names(20)}, counts={0: 5000})
    sampler.setParams(knn="approximate", cellSize=20, searchEffort=0.5)
    with pytest.warns(UserWarning, match=r"only about \d+% of the true nearest neighbours.*400 rows.*searchEffort"):
        estimate = sampler.estimateRecall(held)
    share = share_among_nearest(neighbours_drawn_held(sampler, shapeless), shapeless[names(20)][:2500])
    assert estimate == pytest.approx(share, abs=0.04)
    assert sampler.setParams(searchEffort=5).estimateRecall(held) > 0.95


@pytest.mark.parametrize(
    ("sampler", "limits"),
    [(si.ADASYN, {"sample_rows": 600}), (si.NearMiss, {}), (si.AllKNN, SMALL_TASKS)],
    ids=["streamed", "broadcast", "in cells"],
)
def test_every_route_reports_a_poor_search(shapeless, sampler, limits):
    stage = sampler(inputCols=names(20), knn="approximate", cellSize=20, searchEffort=0.1)
    with LIMITS.changed(**limits), pytest.warns(UserWarning, match="searchEffort"):
        assert 0.05 < stage.estimateRecall(held_table(shapeless)) < 0.7


def test_an_exact_search_finds_all(shapeless):
    assert si.SMOTE(inputCols=names(20)).estimateRecall(held_table(shapeless)) == 1


def test_long_text_goes_only_to_the_task_of_its_own_row(spark, plans):
    df = spark.createDataFrame(blobs((300, 200))).withColumn("note", F.expr("repeat(lpad(id, 5), 2000)"))
    sampler = si.SMOTE(**PLAIN, originCol="origin")
    with LIMITS.changed(search_values_in_task=2**16):  # Half a megabyte, and the parents' text is two.
        made = sampler.transform(df).where("origin is not null")
        sizes = routing.answer_queries(
            df.selectExpr("*", "int(label) as cohort", "id as key"),
            routing.RegionRouter(plans, 5),
            lambda graph: [to_blob((len(graph.table), graph.table["note"].nbytes))],
            cargo=["note"],
        )
        sizes = collect_blobs(sizes)
    assert made.where("note = repeat(lpad(origin.parent, 5), 2000)").count() == 100
    assert [rows for rows, _ in sizes] == [200] * 4 and max(size for _, size in sizes) < 1.3 * 2**19


@pytest.fixture(scope="module")
def texts(spark):
    """Hashed texts, the shortest of which are of the rare class; and their matrix."""
    rng = np.random.default_rng(0)
    lengths = np.append(rng.integers(10, 30, 1350), rng.integers(1, 30, 150))
    words = [np.unique((100 * 600 ** rng.random(length)).astype(int)) for length in lengths]
    counts = [rng.uniform(1, 2, len(own)) for own in words]
    rows = [(row, int(row >= 1350), SparseVector(2**16, *parts)) for row, parts in enumerate(zip(words, counts))]
    ends = np.cumsum([0, *map(len, words)])
    matrix = sparse.csr_matrix((np.concatenate(counts), np.concatenate(words), ends))
    return spark.createDataFrame(rows, ["id", "label", "features"]), matrix


FEW_WORDS = SMALL_TASKS | {"search_values_in_task": 8000}


def test_hashed_text_is_edited_in_regions_as_by_an_exact_search(texts, plans):
    df, matrix = texts
    nearest = NearestNeighbors(n_neighbors=3).fit(matrix).kneighbors(return_distance=False)
    stays = (nearest < 1350).all(axis=1) | (np.arange(1500) >= 1350)
    sampler = si.EditedNearestNeighbours(standardization=False, knn="approximate", cellSize=20)
    with LIMITS.changed(**FEW_WORDS, sample_values=20_000):
        kept = values(sampler.transform(df))
    assert len(plans[0].regions.borders) > 5 and stays.sum() < 200
    assert len(set(kept) ^ set(np.flatnonzero(stays))) <= 3


@pytest.fixture(scope="module")
def mixed_texts(texts):
    """The texts with a rare class that has all lengths: in Spark, and held."""
    df = texts[0].withColumn("label", F.col("id") % 10 == 0)
    with LIMITS.changed(held_rows=2000):
        return df, hold(df, 1500)


@pytest.mark.parametrize(
    ("sampler", "limits", "is_held"),
    [
        (si.ADASYN, {"sample_rows": 600}, False),
        (si.ADASYN, FEW_WORDS | {"streamed_neighbours": 10}, True),
        (si.AllKNN, FEW_WORDS, False),
    ],
    ids=["streamed", "visiting regions", "in cells"],
)
def test_every_route_finds_the_neighbours_of_hashed_text(mixed_texts, sampler, limits, is_held):
    stage = sampler(standardization=False, knn="approximate", cellSize=20)
    with LIMITS.changed(**limits):
        assert 0.97 < stage.estimateRecall(mixed_texts[is_held]) <= 1


def test_the_number_of_copies_of_one_region_changes_no_new_row(plans, monkeypatch):
    sampler = si.SMOTE(**PLAIN, knn="approximate", cellSize=50, counts={0: 9000})
    samples = []
    for slots in (1, np.inf):
        monkeypatch.setattr(search, "count_slots", lambda _, slots=slots: slots)
        with LIMITS.changed(new_values_in_task=15_000):  # Few enough tasks for one region.
            samples.append(children(sampler, blobs((3000, 20))).sort_values(names(), ignore_index=True))
    assert plans[0].regions.copies.sum() == 1 < plans[1].regions.copies.sum()
    pd.testing.assert_frame_equal(*samples)
