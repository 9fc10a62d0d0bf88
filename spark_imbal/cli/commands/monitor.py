"""The job that watches a saved model period by period."""

from contextlib import ExitStack
from typing import Any

import pandas as pd
from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession

from spark_imbal.cli import terminal
from spark_imbal.cli.model_input import open_events, open_rows
from spark_imbal.cli.results import REPORT, describe_provenance, replace_nan
from spark_imbal.cli.saved_model import find_model_folder, load_model, may_read, read_saved_inputs
from spark_imbal.cli.scored_input import require_unsampled_input
from spark_imbal.cli.settings import Monitor
from spark_imbal.core.facts import gather_facts
from spark_imbal.io.record import RECORD, make_record
from spark_imbal.io.writing import FolderOutput
from spark_imbal.workflow.monitor import monitor
from spark_imbal.workflow.monitor_model import inspect_model
from spark_imbal.workflow.monitor_report import render_watch
from spark_imbal.workflow.monitor_result import Watch

MONITOR = "monitor.json"
NEEDS_A_LOOK = 3
"""An exit code that a scheduler can tell from 1, which is an error, and from 2, which is a mistyped flag."""


def run(spark: SparkSession, job: Monitor) -> None:
    saved = find_model_folder(spark, job)
    sources = [name for name in (job.input, str(saved), job.reference, job.events) if name]
    output = FolderOutput(spark, job, [MONITOR, REPORT, RECORD], sources) if job.output else None
    require_unsampled_input(spark, job.input)
    model = load_model(saved, job)
    inputs = read_saved_inputs(saved, model)
    watch = _watch(spark, job, model, inputs)

    terminal.say(f"\n{watch.summarise()}")
    if output:
        record = make_record(spark, job, list(inputs))
        with output.stage() as folder:
            (folder / MONITOR).write_json(replace_nan(_describe_watch(watch)))
            (folder / REPORT).write_text(render_watch(watch, None, describe_provenance(record)))
            (folder / RECORD).write_json(record)
        terminal.say(f"\nWrote {MONITOR} and {REPORT} in {job.output}")
    if (job.fail == "any" and watch.findings) or (job.fail == "latest" and watch.list_latest_findings()):
        raise SystemExit(NEEDS_A_LOOK)


def _watch(spark: SparkSession, job: Monitor, model: PipelineModel, inputs: dict[str, str]) -> Watch:
    watched = inspect_model(model)
    said: dict[str, Any] = {
        "timeCol": job.time,
        "labelCol": job.label,
        "labelDelay": job.label_delay,
        "labelTimeCol": job.label_time,
    }
    facts = gather_facts([model], **said)
    used = {facts.time, facts.label, facts.label_time, watched.score, watched.prediction, watched.action}

    def is_used(name: str) -> bool:
        return name in used or name in watched.history or name in inputs or may_read(model, name)

    with ExitStack() as opened:
        events = opened.enter_context(open_events(spark, job, model, inputs))
        rows = opened.enter_context(open_rows(spark, job, model, inputs, is_used))
        rows.require("monitor", *[name for name in rows.df.columns if name in used])
        reference = None
        if job.reference:
            reading = job.model_copy(update={"input": job.reference, "where": None})
            reference = opened.enter_context(open_rows(spark, reading, model, inputs, is_used)).df
        table = monitor(
            model, rows.df, every=job.every, events=events, end=job.end, asOf=job.as_of, reference=reference, **said
        )
    return table._watch


def _describe_watch(watch: Watch) -> dict[str, Any]:
    table = watch.tabulate_for_files()
    for name in ("start", "end"):
        if not pd.api.types.is_numeric_dtype(table[name]):
            table[name] = [time.isoformat() for time in table[name]]
    starts = table["start"].tolist()
    return {
        "needsAttention": bool(watch.findings),
        "verdict": watch.verdict,
        "findings": [
            {"start": starts[each.period], "kind": each.kind, "message": each.message, "columns": list(each.columns)}
            for each in watch.findings
        ],
        "notes": list(watch.notes),
        "periods": table.to_dict("records"),
    }
