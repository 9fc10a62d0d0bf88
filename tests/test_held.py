"""A small table is worked on in this process, with the very results that Spark gives."""

from contextlib import contextmanager
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.utils import is_remote
from stages import CLASSIFIERS, FEATURES, SCHEMA, mixed_rows
from tables import rows, spell_out
from tiny import at_real_limits

import spark_imbal as si
from spark_imbal.core.held import Held
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.holding import hold, to_frame
from spark_imbal.engine.keys import assign_keys
from spark_imbal.engine.made_rows import flag_made_rows
from spark_imbal.engine.splitting.splitter import Splitter
from spark_imbal.engine.table import Table

pytestmark = at_real_limits

KINDS = {
    T.BooleanType(): [True, False],
    T.ByteType(): [-128, 7],
    T.IntegerType(): [-(2**31), 0, 7],
    T.LongType(): [-(2**63), 2**53 + 1],
    T.FloatType(): [-0.0, 0.0, float("nan"), 0.1],
    T.DoubleType(): [-0.0, 0.0, float("nan"), float("inf"), 0.1],
    T.DecimalType(18, 3): [Decimal("-0.001"), Decimal("999999999999999.999")],
    T.DecimalType(38, 2): [Decimal("-1.28"), Decimal("1.28"), Decimal(0), Decimal(10**25)],
    T.StringType(): ["", "é", "a text of well over thirty-two bytes, in stripes"],
    T.BinaryType(): [b"", b"\xff\x00"],
    T.DateType(): [date(1969, 12, 31), date(2024, 2, 29)],
    T.TimestampType(): [datetime(2024, 3, 1, 12, 0, 0, 1)],
    T.TimestampNTZType(): [datetime(1999, 12, 31, 23, 59)],
    T.ArrayType(T.IntegerType()): [[], [1, None], [None, 1], [1]],
    VectorUDT(): [Vectors.dense(1, 0), Vectors.sparse(2, {0: 1})],
    T.NullType(): [],
}
START = datetime(2024, 3, 1)


@pytest.fixture(scope="module")
def table(spark):
    """The table of ``stages``, with times, groups, decimals, codes, weights and a few rows without a label."""
    more = T.StructType.fromJson(SCHEMA.jsonValue())
    more.add("at", "timestamp").add("day", "date").add("price", "decimal(9,2)").add("code", "double")
    more.add("shop", "integer").add("weight", "double").add("known", "string")
    found = []
    for row in mixed_rows():
        at = START + timedelta(hours=7 * (row[0] * 37 % 90))
        known = row[-1] if row[0] % 17 else None
        found.append((*row, at, at.date(), Decimal(row[0]) / 10, row[0] % 3 / 2, row[0] % 41, row[0] % 4 / 3, known))
    return spark.createDataFrame(found, more).coalesce(2)


@pytest.fixture(scope="module")
def held(table):
    return hold(table, len(mixed_rows()))


@contextmanager
def count_jobs(spark):
    """A list that gets the block's jobs. Connect does not show them, so there it stays empty."""
    jobs = []
    if is_remote():
        yield jobs
        return
    context, group = spark.sparkContext, uuid4().hex
    context.setJobGroup(group, "counted")
    try:
        yield jobs
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    jobs += context.statusTracker().getJobIdsForGroup(group)


def fit_in_spark(classifier, df):
    with LIMITS.changed(held_rows=0):
        return spell_out(classifier.fit(df)._learned)


def test_held_rows_of_every_type_get_the_keys_that_spark_gives(spark):
    """Most rows are nulls but for one value, so that many share a hash and must be told apart in the same way."""
    found = []
    for place, values in enumerate(KINDS.values()):
        for value in values:
            found += [(*[None] * place, value, *[None] * (len(KINDS) - place - 1), len(found) % 4 == 0)] * 2
    found.append((*[next(iter(values), None) for values in KINDS.values()], True))
    schema = T.StructType([T.StructField(f"c{place}", kind) for place, kind in enumerate(KINDS)]).add(
        "label", "boolean"
    )
    df = spark.createDataFrame(found, schema).coalesce(1)
    keyed = []
    for source in (df, hold(df, len(found))):
        with assign_keys(Table(source, "label", ["c2"]), 3, "test") as own:
            keyed.append(own.frame)
    assert rows(to_frame(keyed[1])) == rows(keyed[0])


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=lambda stage: type(stage).__name__)
def test_a_fit_on_held_rows_runs_no_job(spark, held, classifier):
    """The contract suite compares each model with the one that Spark's tasks train."""
    with count_jobs(spark) as jobs:
        model = classifier.fit(held)
    assert not jobs and model.trainingRows == held.count()


