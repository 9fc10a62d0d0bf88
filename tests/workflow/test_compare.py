import logging

import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression
from scipy import stats
from tables import blobs, names

import spark_imbal as si
from spark_imbal.core.limits import LIMITS
from spark_imbal.workflow.comparison import Comparison, Trial, fold_interval
from spark_imbal.workflow.recipes import BOOSTER, Task


def test_the_winner_is_handed_back_and_a_failure_stops_nothing(spark):
    table = blobs((900, 60), shift=2).rename(columns={"x2": "score"})
    df, costs = spark.createDataFrame(table), si.Costs(1, 200)
    extra = {"<b>broken</b>": LogisticRegression(featuresCol="absent")}
    result = si.compare(
        df, "label", ["x0", "x1", "score"], recipes=["under-sampling"], extraRecipes=extra, costs=costs, numFolds=3
    )
    assert (
        list(result.table.index) == ["under-sampling", "plain", "<b>broken</b>"]
        and "absent" in result.table.error.iloc[2]
    )
    assert result.winner == "under-sampling" and "under-sampling beats the plain model on cost" in repr(result)
    assert result.table["mean"]["plain"] * 3 == pytest.approx(result.evaluations["plain"].metrics["cost"])
    assert result.evaluations["plain"].rows == 960 and "<b>" not in result._repr_html_()
    assert [type(stage) for stage in result.pipeline.getStages()] == [si.RandomUnderSampler, si.RareEventClassifier]
    assert result.config["sampler"] == "random-under" and result.config["set"]["scoreCol"] == "score_"
    assert len(result.plot_pr().get_legend().get_texts()) >= 2


def test_noise_has_no_winner_even_where_a_metric_is_easy_to_raise(spark):
    df = spark.createDataFrame(blobs((900, 90), shift=0))
    eager = {"eager": {"method": "rare-event", "set": {"threshold": 0, "numEstimators": 2}}}
    result = si.compare(df, inputCols=names(), recipes=eager, metric="recall", numFolds=3)
    assert result.table.gainLow["eager"] > 0.9
    assert result.winner is None and result.best == "plain" and "Nothing beats the plain model" in result.verdict


def test_folds_by_time_never_test_on_the_first_period(spark):
    df = spark.createDataFrame(blobs((240, 60)))
    result = si.compare(df, inputCols=["x0"], recipes=[], timeCol="x1", numFolds=2)
    assert result.evaluations["plain"].rows == 200


def test_a_recipe_that_is_past_its_limit_is_left_out_and_the_others_run(spark, caplog):
    df = spark.createDataFrame(blobs((900, 300), shift=2))
    spark.catalog.clearCache()
    with LIMITS.changed(member_values=800, values_in_partition=0), caplog.at_level(logging.INFO, "spark_imbal"):
        result = si.compare(df, inputCols=names(), recipes=["rare-event", "easy-ensemble"], numFolds=2)
    assert result.table.error["easy-ensemble"].startswith("Left out at this size. Each member would train on 300 rows")
    assert result.table["mean"][["plain", "rare-event"]].min() > 0.7
    assert "training on" not in caplog.text and caplog.text.count("to fit a task's memory") == 1
    assert spark._jsparkSession.sharedState().cacheManager().isEmpty()


@pytest.mark.parametrize(("metric", "ends"), [("averagePrecision", [0, 1]), ("mcc", [-1, 1])])
def test_intervals_stay_within_the_metrics_range(metric, ends):
    trials = {"plain": Trial(BOOSTER, np.array([0.1, 0.6])), "other": Trial(BOOSTER, np.array([0.9, 0.2]))}
    table = Comparison(trials, metric, Task("y", ["x"])).table
    assert table[["low", "high"]].to_numpy().tolist() == [ends, ends]
    assert table.loc["other", ["gainLow", "gainHigh"]].tolist() == [ends[0] - ends[1], ends[1] - ends[0]]


def test_the_interval_allows_for_shared_training_rows():
    values = np.array([0.5, 0.6, 0.7, 0.4, 0.3])
    usual = stats.t.interval(0.95, 4, 0.5, stats.sem(values))
    assert fold_interval(values)[2] - 0.5 == pytest.approx((usual[1] - 0.5) * np.sqrt(1 + 5 / 4))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recipes": ["smoet"]}, "Did you mean 'smote'"),
        ({"extraRecipes": {"mine": {"samplr": "enn"}}}, "Did you mean 'sampler'"),
        ({"metric": "cost"}, "needs costs"),
        ({"numFolds": 40}, "Use fewer folds"),
    ],
)
def test_bad_settings_are_refused_before_any_training(spark, settings, message):
    with pytest.raises(si.ImbalError, match=message):
        si.compare(spark.createDataFrame(blobs()), inputCols=names(), **settings)
