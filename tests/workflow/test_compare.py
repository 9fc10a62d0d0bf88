import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression
from scipy import stats
from tables import blobs, names

import spark_imbal as si
from spark_imbal.workflow.comparison import fold_interval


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
    assert [type(stage) for stage in result.pipeline.getStages()] == [si.RandomUnderSampler, si.EasyEnsembleClassifier]
    assert result.config["sampler"] == "random-under" and result.config["set"] == {"scoreCol": "score_"}
    assert len(result.plot_pr().get_legend().get_texts()) >= 2


def test_noise_has_no_winner_even_where_a_metric_is_easy_to_raise(spark):
    df = spark.createDataFrame(blobs((900, 90), shift=0))
    result = si.compare(df, inputCols=names(), recipes=["under-sampling"], metric="recall", numFolds=3)
    assert result.table.gain["under-sampling"] > 0.3
    assert result.winner is None and result.best == "plain" and "Nothing beats the plain model" in result.verdict


def test_folds_by_time_never_test_on_the_first_period(spark):
    df = spark.createDataFrame(blobs((240, 60)))
    result = si.compare(df, inputCols=["x0"], recipes=[], timeCol="x1", numFolds=2)
    assert result.evaluations["plain"].rows == 200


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
