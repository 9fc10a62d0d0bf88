"""The flags of a budget of alerts, as the library's arguments."""

from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_imbal.cli.model_input import open_beside
from spark_imbal.cli.settings import Budgeted, ScoreJob
from spark_imbal.core.clocks import choose_clock, read_times
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.label_columns import class_index, label_value, tagged_classes
from spark_imbal.core.platform import read_session_zone
from spark_imbal.core.schema import TEXT, TIMES, column, sql_for_column
from spark_imbal.core.time_columns import require_times
from spark_imbal.io.csv_types import word_for
from spark_imbal.io.reading import OpenedInput

DAY = "spark_imbal_day"
LAST_ALERT = "spark_imbal_last_alert"


def read_budget_flags(source: OpenedInput, job: Budgeted) -> dict[str, Any]:
    """The budget's settings for ``AlertBudget`` or ``evaluate``. Under --per-day they name the column ``DAY``."""
    source.require("--per", *job.per)
    for role, name in (("--per-day", job.per_day), ("--group", job.group), ("--value", job.value)):
        source.require(role, name)
    periods = list(job.per)
    if job.per_day:
        periods.append(DAY)
    arguments = {"alerts": job.alerts, "perCols": periods or None, "groupCol": job.group, "valueCol": job.value}
    if job.cooldown:
        source.require("--time", job.time)
        arguments |= {"cooldown": job.cooldown, "timeCol": job.time or job.per_day}
    return arguments


def with_last_alerts(scored: DataFrame, job: ScoreJob, score: str, prediction: str) -> DataFrame:
    """The table, with the time of its group's last alert in the table of --alerted as the column ``LAST_ALERT``."""
    time = job.time or job.per_day
    assert job.alerted and job.group and time
    _, positive = tagged_classes(scored, score, prediction)
    if positive is None:
        positive = 1
    types = {name: word for name in (job.group, time) if (word := word_for(scored.schema[name].dataType))}
    if isinstance(positive, str):
        types[prediction] = "text"
    with open_beside(scored.sparkSession, job, job.alerted, types, lambda name: name in (*types, prediction)) as source:
        source.require("--alerted", job.group, time, prediction)
        earlier = source.df
    alerts = earlier.where(class_index(label_value(earlier, prediction, "--alerted"), [positive]).isNotNull())
    order = read_times(earlier, time, choose_clock(scored, time), read_session_zone(scored.sparkSession))
    group = f"{LAST_ALERT}_group"
    key = column(job.group)
    if earlier.schema[job.group].dataType != scored.schema[job.group].dataType:
        key = key.cast("string")  # As when one table is CSV and the other Parquet.
    last = alerts.groupBy(key.alias(group)).agg(F.max_by(column(time), order).alias(LAST_ALERT))
    return scored.join(last, key == F.col(group), "left").drop(group)


def with_day(df: DataFrame, job: Budgeted) -> DataFrame:
    """The table, under --per-day with each row's date in the column ``DAY``."""
    if not job.per_day:
        return df
    kind = df.schema[job.per_day].dataType
    if not isinstance(kind, (*TIMES, *TEXT)):
        raise ImbalError(f"Column {job.per_day!r} for --per-day is {kind.simpleString()}, not a time. Use --per.")
    dated = df.withColumn(DAY, F.expr(f"try_cast({sql_for_column(job.per_day)} as date)"))
    if isinstance(kind, TEXT):
        given, readable = dated.agg(F.count(column(job.per_day)), F.count(DAY)).collect()[0]
        require_times(job.per_day, given, readable)
    return dated
