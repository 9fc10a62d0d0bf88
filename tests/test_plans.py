"""How often each operation reads its input and shuffles, so that a slowdown shows without a clock."""

import re

import numpy as np
import pytest
from pyspark.sql import functions as F
from tables import blobs, names

import spark_imbal as si
from spark_imbal.engine.blocks import SparkBlocks
from spark_imbal.engine.frames import BLOB, blob
from spark_imbal.kernels.hashing import mix, partition_tickets

FEATURES = {"inputCols": names()}


@pytest.fixture
def watched(spark):
    """A table of one partition, and a counter of its scans."""
    scans, table = spark.sparkContext.accumulator(0), spark.createDataFrame(blobs()).coalesce(1)

    def count(batches):
        scans.add(1)
        yield from batches

    return table.mapInArrow(count, table.schema), scans


def shuffles(df):
    return len(re.findall(r"\bExchange ", df._jdf.queryExecution().executedPlan().toString()))


@pytest.mark.parametrize(
    ("sampler", "eager_scans", "lazy_scans", "lazy_shuffles"),
    [
        (si.RandomUnderSampler(), 2, 1, 0),
        (si.RandomOverSampler(), 2, 2, 0),
        (si.SMOTE(**FEATURES), 3, 2, 1),
        (si.BorderlineSMOTE(**FEATURES), 4, 2, 1),
        (si.EditedNearestNeighbours(**FEATURES), 4, 1, 0),
    ],
)
def test_samplers(watched, sampler, eager_scans, lazy_scans, lazy_shuffles):
    df, scans = watched
    sample = sampler.transform(df)
    assert (scans.value, shuffles(sample)) == (eager_scans, lazy_shuffles)
    sample.collect()
    assert scans.value == eager_scans + lazy_scans


def test_training_and_evaluating(watched):
    df, scans = watched
    scored = si.EasyEnsembleClassifier(**FEATURES, learner="tree").fit(df).transform(df)
    assert (scans.value, shuffles(scored)) == (3, 0)
    si.evaluate(scored)
    assert scans.value == 4


def test_a_long_chain_of_updates_reads_its_input_once_and_stays_shallow(spark, watched):
    df, scans = watched
    source = df.mapInArrow(lambda batches: (blob({"x": np.zeros(len(batch))}) for batch in batches), BLOB)
    with SparkBlocks(source) as blocks:
        for step in range(1, 9):
            blocks.update(lambda block, step=step: {"x": block["x"] + step})
            assert blocks.total(lambda block: block["x"].sum()) == 230 * step * (step + 1) / 2
        assert scans.value == 1 and len(blocks._chain) < 6
    assert spark._jsparkSession.sharedState().cacheManager().isEmpty()


def test_states_of_many_partitions_are_summed_in_stages(spark):
    source = spark.range(0, 100, numPartitions=17).mapInArrow(
        lambda batches: (blob(batch["id"].to_numpy()) for batch in batches), BLOB
    )
    blocks = SparkBlocks(source)
    assert blocks.total(np.sum) == blocks.total(np.sum) == 4950


def test_our_hashes_are_sparks(spark):
    found = spark.range(-3, 3).select(F.expr("xxhash64(id, 7L)")).collect()
    assert [row[0] for row in found] == mix(np.arange(-3, 3), 7).tolist()
    tickets = spark.createDataFrame([(int(ticket),) for ticket in partition_tickets(7)], "ticket int")
    assert [row[0] for row in tickets.selectExpr("pmod(hash(ticket), 7)").collect()] == list(range(7))
