"""The job that measures a table which already has scores."""

from typing import Any

from pyspark.sql import SparkSession

import spark_imbal as si
from spark_imbal.cli import terminal
from spark_imbal.cli.budget import read_budget_flags, with_day
from spark_imbal.cli.decision import describe_given_decision
from spark_imbal.cli.results import METRICS, REPORT, RESULTS, show_evaluation, write_results
from spark_imbal.cli.scored_input import require_unsampled_input, restore_tags
from spark_imbal.cli.settings import Evaluate, flag
from spark_imbal.io.reading import OpenedInput, open_input
from spark_imbal.io.record import make_record
from spark_imbal.io.writing import FolderOutput


def run(spark: SparkSession, job: Evaluate) -> None:
    output = FolderOutput(spark, job, RESULTS, [job.input])
    with open_input(spark, job) as source:
        require_unsampled_input(spark, job.input)
        _require_columns(source, job)
        counts = {"input": source.classes(job, least=1)}
        source.df = restore_tags(source.df, job, counts["input"])
        settings: dict[str, Any] = {
            "labelCol": job.label,
            "scoreCol": job.score_col,
            "predictionCol": job.prediction_col,
            "positiveLabel": job.positive,
            "actionCol": job.action_col,
            "weightCol": job.weight_col,
            "amountCol": job.amount or job.value,
            "costs": job.costs(),
            "beta": job.beta,
            "clusterCol": job.cluster,
            "timeCol": job.time,
        }
        evaluation = si.evaluate(with_day(source.df, job), **settings | read_budget_flags(source, job))
    periods = evaluation._periods
    with output.stage() as folder:
        write_results(
            folder,
            evaluation,
            make_record(spark, job, [], **counts),
            title=f"Evaluation of {job.label}",
            counts=counts,
            spans=evaluation._name_span("input"),
            decision=describe_given_decision(job.prediction_col, evaluation.confusion is not None),
            costs=job.costs(),
            periods=periods,
            split="Every row of the input is measured.",
        )
    terminal.show_counts(counts)
    show_evaluation(evaluation, "Metrics", periods)
    terminal.say(f"\nWrote {METRICS} and {REPORT} in {job.output}")


def _require_columns(source: OpenedInput, job: Evaluate) -> None:
    source.require("--label", job.label)
    source.require("--time", job.time)
    source.require("--cluster", job.cluster)
    source.require("--action-col", job.action_col)
    source.require("--amount", job.amount)
    source.require("--cost-fp or --cost-fn", *job.cost_columns())
    for key in ("score_col", "prediction_col", "weight_col"):
        # A column may be absent only under its default name.
        if key in job.model_fields_set or getattr(job, key) in source.df.columns:
            source.require(flag(key), getattr(job, key))
