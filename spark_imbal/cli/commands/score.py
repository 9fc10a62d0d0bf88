from typing import Any

from pyspark.ml import PipelineModel
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, SparkSession

import spark_imbal as si
from spark_imbal.cli import terminal
from spark_imbal.cli.learning import MODEL, output_column, saved_inputs
from spark_imbal.cli.settings import Score
from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.label_columns import class_counts
from spark_imbal.core.schema import column
from spark_imbal.io.places import Place
from spark_imbal.io.reading import open_input
from spark_imbal.io.record import make_record
from spark_imbal.io.writing import TableOutput


def run(spark: SparkSession, job: Score) -> None:
    saved = Place(spark, job.model)
    saved = saved / MODEL if MODEL in saved.names() else saved  # the folder that train wrote will do
    if not saved.exists():
        raise ImbalError(f"The model {job.model} does not exist. Give the model/ folder that train wrote.")
    output = TableOutput(spark, job, [job.input, str(saved)])
    log.info("Loading %s", job.model)
    model = si.Pipeline.load(str(saved), trusted=job.trusted)
    if not isinstance(model, PipelineModel):
        raise ImbalError(f"{job.model} holds a pipeline that has not been fitted. Save what fit returns.")
    inputs, prediction = saved_inputs(saved), output_column(model, "prediction")

    def describe(df: DataFrame) -> dict[str, Any]:
        predicted = class_counts(df, prediction, least=0, skip_nulls=True) if prediction in df.columns else {}
        return make_record(spark, job, list(inputs), predicted=predicted)

    with open_input(spark, job, inputs) as source:
        source.require("the model", *inputs)
        for doubt in source.doubts.values() if not inputs else ():
            log.warning("Read as text: %s", doubt)
        scored = model.transform(source.df)
        if output.format in ("csv", "json"):  # these formats would keep a vector only as its inner struct
            added = [field for field in scored.schema if field.name not in source.df.columns]
            vectors = [field.name for field in added if isinstance(field.dataType, VectorUDT)]
            scored = scored.withColumns({name: vector_to_array(column(name)) for name in vectors})
        record = output.write(scored, describe)
    terminal.show_counts(record["counts"])
    terminal.say(f"\nWrote {job.output}")
