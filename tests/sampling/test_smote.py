from collections import Counter
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.linalg import SparseVector, Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql import types as T
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from tables import blobs, children, names, resample, rows, values

import spark_imbal as si
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.new_rows import list_children

TRACED = {"idCol": "id", "originCol": "origin", "syntheticCol": "new"}


def new_rows(df, **settings):
    return si.SMOTE(syntheticCol="new", **settings).transform(df).where("new").drop("new")


def traced(table, **settings):
    return children(si.SMOTE(idCol="id", **settings), table)


def made_from(data, columns, **settings):
    """The new rows, as tuples."""
    sample = resample(si.SMOTE(syntheticCol="new", **settings), pd.DataFrame(data, columns=columns))
    return list(sample[sample.new][columns].itertuples(index=False))


def neighbour_recall(made, table, points):
    """The share of partners that are among their parent's five nearest, by scikit-learn."""
    minority = table.id[table.label == 1].to_numpy()
    nearest = NearestNeighbors(n_neighbors=5).fit(points[minority]).kneighbors(return_distance=False)
    return (minority[nearest[made.parent - minority[0]]] == made.neighbor.to_numpy()[:, None]).any(axis=1).mean()


def test_new_rows_lie_uniformly_between_a_parent_and_a_true_neighbour():
    table = blobs((1000, 47)).assign(x0=lambda table: table.x0 * 5000)
    made = traced(table, inputCols=names())
    points = table[names()].to_numpy()
    assert neighbour_recall(made, table, StandardScaler().fit_transform(points)) == 1
    assert neighbour_recall(made, table, points) < 0.6  # Unscaled, the large column would decide alone.
    steps = (made[names()].to_numpy() - points[made.parent]) / (points[made.neighbor] - points[made.parent])
    np.testing.assert_allclose(steps, steps[:, [0, 0, 0]], atol=1e-9)
    assert np.quantile(steps[:, 0], [0, 0.25, 0.5, 0.75, 1]) == pytest.approx([0, 0.25, 0.5, 0.75, 1], abs=0.05)
    assert Counter(Counter(made.parent).values()) == {20: 34, 21: 13}
    assert made.id.isna().all()


def test_cells_find_nearly_all_true_neighbours_whatever_the_partitioning(spark):
    table = blobs((50, 3000))
    settings = {"inputCols": names(), "counts": {1: 6000}, "standardization": False}
    settings |= {"knn": "approximate", "cellSize": 150}
    made = traced(table, **settings)
    assert 0.9 < neighbour_recall(made, table, table[names()].to_numpy()) < 1
    again = si.SMOTE(**TRACED, **settings).transform(spark.createDataFrame(table).repartition(3)).where("new")
    assert sorted(again.select("origin.*", "x0").collect()) == sorted(zip(made.parent, made.neighbor, made.x0))


def test_a_crowd_of_identical_rows_is_split_and_finds_itself():
    table = blobs((50, 3000))
    table.loc[table.id >= 1550, names()] = 0.25
    made = traced(table, inputCols=names(), counts={1: 6000}, knn="approximate", cellSize=100)
    assert sorted(made.parent) == list(range(50, 3050))
    assert (made[made.parent >= 1550][names()] == 0.25).all().all() and (made.parent != made.neighbor).all()


def test_too_few_rows_for_k():
    with pytest.raises(si.ImbalError, match="'fraud' has 3 rows.* needs 6. Use k ≤ 2"):
        resample(si.SMOTE(inputCols=names()), blobs((10, 3), labels=["ok", "fraud"]))


def test_a_missing_value_is_left_alone(small_table):
    df = small_table([(1.0, 1), (2.0, 1), (float("nan"), 0), (8.0, 0), (9.0, 0)], "x double, label int")
    sample = si.SMOTE(inputCols=["x"], k=1, syntheticCol="new").transform(df)
    assert rows(sample.where("not new").drop("new")) == rows(df)
    ((x, label, _),) = sample.where("new").collect()
    assert 1 <= x <= 2 and label == 1


