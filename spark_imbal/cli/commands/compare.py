"""``compare``: rank recipes on the same folds, and write the best as a configuration for ``train``."""

import shlex
from typing import Any

import tomli_w
from pyspark.sql import DataFrame, SparkSession

from spark_imbal.cli import terminal
from spark_imbal.cli.decision import describe_fold_models
from spark_imbal.cli.features import LeftOut, audit_features, describe_task, describe_training, remind_of_leaks
from spark_imbal.cli.results import METRICS, REPORT, RESULTS, show_gains, write_results
from spark_imbal.cli.settings import Compare, load_recipes
from spark_imbal.core.errors import log
from spark_imbal.core.label_columns import class_counts
from spark_imbal.engine.splitting.splitter import Splitter
from spark_imbal.evaluation.model_card import read_model
from spark_imbal.evaluation.periods import spans_of
from spark_imbal.io.masking import mask_secrets
from spark_imbal.io.reading import open_input
from spark_imbal.io.record import make_record
from spark_imbal.io.writing import FolderOutput
from spark_imbal.workflow.compare import compare
from spark_imbal.workflow.comparison import Comparison
from spark_imbal.workflow.trials import LEFT_OUT

CONFIG = "train.toml"
_CARRIED_OVER = {"input", "format", "option", "where", "encoding", "decimal", "type", "schema"}
"""The settings by which ``train`` will read the same rows."""


def run(spark: SparkSession, job: Compare) -> None:
    extra = load_recipes(job.extra_recipes)
    output = FolderOutput(spark, job, [CONFIG, *RESULTS], [job.input])
    with open_input(spark, job) as source:
        described = describe_task(source, job)
        table = described.table
        left_out = LeftOut.count(described)
        terminal.show_counts({"input": table.counts})
        task, audit = audit_features(table.source, described.task, table.counts, job)
        counts = {"input": table.counts}
        spans = {}
        if task.timeCol:
            periods = _name_periods(table.source, task.make_splitter(), job.folds)
            spans = spans_of(periods, task.timeCol)
            counts |= {name: class_counts(rows, job.label, least=0) for name, rows in periods.items()}
        comparison = compare(
            described.events,
            **vars(task),
            recipes=job.recipes or None,
            extraRecipes=extra,
            numFolds=job.folds,
            metric=job.metric,
        )

    ranking = {"metric": comparison.metric, "winner": comparison.winner, "recipes": comparison.table.to_dict("index")}
    with output.stage() as folder:
        (folder / CONFIG).write_text(tomli_w.dumps(_make_train_config(job, comparison)))
        write_results(
            folder,
            comparison.evaluations[comparison.best],
            make_record(spark, job, task.inputCols or [], input=table.counts),
            ranking=ranking,
            title=f"Recipes for {job.label}",
            comparison=comparison,
            counts=counts,
            spans=spans,
            decision=describe_fold_models(comparison._best_trial.models),
            card=read_model(comparison._best_trial.models[-1]),
            columns=source.df.columns,
            **describe_training(task, audit, left_out, comparison._describe_rows()),
        )

    _show_ranking(comparison, job.folds)
    left_out.show()
    remind_of_leaks(audit, task)
    terminal.say(f"\n{comparison.verdict}\nWrote {CONFIG}, {METRICS} and {REPORT} in {job.output}")
    config = shlex.quote(f"{job.output.rstrip('/')}/{CONFIG}")
    terminal.say(f"To fit {comparison.best}: spark-imbal train --config {config}")


def _name_periods(df: DataFrame, splitter: Splitter, folds: int) -> dict[str, DataFrame]:
    """The parts that folds by time are made from."""
    names = ["training only", *(f"test of fold {number}" for number in range(1, folds + 1))]
    parts = splitter.split(df, [1] * splitter.count_parts(folds))
    return {name: parts.take([number]) for number, name in enumerate(names)}


def _show_ranking(comparison: Comparison, folds: int) -> None:
    title = f"{comparison.metric} over {folds} folds, best first, with the gain on plain and the seconds taken"
    show_gains(title, comparison.table, s=comparison.table["seconds"].map("{:.0f}".format))
    for name, error in comparison.table["error"].items():
        if error.startswith(LEFT_OUT):
            terminal.say(f"{name}: {error}")
        elif error:
            terminal.say(f"{name} failed: {error}")


def _make_train_config(job: Compare, comparison: Comparison) -> dict[str, Any]:
    reading = job.model_dump(include=_CARRIED_OVER, exclude_defaults=True)
    safe = mask_secrets(reading)
    if safe != reading:
        log.warning("Secrets are masked in %s. Give them to train again as flags.", CONFIG)
    return safe | {"output": f"{job.output.rstrip('/')}/trained"} | (comparison.config or {})
