"""``train``: split the input, fit a recipe on one part, and test it on the other."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import reduce
from typing import Any

from pyspark.ml import PipelineModel
from pyspark.sql import DataFrame, SparkSession

from spark_imbal.cli import terminal
from spark_imbal.cli.decision import describe_model, list_decision_inputs
from spark_imbal.cli.features import (
    Described,
    LeftOut,
    audit_features,
    describe_task,
    describe_training,
    remind_of_leaks,
)
from spark_imbal.cli.results import METRICS, REPORT, RESULTS, show_evaluation, write_results
from spark_imbal.cli.saved_model import MODEL, get_output_column, names_column, save_model
from spark_imbal.cli.settings import Train
from spark_imbal.core.errors import ImbalError, listed, log
from spark_imbal.core.label_columns import class_counts, find_actions
from spark_imbal.core.labels import Label
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import column
from spark_imbal.decisions.policy import Policy
from spark_imbal.engine.frames import is_cached, keep_cached
from spark_imbal.evaluation.audit import Audit
from spark_imbal.evaluation.evaluate import evaluate
from spark_imbal.evaluation.model_card import read_model
from spark_imbal.evaluation.periods import Periods, TimeSpan, by_period, spans_of
from spark_imbal.evaluation.result import Evaluation
from spark_imbal.io.reading import open_input
from spark_imbal.io.record import make_record
from spark_imbal.io.writing import FolderOutput
from spark_imbal.neighbours.recall import measure_recall
from spark_imbal.workflow.held_stages import as_frame, hold_for
from spark_imbal.workflow.phases import open_policies
from spark_imbal.workflow.preparing import Prepared, Preparer
from spark_imbal.workflow.recipes import Task

Counts = dict[Label, int]
_FEWEST_TO_TEST = 5
"""With fewer test rows of a class, one of them moves its recall by a quarter or more."""
_IN_DELAY = "within the delay"
"""The rows whose labels had not arrived when the held-out rows or the test rows begin."""


@dataclass(frozen=True, eq=False)
class _Setup:
    """The task with its final features, the recipe with its history worked out, and the two parts of the input."""

    task: Task
    audit: Audit
    prepared: Prepared
    train: DataFrame
    test: DataFrame


@dataclass(frozen=True)
class _Trained:
    """A fitted model, and each part of the input by the name that the report gives it."""

    model: PipelineModel
    """The stages after any history."""
    counts: dict[str, Counts]
    spans: dict[str, TimeSpan]


def run(spark: SparkSession, job: Train) -> None:
    output = FolderOutput(spark, job, [MODEL, *RESULTS], [job.input])
    with open_input(spark, job) as source, ExitStack() as caches:
        described = describe_task(source, job)
        source.require("--threshold-by", *job.threshold_by)
        _check_recipe(job, described)
        left_out = LeftOut.count(described)
        if described.task.timeCol:
            setup = _set_up_by_time(described, job, caches)
        else:
            setup = _set_up_at_random(described, job, caches)
        task = setup.task

        with measure_recall() as recall:
            trained = _fit(setup, described.table.counts)
        model = setup.prepared.complete(trained.model)
        _show_parts(trained)
        left_out.show()

        log.info("Testing the model")
        evaluation, periods = _test(trained, setup.test, task)
        decision = describe_model(model)
        with output.stage() as folder:
            save_model(model, folder, source.df, _list_inputs(model, task, source.df))
            write_results(
                folder,
                evaluation,
                make_record(spark, job, task.inputCols or [], **trained.counts) | recall.recorded(),
                title=f"{job.method} on {job.label}",
                counts=trained.counts,
                spans=trained.spans,
                decision=decision,
                periods=periods,
                card=read_model(model),
                columns=source.df.columns,
                **describe_training(task, setup.audit, left_out, _describe_split(task)),
            )
    show_evaluation(evaluation, "Metrics on the test rows", periods)
    terminal.say(f"\n{decision.description}")
    remind_of_leaks(setup.audit, task)
    terminal.say(f"\nWrote {MODEL}/, {METRICS} and {REPORT} in {job.output}")


def _show_parts(trained: _Trained) -> None:
    terminal.show_counts(trained.counts)
    for name, span in trained.spans.items():
        terminal.say(f"The {name} rows run from {span.first} to {span.last}.")


def _list_inputs(model: PipelineModel, task: Task, df: DataFrame) -> list[str]:
    """The table's columns that scoring needs: for the features, for the history and for the decisions."""
    deciding = [name for name in list_decision_inputs(model) if name in df.columns]
    return [*(task.inputCols or []), *task.list_history_columns(), *deciding]


def _describe_split(task: Task) -> str:
    how = task.make_splitter().describe_test_rows()
    return f"Every metric is measured on the test rows, which the model never saw. They {how}."


def _check_recipe(job: Train, described: Described) -> None:
    """Refuse bad settings before the split, and say if no stage heeds the costs."""
    task = described.task
    stages = job.make_pipeline(task).getStages()
    if isinstance(stages[-1], Policy):
        # Training sees only the columns in use, but score will meet them all.
        stages[-1]._check(described.events)
    stages = open_policies(stages)
    if task.costs and not any(stage.hasParam("costs") and stage.isSet("costs") for stage in stages):
        log.warning("The costs only measure this model. Add --tune cost or --minimum-risk to let them decide.")


def _list_used(described: Described, job: Train) -> list[str]:
    """The columns that the job reads."""
    task = described.task
    roles = {job.label, job.id, job.group, job.label_time, task.timeCol, *(task.inputCols or []), *job.cost_columns()}
    roles.update(task.list_history_columns(), job.list_decision_columns(task))
    return [name for name in described.events.columns if name in roles or names_column(job.set, name)]


