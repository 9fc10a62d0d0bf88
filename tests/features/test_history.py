"""History in Spark: the right columns for each row, and no score without a past."""

import math
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from history_oracle import Event, look_back
from pyspark.sql import functions as F

import spark_imbal as si
from spark_imbal.core.limits import LIMITS

START = datetime(2024, 3, 1, tzinfo=timezone.utc)
HOUR = 3_600
SCHEMA = "id long not null, at timestamp, card string, shop int, amount double, fraud boolean, known_at timestamp"
SETTINGS = {"entityCols": ["card", ["card", "shop"]], "valueCols": ["amount"], "timeCol": "at", "labelCol": "fraud"}
WINDOWS = {"3h": 3 * HOUR, "1d": 24 * HOUR}


def make_log():
    """Ten days by the hour, so that many rows share an instant and many lie on the edge of a window."""
    rng = np.random.default_rng(0)
    log = []
    for number, hour in enumerate(np.sort(rng.integers(0, 240, 400))):
        at = START + timedelta(hours=int(hour))
        card = ["a", "a", "a", "b", "c", None][rng.integers(6)]
        amount = [None, 1e18, 0.1, 19.99, 5.0, 250.0][rng.integers(6)]
        fraud = [None, True, False, False][rng.integers(4)]
        log.append((number, at, card, int(rng.integers(2)), amount, fraud, at + timedelta(hours=int(rng.integers(9)))))
    return log


LOG = make_log()


@pytest.fixture(scope="module")
def log(spark):
    return spark.createDataFrame(LOG, SCHEMA).repartition(3)


@pytest.fixture(scope="module")
def model(log):
    return si.History(**SETTINGS, labelDelay="6h", windows=list(WINDOWS)).fit(log)


def check_against_oracle(found, delay):
    for stem, width in (("card", 1), ("card_shop", 2)):
        events = [
            Event(row[2] and row[2 : 2 + width], row[1].timestamp(), row[4], row[5], row[6].timestamp()) for row in LOG
        ]
        for row in found:
            for name, window in WINDOWS.items():
                expected = look_back(events[row.id], events, window, delay)
                for kind in ("count", "positives", "rate"):
                    assert row[f"{stem}_{kind}_{name}"] == expected[kind], (row.id, kind)
                for kind in ("sum", "mean", "ratio"):
                    wanted = expected[kind] and pytest.approx(expected[kind], rel=1e-12)
                    assert row[f"{stem}_amount_{kind}_{name}"] == wanted, (row.id, kind)
            assert row[f"{stem}_since_negative_1d"] == expected["since_negative"]
            ever = look_back(events[row.id], events, math.inf, delay)
            for kind in ("since_last", "since_first", "since_positive"):
                assert row[f"{stem}_{kind}"] == ever[kind], (row.id, kind)


def test_columns_equal_a_count_by_hand_and_the_table_survives(log, model):
    output = model.transform(log)
    found = output.collect()
    assert output.schema.fields[:7] == log.schema.fields
    assert output.columns[7:] == model.outputCols
    assert sorted(row[:7] for row in found) == sorted(map(tuple, log.collect()))
    check_against_oracle(found, 6 * HOUR)


def test_a_busy_entity_is_cut_into_ranges_and_labels_count_from_their_own_times(log):
    with LIMITS.changed(history_task_rows=80, history_unplanned_rows=0, driver_rows=1_000):
        output = si.History(**SETTINGS, labelTimeCol="known_at", windows=list(WINDOWS)).fit(log).transform(log)
    found = output.withColumn("task", F.spark_partition_id()).collect()
    assert len(found) == len(LOG)
    assert len({row.task for row in found if (row.card, row.shop) == ("a", 0)}) > 1
    check_against_oracle(found, None)


