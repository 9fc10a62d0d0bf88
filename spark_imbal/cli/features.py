"""What ``train`` and ``compare`` do first: check the input, count its classes, and settle on the features."""

import shlex
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.cli import terminal
from spark_imbal.cli.settings import Learning, flag
from spark_imbal.core.errors import ImbalError, listed, log
from spark_imbal.core.facts import Facts
from spark_imbal.core.label_columns import labelled_rows
from spark_imbal.core.labels import Label, positive_label
from spark_imbal.core.schema import TIMES
from spark_imbal.engine.made_rows import mark_as_sampled, require_real_rows
from spark_imbal.engine.splitting.arrivals import KnownRows, take_known
from spark_imbal.engine.table import Table
from spark_imbal.evaluation.audit import Audit, audit_counted
from spark_imbal.evaluation.review import describe_pending
from spark_imbal.io.reading import OpenedInput
from spark_imbal.io.record import read_samplers, was_drawn_blindly
from spark_imbal.workflow.recipe_rules import PAIR
from spark_imbal.workflow.recipes import Recipe, Task

_MOST_DEFAULT_VALUES = 3
"""Each value adds three columns for every entity and window. Of more than a few, the user must choose."""


@dataclass(frozen=True, eq=False)
class Described:
    """A job's task, with every feature that the flags allow, and its input."""

    task: Task
    table: Table
    """The rows whose labels have arrived, counted."""
    events: DataFrame
    """Every row, with a label or without."""
    known: KnownRows
    unlabelled: str
    """The ``handleInvalid`` of rows that lack a label although it is due."""

    def take_judged(self, rows: DataFrame) -> DataFrame:
        """The rows of ``table``, from a copy of ``events`` that has other columns."""
        return labelled_rows(self.known.take_from(rows), self.task.labelCol, self.unlabelled)


def describe_task(source: OpenedInput, job: Learning) -> Described:
    """Check the flags against the input, and count the rows that can be learned from."""
    roles = {"--label": job.label, "--id": job.id, "--group": job.group, "--label-time": job.label_time}
    time = job.time or _find_needed_time(source.df, job)
    for role, name in (roles | {"--time": time}).items():
        source.require(role, name)
    source.require("--cost-fp or --cost-fn", *job.cost_columns())
    entities = [_read_entity(source.df, written) for written in job.entities]
    entity_columns = [name for entity in entities for name in entity]
    source.require("--entities", *entity_columns)
    source.require("--values", *job.values)
    facts = Facts(job.label, time, job.group, job.read_delay(), job.label_time)
    if entities:
        facts.require_delay(f"The history counts the known labels of each {listed(job.entities)}")
    if job.label_time in job.features:
        raise ImbalError(f"{job.label_time!r} is known only once the label is.", fix="Leave it out of --features.")

    events = _require_rows_to_test_on(source.df, job)
    features = _choose_features(source, job, [job.group, time, job.label_time, *entity_columns])
    known = take_known(events, facts)
    unlabelled = "error"
    if isinstance(job, Recipe) and job.set.get("handleInvalid") in ("skip", "keep"):
        unlabelled = "skip"
    table = Table(labelled_rows(known.rows, job.label, unlabelled), job.label)
    counts = source.check_spelling(job, table.counts)
    task = Task(
        labelCol=job.label,
        inputCols=features or None,
        idCol=job.id,
        positiveLabel=positive_label(counts, job.positive),
        costs=job.costs(),
        seed=job.seed,
        entityCols=list(map(_spell_entity, entities)) or None,
        valueCols=job.values or None,
        windows=job.read_windows() or None,
        **facts.to_settings(),
    )
    return Described(task, table, events, known, unlabelled)


def _find_needed_time(df: DataFrame, job: Learning) -> str | None:
    needs = [name for name in ("entities", "label_delay", "label_time") if getattr(job, name)]
    if not needs:
        return None
    return find_time(df, job, flag(needs[0]))


def find_time(df: DataFrame, job: Learning, user: str) -> str:
    """For a job that needs a time and names none: the table's one column of dates or times. ``user`` needs it."""
    others = (job.label_time, *job.exclude)
    times = [field.name for field in df.schema if isinstance(field.dataType, TIMES) and field.name not in others]
    if len(times) != 1:
        found = f"has several: {listed(times)}" if times else "has no column of dates or times"
        raise ImbalError(f"{user} needs each row's time, and the table {found}.", fix="Name it with --time.")
    log.info("The time of a row is %r", times[0])
    return times[0]


def _read_entity(df: DataFrame, written: str) -> list[str]:
    """The columns of one entity. A column's own name may have a plus in it."""
    if written in df.columns:
        return [written]
    return [name.strip() for name in written.split(PAIR)]


def _spell_entity(columns: list[str]) -> str | list[str]:
    """As an item of ``entityCols``, where one column stands without a list."""
    return columns if len(columns) > 1 else columns[0]


def _choose_features(source: OpenedInput, job: Learning, roles: list[str | None]) -> list[str]:
    taken = {job.label, job.id, *job.exclude, *roles}
    if job.entities and not job.features and taken >= set(source.df.columns):
        return []  # A bare log: the history is all that there is to learn from.
    return source.features(job, *roles)


