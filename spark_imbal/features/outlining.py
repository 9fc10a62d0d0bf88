"""What ``History`` reads from a log when it is fitted: the outline of its times, and the windows that suit it."""

import math
from dataclasses import dataclass

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.durations import Duration, measure_as_given
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.schema import column
from spark_imbal.core.stages.history import Outline
from spark_imbal.core.time_columns import require_times

_LADDER = ("1h", "1d", "7d", "30d", "90d", "365d")
_SHORT_RUNGS = ("10m", "1m", "10s", "1s")
"""For a log that is too short for the ladder."""
_FEWEST_WINDOWS = 4
_MOST_WINDOWS = 6
_SPANS_IN_LONGEST = 3
"""A window may be this many times as long as the log. The longest then holds the whole past, and is still bounded."""
_RUNG_OF_NUMBERS = 4
"""Where times are plain numbers, each window is this many times as long as the one before."""
_BUCKETS = 2_048
"""The parts of the log's span in which its events are counted. A gap shorter than one of them is not seen."""
_CHECKPOINTS = 32
_LARGEST_EXACT = 2**53


@dataclass(frozen=True)
class Times:
    """Of a log's events."""

    first: float
    last: float
    distinct: int
    """About how many different times there are, or 0 if that was not asked."""
    lag: float

    @property
    def span(self) -> float:
        return self.last - self.first


def survey_times(df: DataFrame, name: str, time: Column, arrival: Column, is_numeric: bool, to_choose: bool) -> Times:
    """Only ``to_choose`` windows are the different times counted, which takes longer than all the rest."""
    different = F.approx_count_distinct(time) if to_choose else F.lit(0)
    rows, known, first, last, distinct, lag = df.agg(
        F.count("*"), F.count(time), F.min(time), F.max(time), different, F.max(arrival - time)
    ).collect()[0]
    require_times(name, rows, known)
    if is_numeric and max(-first, last) > _LARGEST_EXACT:
        raise ImbalError(
            f"Column {name!r} holds numbers as large as {max(-first, last):.3g}, which cannot be compared exactly.",
            fix="If they are nanoseconds, divide them by 1,000 or convert them to timestamps.",
        )
    return Times(first, last, distinct, max(lag or 0.0, 0.0))


def draw_outline(df: DataFrame, time: Column, times: Times, id_col: str | None) -> Outline:
    events = F.count("*")
    if id_col:
        # A later log that has lost its repeats has lost no event.
        events = events - F.count(column(id_col)) + F.count_distinct(column(id_col))
    width = times.span / _BUCKETS
    bucket = F.floor((time - times.first) / (width or 1.0))
    found = df.groupBy(bucket.alias("bucket")).agg(F.min(time), F.max(time), events).collect()
    _, firsts, lasts, counts = np.array(sorted(map(tuple, found)), dtype=np.float64).T
    quiet = float(np.max(firsts[1:] - lasts[:-1], initial=width))
    kept = np.unique(np.linspace(0, len(lasts) - 1, _CHECKPOINTS).round().astype(int))
    rows = np.cumsum(counts)[kept].astype(np.int64)
    return Outline(times.first, quiet, times.lag, lasts[kept].tolist(), rows.tolist())


def choose_windows(times: Times, is_numeric: bool) -> list[Duration]:
    """Windows from about the step between two times, below which they would be empty, up to the log's length."""
    # Half the mean step keeps "1d" for dates that skip the weekends.
    shortest = times.span / max(times.distinct - 1, 1) / 2
    longest = _SPANS_IN_LONGEST * times.span
    if is_numeric:
        return _choose_numbers(shortest, longest)
    chosen: list[Duration] = [each for each in _LADDER if shortest <= measure_as_given(each) <= longest]
    shorter: list[Duration] = [each for each in _SHORT_RUNGS if shortest <= measure_as_given(each) <= longest]
    chosen += shorter[: max(_FEWEST_WINDOWS - len(chosen), 0)]
    return sorted(chosen, key=measure_as_given) or [_LADDER[-1]]


def _choose_numbers(shortest: float, longest: float) -> list[Duration]:
    if longest == 0:
        return [1]
    top = math.floor(math.log(longest, _RUNG_OF_NUMBERS))
    lengths = [_RUNG_OF_NUMBERS**power for power in range(top - _MOST_WINDOWS + 1, top + 1)]
    return [length for length in lengths if length >= shortest] or lengths[-1:]