def test_score_takes_the_past_from_events_that_stop_before_the_rows(log, model, tmp_path):
    model.save(str(tmp_path / "model"))
    loaded = si.History.load(str(tmp_path / "model"))
    is_today = F.col("at") >= START + timedelta(days=9)
    found = si.score(loaded, log.where(is_today), events=log.where(~is_today)).collect()
    assert len(found) == sum(row[1] >= START + timedelta(days=9) for row in LOG)
    check_against_oracle(found, 6 * HOUR)


def test_a_table_without_its_past_is_refused(log, model):
    def take_days(first, end):
        return log.where((F.col("at") >= START + timedelta(days=first)) & (F.col("at") < START + timedelta(days=end)))

    with pytest.raises(si.ImbalError, match=r"begins at 2024-03-10.*score\(model, rows, events=log\)"):
        model.transform(take_days(9, 10))
    with pytest.raises(si.ImbalError, match="only part of the log"):
        model.transform(log.where("id % 2 = 0 or id > 390"))
    with pytest.raises(si.ImbalError, match="rows up to 2024-03-05.*only part of the log"):
        model.transform(take_days(0, 5).where("id % 2 = 0"))
    with pytest.raises(si.ImbalError, match="reaches back to 2024-03-08.*as the events"):
        si.score(model, take_days(9, 10), events=take_days(8.6, 10))
    with pytest.raises(si.ImbalError, match="latest part of their past is missing"):
        si.score(model, take_days(9, 10), events=take_days(0, 8))
    with pytest.raises(si.ImbalError, match="is none of"):
        model.transform(log.withColumn("fraud", F.lit("yes")))


def test_rows_that_share_an_id_count_once_and_the_labelled_one_stands(log):
    repeated = log.union(log.where("id % 3 = 0").withColumn("fraud", F.lit(None).cast("boolean")))
    history = si.History(**SETTINGS, labelDelay="6h", windows=list(WINDOWS), idCol="id")
    check_against_oracle(history.fit(repeated).transform(repeated).collect(), 6 * HOUR)


def test_labels_need_a_delay(log):
    with pytest.raises(si.ImbalError, match="must know when a label arrives"):
        si.History(**SETTINGS).fit(log)


@pytest.fixture(scope="module")
def steps(spark):
    return spark.range(1_000, numPartitions=1).selectExpr("id as step", "'a' as card", "id + id % 9 as told")


COUNTING = si.History(entityCols=["card"], timeCol="step", windows=[20])


@pytest.fixture(scope="module")
def counting(steps):
    train, _ = si.time_split(steps, timeCol="step", at=300, labelDelay=1.5)
    return COUNTING.fit(train)


def test_a_part_that_a_split_took_events_from_is_no_log(steps, counting):
    with_gaps, test = si.time_split(steps, timeCol="step", at=300, labelTimeCol="told")
    cut_short, _ = si.time_split(steps, timeCol="step", at=300, labelDelay=1.5)
    for attempt in [
        lambda: COUNTING.fit(with_gaps),
        lambda: counting.transform(with_gaps),
        lambda: counting.transform(cut_short.union(test)),
        lambda: si.score(counting, test, events=with_gaps),
        lambda: si.score(counting, test, events=cut_short),
    ]:
        with pytest.raises(si.ImbalError, match="comes from time_split"):
            attempt()
    found = si.score(counting, with_gaps, events=steps).select("step", "card_count_20").collect()
    assert dict(found) == {step: min(step, 20) for step in range(300) if step + step % 9 < 300}


def test_a_sample_of_a_later_log_than_the_fitted_one_is_refused(steps, counting):
    with pytest.raises(si.ImbalError, match="have 100 rows in a stretch where there are 198 rows to score"):
        si.score(counting, steps.where("step >= 800"), events=steps.where("step >= 700 and step % 2 = 0"))


def test_a_log_that_has_lost_only_its_repeats_is_whole(steps):
    model = COUNTING.copy().setIdCol("step").fit(steps.union(steps))
    assert si.score(model, steps.where("step = 999"), events=steps).first().card_count_20 == 20
    assert model._learned.outline.rows[-1] == 1_000
