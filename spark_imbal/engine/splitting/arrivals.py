"""Keeping to the rows whose labels had arrived.

A table's *present* is its last time. A part that was cut from a longer table has a later present than its rows show.
That is kept in the metadata of its time column, so that a stage which is fitted on the part does not wait out the delay
a second time. It stays true through any filter, union or file. So does the mark that the part has lost rows, without
which a history would take it for a whole log.
"""

import json
import math
from dataclasses import dataclass, field

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.clocks import choose_clock, write_time
from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.facts import Facts
from spark_imbal.core.held import Held
from spark_imbal.core.schema import column, require_columns
from spark_imbal.core.time_columns import require_times

_KEY = "spark_imbal_present"
_WHOLE_KEY = "spark_imbal_whole_until"


@dataclass(frozen=True, eq=False)
class KnownRows:
    """The rows whose labels have arrived by the table's present."""

    rows: DataFrame
    pending: int = 0
    """How many were left out, because their labels may still come."""
    present: float | None = None
    """None if nothing says when labels arrive."""
    facts: Facts = field(default_factory=Facts)

    def take_from(self, df: DataFrame) -> DataFrame:
        """The same rows of the same table, to which a stage has since added columns."""
        if self.present is None:
            return df
        return _keep_known(df, self.facts, self.present)


def take_known(df: DataFrame, facts: Facts) -> KnownRows:
    """Leave out the rows whose label may still come. It takes two passes, or one if a delay leaves none out."""
    if not facts.has_delay:
        return KnownRows(df)
    assert facts.time is not None
    rows, last = survey_times(df, facts)
    present = find_present(df, facts.time, last)
    if not facts.label_time and last <= present - facts.measure_delay(df):
        return KnownRows(df, 0, present, facts)

    known_rows = _keep_known(df, facts, present)
    known = known_rows.count()
    if not known:
        raise ImbalError(
            f"A label is known {facts.describe_delay()}, so none of the {rows:,} rows had one by"
            f" {write_time(present, choose_clock(df, facts.time))}, where the table ends.",
            fix="Give a table that reaches further back, and check labelDelay or labelTimeCol.",
            job_fix="Give a table that reaches further back, and check --label-delay or --label-time.",
        )
    if known < rows:
        log.info("%s of %s rows are left out, because their labels may still come", f"{rows - known:,}", f"{rows:,}")
    return KnownRows(known_rows, rows - known, present, facts)


def survey_times(df: DataFrame, facts: Facts, name: str | None = None) -> tuple[int, float]:
    """The rows and their last time, in one pass. Rows without one are refused, under the column's outer ``name``."""
    assert facts.time is not None
    time = facts.read_time(df)
    if isinstance(df, Held):
        known = time[~np.isnan(time)]
        rows = len(time)
        timed = len(known)
        last = known.max(initial=-math.inf)
    else:
        rows, timed, last = df.agg(F.count("*"), F.count(time), F.max(time)).collect()[0]
    require_times(name or facts.time, rows, timed)
    return rows, float(last)


def _keep_known(df: DataFrame, facts: Facts, present: float) -> DataFrame:
    assert facts.time is not None
    if facts.label_time:
        is_known = facts.read_arrival(df) <= present
    else:
        is_known = facts.read_time(df) <= present - facts.measure_delay(df)
    return mark_present(df.where(is_known), facts.time, present)


def take_known_by(df: DataFrame, facts: Facts, time: float) -> DataFrame:
    """The rows that a model which starts work at ``time`` can have learned from. It runs no job."""
    assert facts.time is not None
    known = df.where(facts.is_known_by(df, time))
    if not facts.has_delay:
        return known
    if facts.label_time:
        known = _mark(known, facts.time, _WHOLE_KEY, None)
    elif delay := facts.measure_delay(df):
        known = _mark(known, facts.time, _WHOLE_KEY, time - delay)
    return mark_present(known, facts.time, time)


def mark_present(df: DataFrame, name: str, present: float) -> DataFrame:
    """The table, whose time column says that its labels are as they stood at this time."""
    return _mark(df, name, _KEY, present)


def _mark(df: DataFrame, name: str, key: str, time: float | None) -> DataFrame:
    metadata = df.schema[name].metadata | {key: json.dumps([choose_clock(df, name), time])}
    if isinstance(df, Held):
        own = df.schema[name]
        return df.with_column(T.StructField(name, own.dataType, own.nullable, metadata), df.read(name))
    columns = list(map(column, df.columns))
    columns[df.columns.index(name)] = column(name).alias(name, metadata=metadata)
    return df.select(*columns)


def find_whole_until(df: DataFrame, name: str) -> float:
    """The time in this column after which a split has dropped rows for their late labels. Infinite if none has."""
    until = math.inf
    for each in df.schema:
        if _WHOLE_KEY not in each.metadata:
            continue
        clock, time = json.loads(each.metadata[_WHOLE_KEY])
        if time is None:  # Each label had a time of its own, so a row may be missing anywhere.
            return -math.inf
        if each.name == name and clock == choose_clock(df, name):
            until = time
    return until


def find_present(df: DataFrame, name: str, last: float) -> float:
    """The present of a table whose time column ends at ``last``."""
    marked = _read_present(df, name)
    if marked is None:
        return last
    return max(last, marked)


def _read_present(df: DataFrame, name: str) -> float | None:
    require_columns(df, [name], "timeCol")
    metadata = df.schema[name].metadata
    if _KEY not in metadata:
        return None
    clock, present = json.loads(metadata[_KEY])
    if clock != choose_clock(df, name):
        return None
    return float(present)
