"""Watching a model in use, period by period, before and after its labels arrive."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import Any

import pandas as pd
from pyspark import ml
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core import durations
from spark_imbal.core.errors import ImbalError, listed, warn_of_unused
from spark_imbal.core.facts import Facts, gather_facts
from spark_imbal.core.schema import column, is_plain_type, require_columns
from spark_imbal.core.streams import require_batch
from spark_imbal.core.time_columns import require_times
from spark_imbal.engine.frames import keep_cached
from spark_imbal.engine.made_rows import is_sampled
from spark_imbal.engine.scoring import free_name
from spark_imbal.engine.splitting.arrivals import find_present
from spark_imbal.engine.splitting.periods import read_boundaries
from spark_imbal.evaluation.drift import drift_by_period
from spark_imbal.serving.description import describe_decision
from spark_imbal.workflow import monitor_findings
from spark_imbal.workflow.backtest_rows import make_calendar
from spark_imbal.workflow.monitor_calendar import DAY_KIND, find_calendar_columns
from spark_imbal.workflow.monitor_findings import Concern
from spark_imbal.workflow.monitor_model import Watched, ensure_scored, inspect_model
from spark_imbal.workflow.monitor_periods import Timeline
from spark_imbal.workflow.monitor_result import MonitorTable, Watch
from spark_imbal.workflow.monitor_rows import add_period, sum_periods
from spark_imbal.workflow.monitor_table import tabulate_periods


def monitor(
    model: ml.Transformer,
    df: DataFrame,
    timeCol: str | None = None,
    every: str | float | timedelta = "1d",
    *,
    events: DataFrame | None = None,
    labelCol: str | None = None,
    labelDelay: str | float | timedelta | None = None,
    labelTimeCol: str | None = None,
    end: str | float | date | None = None,
    asOf: str | float | date | None = None,
    reference: DataFrame | None = None,
) -> MonitorTable:
    """Say for each period how a model is doing, without waiting for labels, and what needs a look.

    Parameters
    ----------
    model : Model
        A fitted model of two classes, whose scores are true probabilities.
    df : DataFrame
        Its rows, scored or not, with labels where there are any. Scored rows keep their scores and decisions.
    timeCol : str, optional
        When each row happened. Default: the model's.
    every : duration
        The length of a period. Days are those of the session's time zone.
    events : DataFrame, optional
        The log, as for ``score``, if the model has history and the rows do not have it yet.
    labelCol, labelDelay, labelTimeCol : optional
        The label, and when it is known. Default: the model's.
    end : time, optional
        The time until which there should be rows, so that a feed that has stopped shows. Later rows are left out.
    asOf : time, optional
        When the labels were read. Default: ``end``, or else the table's last time.
    reference : DataFrame, optional
        Rows with which each period's columns are compared, in place of the model's profile, as for ``drift``.

    Returns
    -------
    pandas.DataFrame
        A row for each period: ``start``, ``end``, ``rows``, ``alerts``, ``alertRate``, and the rows of each action of
        a policy, as in ``action=block``. ``expectedPositives``, ``estimatedPrecision`` and ``estimatedRecall`` come
        from the scores alone, each with the ends of its 95% interval, as in ``estimatedRecallLow``. ``positives``,
        ``precision`` and ``recall`` are NaN until the share ``labelled`` is 1. ``unscored`` counts the rows without a
        score, ``moved`` lists the columns that moved, and ``attention`` says what needs a look, or is empty.
        ``print`` gives a summary, and ``.report(path)`` writes an HTML file.

    Examples
    --------
    >>> log = spark.range(3000).selectExpr("id div 1000 as day", "id % 50 as age", "id % 50 < 5 as label")
    >>> model = si.CostSensitiveTreeClassifier(inputCols=["age"]).fit(log)
    >>> broken = log.selectExpr("day", "if(day < 2, age, null) as age")
    >>> si.monitor(model, broken, "day", every=1).moved.map(lambda names: "age" in names).tolist()
    [False, False, True]
    """
    watched = inspect_model(model)
    said = {"timeCol": timeCol, "labelCol": labelCol, "labelDelay": labelDelay, "labelTimeCol": labelTimeCol}
    facts = _settle_facts(model, df, said)
    assert facts.time is not None
    every = durations.DURATION.check("every", every)
    scored = ensure_scored(model, watched, df, events)
    reference = _give_history(reference, model, watched, df, events)

    length = _measure_period(scored, facts.time, every)
    until = _read_time(scored, facts.time, "end", end)
    present = _read_time(scored, facts.time, "asOf", asOf)
    if until is not None:
        scored = scored.where(F.coalesce(facts.read_time(scored) < until, F.lit(True)))

    notes = list(_note_absent_labels(scored, facts))
    found_facts = Facts(time=facts.time) if notes else facts
    obstacle = _find_obstacle_to_drift(watched, scored, reference)
    # Scoring, and history above all, is then done once for all the passes.
    with keep_cached(_select_used(scored, watched, facts)) as rows:
        timeline, last = _survey_times(rows, facts, length, until)
        if present is None:
            present = find_present(rows, facts.time, last)
        period = free_name(rows, "imbal_period")
        numbered = add_period(rows, period, facts.read_time(rows), timeline)
        sums = sum_periods(numbered, column(period), watched, found_facts, present)
        moves: list[Concern] = []
        if obstacle:
            notes.append(f"No column was checked for drift, because {obstacle}.")
            warnings.warn(notes[-1], stacklevel=2)
        else:
            drifts = drift_by_period(model, numbered, column(period), reference)
            moves = _find_moves(drifts, rows, facts.time, timeline, watched, notes)

    actions = watched.actions if watched.action in scored.columns else []
    table = tabulate_periods(sums, timeline, actions)
    findings = _list_findings(table, timeline, moves)
    notes += _note_limits(sums, timeline, watched, found_facts, present)
    about = _describe_task(model, watched, facts, every, timeline)
    return MonitorTable.of(Watch(_add_findings(table, findings), timeline, findings, notes, about))


def _settle_facts(model: ml.Transformer, df: DataFrame, said: dict[str, Any]) -> Facts:
    require_columns(df, [said["labelCol"]], "labelCol")
    require_columns(df, [said["labelTimeCol"]], "labelTimeCol")
    require_batch(df, "monitor")
    if is_sampled(df):
        raise ImbalError("monitor was given a sampler's output.", fix="Give the rows as they came.")
    facts = gather_facts([model], **said)
    if not facts.time:
        raise ImbalError(
            "The model was trained without a time, so it does not say which column makes the periods.",
            fix="Give timeCol.",
        )
    return facts


def _give_history(
    reference: DataFrame | None, model: ml.Transformer, watched: Watched, df: DataFrame, events: DataFrame | None
) -> DataFrame | None:
    """The reference, with the history that it lacks. It warns of events that neither it nor ``df`` needs."""
    if events is None or not watched.history:
        return reference
    if reference is not None and not watched.has_history(reference):
        return ensure_scored(model, watched, reference, events)
    if watched.has_history(df):
        warn_of_unused("events", "the rows have their history already")
    return reference


def _measure_period(df: DataFrame, name: str, every: durations.Duration) -> float:
    length = durations.measure(every, "every", name, make_calendar(df, name).clock == "number")
    if length % _find_tick(df, name, default=length):
        raise ImbalError(
            f"Column {name!r} holds whole days or numbers, so periods of {durations.describe(every)} would not be"
            " alike.",
            fix="Give a whole number of them as every.",
            job_fix="Give a whole number of them as --every.",
        )
    return length


def _find_tick(df: DataFrame, name: str, default: float) -> float:
    """The time that one value of the column stands for, if it is a date or a whole number."""
    kind = df.schema[name].dataType
    if isinstance(kind, T.DateType):
        return durations.DAY
    if isinstance(kind, T.IntegralType):
        return 1
    return default


def _read_time(df: DataFrame, name: str, setting: str, given: Any) -> float | None:
    if given is None:
        return None
    return read_boundaries(df, name, [given], setting)[0]


def _note_absent_labels(df: DataFrame, facts: Facts) -> Iterator[str]:
    if not facts.label:
        yield "There are no real figures, because the model does not record its label, and none was named."
    elif facts.label not in df.columns:
        yield f"There are no real figures, because the rows have no column {facts.label!r}."
    elif facts.label_time and facts.label_time not in df.columns:
        yield f"There are no real figures, because the rows lack {facts.label_time!r}, which says when a label came."


def _find_obstacle_to_drift(watched: Watched, df: DataFrame, reference: DataFrame | None) -> str | None:
    if watched.classifier is None:
        obstacle = "the classifier is another library's"
    elif absent := [name for name in watched.classifier.encoder.columns if name not in df.columns]:
        obstacle = f"the scored rows lack the features {listed(absent, 3)}"
    elif watched.classifier.profile is None and reference is None:
        obstacle = "the model was saved without a profile, and no reference was given"
    else:
        return None
    if reference is not None:
        warn_of_unused("reference", obstacle)
    return obstacle


def _select_used(df: DataFrame, watched: Watched, facts: Facts) -> DataFrame:
    names = [facts.time, facts.label, facts.label_time, watched.score, watched.prediction, watched.action]
    if watched.classifier is not None:
        names += watched.classifier.encoder.columns
    present = [name for name in dict.fromkeys(names) if name in df.columns]
    require_columns(df, present, "monitor")
    return df.select(*[column(str(name)) for name in present])


def _survey_times(df: DataFrame, facts: Facts, every: float, until: float | None) -> tuple[Timeline, float]:
    """The periods, and the last time that the table covers: ``until``, or else that of its last row."""
    assert facts.time is not None
    calendar = make_calendar(df, facts.time)
    time = facts.read_time(df)
    rows, timed, first, last = df.agg(F.count("*"), F.count(time), F.min(time), F.max(time)).collect()[0]
    if not rows and until is not None:
        raise ImbalError(f"The table has no row before {calendar.write(until)}. Check the input and its filters.")
    require_times(facts.time, rows, timed)
    if until is not None:
        return Timeline.lay_out(calendar, every, first, last, until), until
    end = last + _find_tick(df, facts.time, default=0)
    return Timeline.lay_out(calendar, every, first, last, end), last


def _find_moves(
    drifts: dict[int, pd.DataFrame], df: DataFrame, time: str, timeline: Timeline, watched: Watched, notes: list[str]
) -> list[Concern]:
    """It adds to the ``notes``."""
    moved = {name for drift in drifts.values() for name in drift["column"][:-1][drift["moved"][:-1]]}
    if timeline.has_days:
        suspects = sorted(moved.intersection(df.columns) - {time, *watched.history})
        plain = [name for name in suspects if is_plain_type(df.schema[name].dataType)]
        calendar_columns = find_calendar_columns(df, time, plain, timeline.end - timeline.first)
    else:
        calendar_columns = dict.fromkeys(moved & {time}, DAY_KIND)
    if calendar_columns:
        notes.append(
            f"These columns follow the calendar, so one period need not be like training: {listed(calendar_columns)}."
        )
    moves = monitor_findings.keep_real_moves(drifts, timeline, calendar_columns, watched.history)
    assert watched.classifier is not None
    if timeline.has_days and (calendar_columns or watched.classifier.encoder.times):
        for place in monitor_findings.list_calendar_swings(moves, timeline):
            del moves[place]
    return [each for place in moves for each in monitor_findings.describe_moves(place, moves[place], watched.history)]


def _list_findings(table: pd.DataFrame, timeline: Timeline, moves: list[Concern]) -> list[Concern]:
    findings = [*monitor_findings.check_rows(table, timeline), *moves, *monitor_findings.check_labels(table)]
    return sorted(findings, key=lambda finding: finding.period)


def _add_findings(table: pd.DataFrame, findings: Sequence[Concern]) -> pd.DataFrame:
    moved: dict[int, list[str]] = defaultdict(list)
    messages = defaultdict(list)
    for finding in findings:
        moved[finding.period] += finding.columns
        messages[finding.period].append(finding.message)
    return table.assign(
        moved=[moved[place] for place in table.index], attention=[" ".join(messages[place]) for place in table.index]
    )


def _note_limits(
    sums: pd.DataFrame, timeline: Timeline, watched: Watched, facts: Facts, present: float
) -> Iterator[str]:
    write = timeline.calendar.write
    if facts.label and (waiting := (sums["rows"] - sums["due"]).sum()):
        yield f"A label is known {facts.describe_delay()}, so by {write(present)}, {waiting:,} rows had none yet."
    if facts.label and (missing := (sums["due"] - sums["labelled"]).sum()):
        yield (
            f"{facts.label!r} is null in {missing:,} rows whose label is due, so their periods have no real figures."
            " If no label means a negative row, fill that class in."
        )
    if watched.tag.calibrated is None:
        yield "The model does not say that its scores are true probabilities. The estimates take them to be."
    trained_until = watched.classifier.lastTime if watched.classifier else None
    if trained_until is not None and timeline.first <= trained_until:
        yield f"The model learned from rows up to {write(trained_until)}, so its figures until then flatter it."


def _describe_task(
    model: ml.Transformer, watched: Watched, facts: Facts, every: durations.Duration, timeline: Timeline
) -> dict[str, str]:
    periods = f"{durations.describe(every)} of {facts.time!r}"
    if timeline.calendar.clock == "instant":
        periods += f", in {timeline.calendar.zone}"
    task = {"Periods": periods, "Positive class": repr(watched.tag.positiveLabel)}
    if facts.has_delay:
        task["Labels"] = f"A label is known {facts.describe_delay()}."
    return task | {"The model's decision": describe_decision(model).description}
