from pyspark.sql import DataFrame, SparkSession

import spark_imbal as si
from spark_imbal.cli import terminal
from spark_imbal.cli.learning import MODEL, describe_task, importances, last_value, output_column, save_model
from spark_imbal.cli.results import METRICS, REPORT, RESULTS, show_evaluation, write_results
from spark_imbal.cli.settings import Train
from spark_imbal.core.errors import ImbalError, listed, log
from spark_imbal.core.label_columns import class_counts
from spark_imbal.io.reading import open_input
from spark_imbal.io.record import make_record
from spark_imbal.io.writing import FolderOutput
from spark_imbal.workflow.recipes import CLASSIFIERS
from spark_imbal.workflow.splits import time_split


def run(spark: SparkSession, job: Train) -> None:
    output = FolderOutput(spark, job, [MODEL, *RESULTS], [job.input])
    with open_input(spark, job) as source:
        task, everything = describe_task(source, job)
        features, pipeline = task.inputCols or [], job.recipe().pipeline(task)
        if task.costs and not _heeds_costs(job):
            log.warning("The costs only measure this model. Add --tune cost or --minimum-risk to let them decide.")
        train, test = _split(source.df, job)
        held_out = class_counts(test, job.label, least=0)
        kept = {label: rows - held_out.get(label, 0) for label, rows in everything.items()}
        if lost := [label for label, rows in kept.items() if not rows]:
            raise ImbalError(f"The split leaves no row of class {listed(lost)} to train on. Lower --test-size.")
        counts = {"input": everything, "training": kept, "test": held_out}
        terminal.show_counts(counts)

        model = pipeline.fit(train)
        log.info("Testing on the held-out rows")
        scored, score = model.transform(test), output_column(model, "score")
        evaluation = si.evaluate(
            scored, labelCol=job.label, positiveLabel=task.positiveLabel, costs=task.costs,
            scoreCol=score if score in scored.columns else output_column(model, "probability"),
            predictionCol=output_column(model, "prediction"),
        )  # fmt: skip
        threshold = last_value(model, "threshold") if job.tune else None
        with output.staged() as folder:
            save_model(model, folder, source.df, [*features, *(job.cost_columns() if job.minimum_risk else [])])
            write_results(
                folder, evaluation, make_record(spark, job, features, **counts), {"threshold": threshold},
                title=f"{job.method} on {job.label}", counts=counts, importances=importances(model),
            )  # fmt: skip
    show_evaluation(evaluation, "Metrics on the test rows")
    if threshold is not None:
        terminal.say(f"\nThe model predicts {task.positiveLabel!r} where the score is at least {threshold:.4g}.")
    terminal.say(f"\nWrote {MODEL}/, {METRICS} and {REPORT} in {job.output}")


def _heeds_costs(job: Train) -> bool:
    return bool(job.minimum_risk or job.class_weights or job.tune or "costs" in CLASSIFIERS[job.method].settings)


def _split(df: DataFrame, job: Train) -> list[DataFrame]:
    shares = [1 - job.test_size, job.test_size]
    if job.time:
        return time_split(df, shares, job.time)
    return si.stratified_split(df, shares, labelCol=job.label, seed=job.seed, groupCol=job.group, idCol=job.id)
