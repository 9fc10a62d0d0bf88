"""Cutting a table into periods at given times or by shares of its rows, without parting the rows of one time."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.clocks import choose_clock, read_times, write_time
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.facts import Facts
from spark_imbal.core.held import Held
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.platform import read_session_zone
from spark_imbal.core.settings import is_number
from spark_imbal.core.time_columns import read_time_values, require_times, time_value
from spark_imbal.engine.blocks import solve
from spark_imbal.engine.steady import Guard, explain_changes, scan_and_guard
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.random.boundaries import find_boundaries
from spark_imbal.kernels.random.quotas import deal_out

_LOW_BITS = 11
"""The bits of a long that a double, with its 53, cannot hold."""
_TIE_BITS = 42
"""What is left of a second double beside those bits."""


@explain_changes()
def find_periods(df: DataFrame, name: str, weights: Sequence[float]) -> tuple[list[Any], Guard | None]:
    """For each period, earliest first, the condition that its rows meet; and a guard of the rows' times."""
    time: Any
    if isinstance(df, Held):
        time = read_time_values(df, name)
        guard = None
        rows = len(time)
    else:
        time = time_value(df, name)
        guard, (rows, known, first) = scan_and_guard(df, [name], F.count("*"), F.count(time), F.min(time))
        require_times(name, rows, known)

    wanted = np.cumsum(deal_out([rows], weights)[0])[:-1]
    ranks = np.minimum(wanted, rows - 1)
    if guard is None:
        at_cuts = list(np.unique(np.sort(time)[ranks]))
    else:
        at_cuts = _find_times_at(guard(df).select(time.alias("time")), ranks, rows, is_long=isinstance(first, int))
    # A cut can fall just before the rows of such a time, or just after them.
    earlier = [time < each for each in at_cuts] + [time <= each for each in at_cuts]
    sizes = _count_meeting(df, earlier)
    possible = {size: condition for size, condition in zip(sizes, earlier, strict=True) if 0 < size < rows}
    if len(possible) < len(wanted):
        raise ImbalError(
            f"Column {name!r} has too few distinct times in its {rows:,} rows to give {len(weights)} parts of these"
            " sizes. Use a finer time column, fewer parts or more even weights."
        )
    return _list_periods([possible[size] for size in choose_nearest(wanted, list(possible))]), guard


def _count_meeting(df: DataFrame, conditions: list[Any]) -> list[int]:
    """How many rows meet each condition, in one pass."""
    if isinstance(df, Held):
        return [int(condition.sum()) for condition in conditions]
    return list(df.agg(*[F.count(F.when(condition, True)) for condition in conditions]).collect()[0])


def _list_periods(cuts: list[Any]) -> list[Any]:
    """The condition of each period, from the conditions of being before each boundary."""
    middle = [~start & end for start, end in pairwise(cuts)]
    return [cuts[0], *middle, ~cuts[-1]]


@explain_changes()
def cut_periods(df: DataFrame, facts: Facts, at: Sequence[Any]) -> tuple[list[Column], list[float], Guard]:
    """The periods that begin at these times, after the first one: their conditions, their starts, and a guard."""
    assert facts.time is not None
    clock = choose_clock(df, facts.time)
    starts = read_boundaries(df, facts.time, at)
    if any(start >= end for start, end in pairwise(starts)):
        raise ImbalError(f"The times in at must rise, but they are {[str(each) for each in at]}.")
    time = facts.read_time(df)
    if clock == "number":
        cuts = [time_value(df, facts.time) < each for each in at]  # A double would round a long of nanoseconds.
    else:
        cuts = [time < start for start in starts]

    sizes = [F.count("*"), F.count(time), F.count_if(cuts[0]), F.count_if(~cuts[-1])]
    times = [F.min(time), F.max(time), F.min(F.when(cuts[0], facts.read_arrival(df)))]
    guard, (rows, known, before, after, first, last, earliest) = scan_and_guard(df, [facts.time], *sizes, *times)
    require_times(facts.time, rows, known)
    if not before or not after:
        outside = at[-1] if before else at[0]
        raise ImbalError(
            f"A split at {outside} leaves a part with no rows: {facts.time!r} runs from {write_time(first, clock)} to"
            f" {write_time(last, clock)}.",
            fix="Give times after the first of these, and no later than the last.",
        )
    if facts.has_delay:
        require_arrival(df, facts, earliest, starts[0])
    return _list_periods(cuts), starts, guard


