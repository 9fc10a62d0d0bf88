"""What crosses between the JVM, Python and a Connect server. Part of the contract suite."""

import pickle
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pytest
from pyspark.ml.feature import HashingTF
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql import types as T
from scipy import sparse
from tables import blobs, names, rows, values
from tiny import at_real_limits

import spark_imbal as si
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.platform import is_connect
from spark_imbal.engine import frames
from spark_imbal.engine.exchange import exchange
from spark_imbal.engine.holding import hold, to_frame
from spark_imbal.engine.keys import assign_keys
from spark_imbal.engine.table import Table
from spark_imbal.kernels.trees.learners import Learner

KINDS = [
    (T.BooleanType(), [True, False]),
    (T.ByteType(), [-128, 7]),
    (T.IntegerType(), [-(2**31), 0, 7]),
    (T.LongType(), [-(2**63), 2**53 + 1]),
    (T.FloatType(), [-0.0, 0.0, float("nan"), 0.1]),
    (T.DoubleType(), [-0.0, 0.0, float("nan"), float("inf"), 0.1]),
    (T.DecimalType(18, 3), [Decimal("-0.001"), Decimal("999999999999999.999")]),
    (T.DecimalType(38, 2), [Decimal("-1.28"), Decimal("1.28"), Decimal(0), Decimal(10**25)]),
    (T.StringType(), ["", "é", "a text of well over thirty-two bytes, in stripes"]),
    (T.BinaryType(), [b"", b"\xff\x00"]),
    (T.DateType(), [date(1969, 12, 31), date(2024, 2, 29)]),
    (T.TimestampType(), [datetime(2024, 3, 1, 12, 0, 0, 1)]),
    (T.TimestampNTZType(), [datetime(1999, 12, 31, 23, 59)]),
    (T.ArrayType(T.IntegerType()), [[], [1, None], [None, 1], [1]]),
    (VectorUDT(), [Vectors.dense(1, 0), Vectors.sparse(2, {0: 1})]),
    (T.NullType(), []),
]


@at_real_limits
def test_held_rows_of_every_type_get_the_keys_that_spark_gives(spark):
    """Most rows are nulls but for one value, so that many share a hash and must be told apart in the same way."""
    found = []
    for place, (_, examples) in enumerate(KINDS):
        for value in examples:
            found += [(*[None] * place, value, *[None] * (len(KINDS) - place - 1), len(found) % 4 == 0)] * 2
    found.append((*[next(iter(examples), None) for _, examples in KINDS], True))
    schema = T.StructType([T.StructField(f"c{place}", kind) for place, (kind, _) in enumerate(KINDS)]).add(
        "label", "boolean"
    )
    df = spark.createDataFrame(found, schema).coalesce(1)
    keyed = []
    for source in (df, hold(df, len(found))):
        with assign_keys(Table(source, "label", ["c2"]), 3, "test") as own:
            keyed.append(own.frame)
    assert rows(to_frame(keyed[1])) == rows(keyed[0])


def test_columns_that_arrow_cannot_carry_are_copied_from_the_parent(spark):
    awkward = ["make_ym_interval(int(id), 2) as term", "array(named_struct('a', id, 'a', string(id))) as twice"]
    df = spark.createDataFrame(blobs()).selectExpr("*", *awkward)
    sample = si.SMOTE(inputCols=names(), idCol="id", originCol="origin").transform(df)
    assert sample.dtypes[:-1] == df.dtypes
    new = sample.where("id is null").selectExpr("origin.parent", "bigint(term)", "string(twice)").collect()
    assert len(new) == 170 and all(row[1:] == (12 * row[0] + 2, f"[{{{row[0]}, {row[0]}}}]") for row in new)


def test_a_result_that_arrives_short_is_refused(spark, monkeypatch):
    frame = frames.map_batches(spark.range(4, numPartitions=4), lambda _: [frames.to_blob(7)], frames.BLOB)
    assert frames.collect_blobs(frame) == [7] * 4
    whole = type(frame).collect
    for kept in (0, 3):
        monkeypatch.setattr(type(frame), "collect", lambda self, kept=kept: whole(self)[:kept])
        with pytest.raises(si.ImbalError, match="incomplete.*spark.driver.memory"):
            frames.collect_blobs(frame)


def test_payloads_of_any_size_arrive_whole_in_small_rows(spark):
    sizes = [0, 1, *range(2**15 - 20, 2**15 - 16), 2**20]
    assert max(len(piece.as_py()) for piece in frames.to_blob(bytes(2**20))["blob"]) * 10_000 < 2**30

    def send(batches):
        ids = [row for batch in batches for row in batch["id"].to_pylist()]
        return ((place % 3, bytes([row]) * size) for row in ids for place, size in enumerate(sizes))

    def receive(task, parts):
        return [frames.to_blob([(task, len(part), sum(part)) for part in parts])]

    arrived = frames.collect_blobs(exchange(spark.range(4, numPartitions=2), send, 2, receive))
    assert sorted(sum(arrived, [])) == sorted(
        (place % 3, size, row * size) for row in range(4) for place, size in enumerate(sizes)
    )


@pytest.mark.slow
def test_more_than_a_gibibyte_reaches_one_task(spark):
    def send(_):
        return ((0, bytes(2**24)) for _ in range(35))

    sent = exchange(spark.range(2, numPartitions=2), send, 1, lambda _, parts: [frames.to_blob(sum(map(len, parts)))])
    assert frames.collect_blobs(sent) == [70 * 2**24]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [si.BalancedRandomForestClassifier, si.RareEventClassifier])
def test_a_million_hashed_features_fit(spark, in_spark, kind):
    words = spark.range(120).selectExpr(
        "array(string(id % 7), if(id < 40, 'rare', 'common')) as words", "id < 40 as label"
    )
    df = HashingTF(numFeatures=2**20, inputCol="words", outputCol="features").transform(words)
    is_forest = kind is si.BalancedRandomForestClassifier
    model = kind(
        **{"numEstimators": 10} if is_forest else {"numEstimators": 1, "learnerParams": {"n_estimators": 5}}
    ).fit(df)
    scores = values(model.transform(df), "score")
    assert min(scores[:40]) > max(scores[40:]) and model.featureImportances.toArray().sum() == pytest.approx(1)


def test_a_members_importances_travel_without_their_zeros():
    """A hundred members of this width would otherwise send the driver 800 MB."""
    block = {
        "x": sparse.eye(4, 2**20, format="csr"),
        "label": np.arange(4) % 2,
        "key": np.arange(4),
        "weight": np.ones(4),
    }
    assert len(pickle.dumps(Learner("tree", {}, 2, [], False).fit(block, 0))) < 5_000


def test_a_forest_stays_within_its_size_and_is_sent_once(spark, caplog):
    df = spark.createDataFrame(blobs((1000, 1000, 1000), shift=0))
    with LIMITS.changed(forest_bytes=200_000):
        model = si.BalancedRandomForestClassifier(inputCols=names(), numEstimators=5).fit(df)
    arrays = [array for member in model._learned.members for array in vars(member.tree).values()]
    assert 190_000 < sum(array.nbytes for array in arrays) <= 200_000 and "stops at 487 leaves" in caplog.text
    scored = model.transform(df)
    assert np.mean(values(scored.select((F.col("prediction") == F.col("label")).alias("hit")), "hit")) > 0.7
    if is_connect(spark):
        assert scored._plan.to_proto(spark.client).ByteSize() < df._plan.to_proto(spark.client).ByteSize() + 300_000
