"""Drift of whole models: quiet on fresh rows for every classifier, and not blind where the alerts are."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from local_fit import check_drift, fit_classifier, fit_rare_event, score, to_columns
from pyspark.ml.classification import LogisticRegression
from pyspark.sql import functions as F
from sklearn.neighbors import KNeighborsClassifier
from stages import SCHEMA

import spark_imbal as si
from spark_imbal.core.history_tags import HistoryTag
from spark_imbal.evaluation.drift import drift_by_period
from spark_imbal.kernels.metrics.drift import histograms, sum_tails, to_shares

DAY = 86_400
NUMBERS = list("abcd")


def draw(rows, seed, rate=0.15):
    rng = np.random.default_rng(seed)
    labels = (rng.random(rows) < rate).astype(int)
    table = pd.DataFrame(rng.normal(size=(rows, 4)) + labels[:, None] * [1.5, 0.8, 0.5, 0], columns=NUMBERS)
    return table.assign(label=labels)


def list_moved(table):
    return list(table.index[table.moved])


@pytest.mark.parametrize(
    "classifier",
    [
        si.BalancedRandomForestClassifier(numEstimators=30),
        si.EasyEnsembleClassifier(numEstimators=10, ratio=0, learner="tree"),
        si.BalanceCascadeClassifier(numEstimators=8, learner="tree"),
        si.SelfPacedEnsembleClassifier(numEstimators=3, learnerParams={"max_depth": 12, "n_estimators": 20}),
        si.EasyEnsembleClassifier(numEstimators=2, learner=KNeighborsClassifier(10, weights="distance")),
        si.AdaBoostClassifier(maxDepth=7, numEstimators=15),
        si.AdaCostClassifier(maxDepth=7, numEstimators=15),
        si.RUSBoostClassifier(maxDepth=7, numEstimators=15),
        si.SMOTEBoostClassifier(maxDepth=7, numEstimators=15),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_model_that_knows_its_rows_by_heart_is_quiet_on_fresh_ones(classifier):
    train, fresh = draw(4000, 0), draw(8000, 1)
    state = fit_classifier(classifier, train)
    table = check_drift(state, fresh)
    assert not list_moved(table) and table.psi.max() < 0.05
    assert check_drift(state, train).psi.max() == 0
    assert list_moved(check_drift(state, fresh.assign(a=0.0))) == ["a", "score"]
    # The reference knows that fewer new rows get the scores that it gave to its positives.
    counts = histograms(state.profile.edges, state.observe(to_columns(fresh, NUMBERS)))
    own, expected, real = (
        sum_tails(to_shares(each[-1])) for each in (state.profile.counts, state.profile.fresh, counts)
    )
    assert np.abs(expected - real).max() < max(np.abs(own - real).max(), 0.02)


def test_the_profile_leaves_the_model_as_it_was():
    table = draw(400, 0)
    forest = si.BalancedRandomForestClassifier(numEstimators=5)
    usual, quick = (fit_classifier(each, table) for each in (forest, forest._without_profile()))
    assert score(usual, table).tolist() == score(quick, table).tolist()
    assert quick.profile is None and usual.profile.fresh != pytest.approx(usual.profile.counts)


def test_a_learner_that_needs_every_row_still_fits():
    table = draw(400, 0)
    learner = KNeighborsClassifier(2 * table.label.sum())
    assert not list_moved(check_drift(fit_classifier(si.EasyEnsembleClassifier(learner=learner), table), table))


def test_a_feed_that_dies_is_seen_at_the_top_of_the_scores_though_their_index_is_small():
    def with_feed(rows, seed):
        table = draw(rows, seed, rate=0.01)
        chances = np.where(table.label, 0.7, 0.002)
        return table.assign(feed=(np.random.default_rng(seed + 9).random(rows) < chances).astype(float))

    state = fit_rare_event(with_feed(20_000, 0), members=2)
    fresh = with_feed(20_000, 1)
    dead = fresh.assign(feed=0.0)
    assert (score(state, dead) > 0.1).sum() < 0.5 * (score(state, fresh) > 0.1).sum()
    assert not list_moved(check_drift(state, fresh))
    table = check_drift(state, dead)
    assert list_moved(table) == ["feed", "score"] and table.psi["score"] < 0.1
    assert table.change["score"].startswith("top scores in ")


@pytest.mark.parametrize(
    "classifier", [si.RUSBoostClassifier(), si.EasyEnsembleClassifier(numEstimators=3)], ids=["one", "many"]
)
def test_a_loss_of_three_in_four_top_scores_is_seen_though_no_feature_has_moved(classifier):
    state = fit_classifier(classifier, draw(20_000, 0, rate=0.03))
    fresh = draw(20_000, 1, rate=0.03)
    scores = score(state, fresh)
    is_lost = (scores >= np.quantile(scores, 0.99)) & (fresh.index % 4 > 0)
    assert not list_moved(check_drift(state, fresh))
    assert list_moved(check_drift(state, fresh[~is_lost])) == ["score"]


@pytest.mark.parametrize("shops", [2000, "even"])
@pytest.mark.parametrize("is_rated", [True, False])
def test_many_shops_raise_no_alarm_and_hide_no_new_ones(shops, is_rated):
    def with_shops(seed):
        codes = np.arange(8000) % 400 if shops == "even" else np.random.default_rng(seed + 9).integers(shops, size=8000)
        return draw(8000, seed)[["a", "label"]].assign(shop=codes.astype(str).astype(object))

    train, fresh = with_shops(0), with_shops(1)
    state = fit_rare_event(train, members=1) if is_rated else fit_classifier(si.CostSensitiveTreeClassifier(), train)
    for table in (check_drift(state, train), check_drift(state, fresh)):
        assert not list_moved(table) and table.psi.max() < 0.05
    assert not any(check_drift(state, fresh[start : start + 200]).moved["shop"] for start in range(0, 4000, 200))
    renamed = fresh.assign(shop=fresh.shop.where(fresh.index % 5 == 0, "new" + fresh.shop))
    assert check_drift(state, renamed).change["shop"].startswith("unseen categories")
    assert check_drift(state, fresh.assign(shop=fresh.shop.where(fresh.index % 10 > 0, "new"))).moved["shop"]


def test_later_times_are_no_move_but_another_zone_and_1970_are():
    def with_times(seed, first_day):
        rng = np.random.default_rng(seed + 9)
        return draw(3000, seed).assign(at=DAY * (first_day + rng.integers(30, size=3000) + rng.beta(5, 4, 3000)))

    state = fit_classifier(si.CostSensitiveTreeClassifier(maxDepth=2), with_times(0, 20_000), times=["at"])
    later = with_times(1, 20_400)
    assert not list_moved(check_drift(state, later)) and check_drift(state, later).psi["at"] < 0.05
    assert check_drift(state, later.assign(at=later["at"] - 6 * 3600)).change["at"] == "times of day are 6 h earlier"
    assert check_drift(state, later.assign(at=0.0)).change["at"] == "lower values than any before"


@pytest.mark.parametrize("window", ["90d", "all"])
def test_a_history_may_grow_for_ever_but_its_feed_may_not_die(window):
    def with_history(seed, first_day):
        rng = np.random.default_rng(seed + 9)
        counts = rng.poisson(0.2 * rng.uniform(first_day, first_day + 30, 3000))
        means = np.where(counts, 50 + 10 * rng.normal(size=3000) / np.sqrt(counts + 1), np.nan)
        return draw(3000, seed).assign(count=counts, mean=means, sum=-counts * means)

    state = fit_classifier(si.CostSensitiveTreeClassifier(maxDepth=1), with_history(0, 0))
    tags = {
        kind: HistoryTag(["card"], kind, window, "amount", True, "at", None, None, None, 0.0, "instant")
        for kind in ("count", "mean", "sum")
    }
    state = replace(state, history=tags, lastTime=30 * DAY * 1e6)
    later = with_history(1, 300)
    table = check_drift(state, later)
    assert not list_moved(table) and table.psi["count"] > 1 and list(table.index[table.filling]) == list(tags)
    assert list_moved(check_drift(state, later.assign(count=0, mean=np.nan, sum=np.nan))) == list(tags)
    assert list_moved(check_drift(state, later.assign(mean=0.0, sum=0.0))) == ["mean"]


def test_models_of_format_2_are_checked_with_the_profiles_that_they_have(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "compatibility" / "format2.zip", tmp_path)
    rows = json.loads((tmp_path / "expected.json").read_text())["rows"]
    table = pd.DataFrame(rows, columns=SCHEMA.names)
    for name in ("RareEventClassifier", "BalancedRandomForestClassifier"):
        state = si.Predictor.load(tmp_path / name)._stages[0].state
        assert state.profile.scoreRows is None
        assert not list_moved(check_drift(state, table))
        assert check_drift(state, table.assign(x0=np.nan)).change["x0"].startswith("missing in 100%")


def test_a_forest_after_a_sampler_and_before_a_calibrator_is_judged_by_period(spark):
    forest = si.BalancedRandomForestClassifier(inputCols=NUMBERS, numEstimators=20)
    stages = [si.RandomOverSampler(), forest, si.Calibrator()]
    model = si.Pipeline(stages=stages).fit(spark.createDataFrame(draw(3000, 0)).coalesce(1))
    fresh = draw(3000, 1)
    days = [fresh.assign(day=-1), fresh.assign(day=4, a=0.0), fresh[:30].assign(day=5), fresh[:9].assign(day=0)]
    rows = spark.createDataFrame(pd.concat(days)).coalesce(1)
    tables = {
        day: each.set_index("column") for day, each in drift_by_period(model, rows, F.expr("nullif(day, 0)")).items()
    }
    assert {day: list_moved(table) for day, table in tables.items()} == {-1: [], 4: ["a", "score"], 5: []}
    assert tables[-1].psi.max() < 0.05


def test_the_features_of_a_spark_ml_learner_are_checked(spark):
    df = spark.createDataFrame(draw(300, 0)).coalesce(1)
    model = si.EasyEnsembleClassifier(inputCols=NUMBERS, learner=LogisticRegression(maxIter=1), numEstimators=1).fit(df)
    table = si.drift(model, df.withColumn("b", F.lit(0.0))).set_index("column")
    assert list_moved(table) == ["b"] and np.isnan(table.psi["score"])
