"""Which class is which, and labels that are not known yet."""

from collections import Counter

import pytest
from pyspark.sql import functions as F
from tables import blobs, counts, names, rows, values

import spark_imbal as si

TREE = si.CostSensitiveTreeClassifier(inputCols=["x"])


@pytest.mark.parametrize("collation", ["UTF8_LCASE", "UNICODE_CI"])
def test_classes_are_as_spark_groups_them(spark, collation):
    label = f"collate(if(id < 10, if(id % 3 = 0, 'yes', 'Yes'), if(id % 2 = 0, 'NO', 'No')), '{collation}') as label"
    df = spark.range(60).selectExpr("id", "id as x", label)
    assert Counter(map(str.lower, values(si.RandomUnderSampler().transform(df), "label"))) == {"yes": 10, "no": 10}
    assert set(values(si.ClassWeighter().transform(df), "weight")) == {3.0, 0.6}
    model = TREE.fit(df)
    assert model.positiveLabel == "Yes"
    assert si.evaluate(model.transform(df.where("id % 3 = 0"))).metrics["recall"] == 1
    said = df.selectExpr("label", f"collate(if(id < 5, 'YES', 'no'), '{collation}') as prediction")
    assert si.evaluate(said).metrics["recall"] == 0.5


def test_a_group_is_whole_however_it_is_spelled(spark):
    card = "collate(concat(if(id % 2 = 0, 'c', 'C'), id div 2), 'UTF8_LCASE') as card"
    folded = si.stratified_folds(spark.range(80).selectExpr(card, "id < 20 as label"), 4, groupCol="card")
    assert values(folded.groupBy("card").agg(F.count_distinct("fold").alias("folds")), "folds") == [1] * 40


def test_labels_that_one_double_stands_for_are_refused_where_they_would_merge(spark):
    df = spark.range(40).selectExpr("id as x", f"{2**53}L + int(id < 10) as label")
    for attempt in (
        lambda: TREE.fit(df),
        lambda: si.evaluate(df.withColumn("prediction", df.label.cast("double"))),
        lambda: si.RandomUnderSampler().transform(df.withColumn("label", df.label.cast("decimal(20, 0)"))),
    ):
        with pytest.raises(si.ImbalError, match="9007199254740992 and 9007199254740993 .* text"):
            attempt()
    assert counts(si.RandomUnderSampler().transform(df)) == {2**53: 10, 2**53 + 1: 10}
    exact = si.evaluate_by(df.selectExpr("*", "label as prediction", "1 as all"), "all").first()
    assert exact.recall == exact.precision == 1


def test_labels_that_look_like_one_class_get_a_warning(spark):
    df = spark.range(40).selectExpr("array('Yes', 'yes ', 'YES', 'No')[int(least(id div 5, 3))] as label")
    with pytest.warns(UserWarning, match="'YES', 'Yes', 'yes ', which look like one class"):
        si.RandomUnderSampler().transform(df)


def test_each_of_five_folds_gets_one_of_five_groups(spark):
    df = spark.range(50).selectExpr("id div 10 as card", "id % 10 = 0 and id < 30 as label", "id as x")
    with pytest.warns(UserWarning, match="some part gets none"):
        folded = si.stratified_folds(df, 5, groupCol="card")
    assert sorted(fold for _, fold in folded.select("card", "fold").distinct().collect()) == [0, 1, 2, 3, 4]
    with pytest.warns(UserWarning), pytest.raises(si.ImbalError, match="only 2 groups in 'card' for 3 folds"):
        si.compare(df.withColumn("card", df.card % 2), inputCols=["x"], groupCol="card", numFolds=3)


def test_labels_that_are_not_known_yet_can_be_skipped_everywhere(spark):
    whole = spark.createDataFrame(blobs()).withColumn("label", F.expr("if(id % 7 = 0, null, label)"))
    known = whole.where("label is not null")
    tree = si.CostSensitiveTreeClassifier(inputCols=names(), weightCol="weight", handleInvalid="skip")
    pipeline = si.Pipeline(stages=[si.ClassWeighter(), tree, si.Calibrator()])
    scored = pipeline.fit(whole).transform(whole)
    assert rows(scored) == rows(pipeline.fit(known).transform(whole))
    with pytest.raises(si.ImbalError, match="null or NaN in 33 of 230 rows.*handleInvalid='skip'"):
        si.evaluate(scored)
    expected = si.evaluate(scored.where("label is not null")).metrics
    assert si.evaluate(scored, handleInvalid="skip").metrics == pytest.approx(expected, nan_ok=True)
    assert si.evaluate_by(scored, F.lit(1), handleInvalid="skip").first().brier == pytest.approx(expected["brier"])
    assert si.ImbalancedEvaluator(handleInvalid="skip").evaluate(scored) == pytest.approx(expected["averagePrecision"])
    assert rows(si.stratified_folds(whole, 2, handleInvalid="skip")) == rows(si.stratified_folds(known, 2))
