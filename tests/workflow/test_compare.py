import logging
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.classification import LogisticRegression
from scipy import stats
from tables import blobs, names
from tiny import at_real_limits

import spark_imbal as si
from spark_imbal.core.limits import LIMITS
from spark_imbal.workflow.comparison import Comparison, estimate_mean
from spark_imbal.workflow.recipes import Recipe, Task
from spark_imbal.workflow.trials import Trial, summarise_failure

PLAIN = Recipe(method="plain")


def make_trial(values, least_roc_area=0.8):
    intervals = pd.DataFrame({"low": {"areaUnderROC": least_roc_area}})
    return Trial(PLAIN, np.array(values), SimpleNamespace(intervals=intervals))


def rank(metric, **trials):
    return Comparison(trials, metric, Task("y", ["x"]))


def test_the_winner_is_handed_back_and_a_failure_stops_nothing(spark):
    table = blobs((600, 60), shift=2).rename(columns={"x2": "score"})
    extra = {
        "eager": {"method": "plain", "sampler": "random-under", "set": {"threshold": 0.001}},
        "<b>broken</b>": LogisticRegression(featuresCol="absent"),
    }
    df, features = spark.createDataFrame(table), ["x0", "x1", "score"]
    result = si.compare(df, "label", features, recipes=extra, costs=si.Costs(1, 10**6), metric="recall", numFolds=2)
    assert list(result.table.index) == ["eager", "plain", "<b>broken</b>"] and "absent" in result.table.error.iloc[2]
    assert result.evaluations["plain"].rows == 660 and "<b>" not in result._repr_html_()
    # The folds hold 30 positives each, so the mean of their recalls is that of all the rows.
    assert result.table["mean"]["plain"] == pytest.approx(result.evaluations["plain"].metrics["recall"])
    assert result.table["mean"]["plain"] > 0.6, "The plain model must alert, though few rows are likely positives."
    assert result.config["set"]["scoreCol"] == "score_"
    assert len(result.plot_pr().get_legend().get_texts()) >= 2


def test_a_steady_gain_wins_whichever_way_the_metric_runs():
    trials = {"plain": make_trial([50, 60, 70]), "less": make_trial([40, 51, 59]), "more": make_trial([60, 71, 79])}
    cheapest = rank("cost", **trials)
    assert list(cheapest.table.index) == ["less", "plain", "more"] and cheapest.table.gain["less"] == 10
    assert cheapest.best == "less" and "less beats the plain model on cost by 10.000" in repr(cheapest)
    assert rank("savings", **{name: make_trial(each.values / 100) for name, each in trials.items()}).winner == "more"


def test_a_gain_within_the_folds_spread_or_on_noise_does_not_win():
    unsteady = rank("recall", plain=make_trial([0.5, 0.6, 0.7]), other=make_trial([0.9, 0.5, 0.8]))
    assert (unsteady.winner, unsteady.best) == (None, "plain") and "by more than the folds vary" in unsteady.verdict
    noise = rank("recall", plain=make_trial([0.1, 0.1, 0.1], 0.45), eager=make_trial([1, 1, 0.99], 0.45))
    assert noise.table.gainLow["eager"] > 0.8
    assert (noise.winner, noise.best) == (None, "plain") and "better than chance" in noise.verdict


def test_where_the_plain_model_fails_the_best_of_the_others_is_given():
    result = rank("mcc", plain=Trial(PLAIN, error="No."), low=make_trial([0.1, 0.2]), high=make_trial([0.5, 0.6]))
    assert (result.winner, result.best) == (None, "high")
    with pytest.raises(si.ImbalError, match="Every recipe failed. The plain model said: No."):
        rank("mcc", plain=Trial(PLAIN, error="No."))


def test_a_failure_is_reported_without_the_cell_that_caused_it():
    assert summarise_failure(ValueError("can't convert 'ann.o'neil@example.com'\nmore")) == "can't convert '...'"
    assert summarise_failure(si.ImbalError("There is no column 'x'.")) == "There is no column 'x'."


