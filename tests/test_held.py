"""A small table is worked on in this process, with the very results that Spark gives."""

import threading
from contextlib import contextmanager
from datetime import datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.utils import is_remote
from stages import CLASSIFIERS, FEATURES, SAMPLERS, SCHEMA, SMOOTHED, mixed_rows
from tables import rows, spell_out
from tiny import at_real_limits

import spark_imbal as si
from spark_imbal.classifiers.profiling import with_profile_of
from spark_imbal.core.held import Held
from spark_imbal.core.label_columns import class_counts, number_labels
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine import cores
from spark_imbal.engine.frames import keep_cached
from spark_imbal.engine.holding import hold, to_frame
from spark_imbal.engine.made_rows import flag_made_rows
from spark_imbal.engine.splitting.splitter import Splitter

pytestmark = at_real_limits

TRACED = {"idCol": "id", "originCol": "parent", "syntheticCol": "key"}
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
        numEstimators=1,
    )
    expected = fit_in_spark(classifier, table)
    assert expected["pendingRows"] != "0"
    assert spell_out(classifier.fit(held)._learned) == expected == spell_out(classifier.fit(table)._learned)


def test_short_pasts_and_a_new_profile_are_the_same(table):
    history = si.History(entityCols=["shop"], timeCol="at", labelCol="label", labelDelay="1h", windows=["1d"])
    tree = si.CostSensitiveTreeClassifier(inputCols=["x0"], maxDepth=2)
    with keep_cached(history.fit(table).transform(table)) as events:
        held = hold(events, len(mixed_rows()))
        models = [with_profile_of(tree.fit(each), each) for each in (events, held)]
    assert models[0].earlyRows > 0
    assert spell_out(models[0]._learned) == spell_out(models[1]._learned)


def test_sparse_dense_and_null_vectors_give_the_same_model(spark):
    vectors = [Vectors.dense(row % 7, row) if row % 2 else Vectors.sparse(2, {1: row}) for row in range(60)]
    found = [(each, row > 45) for row, each in enumerate([None, *vectors])]
    df = spark.createDataFrame(found, T.StructType().add("features", VectorUDT()).add("label", "boolean")).coalesce(1)
    tree = si.RUSBoostClassifier(numEstimators=2)
    assert spell_out(tree.fit(hold(df, len(found)))._learned) == fit_in_spark(tree, df)


def test_labels_are_read_as_spark_reads_them(held):
    four = held.take(np.arange(4))
    accents = four.with_column("label", pa.array(["caf\u00e9", "cafe\u0301", "tea", None]))
    assert class_counts(accents, "label", skip_nulls=True) == {"caf\u00e9": 2, "tea": 1}
    assert number_labels(accents, "label", ["tea", "caf\u00e9"]).tolist() == [1, 1, 0, -1]
    with pytest.raises(si.ImbalError, match="null or NaN in 1 of 4 rows"):
        class_counts(four.with_column("label", np.array([0.0, -0.0, 1.0, np.nan])), "label")


@pytest.mark.parametrize(
    "sampler",
    [
        si.RandomUnderSampler(labelCol="known", strataCols=["city"], handleInvalid="keep", replacement=True),
        si.RandomOverSampler(**TRACED),
        si.SMOTETomek(inputCols=[*FEATURES["inputCols"], "at", "price"], **TRACED),
    ],
    ids=["under", "over", "smote"],
)
def test_a_sampler_gives_the_same_rows_and_marks(spark, table, held, sampler):
    with count_jobs(spark) as jobs:
        sample = sampler.transform(held)
    assert isinstance(sample, Held) and not jobs
    expected = flag_made_rows(sampler.transform(table), "The test")
    assert rows(flag_made_rows(to_frame(sample), "The test")) == rows(expected)


def test_a_sample_too_large_for_the_driver_is_made_in_spark(held):
    grown, sampler = si.SMOTE(**FEATURES, ratio=0.5).transform(held), si.RandomOverSampler()
    with LIMITS.changed(held_sample_bytes=grown.values.nbytes):
        sample = sampler.transform(grown)
    assert not isinstance(sample, Held)
    assert rows(flag_made_rows(sample, "")) == rows(flag_made_rows(to_frame(sampler.transform(grown)), ""))


def test_made_rows_teach_the_same_model_and_are_not_split(table, held):
    sampler, classifier = si.SMOTE(**FEATURES, ratio=0.5), CLASSIFIERS[8]
    sample = sampler.transform(held)
    assert spell_out(classifier.fit(sample)._learned) == fit_in_spark(classifier, sampler.transform(table))
    with pytest.raises(si.ImbalError, match="rows that a sampler made"):
        Splitter().split(sample.where(np.arange(sample.count()) > 9), [1, 1])


def test_a_comparison_of_every_sampler_takes_a_handful_of_jobs(spark, table):
    if is_remote():
        pytest.skip("Connect does not show jobs")
    recipes = {type(each).__name__: si.Pipeline(stages=[each, CLASSIFIERS[5]]) for each in SAMPLERS}
    recipes["smoothed"] = si.Pipeline(stages=[SMOOTHED, CLASSIFIERS[5]])
    scheduler = spark.sparkContext._jsc.sc().dagScheduler()  # It also counts the jobs of other threads.
    before = scheduler.numTotalJobs()
    result = si.compare(table, **FEATURES, recipes=recipes, numFolds=2)
    assert scheduler.numTotalJobs() - before <= 6
    assert len(result.table) > len(SAMPLERS) and not result.table.error.any()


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


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"spark.master": "local"}, 1),
        ({"spark.master": "local[2, 4]", "spark.driver.cores": "1"}, 2),
        ({"spark.master": "local[*]"}, 3),
        ({"spark.master": "yarn", "spark.driver.cores": "2"}, 2),
    ],
)
def test_work_runs_on_as_many_cores_as_the_driver_was_given(monkeypatch, settings, expected):
    monkeypatch.setattr(cores, "cpu_count", lambda: 3)
    meeting = threading.Barrier(expected, timeout=60)
    threads = set()

    def square(number):
        threads.add(threading.get_ident())
        meeting.wait()
        return number**2

    assert cores.map_on_cores(SimpleNamespace(conf=settings), square, range(6)) == [0, 1, 4, 9, 16, 25]
    assert len(threads) == expected
