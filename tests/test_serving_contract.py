"""Spark, a stream and a Predictor give the same scores, predictions and reasons. Each model is fitted once."""

import json
from datetime import timedelta, timezone
from functools import cache, reduce

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from pyspark.ml import PipelineModel
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.sql import functions as F
from scipy.special import expit, logsumexp
from stages import CLASSIFIERS, COSTS, SCHEMA, mixed_rows

import spark_imbal as si
from spark_imbal.core.inputs import Category, Number, Time
from spark_imbal.engine.delivery import deliver, name_type
from spark_imbal.serving.rows import Request

ESTIMATORS = {type(stage).__name__: stage for stage in CLASSIFIERS}
DISTINCT = ["RareEventClassifier", "EasyEnsembleClassifier", "CostSensitiveTreeClassifier", "AdaBoostClassifier"]
"""Each of the other classifiers is scored by the same code as one of these."""
# Both follow x0, which tells the classes apart, so that the trees split on them.
ADDED = {
    "net. price`": "cast(x0 * 1000 + id % 700 as decimal(12, 2))",
    "paid_at": "if(id % 13 = 0, null, timestamp_seconds(1700000000 + int(x0 * 1e6) + id % 9 * 200000))",
    "is_new": "if(id % 7 = 0, null, id % 2 = 0)",
}
INPUTS = ["x1", "count", "city", *ADDED]


@pytest.fixture(scope="module")
def folder(spark, tmp_path_factory):
    """Rows to train on, and new ones with a city that those lack."""
    path = tmp_path_factory.mktemp("serving")
    table = spark.createDataFrame(mixed_rows(), SCHEMA).coalesce(1)
    table = table.select("*", *[F.expr(value).alias(name) for name, value in ADDED.items()])
    table.write.parquet(str(path / "train"))
    new = table.where("id >= 130").withColumn("city", F.expr("if(id % 5 = 0, 'Kyiv', city)"))
    new.write.parquet(str(path / "new"))
    return path


@pytest.fixture(scope="module")
def train(spark, folder):
    return spark.read.parquet(str(folder / "train"))


@pytest.fixture(scope="module")
def new(spark, folder):
    return spark.read.parquet(str(folder / "new"))


@pytest.fixture(scope="module")
def rows(folder):
    """As a service without Spark would read them."""
    return pd.read_parquet(folder / "new").set_index("id").sort_index()


@pytest.fixture(scope="module")
def fitted(train):
    return cache(lambda name: ESTIMATORS[name].copy().setInputCols(INPUTS).fit(train))


@pytest.fixture(scope="module")
def pipeline(fitted, train):
    classifier = fitted("EasyEnsembleClassifier")
    calibrator = si.Calibrator().fit(classifier.transform(train))
    return PipelineModel([classifier, calibrator, si.MinimumRisk(costs=COSTS)])


def assert_same(explained, result):
    """``explained`` is Spark's table and ``result`` a Predictor's."""
    collected = sorted(explained.collect(), key=lambda row: row["id"])
    assert [row["id"] for row in collected] == result.index.tolist()
    for name in set(result) & {"score", "prediction", "reasonsBase"}:
        assert [row[name] for row in collected] == pytest.approx(result[name].tolist(), abs=1e-12), name
    for row, reasons in zip(collected, result["reasons"]):
        assert [each.asDict() for each in row["reasons"]] == [pytest.approx(each, abs=1e-12) for each in reasons]
    return collected


@pytest.mark.parametrize(
    "name", [name if name in DISTINCT else pytest.param(name, marks=pytest.mark.slow) for name in ESTIMATORS]
)
def test_a_classifier_scores_and_explains_alike(fitted, new, rows, name):
    result = si.Predictor.of(fitted(name)).explain(rows, top=None)
    assert result["score"].nunique() > 1
    assert_same(si.explain(fitted(name), new, top=None), result)
    total = [sum(each["contribution"] for each in row) for row in result["reasons"]] + result["reasonsBase"]
    np.testing.assert_allclose(expit(total) if name == "RareEventClassifier" else total, result["score"], atol=1e-5)


