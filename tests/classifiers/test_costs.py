import numpy as np
import pandas as pd
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from sklearn.utils.class_weight import compute_sample_weight
from tables import blobs, names, public_set, stored, values

import spark_imbal as si
from spark_imbal.core.limits import LIMITS

TEN_TO_ONE = si.Costs(falsePositive=1, falseNegative=10)


def test_minimum_risk_weighs_each_rows_own_amount(spark):
    df = spark.createDataFrame([(0.02, 100), (0.02, 1000), (None, 10)], "score double, amount int")
    costs = si.Costs(falsePositive=5, truePositive=5, falseNegative="amount")
    assert values(si.MinimumRisk(costs=costs).transform(df), "prediction") == [0, 1, None]


def test_minimum_risk_after_mllib_with_three_classes(spark):
    df = VectorAssembler(inputCols=names(), outputCol="features").transform(spark.createDataFrame(blobs((90, 30, 20))))
    grid = np.array([[0, 1, 2], [7, 0, 1], [20, 3, 0]])
    costs = si.Costs.matrix({actual: dict(enumerate(row)) for actual, row in enumerate(grid)})
    decided = si.MinimumRisk(costs=costs).transform(LogisticRegression(maxIter=5).fit(df).transform(df)).collect()
    assert [row.prediction for row in decided] == [(row.probability.toArray() @ grid).argmin() for row in decided]


def test_weights_are_balanced_or_what_a_mistake_costs(spark):
    table = blobs((60, 10, 5))
    df = spark.createDataFrame(table)
    assert values(si.ClassWeighter().transform(df), "weight") == pytest.approx(
        compute_sample_weight("balanced", table.label)
    )
    weighter = si.ClassWeighter(costs=si.Costs(falsePositive=3, falseNegative="id", truePositive=1))
    assert values(weighter.transform(df.where("label < 2")), "weight") == [3] * 60 + list(range(59, 69))


def test_the_tree_prints_its_rules_in_the_users_names(spark):
    df = spark.range(400).selectExpr(
        "id % 20 as `loan size`", "array('TX', 'NY', 'CA', null)[int(id / 20) % 4] as state", "date'2024-01-01' as day"
    )
    df = df.selectExpr("*", "if(state = 'NY' and `loan size` > 14, 'bad', 'good') as label")
    model = si.CostSensitiveTreeClassifier(inputCols=["loan size", "state", "day"], costs=TEN_TO_ONE).fit(df)
    assert model.toDebugString.splitlines() == [
        "if loan size <= 14.5:",
        "    predict 'good'  # 0.0% 'bad'",
        "else:",
        "    if state in ('NY'):",
        "        predict 'bad'  # 100.0% 'bad'",
        "    else:",
        "        predict 'good'  # 0.0% 'bad'",
    ]
    assert model.transform(df).where("prediction != label").count() == 0


@pytest.mark.parametrize(
    "estimator",
    [
        si.CostSensitiveTreeClassifier(splitBy="cost", maxDepth=3, costs=si.Costs(7, "id")),
        si.AdaCostClassifier(numEstimators=2, maxDepth=1, costs=si.Costs(7, "id")),
        si.RUSBoostClassifier(numEstimators=2, maxDepth=1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_histograms_summed_across_partitions_give_the_one_task_model(spark, monkeypatch, estimator):
    table = blobs((300, 60))
    df = spark.createDataFrame(table)
    expected = si.Predictor.of(estimator.setInputCols(names()).fit(df.coalesce(1))).predict(table)
    monkeypatch.setattr(LIMITS, "held_rows", 0)
    monkeypatch.setattr(LIMITS, "binned_values_in_task", 0)
    found = si.Predictor.of(estimator.fit(df.repartition(2))).predict(table)
    assert found[["score", "prediction"]].equals(expected[["score", "prediction"]])


def test_costs_save_at_least_30_percent_on_real_data(spark, tmp_path):
    table, features = public_set("satimage")
    train = stored(spark, table[table.id % 2 == 1], tmp_path / "train.parquet")
    test = table[table.id % 2 == 0]
    shared = {"inputCols": features}

    def cost(*stages):
        scored = si.Predictor.of(si.Pipeline(stages=list(stages)).fit(train)).predict(test)
        found = pd.crosstab(test.label.to_numpy(), scored["prediction"].to_numpy())
        return found[1][0] + 10 * found[0][1]

    plain = si.EasyEnsembleClassifier(**shared, numEstimators=1, ratio=0)
    blind_tree = si.CostSensitiveTreeClassifier(**shared, costs=si.Costs(1, 1))
    assert cost(si.AdaCostClassifier(**shared, costs=TEN_TO_ONE)) < 0.7 * cost(si.AdaBoostClassifier(**shared))
    assert cost(si.CostSensitiveTreeClassifier(**shared, costs=TEN_TO_ONE)) < 0.7 * cost(blind_tree)
    assert cost(plain, si.MinimumRisk(costs=TEN_TO_ONE)) < 0.7 * cost(plain)


def test_the_papers_alpha_is_refused_when_it_would_invert_the_tree(spark):
    estimator = si.AdaCostClassifier(inputCols=names(), costs=si.Costs(9, 10), alphaRule="paper", maxDepth=1)
    with pytest.raises(si.ImbalError, match="round 1 a vote of -.*alphaRule='error'"):
        estimator.fit(spark.createDataFrame(blobs()))


@pytest.mark.parametrize("cost", [-1, float("nan"), None, float("inf"), True])
def test_a_cost_must_be_an_amount(cost):
    with pytest.raises(si.ImbalError, match="falseNegative must be a finite, non-negative"):
        si.Costs(1, cost)


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        (si.Costs(1, "bad"), "'bad' is negative, null, NaN or infinite in 3 rows"),
        (si.Costs(1, "amuont"), "no column 'amuont'"),
        (si.Costs.matrix({0: {1: 1}}), "lacks class 1"),
    ],
)
def test_bad_costs_are_refused_before_training(spark, costs, message):
    df = spark.range(20).selectExpr(
        "id", "id % 2 as label", "try_element_at(array(-1d, double('nan'), null), int(id + 1)) as bad"
    )
    df = df.selectExpr("id", "label", "if(id < 3, bad, 1) as bad", "id / 20 as score")
    tree = si.CostSensitiveTreeClassifier(inputCols=["id"], costs=costs, scoreCol="own")
    for run in (tree.fit, si.ClassWeighter(costs=costs).transform, si.MinimumRisk(costs=costs).transform):
        with pytest.raises(si.ImbalError, match=message):
            run(df)


def test_too_many_features_for_histograms(spark):
    df = spark.range(4).selectExpr("array_repeat(1d, 20001) as features", "id % 2 as label")
    with pytest.raises(si.ImbalError, match="limit on their product is 40,000"):
        si.AdaBoostClassifier().fit(df)
