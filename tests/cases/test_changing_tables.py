"""Tables whose rows differ from one scan to the next give disjoint, exact parts, or are refused."""

import random
import time
import uuid

import pytest
from pyspark.sql import functions as F
from tables import blobs, counts, names, stored, values

import spark_imbal as si
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.platform import is_connect
from spark_imbal.engine.frames import is_cached, keep_cached, with_setting
from spark_imbal.engine.steady import explain_changes

REFUSAL = "different rows in two scans.*Write it to files"
TABLE = blobs((540, 60), features=2)


@pytest.fixture(scope="module")
def table(spark, tmp_path_factory):
    return stored(spark, TABLE, tmp_path_factory.mktemp("steady") / "table.parquet")


def luck():
    """A function that does not tell Spark that it is random."""
    return F.udf(lambda _: random.SystemRandom().random(), "double")("id")


def assert_disjoint_and_exact(parts):
    train, test = map(values, parts)
    assert (len(train), len(test)) == (480, 120)
    assert sorted(train + test) == list(range(600))


def test_the_clock_changes_no_rows_part(table):
    df = table.drop("x1").selectExpr("*", "current_timestamp() as at", "unix_timestamp() as second")
    parts = si.stratified_split(df, [0.8, 0.2])
    time.sleep(1 - time.time() % 1)
    assert_disjoint_and_exact(parts)


def test_copies_of_a_row_are_drawn_exactly_beside_the_clock(table):
    df = table.selectExpr("label", "now() as at")
    assert counts(si.RandomUnderSampler().transform(df)) == {0: 60, 1: 60}


def test_rows_are_told_apart_without_a_random_column(table):
    """A cached shuffle lies beneath the function. Under Connect, each action also gives uuid() a new seed."""
    token = F.udf(lambda: uuid.uuid4().hex).asNondeterministic()
    with keep_cached(table.repartition(2)) as shuffled:
        df = shuffled.withColumns({"uuid": F.expr("uuid()"), "token": token()})
        assert_disjoint_and_exact(si.stratified_split(df, [0.8, 0.2]))


REFUSED = {
    "random rows": lambda df: si.stratified_split(df.where(luck() < 0.5), [1, 1]),
    "a random id": lambda df: si.stratified_split(df.withColumn("row", luck()), [1, 1], idCol="row"),
    "nothing else tells rows apart": lambda df: si.stratified_split(df.select("label", luck().alias("x")), [1, 1]),
    "a random feature": lambda df: si.NearMiss(inputCols=names(2)).transform(df.withColumn("x1", luck())),
    "a random time": lambda df: si.time_split(df.withColumn("at", luck()), [1, 1], "at"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_change_that_matters_is_refused_at_the_call(table, case):
    with pytest.raises(si.ImbalError, match=REFUSAL):
        REFUSED[case](table)


LAZY = {
    "split": lambda df: si.stratified_split(df, [3, 1])[0],
    "split by id": lambda df: si.stratified_split(df, [3, 1], idCol="id")[0],
    "split by group": lambda df: si.stratified_split(df, [3, 1], groupCol="x0")[0],
    "split by time": lambda df: si.time_split(df, [3, 1], "x0")[0],
    "over-sampler": si.RandomOverSampler().transform,
    "synthesiser": si.SMOTE(inputCols=names(2)).transform,
}


@pytest.mark.parametrize("case", LAZY)
def test_a_result_that_is_read_after_its_source_has_changed_is_refused(table, tmp_path, case):
    """The same values go to other rows of the same class, so no count and no single column shows the change."""
    changed = tmp_path / "changed"

    def read(batches):
        import pyarrow as pa

        for batch in batches:
            rows = batch.to_pandas()
            if changed.exists():
                rows["x0"] = rows.groupby("label").x0.transform(lambda own: own.to_numpy()[::-1])
            yield pa.RecordBatch.from_pandas(rows)

    # Groups are interchangeable where each is one row, so there they change their size as well.
    df = table.mapInArrow(read, table.schema)
    if case == "split by group":
        df = df.withColumn("x0", F.floor(F.col("x0") * 10 + F.col("x1") * 10))
    result = LAZY[case](df)
    changed.touch()
    with pytest.raises(si.ImbalError, match=REFUSAL), explain_changes():
        result.collect()


def test_row_numbers_that_change_as_a_cluster_grows_are_refused(spark, tmp_path):
    """A file is cut into more partitions for more cores. The keys are counted on the executors, as a large table's."""
    TABLE.to_parquet(tmp_path / "table.parquet", index=False, row_group_size=100)
    df = spark.read.parquet(str(tmp_path / "table.parquet")).withColumn("row", F.monotonically_increasing_id())
    with LIMITS.changed(driver_numbers=10):
        parts = si.stratified_split(df, [0.8, 0.2])
    assert_disjoint_and_exact(parts)
    with with_setting(spark, "spark.sql.files.maxPartitionBytes", "5000"), pytest.raises(Exception, match=REFUSAL):
        values(parts[1])


def test_a_classifier_is_fitted_on_one_scan_of_a_random_table(table):
    df = table.where(luck() < 0.9).withColumn("x1", F.col("x1") + luck())
    model = si.EasyEnsembleClassifier(inputCols=names(2), learner="tree", numEstimators=2).fit(df)
    assert 480 < model.trainingRows < 600
    assert not is_cached(df)


def test_no_copy_is_kept_whatever_the_columns_are_called(spark, table):
    if is_connect(spark):
        pytest.skip("it looks at the SparkContext")
    df = table.selectExpr("*", "row_number() over (partition by label order by id) as offset", "now() as jdbc_url")
    kept = set(spark.sparkContext._jsc.getPersistentRDDs().keySet())
    assert_disjoint_and_exact(si.stratified_split(df.withColumnRenamed("x1", "tail"), [0.8, 0.2]))
    assert set(spark.sparkContext._jsc.getPersistentRDDs().keySet()) <= kept
