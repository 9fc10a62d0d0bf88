"""The time that a table covers, and its metrics in each day, week or month of it."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.label_columns import class_index, label_value
from spark_imbal.core.labels import Label
from spark_imbal.core.schema import column
from spark_imbal.core.time_columns import require_times, time_value
from spark_imbal.engine.scoring import free_name
from spark_imbal.evaluation.clustered import measure_segment_ends
from spark_imbal.evaluation.narrow import select_narrow
from spark_imbal.evaluation.result import Evaluation
from spark_imbal.evaluation.scored import count_scores
from spark_imbal.evaluation.segments import evaluate_by
from spark_imbal.kernels.privacy import HANDFUL

_MOST_PERIODS = 31
_FEWEST_PERIODS = 6
_RARE_ROWS_IN_PERIOD = 10
_WITH_INTERVALS = ("averagePrecision", "recall", "precision")
_DAY = 86_400e6
"""In microseconds."""


class _Unit(NamedTuple):
    microseconds: float
    pattern: str


_UNITS = {
    "hour": _Unit(_DAY / 24, "yyyy-MM-dd HH:00"),
    "day": _Unit(_DAY, "yyyy-MM-dd"),
    "week": _Unit(7 * _DAY, "yyyy-MM-dd"),
    "month": _Unit(30.44 * _DAY, "yyyy-MM"),
    "quarter": _Unit(91.31 * _DAY, "yyyy-QQQ"),
    "year": _Unit(365.25 * _DAY, "yyyy"),
}


class TimeSpan(NamedTuple):
    """The first and last time of some rows, as the column spells them and as ``time_value`` does."""

    first: str
    last: str
    start: float
    end: float


@dataclass(frozen=True)
class Periods:
    """``table`` has a row for each period, in order: its ``rows``, its ``positives`` if any class is, and metrics."""

    column: str
    unit: str
    table: pd.DataFrame
    ends: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For some of the table's columns, the low and the high end of each period's 95% interval."""


def spans_of(parts: Mapping[str, DataFrame], name: str) -> dict[str, TimeSpan]:
    """What each of these parts of a table covers, in one job."""
    times = [
        part.select(F.lit(place).alias("part"), time_value(part, name).alias("time"), column(name).alias("given"))
        for place, part in enumerate(parts.values())
    ]
    spelled_ends = [f"string({end}(struct(time, given)).given)" for end in ("min", "max")]
    sums = map(F.expr, ["count(1)", "count(time)", *spelled_ends, "min(time)", "max(time)"])
    by_part = reduce(lambda first, second: first.union(second), times).groupBy("part").agg(*sums)
    spans = {}
    for place, rows, known, *span in sorted(by_part.collect()):
        require_times(name, rows, known)
        spans[list(parts)[place]] = TimeSpan(*span)
    return spans


def choose_unit(length: float, rare_rows: float, has_hours: bool) -> str:
    """The shortest unit that gives few enough periods to read, with enough rare rows in each to measure."""
    for name, unit in _UNITS.items():
        if (has_hours or name != "hour") and length / unit.microseconds < _limit_periods(rare_rows):
            return name
    return "year"


def choose_step(length: float, rare_rows: float) -> float:
    """The length of a period where the time is a plain number: 1, 2 or 5 times a power of ten."""
    least = length / _limit_periods(rare_rows) or 1
    power = 10 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _limit_periods(rare_rows: float) -> float:
    return min(max(rare_rows / _RARE_ROWS_IN_PERIOD, _FEWEST_PERIODS), _MOST_PERIODS)


def merge_small_periods(rows: Mapping[Any, int]) -> list[list[Any]]:
    """Runs of periods, in order, with a handful of rows or more in each. Fewer would give their labels away."""
    runs: list[list[Any]] = []
    for start in sorted(rows):
        # A small period joins the one before it, and a small first one takes in those after it.
        if runs and min(rows[start], sum(rows[each] for each in runs[-1])) < HANDFUL:
            runs[-1].append(start)
        else:
            runs.append([start])
    return runs


def by_period(
    scored: DataFrame, name: str, span: TimeSpan, whole: Evaluation, counts: Mapping[Label, int], **columns: Any
) -> Periods:
    """``whole`` evaluates the same rows, whose classes have these ``counts``. ``columns`` go to ``evaluate_by``."""
    unit, period = _choose_period(scored, name, span, min(counts.values()))
    label = label_value(scored, columns["labelCol"], known=whole.classes)
    counted_classes = [] if whole.positiveLabel is None else [whole.positiveLabel]
    positive = class_index(label, counted_classes)
    measured_rows = scored
    if columns.get("weightCol"):
        measured_rows = scored.where(column(columns["weightCol"]) > 0)
    counted = measured_rows.groupBy(period.alias("start")).agg(F.count("*"), F.count(positive)).collect()
    runs = merge_small_periods({start: rows for start, rows, _ in counted})
    positives = {start: found for start, _, found in counted}

    key = free_name(scored, "period")
    places = [place for place, run in enumerate(runs) for _ in run]
    numbered = scored.withColumn(key, class_index(period, [start for run in runs for start in run], places))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The evaluation of the whole has given them.
        measured = evaluate_by(numbered, key, **columns)
    table = pd.DataFrame(measured.collect(), columns=measured.columns).set_index(key).sort_index()
    if whole.positiveLabel is not None:
        table.insert(1, "positives", [sum(positives[start] for start in run) for run in runs])
    ends = _measure_ends(numbered, key, whole, table.filter(_WITH_INTERVALS))
    table.index = pd.Index([_spell_start(run[0]) for run in runs], name="period")
    return Periods(name, unit, table, ends)


def _measure_ends(numbered: DataFrame, key: str, whole: Evaluation, values: pd.DataFrame) -> dict[str, np.ndarray]:
    """The intervals of each numbered period's ``values``, by rows or by clusters as those of the whole are."""
    if whole.positiveLabel is None:
        return {}
    columns = replace(whole._columns, costs=None, amount=None, budget=None, segments=[column(key)])
    scored = count_scores(select_narrow(numbered, columns), whole.positiveLabel)
    return measure_segment_ends(scored, whole._ranking, values, whole._scale)


def _choose_period(df: DataFrame, name: str, span: TimeSpan, rare_rows: int) -> tuple[str, Column]:
    """The unit's name, and what each row's period starts with."""
    length = span.end - span.start
    if not math.isfinite(length):
        raise ImbalError(f"Column {name!r} is infinite in some rows, so it has no periods. Filter those rows out.")
    if isinstance(df.schema[name].dataType, T.NumericType):
        time = time_value(df, name)
        step = choose_step(length, rare_rows)
        if isinstance(span.start, int):
            step = math.ceil(step)
            return f"step of {step:,}", time - F.pmod(time, F.lit(step))
        return f"step of {step:,.15g}", F.floor(time / step) * F.lit(float(step))
    # Times that are a whole number of days apart are most likely dates.
    unit = choose_unit(length, rare_rows, has_hours=bool(length % _DAY))
    return unit, F.date_format(F.date_trunc(unit, column(name).cast("timestamp")), _UNITS[unit].pattern)


def _spell_start(start: str | float) -> str:
    if isinstance(start, float):
        return f"{start:.15g}"
    return str(start)
