import shlex
from typing import Any

import tomli_w
from pyspark.sql import DataFrame, SparkSession

import spark_imbal as si
from spark_imbal.cli import terminal
from spark_imbal.cli.decision import decision_of
from spark_imbal.cli.learning import audit_features, describe_task, remind_of_leaks
from spark_imbal.cli.results import METRICS, REPORT, RESULTS, write_results
from spark_imbal.cli.settings import Compare, Steps, load
from spark_imbal.core.errors import log
from spark_imbal.core.label_columns import class_counts
from spark_imbal.evaluation.periods import spans_of
from spark_imbal.io.reading import open_input
from spark_imbal.io.record import make_record, masked
from spark_imbal.io.writing import FolderOutput
from spark_imbal.workflow.comparison import LEFT_OUT
from spark_imbal.workflow.splits import time_split

CONFIG = "train.toml"
_CARRIED_OVER = {"input", "format", "option", "where", "encoding", "decimal", "type", "schema"}


def run(spark: SparkSession, job: Compare) -> None:
    extra = {name: load(Steps, None, keys).recipe() for name, keys in job.extra_recipes.items()}
    output = FolderOutput(spark, job, [CONFIG, *RESULTS], [job.input])
    with open_input(spark, job) as source:
        task, counted = describe_task(source, job)
        df, counts = counted.source, counted.counts
        terminal.show_counts({"input": counts})
        parts = _periods(df, job.time, job.folds) if job.time else {}
        spans = spans_of(parts, job.time) if job.time else {}
        by_part = {"input": counts} | {name: class_counts(part, job.label, least=0) for name, part in parts.items()}
        audit = audit_features(df, task, counts)
        comparison = si.compare(
            df, **vars(task), recipes=job.recipes or None, extraRecipes=extra or None, numFolds=job.folds,
            metric=job.metric,
        )  # fmt: skip
    table = comparison.table
    ranking = {"metric": comparison.metric, "winner": comparison.winner, "recipes": table.to_dict("index")}
    record = make_record(spark, job, task.inputCols or [], input=counts)
    with output.staged() as folder:
        (folder / CONFIG).write_text(tomli_w.dumps(_train_config(job, comparison.config or {})))
        write_results(
            folder, comparison.evaluations[comparison.best], record, {"comparison": ranking},
            title=f"Recipes for {job.label}", comparison=comparison, counts=by_part, spans=spans,
            split=_folds_in_words(job, comparison.best), costs=task.costs, audit=audit,
            decision=decision_of(comparison.pipeline.getStages(), task.positiveLabel),
        )  # fmt: skip

    rows = [
        [
            row.Index,
            row.mean,
            terminal.interval(row.low, row.high),
            row.gain,
            terminal.interval(row.gainLow, row.gainHigh),
            f"{row.seconds:.0f}",
        ]
        for row in table.itertuples()
    ]
    header = ["recipe", "mean", "95% interval", "gain", "95% interval", "s"]
    title = f"{comparison.metric} over {job.folds} folds, best first, with the gain on plain and the seconds taken"
    terminal.show_table(title, header, rows)
    for name, error in table["error"].dropna().items():
        if error:
            terminal.say(f"{name}: {error}" if error.startswith(LEFT_OUT) else f"{name} failed: {error}")
    remind_of_leaks(audit)
    terminal.say(f"\n{comparison.verdict}\nWrote {CONFIG}, {METRICS} and {REPORT} in {job.output}")
    config = shlex.quote(f"{job.output.rstrip('/')}/{CONFIG}")
    terminal.say(f"To fit {comparison.best}: spark-imbal train --config {config}")


def _periods(df: DataFrame, time: str, folds: int) -> dict[str, DataFrame]:
    """The parts that ``compare`` makes its folds from."""
    names = ["training only", *(f"test of fold {number}" for number in range(1, folds + 1))]
    return dict(zip(names, time_split(df, [1] * len(names), time)))


def _folds_in_words(job: Compare, best: str) -> str:
    if job.time:
        how = f"Each fold's model learned from all the rows before its test, by {job.time!r}."
    else:
        unit = f"Whole groups of {job.group!r}" if job.group else "The rows of each class"
        how = f"{unit} were dealt to the folds at random, and each fold was tested on a model of the others."
    return f"The result is that of {best!r}, on the test rows of all {job.folds} folds together. {how}"


def _train_config(job: Compare, recipe: dict[str, Any]) -> dict[str, Any]:
    reading = job.model_dump(include=_CARRIED_OVER, exclude_defaults=True)
    safe = {key: value if key == "type" else masked(value) for key, value in reading.items()}
    if safe != reading:
        log.warning("Secrets are masked in %s. Give them to train again as flags.", CONFIG)
    return safe | {"output": f"{job.output.rstrip('/')}/trained"} | recipe
