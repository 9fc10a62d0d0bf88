"""The time that a table covers, and its metrics in each day, week or month of it."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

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
from spark_imbal.evaluation.result import Evaluation
from spark_imbal.evaluation.segments import evaluate_by

_MOST_PERIODS, _FEWEST_PERIODS, _RARE_ROWS_IN_PERIOD = 31, 6, 10
_DAY = 86_400e6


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


class Span(NamedTuple):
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


def spans_of(parts: Mapping[str, DataFrame], name: str) -> dict[str, Span]:
    """What each of these parts of a table covers, in one job."""
    times = [
        part.select(F.lit(place).alias("part"), time_value(part, name).alias("time"), column(name).alias("given"))
        for place, part in enumerate(parts.values())
    ]
    ends = [f"string({end}(struct(time, given)).given)" for end in ("min", "max")]
    sums = map(F.expr, ["count(1)", "count(time)", *ends, "min(time)", "max(time)"])
    spans = {}
    for place, rows, known, *span in sorted(
        reduce(lambda a, b: a.union(b), times).groupBy("part").agg(*sums).collect()
    ):
        require_times(name, rows, known)
        spans[list(parts)[place]] = Span(*span)
    return spans


def choose_unit(length: float, rare_rows: float, has_hours: bool) -> str:
    """The shortest unit that gives few enough periods to read, with enough rare rows in each to measure."""
    units = [name for name in _UNITS if has_hours or name != "hour"]
    most = _most_periods(rare_rows)
    return next((name for name in units if length / _UNITS[name].microseconds < most), units[-1])


def choose_step(length: float, rare_rows: float) -> float:
    """For a time that is a plain number: the like among 1, 2 and 5 times a power of ten."""
    least = length / _most_periods(rare_rows) or 1
    power = 10 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _most_periods(rare_rows: float) -> float:
    return min(max(rare_rows / _RARE_ROWS_IN_PERIOD, _FEWEST_PERIODS), _MOST_PERIODS)


def by_period(
    scored: DataFrame, name: str, span: Span, whole: Evaluation, counts: Mapping[Label, int], **columns: Any
) -> Periods:
    """``whole`` evaluates the same rows, whose classes have these ``counts``. ``columns`` go to ``evaluate_by``."""
    unit, period = _period(scored, name, span, min(counts.values()))
    key = free_name(scored, "period")
    scored = scored.withColumn(key, period)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The evaluation of the whole has given them.
        measured = evaluate_by(scored, key, **columns)
    table = pd.DataFrame(measured.collect(), columns=measured.columns).set_index(key).sort_index()
    if whole.positiveLabel is not None:
        positive = class_index(label_value(scored, columns["labelCol"], known=whole.classes), [whole.positiveLabel])
        table.insert(1, "positives", pd.Series(dict(scored.groupBy(key).agg(F.count(positive)).collect())))
    table.index = pd.Index([each if isinstance(each, str) else _number(each) for each in table.index], name="period")
    return Periods(name, unit, table)


def _period(df: DataFrame, name: str, span: Span, rare_rows: int) -> tuple[str, Column]:
    """The unit's name, and what each row's period starts with."""
    kind, length, time = df.schema[name].dataType, span.end - span.start, time_value(df, name)
    if not math.isfinite(length):
        raise ImbalError(f"Column {name!r} is infinite in some rows, so it has no periods. Filter those rows out.")
    if isinstance(kind, T.NumericType):
        step = choose_step(length, rare_rows)
        if isinstance(span.start, int):
            step = math.ceil(step)
            return f"step of {step:,}", time - F.pmod(time, F.lit(step))
        return f"step of {step:,.15g}", F.floor(time / step) * F.lit(float(step))
    # Times that are a whole number of days apart are most likely dates.
    unit = choose_unit(length, rare_rows, has_hours=bool(length % _DAY))
    return unit, F.date_format(F.date_trunc(unit, column(name).cast("timestamp")), _UNITS[unit].pattern)


def _number(value: float) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)