def _require_rows_to_test_on(df: DataFrame, job: Learning) -> DataFrame:
    """Refuse what ``resample`` wrote, unless its rows are real ones that were drawn blindly within each class."""
    samplers = read_samplers(df.sparkSession, job.input)
    if not samplers:
        return df
    if not was_drawn_blindly(df.sparkSession, job.input, samplers):
        raise ImbalError(
            f"{job.input} has been through resample, with {listed(samplers)}. Its rows were copied, blended or chosen"
            " by one another's labels, so a test on some of them would flatter a model of the others. Give the table"
            f" as it was before, and pass --sampler {samplers[-1]} to train, which resamples only the training rows."
        )
    log.warning(
        "The input was under-sampled, so precision and costs are measured at its rates, and not at the real ones."
        " For those, give the table as it was before resample, and pass --sampler random-under to train."
    )
    return require_real_rows(mark_as_sampled(df), "The job")


def audit_features(df: DataFrame, task: Task, counts: dict[Label, int], job: Learning) -> tuple[Task, Audit]:
    """The task with its final features, and the audit, which is shown at once so that a long job can be stopped."""
    log.info("Auditing the features")
    audit = audit_counted(df, task.labelCol, _list_audited(task), counts)
    terminal.say(f"\n{audit}")
    if not job.features:
        task = _act_on_findings(task, audit)
    if task.entityCols and "values" not in job.model_fields_set:
        task = replace(task, valueCols=_choose_values(df, task))
    return task, audit


def _list_audited(task: Task) -> list[str]:
    """A value of the history reaches the model too, through its ratio to the entity's mean."""
    return list(dict.fromkeys([*(task.inputCols or []), *(task.valueCols or [])]))


def _choose_values(df: DataFrame, task: Task) -> list[str] | None:
    """For a history whose values nobody has named: the features that hold fractions, as amounts do."""
    quantities = [name for name in task.inputCols or [] if name not in (task.categoricalCols or [])]
    values = [name for name in quantities if isinstance(df.schema[name].dataType, T.FractionalType)]
    if not 0 < len(values) <= _MOST_DEFAULT_VALUES:
        terminal.say("The history counts rows and labels. To sum an amount too, name it with --values.")
        return None
    terminal.say(f"The history sums {listed(values)}. To choose others, name them with --values.")
    return values


def _act_on_findings(task: Task, audit: Audit) -> Task:
    """For features that nobody has chosen: stop at a leak, leave ids out, and take codes as categories."""
    ids = audit.columns_of("id")
    features = [name for name in task.inputCols or [] if name not in ids]
    if leaks := audit.columns_of("leak"):
        raise ImbalError(
            f"The audit suspects a leak in {listed(leaks)}: a model would look better in its test than in use. Pass"
            f" --exclude {shlex.quote(','.join(leaks))}. Or, if the values are known at the moment when the model has"
            " to decide, name the features with --features."
        )
    if not features and not task.entityCols:
        raise ImbalError(f"No feature is left without the ids {listed(ids)}. Name the features with --features.")
    if ids:
        terminal.say(f"Left out as ids: {listed(ids)}. To keep one, name the features with --features.")
    codes = [name for name in audit.columns_of("code") if name in features]
    if codes:
        terminal.say(f"Taken as categories: {listed(codes)}.")
    return replace(task, inputCols=features or None, categoricalCols=codes or None)


@dataclass(frozen=True)
class LeftOut:
    """The rows of a job's input that it neither trained on nor tested, and why."""

    facts: Facts
    pending: int
    unlabelled: int

    @classmethod
    def count(cls, described: Described) -> "LeftOut":
        unlabelled = 0
        if described.unlabelled != "error":
            unlabelled = described.known.rows.count() - described.table.rows
        return cls(described.task.facts, described.known.pending, unlabelled)

    def describe(self) -> str:
        """In sentences. There are none for a job that gives no delay and skips no row."""
        sentences = []
        if self.facts.has_delay:
            sentences.append(f"A label is known {self.facts.describe_delay()}.")
        if self.pending:
            sentences.append(f"{self.pending:,} rows were left out, because their labels may still come.")
        if self.unlabelled:
            sentences.append(f"{self.unlabelled:,} rows were left out, because they have no label.")
        return " ".join(sentences)

    def show(self) -> None:
        if sentences := self.describe():
            terminal.say(sentences)


def describe_training(task: Task, audit: Audit, left_out: LeftOut, split: str) -> dict[str, Any]:
    """The arguments of ``write_results`` that say what a job learned from. ``split`` says which rows it tested on."""
    return {
        "left_out": {"pendingRows": left_out.pending, "unlabelledRows": left_out.unlabelled},
        "split": f"{split} {left_out.describe()}".strip(),
        "costs": task.costs,
        "audit": audit,
        "facts": task.facts,
        "task": describe_pending(left_out.pending),
    }


def remind_of_leaks(audit: Audit, task: Task) -> None:
    """Say again, beside the results, that a feature which the user named is suspect."""
    suspects = audit.findings.column[audit.findings.kind == "leak"]
    if leaks := [name for name in suspects if name in _list_audited(task)]:
        terminal.say(f"\nThese figures may be too good to be true: the audit suspects a leak in {listed(leaks)}.")