def test_a_predictor_tells_the_hour_in_the_zone_of_training(spark):
    hours = spark.range(2400, numPartitions=1).selectExpr("id", "timestamp_seconds(1700006400 + id * 10800) as at")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        df = hours.selectExpr("*", "hour(at) < 3 as label")
        model = si.RareEventClassifier(inputCols=["at"], numEstimators=1, learnerParams={"n_estimators": 10}).fit(df)
        wanted = model.transform(df).select("at", "label", "score").toPandas()
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    moments = pd.DataFrame({"at": pd.to_datetime(1700006400 + np.arange(2400) * 10800, unit="s", utc=True)})
    predictor, texts = si.Predictor.of(model), [{"at": each.isoformat()} for each in moments["at"]]
    for form in (moments, texts, wanted):
        result = predictor.predict(form)
        assert result["score"].tolist() == pytest.approx(wanted["score"].tolist(), abs=1e-12)
    assert result["prediction"].tolist() == wanted["label"].tolist()


def test_reasons_of_three_classes_add_up_to_a_margin(train, rows):
    graded = train.withColumn("grade", F.expr("int(x0 > 0) + int(label = 'fraud')"))
    model = ESTIMATORS["RareEventClassifier"].copy().setInputCols(INPUTS).setLabelCol("grade").fit(graded)
    predictor, state = si.Predictor.of(model), model._learned
    result = predictor.explain(rows, top=None)
    total = [sum(each["contribution"] for each in row) for row in result["reasons"]] + result["reasonsBase"]
    columns = state.to_arrow([Request(rows).read(each) for each in state.inputs()])
    margins = state.margins(state.boosters(), state.encoder.matrix(columns))
    assert result["prediction"].nunique() == 3
    # A margin is the log of a probability, up to a constant for each row. That holds for an unknown city's mean too.
    chosen = result.filter(like="probability_").to_numpy()[np.arange(len(rows)), result["prediction"].astype(int)]
    np.testing.assert_allclose(total, np.log(chosen) + logsumexp(margins, axis=1), atol=1e-5)


def test_a_saved_pipeline_decides_alike_on_json(pipeline, new, rows, tmp_path):
    pipeline.save(str(tmp_path / "model"))
    predictor = si.Predictor.load(tmp_path / "model")
    result = predictor.explain(rows)
    assert result["prediction"].nunique() == 2
    assert_same(si.explain(pipeline, new), result)
    requests = [json.loads(row[0]) for row in new.orderBy("id").select(F.to_json(F.struct("*"))).collect()]
    answers = predictor.predict([dict.fromkeys(INPUTS) | request for request in requests])
    assert answers.to_dict("list") == result[["score", "prediction"]].to_dict("list")


def test_a_scored_table_keeps_its_rows_and_predictions(fitted, new, rows):
    model = fitted("EasyEnsembleClassifier")
    alerts = model.transform(new).where("id % 2 = 0").withColumn("prediction", F.lit("mine"))
    explained = si.explain(model, alerts, top=1)
    assert explained.columns == [*alerts.columns, "reasons"]
    assert_same(explained, si.Predictor.of(model).explain(rows[rows.index % 2 == 0], 1).assign(prediction="mine"))
    with pytest.raises(si.ImbalError, match="'reasons' already exists"):
        si.explain(model, explained)
    with pytest.raises(si.ImbalError, match="no column 'city'"):
        si.explain(model, alerts.drop("city"))


def test_only_the_rows_that_are_asked_for_are_explained(pipeline, new, rows, count_explained):
    explained = si.explain(pipeline, new)
    scored = si.Predictor.of(pipeline).predict(rows)
    label = scored.prediction.value_counts().idxmin()
    alerts = explained.where(F.col("prediction") == label).collect()
    assert count_explained() == len(alerts) == (scored.prediction == label).sum() < len(rows)
    assert len(explained.take(3)) == count_explained() == 3
    si.explain(pipeline, new, top=None).select("id", "reasons", "reasonsBase").show(2)
    assert count_explained() == 3  # One more tells show whether there are more.


def test_every_model_scores_a_stream(spark, fitted, pipeline, train, new, rows, folder, tmp_path):
    tuner = si.ThresholdTuner(minRecall=0.9).fit(pipeline.stages[0].transform(train))
    models = [pipeline, PipelineModel([pipeline.stages[0], tuner]), *map(fitted, DISTINCT)]
    stream = spark.readStream.schema(new.schema).parquet(str(folder / "new"))
    scored = [si.explain(pipeline, stream), *(model.transform(stream) for model in models[1:])]
    numbered = [each.withColumn("model", F.lit(number)) for number, each in enumerate(scored)]
    union = reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), numbered)
    writer = union.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
    writer.trigger(availableNow=True).start(str(tmp_path / "out"), format="parquet").awaitTermination()
    written = pd.read_parquet(tmp_path / "out").sort_values("id")
    for number, model in enumerate(models):
        wanted, own = si.Predictor.of(model).predict(rows), written[written["model"] == number]
        for name in wanted:
            assert own[name].tolist() == pytest.approx(wanted[name].tolist(), abs=1e-12), model
    reasons = written[written["model"] == 0]["reasons"]
    assert [list(row) for row in reasons] == si.Predictor.of(pipeline).explain(rows)["reasons"].tolist()


