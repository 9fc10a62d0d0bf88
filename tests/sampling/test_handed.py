"""Few parents are handed to the tasks that make rows, which gives the very rows that a shuffle would."""

import numpy as np
import pytest
from pyspark.sql import functions as F
from tables import blobs, names, rows
from tiny import at_real_limits

import spark_imbal as si
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.handing import HeldPart, hold_parents
from spark_imbal.engine.keys import assign_keys
from spark_imbal.engine.new_rows import list_children
from spark_imbal.engine.table import Table

pytestmark = at_real_limits

TRACED = {"inputCols": names(), "idCol": "id", "originCol": "origin"}
# The sample lacks some parents, and the new rows take several tasks.
SPREAD = {"sample_rows": 100, "new_values_in_task": 512, "partitions": 2}


@pytest.fixture(scope="module")
def table(small_table):
    df = small_table(blobs((500, 200)))
    return df.selectExpr("*", "id % 2 as region", "nullif(string(id % 5), '0') as note", "timestamp_seconds(id) as at")


@pytest.mark.parametrize(
    "sampler",
    [
        si.SMOTE(**TRACED, strataCols=["region"], knn="approximate", cellSize=30),
        si.KMeansSMOTE(**TRACED, numClusters=3),
        si.RandomOverSampler(**TRACED, shrinkage=1),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_the_same_rows_come_out_on_both_sides_of_the_cap(table, sampler):
    with LIMITS.changed(**SPREAD):
        handed = sampler.transform(table)
    with LIMITS.changed(**SPREAD, handed_tasks=0):
        shuffled = sampler.transform(table)
    made = rows(handed.where("origin is not null"))
    assert len(made) == 300 and made == rows(shuffled.where("origin is not null"))
    assert handed.schema == shuffled.schema


def test_parents_are_held_unless_a_row_is_too_long(table):
    df = table.withColumn("note", F.expr("repeat('x', if(id = 600, 1000, 1))"))
    with assign_keys(Table(df, "label"), 0, "sample") as keyed:
        with LIMITS.changed(sample_rows=100):
            held = hold_parents(keyed, np.array([0, 300])).frame
        assert isinstance(held, HeldPart) and held.count() < 350
        assert set(held.read("id").to_pylist()) >= set(range(500, 700))
        with LIMITS.changed(handed_bytes=700 * 500, handed_bytes_on_connect=700 * 500):
            assert hold_parents(keyed, np.array([0, 300])) is keyed


@pytest.mark.parametrize("tasks", [1, 3, 20])
def test_tasks_list_every_child_once(tasks):
    times = np.array([0, 7, 1, 0, 3])
    batches = [batch for task in range(tasks) for batch in list_children(times, 2**23, task, tasks)]
    found = [pair for batch in batches for pair in zip(*batch)]
    assert found == [(parent, number) for parent, count in enumerate(times) for number in range(count)]
    assert max(len(parents) for parents, _ in batches) <= 2