def test_a_new_value_is_the_parents_when_either_end_is_missing(small_table):
    data = [(0, 0.0, None, 1), (1, 1.0, 5.0, 1), (2, 50.0, float("inf"), 1), (3, 51.0, 5.0, 1), (4, 9.0, 9.0, 0)]
    df = small_table(data, "id int, x double, y double, label int")
    made = si.SMOTE(inputCols=["x", "y"], k=1, counts={1: 8}, **TRACED).transform(df).where("new")
    assert dict(made.select("origin.parent", "y").collect()) == {0: None, 1: 5.0, 2: float("inf"), 3: 5.0}


def test_integers_are_rounded_not_cut(small_table):
    df = small_table([(0, 1), (1, 1), (9, 0)], "x int, label int")
    made = new_rows(df, inputCols=["x"], k=1, counts={1: 1002})
    assert made.schema == df.schema
    assert np.mean(values(made, "x")) == pytest.approx(0.5, abs=0.05)


def test_other_columns_are_copied_from_the_parent(spark):
    df = spark.range(30, numPartitions=1).selectExpr(
        "if(id = 0, null, id + 1152921504606846976) as big",
        "id",
        "double(id) as x",
        "timestamp_micros(id * 1234567) as at",
        "id % 2 = 0 as flag",
        "cast(id / 7 as decimal(20, 4)) as price",
        "named_struct('a', id, 'b', array(string(id))) as nested",
        "map('k', id) as pairs",
        "id < 8 as label",
    )
    sample = si.SMOTE(inputCols=["x"], idCol="id", originCol="origin").transform(df)
    assert sample.drop("origin").dtypes == df.dtypes
    assert rows(sample.where("origin is null").drop("origin")) == rows(df)
    parents = {row.id: row for row in df.collect()}
    made = sample.where("origin is not null").collect()
    assert len(made) == 14
    for row in made:
        for name in ("big", "at", "flag", "price", "nested", "pairs"):
            assert row[name] == parents[row.origin.parent][name]


def test_decimals_and_dates_are_interpolated_in_their_own_type(small_table):
    data = [
        (Decimal("1.00"), date(2024, 1, 1), 1),
        (Decimal("1.04"), date(2024, 1, 5), 1),
        (Decimal(9), date(2020, 1, 1), 0),
    ]
    df = small_table(data, "price decimal(5, 2), day date, label int")
    made = new_rows(df, inputCols=["price", "day"], k=1, counts={1: 202})
    assert {row[:2] for row in made.collect()} == {(Decimal(100 + n) / 100, date(2024, 1, 1 + n)) for n in range(5)}


def test_identical_minority_rows_keep_their_category():
    data = [(1.0, "z", 1)] * 2 + [(1.0, "a", 0)] * 9
    assert made_from(data, ["x", "c", "label"], inputCols=["x", "c"], k=1) == [(1.0, "z", 1)] * 7


def test_a_category_is_the_mode_of_the_neighbours():
    data = [(float(x), code, 1) for x, code in enumerate([7, 7, 7, 1])] + [(9.0, 3, 0)] * 12
    made = made_from(data, ["x", "code", "label"], inputCols=["x", "code"], categoricalCols=["code"], k=3)
    assert [row.code for row in made] == [7] * 8


def test_a_category_for_every_row(spark):
    df = spark.range(20_100).selectExpr("double(id) as x", "concat('m', id) as merchant", "id < 20000 as label")
    made = new_rows(df, inputCols=["x", "merchant"], counts={True: 21_000}).toPandas()
    assert len(made) == 1000 and (made.merchant.str[1:].astype(int) - made.x).abs().max() <= 6


def test_the_minority_may_be_label_zero_and_gaps_stay_empty():
    data = [(x, 0) for x in (0.0, 1.0, 100.0, 101.0)] + [(50.0, 1)] * 40
    made = made_from(data, ["x", "label"], inputCols=["x"], k=1)
    assert len(made) == 36 and all(label == 0 and x % 100 <= 1 for x, label in made)


def test_neighbours_are_found_across_partitions(spark):
    """Each partition has one minority row of either clump."""
    df = spark.range(120, numPartitions=6).selectExpr("id % 2 * 1000 + id / 120 as x", "id % 20 < 2 as label")
    made = values(new_rows(df, inputCols=["x"]), "x")
    assert len(made) == 96 and all(x % 1000 < 1 for x in made)


