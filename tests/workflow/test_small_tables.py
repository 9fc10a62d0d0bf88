"""Pipelines, metrics and contests give the same results on held rows as in Spark, and take few jobs there."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql.utils import is_remote
from tables import blobs, names, rows, spell_out, stored
from tiny import at_real_limits

import spark_imbal as si
from spark_imbal.classifiers import base, training
from spark_imbal.classifiers.rare_event_fit import RareEventFit
from spark_imbal.core.held import Held
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.platform import is_stored
from spark_imbal.engine.holding import hold, hold_if_small, to_frame
from spark_imbal.workflow import phases
from spark_imbal.workflow.held_stages import can_take_held
from spark_imbal.workflow.recipes import Recipe, Task

pytestmark = at_real_limits

ROWS = 400
COSTS = si.Costs(falsePositive=2, falseNegative="amount")
TREE = si.CostSensitiveTreeClassifier(inputCols=names(), maxDepth=2)


@pytest.fixture(scope="module")
def table():
    made = blobs((320, 80), labels=["good", "bad"])
    made = made.assign(shop=made.id % 37, amount=1.0 + made.id % 9, weight=made.id % 4 / 2, day=made.id * 7 % 10)
    return made.assign(known=made.label.where(made.id % 13 > 0), kind=np.where(made.x2 > 1, "odd", made.label))


@pytest.fixture(scope="module")
def df(spark, table, tmp_path_factory):
    return stored(spark, table, tmp_path_factory.mktemp("small") / "table.parquet")


@pytest.fixture(scope="module")
def held(df):
    return hold(df, ROWS)


def count_jobs(spark, work):
    """Its result, and its jobs in all threads. Connect does not show them."""
    if is_remote():
        return work(), 0
    scheduler = spark.sparkContext._jsc.sc().dagScheduler()
    before = scheduler.numTotalJobs()
    return work(), scheduler.numTotalJobs() - before


def require_same(found, expected):
    assert found.metrics == pytest.approx(expected.metrics, rel=1e-12)
    assert (found.rows, found.unlabelledRows) == (expected.rows, expected.unlabelledRows)
    for name in ("intervals", "confusion", "byClass", "thresholds", "calibration"):
        if getattr(expected, name) is not None:
            pd.testing.assert_frame_equal(getattr(found, name), getattr(expected, name))


def test_held_rows_are_weighed_scored_and_decided_as_in_spark(df, held):
    weighter = si.ClassWeighter(costs=COSTS, weightCol="price")
    assert rows(to_frame(weighter.transform(held))) == rows(weighter.transform(df))
    actions = {"block": si.ThresholdTuner(minRecall=0.5), "review": si.MinimumRisk(costs=COSTS)}
    stages = [TREE, si.Calibrator(), si.Policy(actions=actions, otherwise="pass")]
    model = si.Pipeline(stages=stages).fit(held)
    scored = model.transform(held)
    assert isinstance(scored, Held) and rows(to_frame(scored)) == rows(model.transform(df))
    assert [each.metadata for each in scored.schema] == [each.metadata for each in model.transform(df).schema]


@pytest.mark.parametrize(
    ("trained_on", "arguments"),
    [
        ("label", {"labelCol": "known", "handleInvalid": "skip", "costs": COSTS, "weightCol": "weight"}),
        ("kind", {"labelCol": "kind", "clusterCol": "shop"}),
    ],
)
def test_held_scores_are_measured_as_in_spark_without_a_job(spark, held, trained_on, arguments):
    scored = TREE.copy().setLabelCol(trained_on).fit(held).transform(held)
    found, jobs = count_jobs(spark, lambda: si.evaluate(scored, **arguments))
    assert jobs == 0
    require_same(found, si.evaluate(to_frame(scored), **arguments))


def test_held_scores_and_costs_are_refused_as_in_spark(held):
    scored = TREE.fit(held).transform(held)
    gaps = np.where(np.arange(ROWS) < 3, np.nan, 0.5)
    with pytest.raises(si.ImbalError, match="'score' is NaN, null or infinite in 3 rows"):
        si.evaluate(scored.with_column(scored.schema["score"], gaps))
    with pytest.raises(si.ImbalError, match="'amount'.* 3 rows"):
        si.evaluate(scored.with_column("amount", gaps), costs=COSTS)


def test_a_users_own_class_gets_a_dataframe():
    class Own(si.Threshold):
        pass

    assert can_take_held([si.RandomUnderSampler(), TREE, si.Calibrator(), si.Threshold()])
    assert not can_take_held([TREE, Own()])
    assert not can_take_held([TREE, si.Policy(actions={"review": Own()})])


def test_a_comparison_is_the_same_on_both_sides_of_the_cap_and_reads_once(spark, df):
    def compare(table, recipes):
        return si.compare(table, inputCols=names(), idCol="id", costs=si.Costs(1, 5), recipes=recipes, numFolds=2)

    small, jobs = count_jobs(spark, lambda: compare(df, ["class-weights", "under-sampling", "tuned-threshold"]))
    assert jobs <= 6 and not small.table.error.any()
    with LIMITS.changed(held_rows=0):
        large = compare(df, ["plain"])
    require_same(small.evaluations["plain"], large.evaluations["plain"])
    ends = ["mean", "low", "high"]
    assert small.table.loc["plain", ends].tolist() == pytest.approx(large.table.loc["plain", ends].tolist())


def test_three_classes_are_compared_beside_a_column_called_score(df):
    table = df.withColumnRenamed("amount", "score")
    result = si.compare(table, "kind", names(), groupCol="shop", recipes=["plain"], numFolds=2)
    assert result.evaluations["plain"].metrics["areaUnderROC"] > 0.8


def test_a_backtest_is_the_same_on_both_sides_of_the_cap(spark, df):
    def backtest():
        return si.backtest(TREE, df, timeCol="day", labelDelay=1, every=2, periods=2)

    small, jobs = count_jobs(spark, backtest)
    with LIMITS.changed(held_rows=0):
        large = backtest()
    assert jobs <= 22
    pd.testing.assert_frame_equal(small.table, large.table)
    assert rows(small.scored) == rows(large.scored) and small.scored.dtypes == large.scored.dtypes
    for trial in (small, large):
        trial.scored.unpersist()


def test_only_stored_columns_are_read_again_in_place_of_a_cache(df):
    shows_plans = not is_remote()
    assert is_stored(df) == is_stored(df.alias("scores").select("x0", "label")) == shows_plans
    changed = [df.selectExpr("rand() as x0"), df.where("rand() < 0.5"), df.limit(5), df.sample(0.5), df.union(df)]
    assert not any(map(is_stored, changed))


@pytest.fixture
def preparations(monkeypatch):
    """How often each step of a fit's preparation has run."""
    steps = []

    def watch(owner, name):
        work = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: steps.append(name) or work(*arguments))

    watch(base.Classifier, "_count_table")
    watch(base, "_key_rows")
    watch(base, "learn_vocabularies")
    watch(training, "read_block")
    watch(training.Training, "_draw_sample")
    watch(RareEventFit, "_choose_features")
    watch(phases, "_split_off")
    return steps