def _cache_if_small(rows: DataFrame, described: Described, caches: ExitStack) -> DataFrame:
    """The columns in use are cached, to spare the lake."""
    values = described.table.rows * len(rows.columns)
    if not is_cached(described.events) and values <= LIMITS.cached_input_values:
        caches.enter_context(keep_cached(rows))
    return rows


def _set_up_by_time(described: Described, job: Train, caches: ExitStack) -> _Setup:
    """The history comes before the split, so that test rows have their past, and rows without a label count in it."""
    events = _cache_if_small(described.events.select(*map(column, _list_used(described, job))), described, caches)
    task, audit = audit_features(described.take_judged(events), described.task, described.table.counts, job)
    prepared = caches.enter_context(Preparer(events)).prepare(job.make_pipeline(task), task.facts)
    parts = task.make_splitter().split(described.take_judged(prepared.rows), [1 - job.test_size, job.test_size])
    return _Setup(task, audit, prepared, *parts.take_each())


def _set_up_at_random(described: Described, job: Train, caches: ExitStack) -> _Setup:
    table = described.table
    used = _list_used(described, job)
    shares = [1 - job.test_size, job.test_size]
    splitter = described.task.make_splitter()
    if splitter.group:
        # Such a split makes several passes of its own, so the cache comes first.
        parts = splitter.split(_cache_if_small(table.source.select(*map(column, used)), described, caches), shares)
    else:
        parts = splitter.split_counted(table, shares).narrow_to(used)
        _cache_if_small(parts.rows, described, caches)
    task, audit = audit_features(parts.take_all(), described.task, table.counts, job)
    train, test = parts.take_each()
    prepared = caches.enter_context(Preparer(train)).prepare(job.make_pipeline(task), task.facts)
    return _Setup(task, audit, prepared, train, test)


def _count_parts(setup: _Setup, everything: Counts) -> tuple[Counts, Counts]:
    """The training and the test rows of each class, once it is clear that the split has left some to train on."""
    label = setup.task.labelCol
    tested = class_counts(setup.test, label, least=0)
    training = _subtract(everything, tested)
    if setup.task.facts.has_delay:
        training = class_counts(setup.train, label, least=0)
    if lost := [each for each in everything if not training.get(each)]:
        raise ImbalError(f"The split leaves no row of class {listed(lost)} to train on. Lower --test-size.")
    for each, rows in everything.items():
        if (count := tested.get(each, 0)) < _FEWEST_TO_TEST:
            log.warning("Class %r has %d rows, and %d in the test: too few to trust the figures.", each, rows, count)
    return training, tested


def _subtract(counts: Counts, part: Counts) -> Counts:
    return {label: rows - part.get(label, 0) for label, rows in counts.items()}


def _fit(setup: _Setup, everything: Counts) -> _Trained:
    """Fit the recipe, and count the rows that each of its phases saw, while they are still cached."""
    task = setup.task
    training, tested = _count_parts(setup, everything)
    counts = {"input": everything, "training": training}
    train = hold_for(setup.prepared.stages, setup.train, sum(training.values()))
    with setup.prepared.fit_in_phases(train) as fit:
        parts = {"training": fit.training}
        if fit.resampled is not None:
            counts["resampled"] = class_counts(fit.resampled, task.labelCol, least=0)
        held_out = {}
        if fit.held_out is not None:
            parts["held-out"] = fit.held_out
            held_out = class_counts(fit.held_out, task.labelCol, least=0)
            counts["held-out"] = held_out
            counts["training"] = _subtract(training, held_out)
            if task.facts.has_delay:
                counts["training"] = class_counts(fit.training, task.labelCol, least=0)
        spans = {}
        if task.timeCol:
            frames = {name: as_frame(rows) for name, rows in parts.items()}
            spans = spans_of(frames | {"test": setup.test}, task.timeCol)
    in_delay = reduce(_subtract, [counts["training"], held_out, tested], everything)
    if any(in_delay.values()):
        counts[_IN_DELAY] = in_delay
    return _Trained(fit.model, counts | {"test": tested}, spans)


def _test(trained: _Trained, test: DataFrame, task: Task) -> tuple[Evaluation, Periods | None]:
    """The metrics on the test rows, and under a split by time also those of each period."""
    test = hold_for(trained.model.stages, test, sum(trained.counts["test"].values()))
    scored = trained.model.transform(test)
    prediction = get_output_column(trained.model, "prediction")
    score = get_output_column(trained.model, "score")
    if score not in scored.columns:
        score = get_output_column(trained.model, "probability")  # With more than two classes there is no one score.
    arguments: dict[str, Any] = {
        "labelCol": task.labelCol,
        "scoreCol": score,
        "predictionCol": prediction,
        "positiveLabel": task.positiveLabel,
        "costs": task.costs,
    }
    if not task.timeCol:
        return evaluate(scored, clusterCol=task.groupCol, **arguments), None
    scored = as_frame(scored)
    action, _ = find_actions(scored) or (None, None)
    used = [action, task.labelCol, score, prediction, task.timeCol, task.groupCol, *task.list_cost_columns()]
    # Cached, so that the model runs once.
    with keep_cached(scored.select(*map(column, dict.fromkeys(filter(None, used))))) as narrow:
        evaluation = evaluate(narrow, clusterCol=task.groupCol, **arguments)
        span = trained.spans["test"]
        return evaluation, by_period(narrow, task.timeCol, span, evaluation, trained.counts["test"], **arguments)
