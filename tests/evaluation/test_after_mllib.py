import numpy as np
import pytest
from pyspark import ml
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import IndexToString, StringIndexer, VectorAssembler
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from sklearn.metrics import roc_auc_score
from tables import blobs, names, values

import spark_imbal as si

AREA = si.ImbalancedEvaluator(metricName="areaUnderROC")


@pytest.fixture(scope="module")
def table(spark):
    """``decoy`` has the label's values, but is a feature that an indexer numbers the other way round."""
    rows = blobs((200, 30), labels=["ok", "fraud"])
    rows = rows.assign(decoy=np.where(rows.id % 9, "fraud", "ok"), code=(rows.label == "ok") * 1)
    df = spark.createDataFrame(rows).coalesce(1)
    indexer = StringIndexer(inputCols=["decoy", "label", "code"], outputCols=["decoy_index", "index", "code_index"])
    return ml.Pipeline(stages=[indexer, VectorAssembler(inputCols=names(), outputCol="features")]).fit(df).transform(df)


@pytest.fixture(scope="module")
def scored(table):
    df = LogisticRegression(labelCol="index", maxIter=3).fit(table).transform(table)
    rows = df.collect()
    return df, roc_auc_score([row.label == "fraud" for row in rows], [row.probability[1] for row in rows])


def test_a_vector_is_read_in_the_indexers_order(scored):
    df, area = scored
    assert area > 0.8 and AREA.evaluate(df) == pytest.approx(area)
    calibrated = si.Calibrator().fit(df).transform(df).select("label", "score").toPandas()
    assert roc_auc_score(calibrated.label == "fraud", calibrated.score) == pytest.approx(area)


@pytest.mark.slow
def test_numeric_labels_and_predictions_that_were_turned_back(scored):
    df, area = scored
    assert AREA.copy().setLabelCol("code").evaluate(df) == pytest.approx(area)
    named = IndexToString(inputCol="prediction", outputCol="said", labels=["ok", "fraud"]).transform(df)
    assert si.evaluate(named, predictionCol="said").metrics == pytest.approx(si.evaluate(df, "index").metrics)


@pytest.mark.slow
def test_an_indexer_that_keeps_unseen_labels(table):
    df = StringIndexer(inputCol="label", outputCol="kept", handleInvalid="keep").fit(table).transform(table)
    df = LogisticRegression(labelCol="kept", maxIter=3).fit(df).transform(df).select("label", "kept", "probability")
    scores = [vector[1] for vector in values(df, "probability")]
    assert AREA.evaluate(df) == pytest.approx(roc_auc_score(values(df, "kept"), scores))


def test_numbers_that_cannot_be_matched_to_labels_are_refused(scored):
    df, _ = scored
    with pytest.raises(si.ImbalError, match="Keep StringIndexer's output column"):
        AREA.evaluate(df.drop("index"))
    with pytest.raises(si.ImbalError, match="Set labelCol='code_index'"):
        si.evaluate(df, "code")


def test_an_undefined_metric_counts_as_the_worst(spark):
    df = spark.range(9).selectExpr("id < 2 as label", "false as prediction")
    with pytest.warns(UserWarning, match="mcc: undefined, so it counts as -1"):
        assert si.ImbalancedEvaluator(metricName="mcc").evaluate(df) == -1


@pytest.mark.slow
def test_a_candidate_that_never_alerts_loses_a_search(table):
    learner = LogisticRegression(labelCol="index", maxIter=3)
    search = CrossValidator(
        estimator=learner,
        estimatorParamMaps=ParamGridBuilder().addGrid(learner.threshold, [1.0, 0.3]).build(),
        evaluator=si.ImbalancedEvaluator(labelCol="index", metricName="mcc"),
        numFolds=2,
        seed=0,
    ).fit(table)
    assert search.bestModel.getThreshold() == 0.3 and search.avgMetrics[0] == -1 < 0.2 < search.avgMetrics[1]