@pytest.mark.parametrize("zone", ["America/Chicago", "+05:30"])
def test_values_are_read_as_spark_reads_them(spark, tmp_path, zone):
    doubles = "array(7d, -0d, 0.1d, 1e-4d, 12345678.5d, 1e15d, -1e30d, double('inf'), double('nan'), null)[int(id)]"
    moment = "timestamp_micros(if(id = 9, null, (id - 2) * 400000063250000))"
    numbers = [doubles, f"float({doubles})", "cast(id / 4 as decimal(9, 3))", "id * 999999999999999999"]
    times = [moment, f"cast({moment} as timestamp_ntz)", f"date({moment})"]
    words = [*numbers, *times, "if(id = 0, null, id > 4)", "if(id = 0, null, repeat('é ', int(id) - 1))"]
    values = {f"c{index}": value for index, value in enumerate([*numbers, *times, *words])}
    df = spark.range(10, numPartitions=1).selectExpr(*[f"{value} as {name}" for name, value in values.items()])
    first_word = len(numbers) + len(times)
    inputs = [Number(name) for name in df.columns[: len(numbers)]]
    inputs += [Time(name, zone) for name in df.columns[len(numbers) : first_word]]
    inputs += [Category(field.name, name_type(field.dataType), zone) for field in df.schema.fields[first_word:]]

    delivery = deliver(df, inputs)
    sent = [value.alias(f"sent{index}") for index, value in enumerate(delivery.columns)]
    df.select("*", *sent).write.parquet(str(tmp_path / "values"))
    table = pq.read_table(tmp_path / "values")
    from_spark = delivery.read(table.columns[len(values) :])
    plain = table.to_pandas(ignore_metadata=True)
    for name in (f"c{len(numbers)}", f"c{first_word + len(numbers)}"):
        plain[name] = plain[name].dt.tz_localize("UTC").dt.tz_convert(timezone(timedelta(hours=-3)))
    for form in (plain, plain.to_dict("records")):
        for wanted, sparks in zip(inputs, from_spark, strict=True):
            ours = Request(form).read(wanted)
            if isinstance(wanted, Category):
                assert ours.to_pylist() == sparks.to_pylist(), values[wanted.column]
            else:
                np.testing.assert_array_equal(ours, sparks, values[wanted.column])


@pytest.mark.slow
def test_three_classes_from_a_vector_that_spark_assembled(train, new):
    grade = F.expr("int(x1 > 0.5) + int(label = 'fraud')")
    costs = si.Costs.matrix({0: {1: 1, 2: 1}, 1: {0: "amount", 2: 1}, 2: {0: 9, 1: 9}})
    stages = [
        StringIndexer(inputCol="city", outputCol="town", handleInvalid="keep"),
        VectorAssembler(inputCols=["x0", "x1", "town"], outputCol="features", handleInvalid="keep"),
        si.EasyEnsembleClassifier(labelCol="grade", numEstimators=2, learnerParams={"n_estimators": 5}),
        si.MinimumRisk(costs=costs),
    ]
    model = si.Pipeline(stages=stages).fit(train.withColumn("grade", F.coalesce(grade, F.lit(0))))
    with pytest.raises(si.ImbalError, match="StringIndexerModel, which needs Spark"):
        si.Predictor.of(model)
    explained = si.explain(model, new, top=None)
    given = [row.asDict() for row in explained.select("id", "features", "amount").orderBy("id").collect()]
    result = si.Predictor.of(PipelineModel(model.stages[2:])).explain(given, top=None)
    for row in assert_same(explained, result.set_axis([row["id"] for row in given])):
        total = sum(each["contribution"] for each in row["reasons"]) + row["reasonsBase"]
        assert total == pytest.approx(row["rawPrediction"][int(row["prediction"])], abs=1e-5)
        towns = [each["value"] for each in row["reasons"] if each["feature"] == "town"]
        assert towns == [row["city"]] or row["city"] in (None, "Kyiv")