def test_neighbours_stay_within_a_stratum_and_a_class():
    table = blobs((120, 40, 20)).assign(region=lambda table: table.id % 2)
    made = traced(table, inputCols=names(), strataCols=["region"])
    assert made.groupby(["label", "region"]).size().to_dict() == {(1, 0): 40, (1, 1): 40, (2, 0): 50, (2, 1): 50}
    assert (made.neighbor % 2 == made.region).all() and list(table.label[made.neighbor]) == list(made.label)


def test_awkward_column_names(small_table):
    awkward = ["a.b", "c d", "score", "back`tick"]
    plain = small_table(blobs((20, 8), features=4))
    sample = si.SMOTE(inputCols=awkward, labelCol="the.label").transform(plain.toDF(*awkward, "id", "the.label"))
    assert rows(sample.toDF(*plain.columns)) == rows(si.SMOTE(inputCols=names(4)).transform(plain))


@pytest.mark.parametrize("kind", ["vector", "array"])
def test_a_vector_gives_what_its_columns_would(small_table, kind):
    df = small_table(blobs((40, 10)))
    packed = df.withColumn("features", F.array(*names()))
    if kind == "vector":
        packed = VectorAssembler(inputCols=names(), outputCol="features").transform(df)
    made = [list(vector) for vector in values(new_rows(packed, idCol="id"), "features")]
    assert sorted(made) == sorted(
        list(row) for row in new_rows(df, idCol="id", inputCols=names()).select(names()).collect()
    )


def test_indexed_categories_inside_a_vector_are_voted(small_table):
    df = small_table(blobs((60, 20))).withColumn("city", (F.col("id") % 4).cast("string"))
    indexed = StringIndexer(inputCol="city", outputCol="code").fit(df).transform(df)
    packed = VectorAssembler(inputCols=["x0", "code"], outputCol="features").transform(indexed)
    made = new_rows(packed)
    assert {vector[1] for vector in values(made, "features")} <= {0, 1, 2, 3}
    assert made.schema["features"].metadata == packed.schema["features"].metadata


def test_sparse_vectors_stay_sparse(small_table):
    rng, width = np.random.default_rng(0), 2**18
    vectors = [
        Vectors.sparse(width, dict.fromkeys({index % 4, *rng.integers(4, width, 5).tolist()}, 1.0 + index))
        for index in range(60)
    ]
    schema = T.StructType().add("id", "long").add("features", VectorUDT()).add("label", "boolean")
    df = small_table([(index, vector, index < 20) for index, vector in enumerate(vectors)], schema)
    made = si.SMOTE(standardization=False, **TRACED).transform(df).where("new").collect()
    assert len(made) == 20
    for row in made:
        start, end = vectors[row.origin.parent].toArray(), vectors[row.origin.neighbor].toArray()
        step = np.linalg.norm(row.features.toArray() - start) / np.linalg.norm(end - start)
        assert isinstance(row.features, SparseVector) and len(row.features.indices) <= 12
        np.testing.assert_allclose(row.features.toArray(), start + step * (end - start), atol=1e-9)


def test_vectors_of_different_lengths_are_refused(spark):
    df = spark.range(20).selectExpr("array_repeat(1d, int(2 + id % 2)) as features", "id < 8 as label")
    with pytest.raises(si.ImbalError, match=r"same length.*\[2, 3\]"):
        si.SMOTE().transform(df)


def test_an_exact_search_past_its_limit_is_refused(monkeypatch):
    monkeypatch.setattr(LIMITS, "exact_search_values", 100)
    with pytest.raises(si.ImbalError, match="knn='approximate'"):
        resample(si.SMOTE(inputCols=names(), knn="exact"), blobs())
    assert Counter(resample(si.SMOTE(inputCols=names()), blobs()).label) == {0: 200, 1: 200}


def test_every_child_is_listed_once_in_batches_of_a_bounded_size():
    times = np.array([0, 7, 1, 0, 3])
    batches = list(list_children(times, row_bytes=2**23))
    found = [pair for batch in batches for pair in zip(*batch)]
    assert found == [(parent, number) for parent, count in enumerate(times) for number in range(count)]
    assert max(len(parents) for parents, _ in batches) == 2
