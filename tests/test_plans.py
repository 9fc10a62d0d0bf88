"""How often each operation reads its input and shuffles, so that a slowdown shows without a clock."""

import gc
import re

import numpy as np
import pytest
from own_samplers import CrowdedSMOTE
from pyspark.sql import functions as F
from tables import blobs, names, rows, stored

import spark_imbal as si
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine import frames
from spark_imbal.engine.blocks import SparkBlocks, stream_blocks, view_blocks
from spark_imbal.engine.frames import BLOB, to_blob
from spark_imbal.engine.packing import pack_for_chunks
from spark_imbal.kernels.random.hashing import mix, partition_keys

FEATURES = {"inputCols": names()}


@pytest.fixture
def watched(spark):
    """A table of one partition, and a counter of its scans."""
    scans, table = spark.sparkContext.accumulator(0), spark.createDataFrame(blobs()).coalesce(1)

    def count(batches):
        scans.add(1)
        yield from batches

    return table.mapInArrow(count, table.schema), scans


@pytest.fixture
def collected(monkeypatch):
    """The states that each total brings to the driver."""
    states, collect = [], frames.collect_blobs
    monkeypatch.setattr(
        "spark_imbal.engine.blocks.collect_blobs", lambda frame: states.append(collect(frame)) or states[-1]
    )
    return states


def shuffles(df):
    return len(re.findall(r"\bExchange ", df._jdf.queryExecution().executedPlan().toString()))


@pytest.mark.parametrize(
    ("sampler", "eager_scans", "lazy_scans", "lazy_shuffles"),
    [
        (si.RandomUnderSampler(), 2, 1, 0),
        (si.RandomOverSampler(), 2, 2, 0),
        (si.SMOTE(**FEATURES), 3, 2, 1),
        (si.BorderlineSMOTE(**FEATURES), 3, 2, 1),
        (si.EditedNearestNeighbours(**FEATURES), 4, 1, 0),
        (CrowdedSMOTE(**FEATURES), 3, 2, 1),
        (si.TomekLinks(**FEATURES), 4, 1, 1),
    ],
)
def test_samplers(watched, sampler, eager_scans, lazy_scans, lazy_shuffles):
    df, scans = watched
    sample = sampler.transform(df)
    assert (scans.value, shuffles(sample)) == (eager_scans, lazy_shuffles)
    sample.collect()
    assert scans.value == eager_scans + lazy_scans


def most_conditions(df):
    """The most conditions that the optimiser holds while it passes one projection."""
    nodes, most = [df._jdf.queryExecution().optimizedPlan()], 0
    for node in nodes:
        nodes += [node.children().apply(index) for index in range(node.children().size())]
        most = max(most, node.validConstraints().size())
    return most


@pytest.mark.parametrize(
    "operation",
    [
        lambda df: si.stratified_split(si.stratified_split(df, [3, 1])[0], [3, 1])[0],
        si.RandomUnderSampler().transform,
        si.RandomOverSampler(syntheticCol="added").transform,
        si.BorderlineSMOTE(inputCols=names(12), variant=2).transform,
        si.EditedNearestNeighbours(inputCols=names(12)).transform,
    ],
    ids=["splits", "under", "over", "borderline", "enn"],
)
def test_planning_does_not_double_with_each_column(spark, tmp_path, operation):
    """Twelve columns would give 4,096 conditions, and thirty would exhaust the driver."""
    table = blobs(features=12)
    df = stored(spark, table.iloc[[*range(len(table)), 0]], tmp_path / "wide.parquet")
    assert most_conditions(operation(df.dropna())) < 500
    result = operation(df)
    assert most_conditions(result.toDF(*[f"new_{name}" for name in result.columns])) < 500


@pytest.mark.parametrize("classifier", [si.EasyEnsembleClassifier, si.RareEventClassifier])
def test_a_small_table_is_counted_and_then_gathered(watched, classifier):
    df, scans = watched
    classifier(**FEATURES, numEstimators=1).fit(df)
    assert scans.value == 2