def test_a_recipe_past_its_limit_is_left_out_and_time_never_tests_the_first_period(spark, caplog):
    df = spark.createDataFrame(blobs((900, 300), shift=2))
    spark.catalog.clearCache()
    with LIMITS.changed(member_values=400, values_in_partition=0), caplog.at_level(logging.INFO, "spark_imbal"):
        result = si.compare(df, inputCols=names(), recipes=["easy-ensemble"], timeCol="x1", numFolds=2)
    assert result.table.error["easy-ensemble"].startswith("Left out at this size. Each member would train on")
    assert result.table["mean"]["plain"] > 0.6 and result.evaluations["plain"].rows == 800
    assert "training on" not in caplog.text
    assert spark._jsparkSession.sharedState().cacheManager().isEmpty()


@pytest.mark.parametrize(("metric", "ends"), [("averagePrecision", [0, 1]), ("mcc", [-1, 1])])
def test_intervals_stay_within_the_metrics_range(metric, ends):
    trials = {"plain": Trial(PLAIN, np.array([0.1, 0.6])), "other": Trial(PLAIN, np.array([0.9, 0.2]))}
    table = Comparison(trials, metric, Task("y", ["x"])).table
    assert table[["low", "high"]].to_numpy().tolist() == [ends, ends]
    assert table.loc["other", ["gainLow", "gainHigh"]].tolist() == [ends[0] - ends[1], ends[1] - ends[0]]


def test_the_interval_allows_for_shared_training_rows():
    values = np.array([0.5, 0.6, 0.7, 0.4, 0.3])
    usual = stats.t.interval(0.95, 4, 0.5, stats.sem(values))
    assert estimate_mean(values)[2] - 0.5 == pytest.approx((usual[1] - 0.5) * np.sqrt(1 + 5 / 4))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recipes": ["smoet"]}, "Did you mean 'smote'"),
        ({"extraRecipes": {"mine": {"samplr": "enn"}}}, "Did you mean 'sampler'"),
        ({"extraRecipes": {"mine": {"sampler": "smoet"}}}, "In recipe 'mine', sampler cannot be .* mean 'smote'"),
        ({"metric": "cost"}, "needs costs"),
        ({"numFolds": 40}, "Use fewer folds"),
    ],
)
def test_bad_settings_are_refused_before_any_training(spark, settings, message):
    with pytest.raises(si.ImbalError, match=message):
        si.compare(spark.createDataFrame(blobs()), inputCols=names(), **settings)


def compare_trees(spark, label):
    df = spark.range(0, 300, numPartitions=1).selectExpr("id", "id % 10 as x", f"{label} as label")
    tree = si.CostSensitiveTreeClassifier(inputCols=["x"], maxDepth=2)
    return si.compare(df, inputCols=["x"], recipes={"plain": tree}, timeCol="id", numFolds=2)


@at_real_limits
def test_every_fold_of_a_users_recipe_scores_the_same_class(spark):
    # "p" is the rarer class in the first fold's training rows, and "q" in the second's and in the whole table.
    result = compare_trees(spark, "if(id % 10 < if(id < 100, 3, 8), 'p', 'q')")
    pooled = result.evaluations["plain"]
    # Both models part the rows at x = 3, so 100 of the 160 tested rows of "p" stand with those of "q".
    assert pooled.positiveLabel == "q"
    assert pooled.metrics["areaUnderROC"] == pytest.approx(1 - 100 / 160 / 2)


@at_real_limits
def test_a_class_that_a_fold_cannot_learn_is_named(spark):
    with pytest.raises(si.ImbalError, match="Fold 1 has no row of class 'late' to train on"):
        compare_trees(spark, "if(id % 10 < 3, 'a', if(id > 150 and id % 10 = 9, 'late', 'b'))")
