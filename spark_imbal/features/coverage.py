"""Finding the past that some rows need, and refusing a table that lacks it.

With too little of it every entity would look new, and the scores would be wrong without a word.
"""

import math
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.clocks import is_roughly_between, write_time
from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.schema import column, require_columns
from spark_imbal.core.stages.history import FittedHistory
from spark_imbal.core.time_columns import require_times
from spark_imbal.engine.splitting.arrivals import find_whole_until
from spark_imbal.features.attaching import Extent
from spark_imbal.features.log import (
    ARRIVAL,
    LABEL,
    STRANGE_ARRIVAL,
    STRANGE_LABEL,
    TIME,
    keep_one_of_each_id,
    list_label_columns,
    read_events,
    read_time,
)

_LEAST_SHARE = 0.9
"""Of the events that the fitted log had by some time. A table with fewer is a sample, or one part of a split."""
_FEWEST_ROWS = 100
"""Fewer rows that the events lack may be stragglers of a stream, which are no sign of a sample."""
_GIVE_EVENTS = {
    "fix": "Give the log too: spark_imbal.score(model, rows, events=log).",
    "job_fix": "Give the log too, with --events.",
}


@dataclass(frozen=True)
class LogSurvey:
    rows: int
    first: float
    """Infinite for a table with no rows, as ``last`` is."""
    last: float
    counts: list[int]
    """How many rows there are by each of some times."""


def survey_log(events: DataFrame, history: FittedHistory, times: list[float], what: str = "rows") -> LogSurvey:
    """One pass over a table from ``read_events``. It refuses times that are missing, and labels that are new."""
    time = F.col(TIME)
    # Each row is counted once, under the first of the times that it does not pass. A count for each time is one
    # very long function, with which the pass takes many times as long.
    ends = [*sorted(times), math.inf]
    cases = " ".join(f"when {TIME} <= double('{end}') then {place}" for place, end in enumerate(ends))
    stretches = events.groupBy(F.expr(f"case {cases} end").alias("place")).agg(
        F.count("*").alias("rows"),
        F.min(time).alias("first"),
        F.max(time).alias("last"),
        F.count_if(F.col(LABEL) == STRANGE_LABEL).alias("strange_labels"),
        F.count_if(F.col(ARRIVAL) == STRANGE_ARRIVAL).alias("strange_arrivals"),
    )
    found = stretches.collect()
    rows = sum(each.rows for each in found)
    untimed = sum(each.rows for each in found if each.place is None)
    if what == "events" and untimed:
        raise ImbalError(
            f"Column {history.timeCol!r} is null, or not a date or time, in {untimed:,} of the"
            " events, so it is not known which rows they came before.",
            fix="Give them their times, or filter them out of the events.",
        )
    if rows:
        require_times(history.timeCol, rows, rows - untimed)
    if strange := sum(each.strange_labels for each in found):
        raise ImbalError(
            f"Column {history.labelCol!r} is none of {listed(history.classes)} in {strange:,} {what}, so"
            " the history cannot tell whether they were positive.",
            fix="Spell the labels as they were in training, and leave null those that are not known yet.",
        )
    if strange := sum(each.strange_arrivals for each in found):
        raise ImbalError(
            f"Column {history.labelTimeCol!r} is not a date or time in {strange:,} {what}.",
            fix="Write it like 2024-01-31 12:00:00, and leave it null where the label has not arrived.",
        )
    first = min((each.first for each in found), default=math.inf)
    last = max((each.last for each in found), default=-math.inf)
    return LogSurvey(rows, first, last, [sum(each.rows for each in found if each.last <= end) for end in times])


