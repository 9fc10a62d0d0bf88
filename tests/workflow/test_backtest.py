"""``backtest`` against the same loop written by hand, and against scikit-learn."""

import warnings
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from pyspark import ml
from pyspark.ml.feature import SQLTransformer
from pyspark.ml.functions import array_to_vector
from sklearn.metrics import average_precision_score

import spark_imbal as si
from spark_imbal.engine.frames import is_cached, with_setting

DAYS = 30
FIRST_DAY = date(2024, 1, 1)
TIMING = {"every": "4d", "periods": 2, "train": "12d"}
STARTS = [date(2024, 1, 21), date(2024, 1, 25)]
"""The labels of the last two days may still come, so the periods end on the 29th."""
COSTS = si.Costs(falsePositive=1, falseNegative="amount")
MEASURES = {"costs": COSTS, "alerts": 15, "groupCol": "card"}


def make_history():
    return si.History(entityCols=["card"], timeCol="day", labelCol="fraud", labelDelay="2d", windows=["5d"])


def make_tree():
    return si.CostSensitiveTreeClassifier(labelCol="fraud", inputCols=["amount"], maxDepth=2)


def make_recipe():
    return si.Pipeline(stages=[make_history(), make_tree()])


def make_rule(score):
    return SQLTransformer(statement=f"select *, {score} as score, {score} > 0.5 as prediction from __THIS__")


@pytest.fixture(scope="module")
def log():
    """Forty payments a day. A card's frauds come in a run, so its known labels tell more than the amount does."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.arange(40 * DAYS), "card": rng.integers(60, size=40 * DAYS)})
    offsets = table.id // 40
    is_in_run = (offsets - rng.integers(-10, 100, size=60)[table.card]).between(0, 15)
    table["day"] = [FIRST_DAY + timedelta(each) for each in offsets]
    table["fraud"] = is_in_run & (rng.random(len(table)) < 0.9)
    table["amount"] = (rng.uniform(5, 50, len(table)) + 10 * table.fraud).round(2)
    return table


def to_spark(spark, table):
    return spark.createDataFrame(table).coalesce(1)


@pytest.fixture(scope="module")
def df(spark, log):
    return to_spark(spark, log)


@pytest.fixture(scope="module")
def trial(df):
    result = si.backtest({"rule": make_rule("id % 7 / 7"), "recipe": make_recipe()}, df, **TIMING, **MEASURES)
    yield result
    result.scored.unpersist()


@pytest.fixture(scope="module")
def scored(trial):
    return trial.scored.toPandas().sort_values(["model", "id"], ignore_index=True)


def scores_of(table, **wanted):
    for name, value in wanted.items():
        table = table[table[name] == value]
    return dict(zip(table.id, table.score))


def test_it_equals_the_loop_by_hand(df, trial, scored):
    rows = make_history().fit(df).transform(df).cache()
    start = STARTS[1]
    _, window, test, _ = si.time_split(rows, timeCol="day", at=[start - timedelta(14), start, start + timedelta(4)])
    train, _ = si.time_split(window.union(test), timeCol="day", at=start, labelDelay="2d")
    by_hand = make_tree().fit(train).transform(test).cache()
    assert scores_of(by_hand.toPandas()) == scores_of(scored, model="recipe", period=2)
    metrics = si.evaluate(by_hand, labelCol="fraud", **MEASURES).metrics
    assert {"cost", "groupPrecisionAtBudget"} < metrics.keys()
    assert trial.table.iloc[-1][list(metrics)].to_dict() == pytest.approx(metrics, rel=1e-12)
    by_hand.unpersist()
    rows.unpersist()


def test_the_tables_hold_each_periods_own_rows(log, df, trial, scored):
    assert trial.table[["period", "model"]].values.tolist() == [[1, "rule"], [1, "recipe"], [2, "rule"], [2, "recipe"]]
    assert list(scored.columns) == [*log.columns, "period", "model", "score", "prediction"]
    for row in trial.table.itertuples():
        start = STARTS[row.period - 1]
        own = scored[(scored.period == row.period) & (scored.model == row.model)]
        assert list(own.id) == list(log.id[log.day.between(start, start + timedelta(3))])
        assert (row.start.date(), row.rows, row.positives) == (start, 160, own.fraud.sum())
        assert row.averagePrecision == pytest.approx(average_precision_score(own.fraud, own.score), abs=1e-9)
        assert row.cost == pytest.approx(
            (own.prediction & ~own.fraud).sum() + own.amount[own.fraud & ~own.prediction].sum()
        )
    # A label of two days ago has just arrived, so only yesterday's are pending.
    assert trial.periods[["trainRows", "pendingRows"]].values.tolist() == [[13 * 40, 40]] * 2
    assert trial.notes == ["The rows from 2024-01-29 on are not tested, because their labels may still come."]
    assert not is_cached(df)


def test_the_verdict_is_on_the_cost_against_the_fitted_model(trial):
    costs = trial.table.groupby("model").cost.mean()
    assert (trial.metric, trial.baseline) == ("cost", "rule")
    assert trial.summary.gain["recipe"] == pytest.approx(costs["rule"] - costs["recipe"])
    assert trial.summary.gainLow["recipe"] < trial.summary.gain["recipe"] < trial.summary.gainHigh["recipe"]
    assert trial.verdict in repr(trial) and "2024-01-25" in trial._repr_html_()


def test_labels_that_had_not_arrived_move_no_score(spark, log, scored):
    start = STARTS[0]
    sabotaged = log.assign(fraud=log.fraud ^ (log.day > start - timedelta(2)))
    again = si.backtest(make_recipe(), to_spark(spark, sabotaged), start=start, every="4d", periods=1, train="12d")
    moved = scores_of(again.scored.toPandas()).items() - scores_of(scored, model="recipe", period=1).items()
    again.scored.unpersist()
    # The changed labels reach the history of later days as they arrive, and only then.
    assert log.day[[row for row, _ in moved]].min() == start + timedelta(1)


def test_a_fitted_model_gets_its_past_from_the_log_and_is_kept_off_its_own_rows(df, trial, scored):
    first, second = trial.models["recipe"]
    with pytest.warns(UserWarning, match="second was trained on rows up to 2024-01-23.* not tested in period 1"):
        again = si.backtest({"second": second, "noise": make_rule("id % 7 / 7")}, df, every="4d", periods=2)
    assert scores_of(again.scored.toPandas(), model="second") == scores_of(scored, model="recipe", period=2)
    again.scored.unpersist()
    assert again.summary.periods.to_dict() == {"second": 1, "noise": 2}
    both = again.table[again.table.period == 2].set_index("model").averagePrecision
    assert again.summary.gain["noise"] == pytest.approx(both["noise"] - both["second"])
    with pytest.raises(si.ImbalError, match="what it has learned"):
        si.backtest(first, df, every="4d", periods=1, end=STARTS[0])


class Rescaled(ml.Model):
    """Another library's model: it says nothing of its training, and gives a vector and a number for a label."""

    def _transform(self, dataset):
        vector = array_to_vector(dataset.p)
        return dataset.withColumns({"probability": vector, "prediction": (dataset.p[1] > 0.5).cast("double")})


