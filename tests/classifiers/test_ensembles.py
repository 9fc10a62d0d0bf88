import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from sklearn import linear_model, metrics
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from tables import blobs, names, public_set, values

import spark_imbal as si
from spark_imbal.core.limits import LIMITS

SMALL = {"inputCols": names(), "numEstimators": 3}


@pytest.fixture(scope="module")
def table(spark):
    return spark.createDataFrame(blobs((400, 40))).coalesce(1)


def predict(model, table):
    """The scores of a pandas table, which cost no Spark job."""
    return list(si.Predictor.of(model).predict(table)["score"])


def subsets(estimator, df):
    """The rows that each member saw, which a nearest-neighbour learner keeps."""
    model = estimator.setParams(learner=KNeighborsClassifier(1), inputCols=["id"]).fit(df)
    return [sorted(member.model._fit_X[:, 0].astype(int)) for member in model._learned.members]


def test_each_member_gets_the_whole_minority_and_its_own_draw(table):
    seen = subsets(si.EasyEnsembleClassifier(numEstimators=4, ratio=0.5), table)
    assert all(len(set(ids)) == 120 and ids[80:] == list(range(400, 440)) for ids in seen)
    assert all(len(set(seen[0][:80]) & set(other[:80])) == pytest.approx(16, abs=11) for other in seen[1:])


def test_replacement_repeats_majority_rows_only(table):
    (ids,) = subsets(si.EasyEnsembleClassifier(numEstimators=1, ratio=0.125, replacement=True), table)
    assert ids[320:] == list(range(400, 440)) and len(set(ids[:320])) == pytest.approx(400 * (1 - np.exp(-0.8)), abs=20)


@pytest.mark.parametrize(
    ("learner", "oracle"),
    [
        ({"learner": "tree", "learnerParams": {"max_depth": 2}}, DecisionTreeClassifier(max_depth=2)),
        (
            {"learner": linear_model.LogisticRegression(), "learnerParams": {"C": 0.1}},
            linear_model.LogisticRegression(C=0.1),
        ),
        ({"learner": LogisticRegression}, linear_model.LogisticRegression(C=1e9)),
    ],
)
def test_one_member_on_all_rows_is_the_learner_itself(spark, learner, oracle):
    table = blobs((200, 40)).assign(w=lambda table: 1 + table.id % 3)
    df = spark.createDataFrame(table).coalesce(1)
    if learner["learner"] is LogisticRegression:  # It can be made only once Spark has started.
        learner = {"learner": LogisticRegression()}
    model = si.EasyEnsembleClassifier(inputCols=names(), numEstimators=1, ratio=0, weightCol="w", **learner).fit(df)
    weights = table.w / table.w.mean()
    expected = oracle.fit(table[names()], table.label, sample_weight=weights).predict_proba(table[names()])[:, 1]
    scored = model.transform(df)
    assert values(scored.orderBy("id"), "score") == pytest.approx(expected, abs=2e-3)
    assert scored.columns == [*df.columns, "rawPrediction", "probability", "prediction", "score"]


def test_real_data_is_ranked_well_and_sparks_evaluators_take_the_output(spark):
    table, features = public_set("yeast3")
    train, test = (spark.createDataFrame(table[(table.id % 3 == 0) == held]) for held in (False, True))
    scored = si.EasyEnsembleClassifier(inputCols=features, numEstimators=5).fit(train).transform(test)
    found = scored.select("label", "score", "prediction").toPandas()
    area = metrics.roc_auc_score(found.label, found.score)
    assert area > 0.95 and list(found.prediction) == list((found.score >= 0.5) * 1.0)
    assert BinaryClassificationEvaluator(numBins=0).evaluate(scored) == pytest.approx(area)
    accuracy = MulticlassClassificationEvaluator(metricName="accuracy").evaluate(scored)
    assert accuracy == pytest.approx((found.label == found.prediction).mean())


@pytest.mark.parametrize("learner", ["gbt", "adaboost", linear_model.LogisticRegression()])
def test_categories_nulls_and_many_classes(spark, learner):
    df = spark.range(0, 600, 1, 1).selectExpr(
        "if(id % 5 = 0, null, hash(id) / 1e9) as noise",
        "case when id < 40 then 'a' when id < 120 then null else string(id % 3) end as `the.shop`",
        "case when id < 40 then 'rare' when id < 120 then 'some' else 'usual' end as label",
    )
    model = si.EasyEnsembleClassifier(inputCols=["noise", "the.shop"], learner=learner, numEstimators=2).fit(df)
    assert model.classes == ["rare", "some", "usual"] and model.positiveLabel is None
    unseen = spark.createDataFrame([(0.0, "never seen", "usual")], df.schema)
    scored = model.transform(df.union(unseen)).collect()
    assert "score" not in scored[0] and all(row.prediction == row.label for row in scored)
    assert all(model.classes[row.probability.toArray().argmax()] == row.label for row in scored)
    if isinstance(learner, str):
        assert dict(zip(model.featureNames, model.featureImportances))["the.shop"] > 0.9