def take_own_past(df: DataFrame, history: FittedHistory) -> tuple[DataFrame, Extent]:
    """The events of a table that is its own log. It must begin where the fitted log began, and be as full."""
    outline = history.outline
    if labels := [name for name in list_label_columns(history) if name not in df.columns]:
        raise ImbalError(
            f"The history counts known labels, and the table has no column {listed(labels)}.", **_GIVE_EVENTS
        )
    require_columns(df, [history.idCol], "idCol")
    events = read_events(df, history)
    own = survey_log(events, history, outline.times)
    require_no_split(df, history, own.last)
    if own.rows and not is_within_lull(outline.start, own.first, outline.quiet):
        needed = max(own.first - history.reach, outline.start)
        raise ImbalError(
            f"The table begins at {write_time(own.first, history.clock)}, but its first rows need the events since"
            f" {write_time(needed, history.clock)}. Without them, every {listed(history.entityTypes)} would look new.",
            **_GIVE_EVENTS,
        )
    reached = [each for each in zip(outline.times, outline.rows, own.counts) if each[0] <= own.last]
    if reached:
        time, expected, found = reached[-1]
        if found < _LEAST_SHARE * expected:
            raise ImbalError(
                f"The table has {found:,} rows up to {write_time(time, history.clock)}, where the log that the history"
                f" was fitted on had {expected:,}. So it is only part of the log, and its counts would be too low.",
                **_GIVE_EVENTS,
            )
    return events, Extent(own.first, own.last, own.rows, own.rows)


def take_past(df: DataFrame, log: DataFrame, history: FittedHistory, reach: float) -> tuple[DataFrame, Extent]:
    """The events that the rows of ``df`` need: the log's, and those rows of ``df`` that come after all of it.

    Of the log, only the stretch from ``reach`` before the first row up to the last row is read.
    """
    own_events = read_events(df, history)
    own = survey_log(own_events, history, [])
    if not own.rows:
        return own_events, Extent(own.first, own.last, 0, 0)

    require_no_split(log, history, own.last)
    outline = history.outline
    since = own.first - reach
    # With one lull more, the stretch itself shows whether the log reaches back far enough. The 1 is for rounding.
    oldest = since - outline.quiet - 1
    events = _read_stretch(log, history, oldest, own.last)
    checkpoints = [place for place, time in enumerate(outline.times) if since <= time <= own.last]
    before_rows = math.nextafter(own.first, -math.inf)
    given = survey_log(events, history, [*(outline.times[place] for place in checkpoints), before_rows], "events")

    # No log is asked to begin before the fitted one did, unless the rows themselves do.
    needed = min(max(since, outline.start), own.first)
    _require_early_start(log, history, needed, given, own.first)
    require_full_log(history, checkpoints, given)
    _require_rows_among_events(own_events, history, own, given)
    if given.last == own.last or _has_event_between(log, history, own.last, math.inf):
        return events, Extent(own.first, own.last, given.rows, own.rows)
    _require_no_hole(history, given.last, own.first)
    require_no_split(df, history, own.last)
    later = own_events.where(F.col(TIME) > given.last)
    return events.unionByName(later), Extent(own.first, own.last, given.rows + own.rows, own.rows)


def begins_with_fitted_log(log: DataFrame, history: FittedHistory) -> bool:
    outline = history.outline
    return _has_event_between(log, history, -math.inf, outline.start + outline.quiet / 2)


def _read_stretch(log: DataFrame, history: FittedHistory, oldest: float, newest: float) -> DataFrame:
    """The events in a stretch of time, and those with no time, for the survey to refuse."""
    time = F.col(TIME)
    # Each condition has a rough twin on the log's own column, by which Spark skips files.
    is_recent = time >= oldest
    is_roughly_recent = is_roughly_between(log, history.timeCol, oldest, math.inf)
    if history.labelCol and history.labelTimeCol:
        # A label can take longer than any did in the fitted log.
        since = oldest + history.outline.lag
        is_recent |= F.col(ARRIVAL) >= since
        is_roughly_recent |= is_roughly_between(log, history.labelTimeCol, since, math.inf)
    is_roughly_earlier = is_roughly_between(log, history.timeCol, -math.inf, newest)
    rough = log.where((is_roughly_recent & is_roughly_earlier) | column(history.timeCol).isNull())
    return read_events(rough, history).where((is_recent & (time <= newest)) | time.isNull())


def _has_event_between(log: DataFrame, history: FittedHistory, start: float, end: float) -> bool:
    is_between = read_time(log, history).between(start, end)
    return not log.where(is_roughly_between(log, history.timeCol, start, end) & is_between).isEmpty()


