"""How history's rows are dealt to tasks."""

import pickle
from collections import Counter

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

import spark_imbal as si
from spark_imbal.core.limits import LIMITS
from spark_imbal.features.parcels import Parcel, join_parcels
from spark_imbal.kernels.history.measures import Notes


def test_rows_at_one_instant_are_spread_with_a_busy_entity_and_with_none(spark):
    log = spark.range(0, 1_200, numPartitions=2).selectExpr(
        "id", "date_add(date'2024-01-01', int(id div 600)) as day", "if(id % 2 = 0, 'busy', null) as shop"
    )
    model = si.History(entityCols=["shop"], timeCol="day", windows=["7d"]).fit(log)
    with LIMITS.changed(history_task_rows=150, history_unplanned_rows=0, driver_rows=10_000, partitions=100):
        found = model.transform(log).withColumn("task", F.spark_partition_id()).collect()

    counts = {row.id: row.shop_count_7d for row in found}
    assert counts == {number: 300 if number >= 600 and number % 2 == 0 else 0 for number in range(1_200)}
    assert max(Counter(row.task for row in found).values()) < 220


def test_a_wide_table_of_any_types_crosses_both_shuffles_unchanged(spark):
    numbers = [f"if(id % 7 = {each}, null, double(id + {each})) as x{each}" for each in range(4)]
    others = ["double('nan') as `odd.name`", "array(string(id), null) as words", "map(id, named_struct('a', id)) as m"]
    others += [
        "null as nothing",
        "decimal(id) as price",
        "timestamp_seconds(id) as at",
        "make_ym_interval(1, 2) as age",
    ]
    log = spark.range(0, 60, numPartitions=2).selectExpr(
        "id", "id % 3 as card", "id % 5 as shop", "-id as key", *numbers, *others
    )
    model = si.History(entityCols=["card", "shop"], timeCol="id", windows=[10]).fit(log)
    with LIMITS.changed(history_task_rows=15):
        output = model.transform(log)
    assert output.schema.fields[: len(log.columns)] == log.schema.fields

    as_text = "to_json(struct(id, card, shop, key, x0, x1, x2, x3, `odd.name`, words, m, nothing, price, at, age))"
    found = output.selectExpr(as_text, "card_count_10", "shop_count_10").collect()
    rows = log.selectExpr(as_text, "id").collect()
    assert sorted(map(tuple, found)) == sorted((text, min(id // 3, 3), min(id // 5, 2)) for text, id in rows)


def test_parcels_keep_each_row_with_its_notes_though_their_counts_differ_in_type():
    def wrap(ids, kind):
        rows = pa.record_batch([pa.array(ids), pa.array(ids)], names=["id", "spent"])
        parcel = Parcel(rows, [Notes(np.array([ids], kind), np.array([ids, ids]) / 2)])
        return pickle.loads(pickle.dumps(parcel.blank(["spent", "absent"])))

    (joined,) = join_parcels([wrap([1, 255], np.uint8), wrap([70_000, 3], np.uint32)])
    taken = joined.take(np.array([2, 1]))
    assert taken.rows.to_pydict() == {"id": [70_000, 255], "spent": [None, None]}
    assert taken.notes[0].counts.tolist() == [[70_000, 255]]
    assert taken.notes[0].numbers.tolist() == [[35_000, 127.5]] * 2