def test_recipes_share_each_folds_preparation_and_get_the_models_that_they_would_alone(df, held, preparations):
    few = {"numEstimators": 2, "learnerParams": {"n_estimators": 5}}
    alike = {name: {"method": name, "set": few} for name in ("rare-event", "easy-ensemble", "self-paced")}
    calibrated = {how: alike["rare-event"] | {"calibrate": how} for how in ("sigmoid", "isotonic")}
    unlike = {"seeded": {"set": few | {"seed": 1}}, "narrow": {"set": few | {"inputCols": ["x0"]}}}
    recipes = alike | calibrated | unlike
    result = si.compare(df, inputCols=names(), idCol="id", recipes=recipes, numFolds=2)
    # In each fold there are three tables: the fold, its narrow columns, and what a calibrator leaves of it.
    in_a_fold = {"_count_table": 3, "_key_rows": 4, "learn_vocabularies": 1, "read_block": 1, "_split_off": 1}
    in_a_fold |= {"_draw_sample": 5, "_choose_features": 4}
    assert Counter(preparations) == {step: 2 * times for step, times in in_a_fold.items()}

    task = Task("label", names(), "id", "bad")
    folds = task.make_splitter().make_folds(task.make_splitter().split(held, [1, 1]))
    for name, recipe in recipes.items():
        scored = [Recipe(**recipe).make_pipeline(task).fit(train).transform(test) for train, test in folds]
        require_same(result.evaluations[name], si.evaluate(scored[0].union(scored[1])))


