"""The job that compares new rows with those that a model was trained on."""

from contextlib import ExitStack

import pandas as pd
from pyspark.ml import PipelineModel
from pyspark.sql import DataFrame, SparkSession

import spark_imbal as si
from spark_imbal.cli import terminal
from spark_imbal.cli.model_input import open_events, open_rows
from spark_imbal.cli.results import replace_nan
from spark_imbal.cli.saved_model import find_model_folder, load_model, read_saved_inputs
from spark_imbal.cli.settings import Drift
from spark_imbal.core.errors import listed
from spark_imbal.features.history import HistoryModel
from spark_imbal.io.record import RECORD, make_record
from spark_imbal.io.writing import FolderOutput
from spark_imbal.workflow.scoring import list_stages

DRIFT = "drift.json"
_MOST_SHOWN = 40


def run(spark: SparkSession, job: Drift) -> None:
    saved = find_model_folder(spark, job)
    sources = [name for name in (job.input, str(saved), job.reference, job.events) if name]
    output = FolderOutput(spark, job, [DRIFT, RECORD], sources) if job.output else None
    model = load_model(saved, job)
    inputs = read_saved_inputs(saved, model)
    with ExitStack() as opened:
        events = opened.enter_context(open_events(spark, job, model, inputs))
        new = _add_history(model, opened.enter_context(open_rows(spark, job, model, inputs)).df, events)
        reference = None
        if job.reference:
            reading = job.model_copy(update={"input": job.reference, "where": None})
            reference = _add_history(model, opened.enter_context(open_rows(spark, reading, model, inputs)).df, events)
        table = si.drift(model, new, reference)

    ranked = table.sort_values(["moved", "psi"], ascending=False, kind="stable")
    moved = list(ranked.column[ranked.moved])
    _show(ranked)
    if output:
        with output.stage() as folder:
            (folder / DRIFT).write_json(replace_nan({"columns": table.to_dict("records"), "moved": moved}))
            (folder / RECORD).write_json(make_record(spark, job, list(inputs)))
        terminal.say(f"Wrote {DRIFT} in {job.output}")


def _add_history(model: PipelineModel, df: DataFrame, events: DataFrame | None) -> DataFrame:
    """What the score job wrote has its history already."""
    added = {name for stage in list_stages(model) if isinstance(stage, HistoryModel) for name in stage.outputCols}
    if events is None or added & set(df.columns):
        return df
    return si.score(model, df, events)


def _show(ranked: pd.DataFrame) -> None:
    is_hidden = ranked.get("filling", False) & ~ranked.moved
    shown = ranked[~is_hidden].head(_MOST_SHOWN)
    if "meaning" in shown:
        # drift.json has both a column's name and its meaning, but a terminal has room for one.
        shown = shown.assign(column=shown.meaning.where(shown.meaning != "", shown.column))
    header = ["column", "psi", "missing", "in training", "unseen", "in training"]
    figures = shown[["column", "psi", "missing", "missingInTraining", "unseen", "unseenInTraining"]]
    terminal.show_table("Drift, largest first", header, list(figures.itertuples(index=False)))
    if more := len(ranked) - is_hidden.sum() - len(shown):
        terminal.say(f"{more:,} more columns moved less.")
    if is_hidden.any():
        terminal.say(f"{is_hidden.sum():,} columns of history are not shown. They change as the young log grows.")
    if not ranked.moved.any():
        terminal.say("\nA move counts if it is large, and more than chance would give. There is none.")
        return
    terminal.say(f"\nMoved: {listed(list(ranked.column[ranked.moved]))}.")
    for row in shown[shown.moved].itertuples():
        terminal.say(f"  {row.column}: {row.change}")