def is_within_lull(earlier: float, later: float, lull: float) -> bool:
    """Whether nothing need be missing between two times. In a log of dates, whose lull is a day, one day is."""
    return later <= earlier or later < earlier + lull


def _require_early_start(
    log: DataFrame, history: FittedHistory, needed: float, given: LogSurvey, first_row: float
) -> None:
    if is_within_lull(needed, given.first, history.outline.quiet):
        return
    # A log that has an event before the stretch in question was only quiet then.
    if _has_event_between(log, history, -math.inf, needed):
        return
    if given.rows:
        found = f"The events begin at {write_time(given.first, history.clock)}"
    elif not log.isEmpty():
        found = "The events begin after the last row"
    elif is_within_lull(needed, first_row, history.outline.quiet):
        return  # The rows are the whole log so far.
    else:
        found = "There are no events"
    raise ImbalError(
        f"{found}, but the history of the first rows reaches back to {write_time(needed, history.clock)}.",
        fix="Give a log that goes back that far as the events, score only later rows, or fit shorter windows.",
        job_fix="Give --events a log that goes back that far, score only later rows, or train with shorter --windows.",
    )


def require_no_split(log: DataFrame, history: FittedHistory, last: float) -> None:
    """Refuse a part from ``time_split`` that has lost events from before ``last``."""
    if last > find_whole_until(log, history.timeCol):
        raise ImbalError(
            "History needs every event, but this table comes from time_split, which dropped the rows whose labels had"
            " not arrived. The counts would be too low.",
            fix="To train, split without labelDelay and labelTimeCol: after History, a classifier waits for the labels"
            " by itself. To score, give the whole log as the events.",
            job_fix="Give the log as it was before the split.",
        )


def require_full_log(history: FittedHistory, checkpoints: list[int], given: LogSurvey) -> None:
    """Where the events overlap the fitted log, they must be as many. ``given`` has their counts at its checkpoints."""
    outline = history.outline
    covered = [(place, count) for place, count in zip(checkpoints, given.counts) if outline.times[place] <= given.last]
    if not covered:
        return
    first, before = covered[0]
    last, through = covered[-1]
    expected = outline.rows[last] - outline.rows[first]
    if through - before < _LEAST_SHARE * expected:
        raise ImbalError(
            f"The events have {through - before:,} rows in a stretch where the log that the history was fitted on had"
            f" {expected:,}. So they are only part of the log, and the counts would be too low.",
            fix="Give the whole log as the events. Only as much of it is read as the windows need.",
        )


def _require_rows_among_events(rows: DataFrame, history: FittedHistory, own: LogSurvey, given: LogSurvey) -> None:
    """A sample of a later log than the fitted one shows where it overlaps the rows: it has fewer events than they are.

    The last of the ``given`` counts is of the events before the first row.
    """
    found = given.rows - given.counts[-1]
    if given.last <= own.first or found >= _LEAST_SHARE * own.rows or own.rows < _FEWEST_ROWS:
        return
    if history.idCol:
        rows = keep_one_of_each_id(rows)
    # Rows of the last instant need not be among the events, since no row could see them.
    expected = rows.where(F.col(TIME) < given.last).count()
    if expected >= _FEWEST_ROWS and found < _LEAST_SHARE * expected:
        raise ImbalError(
            f"The events have {found:,} rows in a stretch where there are {expected:,} rows to score. So they are only"
            " part of the log, and the counts would be too low.",
            fix="Give the whole log as the events. It must hold the rows to score, or stop before them.",
        )


def _require_no_hole(history: FittedHistory, last_event: float, first_row: float) -> None:
    """A log that stops well before the rows begin is out of date. Under twice the longest known lull is allowed."""
    outline = history.outline
    latest = last_event if math.isfinite(last_event) else outline.start
    if is_within_lull(latest, first_row, 2 * outline.quiet):
        return
    ended = "long before the rows"
    if math.isfinite(last_event):
        ended = f"at {write_time(last_event, history.clock)}"
    raise ImbalError(
        f"The events end {ended}, and the rows begin at {write_time(first_row, history.clock)}, so the latest part of"
        " their past is missing.",
        fix="Bring the events up to date. If nothing happened in between, add the rows themselves to the events.",
    )