def test_times_groups_weights_and_late_labels_give_the_same_model(table, held):
    classifier = si.RareEventClassifier(
        labelCol="known",
        inputCols=[*FEATURES["inputCols"], "at", "day", "price", "code"],
        categoricalCols=["code"],
        timeCol="at",
        labelDelay="2d",
        groupCol="shop",
        weightCol="weight",
        handleInvalid="skip",
        numEstimators=2,
    )
    expected = fit_in_spark(classifier, table)
    assert expected["pendingRows"] != "0"
    assert spell_out(classifier.fit(held)._learned) == expected == spell_out(classifier.fit(table)._learned)


@pytest.mark.parametrize(
    "sampler",
    [
        si.RandomUnderSampler(labelCol="known", strataCols=["city"], handleInvalid="keep"),
        si.RandomOverSampler(idCol="id"),
        si.SMOTE(inputCols=[*FEATURES["inputCols"], "at", "price"], idCol="id"),
    ],
    ids=["under", "over", "smote"],
)
def test_a_sampler_gives_the_same_rows_and_marks(spark, table, held, sampler):
    with count_jobs(spark) as jobs:
        sample = sampler.transform(held)
    assert isinstance(sample, Held) and not jobs
    expected = flag_made_rows(sampler.transform(table), "The test")
    assert rows(flag_made_rows(to_frame(sample), "The test")) == rows(expected)


def test_made_rows_teach_the_same_model_and_are_not_split(table, held):
    sampler, classifier = si.SMOTE(**FEATURES, ratio=0.5), CLASSIFIERS[8]
    sample = sampler.transform(held)
    assert spell_out(classifier.fit(sample)._learned) == fit_in_spark(classifier, sampler.transform(table))
    with pytest.raises(si.ImbalError, match="rows that a sampler made"):
        Splitter().split(sample.where(np.arange(sample.count()) > 9), [1, 1])


@pytest.mark.parametrize(
    "splitter",
    [Splitter(seed=1), Splitter(group="shop"), Splitter(time="at", delay="2d")],
    ids=["random", "groups", "time"],
)
def test_folds_have_the_same_rows(spark, table, held, splitter):
    with count_jobs(spark) as jobs:
        found = splitter.make_folds(splitter.split(held, [1, 1, 1]))[-1]
    assert not jobs
    expected = splitter.make_folds(splitter.split(table, [1, 1, 1]))[-1]
    for own, other in zip(found, expected, strict=True):
        assert own.schema == other.schema
        assert sorted(own.read("id").to_pylist()) == sorted(row.id for row in other.select("id").collect())


def test_a_fit_on_a_small_table_takes_three_jobs(spark, table):
    with count_jobs(spark) as jobs:
        si.RareEventClassifier(inputCols=["x0", "city", "day", "price"], timeCol="at", weightCol="amount").fit(table)
    assert is_remote() or len(jobs) in (2, 3)


def test_a_fit_that_is_too_heavy_for_the_driver_goes_back_to_spark(spark, held):
    sample, tree = si.RandomOverSampler(ratio=0.5).transform(held), CLASSIFIERS[5]
    with LIMITS.changed(held_work=100), count_jobs(spark) as jobs:
        model = tree.fit(sample)
    assert is_remote() or jobs
    assert spell_out(model._learned) == spell_out(tree.fit(sample)._learned)


def test_what_is_too_large_or_too_odd_stays_in_spark(spark):
    df = spark.range(0, 10, numPartitions=1).selectExpr("id", "repeat('x', if(id = 7, 200, 1)) as text")
    assert hold(df, 10).values["id"] == pa.chunked_array([range(10)])
    with LIMITS.changed(held_bytes=2000):
        assert hold(df, 10) is None
        assert hold(df.select(F.array_repeat("id", 30)), 10) is None
    with count_jobs(spark) as jobs:
        assert hold(df, LIMITS.held_rows + 1) is None
        assert hold(df.withColumn("map", F.create_map("id", "id")), 10) is None
    assert not jobs
