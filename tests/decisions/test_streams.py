import pandas as pd
import pytest
from pyspark.errors import StreamingQueryException
from tables import rows, stored

import spark_imbal as si

TABLE = pd.DataFrame({"score": [0.02, 0.02, 0.6, 0.9], "amount": [100.0, 1000.0, 1.0, 9.0], "label": [0, 0, 1, 1]})
RISK = si.MinimumRisk(costs=si.Costs(falsePositive=5, falseNegative="amount"), predictionCol="risky")


def as_stream(spark, table, folder):
    df = stored(spark, table, folder / "rows.parquet")
    return df, spark.readStream.schema(df.schema).parquet(str(folder / "*.parquet"))


def drained(stream, folder):
    writer = stream.writeStream.option("checkpointLocation", str(folder / "checkpoint")).trigger(availableNow=True)
    writer.start(str(folder / "out"), "parquet").awaitTermination()
    return stream.sparkSession.read.parquet(str(folder / "out"))


def test_every_decision_of_one_row_scores_a_stream(spark, tmp_path):
    df, stream = as_stream(spark, TABLE, tmp_path)
    tuned, calibrator = si.ThresholdTuner(predictionCol="tuned").fit(df), si.Calibrator().fit(df)
    batch, streamed = (calibrator.transform(tuned.transform(RISK.transform(each))) for each in (df, stream))
    streamed = drained(streamed, tmp_path).collect()
    assert [(row.risky, row.tuned) for row in streamed] == [(0, 0), (1, 0), (0, 1), (1, 1)]
    assert sorted(map(repr, streamed)) == rows(batch)


@pytest.mark.parametrize("cost", [None, pytest.param(-1.0, marks=pytest.mark.slow)])
def test_a_bad_cost_stops_a_stream(spark, tmp_path, cost):
    _, stream = as_stream(spark, TABLE.assign(amount=[1.0, cost, 1.0, 1.0]), tmp_path)
    with pytest.raises(StreamingQueryException, match="'amount' is negative, null, NaN or infinite in a row"):
        drained(RISK.transform(stream), tmp_path)


def test_work_on_all_rows_refuses_a_stream(spark):
    stream = spark.readStream.format("rate").load().selectExpr("value as score", "value % 2 as label")
    for work in (si.AlertBudget(alerts=1).transform, si.ClassWeighter().transform, si.Calibrator().fit, si.evaluate):
        with pytest.raises(si.ImbalError, match="cannot run on a stream.*foreachBatch"):
            work(stream)