def read_boundaries(df: DataFrame, name: str, at: Sequence[Any], setting: str = "at") -> list[float]:
    """The user's times on the column's clock. One without a zone is in the session's."""
    clock = choose_clock(df, name)
    for each in at:
        if is_number(each) != (clock == "number"):
            wanted = "numbers" if clock == "number" else "dates or times"
            raise ImbalError(f"Column {name!r} holds {wanted}, so {setting} must too, but it has {each!r}.")
    if clock == "number":
        return [float(each) for each in at]
    row = df.sparkSession.range(1).select(*[_to_literal(each).alias(f"at{place}") for place, each in enumerate(at)])
    zone = read_session_zone(df.sparkSession)
    times = row.select(*[read_times(row, each, clock, zone) for each in row.columns]).collect()[0]
    for each, time in zip(at, times, strict=True):
        if time is None:
            raise ImbalError(
                f"{setting} has {each!r}, which is no time.", fix="Write 2024-01-31 or 2024-01-31 12:00:00."
            )
    return list(times)


def _to_literal(time: Any) -> Column:
    if isinstance(time, date):
        return F.lit(time.isoformat())
    return F.lit(time)


def find_starts(df: DataFrame, facts: Facts, conditions: Sequence[Any]) -> list[float]:
    """When each period but the first begins. It refuses periods that the delay leaves nothing to learn from."""
    time = facts.read_time(df)
    pairs = [(conditions[0], facts.read_arrival(df)), *[(each, time) for each in conditions[1:]]]
    if isinstance(df, Held):
        earliest, *starts = [float(np.fmin.reduce(times[condition])) for condition, times in pairs]
    else:
        earliest, *starts = df.agg(*[F.min(F.when(condition, times)) for condition, times in pairs]).collect()[0]
    require_arrival(df, facts, earliest, starts[0])
    return starts


def require_arrival(df: DataFrame, facts: Facts, earliest: float | None, start: float) -> None:
    """Refuse a split whose second period starts before the ``earliest`` label arrives."""
    assert facts.time is not None
    if earliest is not None and (earliest < start or (earliest == start and not facts.label_time)):
        return
    raise ImbalError(
        f"A label is known {facts.describe_delay()}, so none had arrived by"
        f" {write_time(start, choose_clock(df, facts.time))}, where the later rows begin, and there is nothing to"
        " learn from.",
        fix="Give a table that reaches further back, or split it later: hold out fewer rows, or use fewer folds.",
    )


def choose_nearest(wanted: np.ndarray, possible: list[int]) -> list[int]:
    """As many different possible sizes as are wanted, in order, and as near to those as can be."""
    from scipy.optimize import linear_sum_assignment

    # A quarter of a row settles a tie, for the smaller size.
    distances = np.abs(wanted[:, None] - 0.25 - np.array(possible))
    _, chosen = linear_sum_assignment(distances)
    return sorted(possible[index] for index in chosen)


def _find_times_at(times: DataFrame, ranks: np.ndarray, rows: int, is_long: bool) -> list[float]:
    """The distinct times that the rows at these ranks have."""
    search = partial(find_boundaries, place=lambda block: block["place"], ranks=ranks, rows=rows)
    places = solve(times, _place_times, search, rows <= LIMITS.driver_rows).tolist()
    if is_long:
        return sorted({(int(place.real) << _LOW_BITS) + (int(place.imag) >> _TIE_BITS) for place in places})
    return sorted({place.real for place in places})


def _place_times(chunk: pa.Table) -> Block:
    """Each time as a complex number that sorts as the time does, and that no other row has.

    A double cannot hold all of a long, such as nanoseconds since 1970, so its last bits lead the imaginary part.
    """
    times = chunk[0].to_numpy()
    # Unseeded, because the time at a rank is the same however its ties are broken.
    ties = np.random.default_rng().integers(2**_TIE_BITS, size=len(times))
    place = np.empty(len(times), dtype=complex)
    if times.dtype.kind == "i":
        place.real = times >> _LOW_BITS
        place.imag = (times % 2**_LOW_BITS << _TIE_BITS) + ties
    else:
        place.real = np.nan_to_num(times)
        place.imag = ties
    return {"place": place}
