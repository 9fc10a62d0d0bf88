import pytest
from tables import blobs, counts, values

import spark_imbal as si
from spark_imbal.workflow.splits import time_split


def test_parts_are_disjoint_and_hold_each_classes_exact_share(spark):
    parts = si.stratified_split(spark.createDataFrame(blobs((200, 30, 11))), [7, 2, 1], seed=7)
    assert [counts(part) for part in parts] == [{0: 140, 1: 21, 2: 8}, {0: 40, 1: 6, 2: 2}, {0: 20, 1: 3, 2: 1}]
    assert sorted(sum(map(values, parts), [])) == list(range(241))


def test_three_positives_give_one_to_each_fold(spark):
    folds = si.stratified_folds(spark.createDataFrame(blobs((297, 3))), 3)
    assert counts(folds.where("label = 1"), "fold") == {0: 1, 1: 1, 2: 1}
    assert counts(folds, "fold") == {0: 100, 1: 100, 2: 100}


def test_many_folds_warn_of_a_class_too_small_for_them(spark):
    with pytest.warns(UserWarning, match="Class 1 has only 3 rows"):
        folds = si.stratified_folds(spark.createDataFrame(blobs((300, 3))), 10)
    assert counts(folds.where("label = 0"), "fold") == dict.fromkeys(range(10), 30)


def test_a_customer_never_sits_on_both_sides(spark):
    df = spark.range(1000).selectExpr("id", "string(id % 100) as customer", "id % 100 < 20 and id < 300 as label")
    train, test = si.stratified_split(df, [0.75, 0.25], groupCol="customer")
    assert train.columns == df.columns and not set(values(train, "customer")) & set(values(test, "customer"))
    assert counts(train) == {True: 45, False: 705} and counts(test) == {True: 15, False: 235}


@pytest.mark.parametrize(
    "time", ["id div 3", "date_add(date'2024-01-01', int(id / 3))", "string(timestamp_seconds(id div 3))"]
)
def test_a_time_split_keeps_order_and_ties(spark, time):
    early, late = time_split(spark.range(100).selectExpr("id", f"{time} as at"), [0.8, 0.2], "at")
    assert (sorted(values(early)), sorted(values(late))) == (list(range(78)), list(range(78, 100)))


def test_unusable_splits_are_refused(spark):
    df = spark.range(20).selectExpr("id % 2 as label", "nullif(id, 3) as gappy", "1 as same")
    for split, message in [
        (lambda: si.stratified_split(df, [1]), "two or more positive numbers"),
        (lambda: si.stratified_folds(df, 1), "numFolds must be"),
        (lambda: si.stratified_folds(df, foldCol="same"), "already exists"),
        (lambda: si.stratified_folds(df, groupCol="gappy"), "null in 1 rows"),
        (lambda: time_split(df, [1, 1], "gappy"), "in 1 of 20 rows"),
        (lambda: time_split(df, [1, 1], "same"), "too few distinct times"),
    ]:
        with pytest.raises(si.ImbalError, match=message):
            split()