def test_training_and_evaluating(watched, in_spark):
    df, scans = watched
    scored = si.EasyEnsembleClassifier(**FEATURES, learner="tree").fit(df).transform(df)
    assert (scans.value, shuffles(scored)) == (3, 0)
    si.evaluate(scored)
    assert scans.value == 4


def test_the_rare_event_classifier_reads_numbers_four_times(watched, in_spark):
    df, scans = watched
    si.RareEventClassifier(**FEATURES, numEstimators=2, ratio=0.5).fit(df)
    assert scans.value == 4


def test_a_long_chain_of_updates_reads_its_input_once_and_stays_shallow(spark, watched):
    df, scans = watched
    source = df.mapInArrow(lambda batches: (to_blob({"x": np.zeros(len(batch))}) for batch in batches), BLOB)
    with SparkBlocks(source) as blocks:
        for step in range(1, 9):
            blocks.update(lambda block, step=step: {"x": block["x"] + step})
            assert blocks.total(lambda block: block["x"].sum()) == 230 * step * (step + 1) / 2
        assert scans.value == 1 and len(blocks._chain) < 6
    assert spark._jsparkSession.sharedState().cacheManager().isEmpty()


def test_states_of_many_partitions_are_summed_in_stages(spark, monkeypatch, collected):
    monkeypatch.setattr(LIMITS, "fan_in", 2)
    source = spark.range(0, 100, numPartitions=5).mapInArrow(
        lambda batches: (to_blob(batch["id"].to_numpy()) for batch in batches), BLOB
    )
    blocks = SparkBlocks(source)
    assert blocks.total(np.sum) == blocks.total(np.sum) == 4950
    assert [len(states) for states in collected] == [5, 2]


def test_scores_in_many_partitions_come_to_the_driver_as_few_states(spark, monkeypatch):
    monkeypatch.setattr(LIMITS, "driver_numbers", 10)
    monkeypatch.setattr(LIMITS, "viewed_rows_in_task", 50)
    blocks = view_blocks(spark.range(0, 100, numPartitions=8), frames.as_block, 100)
    assert blocks.total(lambda block: (block["id"].sum(), 1)) == (4950, 2)


def test_the_larger_the_states_the_fewer_come_to_the_driver(spark, collected):
    blocks = stream_blocks(spark.range(0, 100, numPartitions=4), frames.as_block, 4)
    totals = [blocks.total(lambda block: block["id"].sum(), state_bytes) for state_bytes in (2**20, 2**25)]
    assert totals == [4950, 4950] and [len(states) for states in collected] == [4, 1]


def test_packed_columns_arrive_as_they_were(spark):
    values = ["1.5d", "null", "double('nan')", "double('-inf')"]
    doubles = [f"array({', '.join(values)})[int((id + {shift}) % 4)] as `d {shift}`" for shift in range(4)]
    longs = [f"nullif({2**62}L + id, {2**62 + shift}L) as l{shift}" for shift in range(4)]
    df = spark.range(7).selectExpr(*doubles[:2], "string(id) as text", *longs, *doubles[2:])
    sent, read = pack_for_chunks(df)
    back = sent.mapInArrow(lambda batches: (part for rows in read(batches) for part in rows.to_batches()), df.schema)
    assert len(sent.columns) == 3 and rows(back) == rows(df)


def test_a_worker_does_not_visit_its_libraries_objects_after_each_task(spark):
    def look(batches):
        list(batches)
        return [to_blob((gc.get_freeze_count(), len(gc.get_objects())))]

    ((frozen, visited),) = frames.collect_blobs(frames.map_batches(spark.range(0, 1, numPartitions=1), look, BLOB))
    assert frozen > visited


def test_our_hashes_are_sparks(spark):
    found = spark.range(-3, 3).select(F.expr("xxhash64(id, 7L)")).collect()
    assert [row[0] for row in found] == mix(np.arange(-3, 3), 7).tolist()
    targets = spark.createDataFrame([(int(target),) for target in partition_keys(7)], "target int")
    assert [row[0] for row in targets.selectExpr("pmod(hash(target), 7)").collect()] == list(range(7))