def test_a_code_is_the_same_category_as_an_integer_or_a_double(spark):
    df = spark.range(0, 200, 1, 1).selectExpr("id % 10 as code", "id % 10 = 4 as label")
    model = si.EasyEnsembleClassifier(inputCols=["code"], categoricalCols=["code"], numEstimators=1, ratio=0).fit(df)
    assert model.transform(df.selectExpr("double(code) as code", "label")).where("prediction != label").count() == 0


def test_a_handful_of_positives_over_many_partitions(spark):
    df = spark.createDataFrame(blobs((200, 6)))
    first, second = (si.EasyEnsembleClassifier(**SMALL).fit(each) for each in (df.coalesce(1), df.repartition(40)))
    assert predict(first, blobs()) == predict(second, blobs())


def test_wide_sparse_vectors(spark):
    data = [(Vectors.sparse(2**18, {7 if index < 20 else 9: 1.0, 10 + index: 1.0}), index < 20) for index in range(80)]
    df = spark.createDataFrame(data, ["features", "label"]).coalesce(1)
    for learner in ("gbt", "tree"):
        model = si.EasyEnsembleClassifier(
            numEstimators=1, learner=learner, learnerParams={"colsample_bynode": 1} if learner == "gbt" else None
        ).fit(df)
        assert model.transform(df).where("prediction != label").count() == 0
        assert model.featureImportances[7] + model.featureImportances[9] == pytest.approx(1)


@pytest.mark.parametrize("estimator", [si.BalanceCascadeClassifier, si.SelfPacedEnsembleClassifier])
def test_a_cascade_across_the_cluster_equals_one_task(table, monkeypatch, estimator):
    cascade = estimator(**SMALL, learnerParams={"n_estimators": 5})
    expected = predict(cascade.fit(table), blobs())
    monkeypatch.setattr(LIMITS, "held_rows", 0)
    monkeypatch.setattr(LIMITS, "cascade_values_in_task", 0)
    assert predict(cascade.fit(table.repartition(2)), blobs()) == expected


def test_a_spark_learner_in_a_cascade_saves_and_follows_a_grid(table, tmp_path):
    learner = LogisticRegression(maxIter=5)
    cascade = si.SelfPacedEnsembleClassifier(inputCols=names(), numEstimators=2, learner=learner)
    cascade.fit(table, {learner.regParam: 0.25}).save(str(tmp_path / "model"))
    model = si.SelfPacedEnsembleClassifier.load(str(tmp_path / "model"))
    assert [member.model.getRegParam() for member in model._learned.members] == [0.25, 0.25]
    assert si.evaluate(model.transform(table)).metrics["areaUnderROC"] > 0.8


def test_a_subset_past_the_cap_names_the_way_out(table, monkeypatch):
    monkeypatch.setattr(LIMITS, "member_values", 200)
    with pytest.raises(si.ImbalError, match="80 rows of 3 values.*Spark ML learner"):
        si.EasyEnsembleClassifier(**SMALL).fit(table)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learnerParams": {"max_dept": 2}}, "Did you mean 'max_depth'"),
        ({"learnerParams": {"max_depth": -4}}, "learnerParams cannot be used"),
        ({"learner": KNeighborsClassifier(), "weightCol": "id"}, "takes no row weights"),
        ({"learner": "forest"}, "learner must be"),
        ({"weightCol": "x0"}, "'x0' is negative"),
        ({"scoreCol": "x0"}, "'x0' already exists"),
        ({"positiveLabel": "yes"}, "labels found are 0, 1"),
        ({"inputCols": ["x0", "label"]}, "among the features"),
    ],
)
def test_bad_settings_are_refused_on_the_driver(table, settings, message):
    with pytest.raises(si.ImbalError, match=message):
        si.EasyEnsembleClassifier(**SMALL | settings).fit(table)


def test_scoring_checks_its_columns(table):
    model = si.EasyEnsembleClassifier(**SMALL, learner="tree").fit(table)
    assert model.transform(table.drop("label")).count() == 440
    for df, message in [
        (table.drop("x1"), "no column 'x1'"),
        (table.withColumn("x1", F.lit("a")), "'x1' was a number"),
        (table.withColumn("score", F.lit(1)), "'score' already exists"),
    ]:
        with pytest.raises(si.ImbalError, match=message):
            model.transform(df)
