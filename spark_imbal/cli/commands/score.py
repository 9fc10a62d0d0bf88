"""The ``score`` job: a saved model's scores, alerts and reasons for a table."""

from typing import Any

from pyspark.ml import PipelineModel
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

import spark_imbal as si
from spark_imbal.cli import terminal
from spark_imbal.cli.budget import DAY, LAST_ALERT, read_budget_flags, with_day, with_last_alerts
from spark_imbal.cli.model_input import open_events, open_rows
from spark_imbal.cli.saved_model import find_model_folder, get_output_column, load_model, may_read, read_saved_inputs
from spark_imbal.cli.scored_input import list_tags
from spark_imbal.cli.settings import ScoreJob
from spark_imbal.core.label_columns import class_counts, find_actions, pick, tagged_classes
from spark_imbal.core.schema import column
from spark_imbal.engine.scoring import free_name
from spark_imbal.evaluation.explain import explain_rows
from spark_imbal.io.reading import OpenedInput
from spark_imbal.io.record import make_record
from spark_imbal.io.versioned import vectors_to_arrays
from spark_imbal.io.writing import table_output


def run(spark: SparkSession, job: ScoreJob) -> None:
    saved = find_model_folder(spark, job)
    sources = [job.input, str(saved)]
    sources += filter(None, [job.events, job.alerted])
    output = table_output(spark, job, sources)
    model = load_model(saved, job)
    inputs = read_saved_inputs(saved, model)
    prediction = get_output_column(model, "prediction")

    def is_used(name: str) -> bool:
        if name in (*job.per, job.per_day, job.value, job.time):
            return True
        if inputs:
            return name in inputs
        return may_read(model, name)

    with (
        open_rows(spark, job, model, inputs, is_used, output.format) as source,
        open_events(spark, job, model, inputs) as events,
    ):
        scored = _score(model, source, events, job, prediction)
        tags = list_tags(scored)
        action, _ = find_actions(scored) or (None, None)
        if output.format in ("csv", "json"):
            scored = vectors_to_arrays(scored, kept=source.df.columns)

        def describe(written: DataFrame) -> dict[str, Any]:
            counts: dict[str, Any] = {"predicted": {}}
            if prediction in written.columns:
                counts["predicted"] = class_counts(written, prediction, least=0, skip_nulls=True)
            if action and action in written.columns:
                counts["actions"] = class_counts(written, action, least=0, skip_nulls=True)
            return make_record(spark, job, list(inputs), **counts) | tags

        record = output.write(source.restore_cells(scored), describe)
    terminal.show_counts({"predicted": record["counts"]["predicted"]})
    if actions := record["counts"].get("actions"):
        terminal.show_table("Rows by action", ["action", "rows"], actions.items())
    terminal.say(f"\nWrote {job.output}")


def _score(
    model: PipelineModel, source: OpenedInput, events: DataFrame | None, job: ScoreJob, prediction: str
) -> DataFrame:
    """The input with the model's columns, and with the alerts and the reasons that the job asks for."""
    scored = si.score(model, source.df, events)
    is_explained = F.lit(True)
    if job.alerts:
        arguments = read_budget_flags(source, job)
        score = get_output_column(model, "score")
        if job.alerted:
            scored = with_last_alerts(scored, job, score, prediction)
            arguments["lastAlertCol"] = LAST_ALERT
        budget = si.AlertBudget(**arguments, predictionCol=prediction)
        # Left unset, the budget can also find the scores in another library's vector of probabilities.
        if score != "score":
            budget.setScoreCol(score)
        scored = budget.transform(with_day(scored, job)).drop(DAY, LAST_ALERT)
        is_explained = _is_alert(scored, prediction)
    if job.reasons:
        scored = explain_rows(model, scored, job.reasons, free_name(scored, "reasons"), is_explained)
    return scored


def _is_alert(df: DataFrame, prediction: str) -> Column:
    """Whether the budget chose a row, in the column of predictions that it wrote."""
    classes, positive = tagged_classes(df, prediction)
    assert classes is not None
    return column(prediction) == pick(F.lit(classes.index(positive)), classes)