def test_a_backtests_models_share_each_periods_preparation(df, preparations):
    models = {"shallow": TREE, "deep": TREE.copy().setMaxDepth(3)}
    si.backtest(models, df, timeCol="day", labelDelay=1, every=2, periods=1).scored.unpersist()
    assert [preparations.count(step) for step in ("_count_table", "_key_rows", "_draw_sample")] == [1, 1, 1]


def test_a_small_table_is_gathered_once_for_a_whole_pipeline(spark, df, held):
    pipeline = si.Pipeline(stages=[si.RandomOverSampler(), TREE, si.ThresholdTuner()])
    model, jobs = count_jobs(spark, lambda: pipeline.fit(df))
    assert jobs <= 2
    assert count_jobs(spark, lambda: TREE.fit(df))[1] <= 2
    assert model.transform(held).values == pipeline.fit(held).transform(held).values


def test_a_table_that_may_be_large_is_not_read_to_find_out(spark, df):
    if is_remote():
        pytest.skip("Connect shows no plans")
    large = spark.range(10**12)
    doubtful = [large, large.sample(1e-10), df.crossJoin(df).crossJoin(df), spark.createDataFrame(df.rdd, df.schema)]
    assert count_jobs(spark, lambda: list(map(hold_if_small, doubtful))) == (doubtful, 0)
    exploded = spark.range(100, numPartitions=1).selectExpr("explode(sequence(1, 10000)) as x")
    assert count_jobs(spark, lambda: hold_if_small(exploded)) == (exploded, 1)


def test_a_column_that_no_stage_reads_cannot_fail_a_fit(spark, df, held):
    broken = df.selectExpr("*", "cast(raise_error(label) as int) as unread")
    pipeline = si.Pipeline(stages=[TREE, si.Calibrator(timeCol="day")])
    assert spell_out(pipeline.fit(broken).stages[1]._learned) == spell_out(pipeline.fit(held).stages[1]._learned)
    _, jobs = count_jobs(spark, lambda: si.Pipeline(stages=[TREE, si.Threshold(threshold=0.5)]).fit(broken))
    assert jobs <= 2


def test_what_grows_large_once_it_is_read_or_scored_stays_in_spark(spark, held):
    def make_vectors(width):
        return spark.createDataFrame([(Vectors.sparse(width, {3: 1}),)] * 2, ["features"]).coalesce(1)

    model = TREE.fit(held)
    with LIMITS.changed(held_bytes=1000, widest_dense=100):
        assert hold(make_vectors(100), 2) is None
        assert hold(make_vectors(101), 2).count() == 2
        assert isinstance(model.transform(held.take(np.arange(62))), Held)
        assert not isinstance(model.transform(held.take(np.arange(63))), Held)


def test_rows_without_a_group_get_the_same_intervals_on_both_sides_of_the_cap(df):
    def compare():
        table = df.selectExpr("*", "nullif(shop % 3, 0) * shop as own")
        return si.compare(table, inputCols=names(), recipes={"plain": TREE}, timeCol="day", groupCol="own", numFolds=2)

    small = compare()
    with LIMITS.changed(held_fold_rows=0):
        require_same(small.evaluations["plain"], compare().evaluations["plain"])