def test_holes_a_change_of_the_clocks_and_missing_labels(spark):
    with with_setting(spark, "spark.sql.session.timeZone", "America/New_York"):
        # Hours from midnight on 8 March. The 9th has no positives, the 10th has 23 hours, and the 11th has no rows.
        hours = spark.range(119, numPartitions=1).where("id not between 71 and 94")
        df = hours.selectExpr(
            "id as model",
            "timestamp_seconds(1709874000 + id * 3600) as at",
            "id % 3 = 0 and id not between 24 and 47 as label",
            "if(id < 117, timestamp_seconds(1709874000 + id * 3600 + if(id = 0, 18000, 60)), null) as known",
            "array(1d - id / 200, id / 200) as p",
        )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            trial = si.backtest(Rescaled(), df, timeCol="at", labelTimeCol="known", every="1d", end="2024-03-13")
        scored = trial.scored.select("model", "model_", "score", "prediction").toPandas()
        trial.scored.unpersist()
    assert [str(each) for each in trial.periods.start[[2, 3]]] == [
        "2024-03-10 00:00:00-05:00",
        "2024-03-11 00:00:00-04:00",
    ]
    assert trial.periods[["rows", "unlabelledRows"]].values.tolist() == [[24, 0], [23, 0], [0, 0], [22, 2]]
    assert trial.table.averagePrecision.notna().tolist() == [False, True, False, True]
    assert len(scored) == 71 and (scored.score == scored.model / 200).all()
    assert (scored.prediction == (scored.model > 100)).all()
    said = " ".join(str(each.message) for each in caught)
    assert "no labelled rows in period 3" in said and "rows of period 1 are all of one class" in said
    assert "does not record when its training rows end" in trial.verdict and "period 4 may miss" in trial.verdict


class Counted(ml.Estimator):
    """It refuses fewer than 25 rows."""

    def _fit(self, dataset):
        if dataset.count() < 25:
            raise si.ImbalError("Too few rows.")
        return make_rule("x")


def test_the_table_is_read_once_and_a_failed_fit_costs_only_its_period(spark, tmp_path):
    scans = tmp_path / "scans"

    def note_scan(batches):
        with scans.open("a") as file:
            file.write("x")
        yield from batches

    rows = spark.range(40, numPartitions=1).selectExpr("id as step", "id % 2 = 0 as label", "1d - id % 2 as x")
    with pytest.warns(UserWarning, match="could not be fitted for period 1. Too few rows."):
        trial = si.backtest(Counted(), rows.mapInArrow(note_scan, rows.schema), timeCol="step", every=10, periods=2)
    assert [row.step for row in trial.scored.collect()] == list(range(30, 40))
    trial.scored.unpersist()
    assert scans.read_text() == "x"
    with pytest.raises(si.ImbalError, match="Too few rows"):
        si.backtest(Counted(), rows, timeCol="step", every=20, periods=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"timeCol": None}, "needs each row's time"),
        ({"every": 7}, "every is the number 7, but column 'day' holds dates"),
        ({"periods": 0}, "periods must be a whole number from 1"),
        ({"start": "soon"}, "start has 'soon'"),
        ({"metric": "recallAtBudget"}, "needs alerts"),
        ({"costs": si.Costs(1, "amonut")}, "Did you mean 'amount'"),
        ({"models": []}, "must be an Estimator or a fitted model"),
        ({"models": make_recipe(), "labelDelay": "3d"}, "'2d', '3d' as labelDelay"),
    ],
)
def test_bad_arguments_are_refused_before_any_fit(df, arguments, message):
    with pytest.raises(si.ImbalError, match=message):
        si.backtest(**{"models": make_tree(), "df": df, "timeCol": "day"} | arguments)


def test_rates_of_the_label_need_the_delay(df):
    rated = si.RareEventClassifier(labelCol="fraud", inputCols=["shop"])
    with pytest.raises(si.ImbalError, match="each category of 'shop'.* labelDelay=0"):
        si.backtest(rated, df.selectExpr("*", "string(id % 300) as shop"), timeCol="day")
