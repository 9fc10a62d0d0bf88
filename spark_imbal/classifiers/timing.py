"""A training table's time, groups and label delay, as a classifier's settings or the table's history say them."""

from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_imbal.classifiers.training_rows import ARRIVAL, GROUP, TIME
from spark_imbal.core.collations import hashable
from spark_imbal.core.configured import Configured
from spark_imbal.core.durations import measure_as_given
from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.facts import Facts, gather_facts
from spark_imbal.core.held import Held
from spark_imbal.core.history_columns import find_history
from spark_imbal.core.history_tags import HistoryTag
from spark_imbal.core.label_columns import label_value, read_labels
from spark_imbal.core.schema import is_plain_type, require_columns
from spark_imbal.core.stages.history import ALL_TIME
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.splitting.arrivals import survey_times
from spark_imbal.engine.table import Table
from spark_imbal.kernels.arrays import flags
from spark_imbal.kernels.random.row_hashes import hash_rows

_MOST_EARLY = 0.2
"""Of any class, the share that may be left out for its short past."""


def read_facts(df: DataFrame, stage: Configured) -> Facts:
    """Settings that disagree with the history are refused, and so are columns that cannot serve."""
    require_columns(df, [stage.getLabelCol()], "labelCol")
    facts = gather_facts([stage], **read_history_facts(df, stage.getLabelCol()))
    require_columns(df, [facts.time], "timeCol")
    require_columns(df, [facts.label_time], "labelTimeCol")
    require_columns(df, [facts.group], "groupCol")
    if facts.group and not is_plain_type(df.schema[facts.group].dataType):
        kind = df.schema[facts.group].dataType.simpleString()
        raise ImbalError(f"Column {facts.group!r} is {kind}, so it cannot name groups.")
    return facts


def read_history_facts(df: DataFrame, label: str) -> dict[str, object]:
    """By the names of settings. A history of another label says nothing of when this one arrives."""
    tags = list(find_history(df).values())
    for tag in tags:
        if tag.labelCol != label:
            continue
        if missing := [name for name in (tag.timeCol, tag.labelTimeCol) if name and name not in df.columns]:
            raise ImbalError(
                f"The table has columns from History, but no longer {missing[0]!r}, which tells whose labels have"
                " arrived.",
                fix="Keep that column in the table. It need not be a feature.",
            )
        return {"timeCol": tag.timeCol, "labelDelay": tag.labelDelay, "labelTimeCol": tag.labelTimeCol}
    return {"timeCol": next((tag.timeCol for tag in tags if tag.timeCol in df.columns), None)}


def drop_short_pasts(df: DataFrame, facts: Facts) -> tuple[DataFrame, int]:
    """Leave out the log's first rows, to which every entity looks new and quiet. Returns the rest, and how many went.

    They are the rows before the longest window is full, among those windows that cost little of every class.
    """
    assert facts.label is not None
    tags = [tag for tag in find_history(df).values() if tag.timeCol == facts.time]
    ends = sorted({end for tag in tags for end in _list_ends_of_filling(tag)})
    if not ends:
        return df, 0
    time = facts.read_time(df)
    found = _count_early(df, facts.label, [time < end for end in ends])
    for end, (rows, share) in zip(reversed(ends), reversed(found)):
        if rows and share <= _MOST_EARLY:
            log.info("The first %s rows are left out, because their past is short", f"{int(rows):,}")
            # A row without a time stays, to be refused.
            lacks_time = np.isnan(time) if isinstance(df, Held) else time.isNull()
            return df.where(lacks_time | (time >= end)), int(rows)
    return df, 0


def _count_early(df: DataFrame, label: str, conditions: list[Any]) -> list[Any]:
    """For each condition, the labelled rows that meet it, and the largest share of a class that they are."""
    if isinstance(df, Held):
        labels = read_labels(df, label)
        classes = labels.drop_null().dictionary_encode().indices.to_numpy()
        early = [np.bincount(classes, each[flags(labels.is_valid())]) for each in conditions]
        return [(rows.sum(), np.max(rows / np.bincount(classes), initial=0)) for rows in early]
    counts = [F.count(F.when(each, 1)).alias(f"early{place}") for place, each in enumerate(conditions)]
    by_class = df.groupBy(label_value(df, label).alias("label")).agg(F.count("*").alias("rows"), *counts)
    totals = [f"array(sum(early{place}), max(early{place} / rows))" for place in range(len(conditions))]
    return list(by_class.where("label is not null").selectExpr(*totals).collect()[0])


def _list_ends_of_filling(tag: HistoryTag) -> list[float]:
    """When a column's window is first full of events, and when of known labels."""
    if tag.window == ALL_TIME:
        return []
    end = tag.start + measure_as_given(tag.window)
    return [end, end + measure_as_given(tag.labelDelay or 0)]


def find_last_time(table: Table, facts: Facts) -> float | None:
    """The time of the latest labelled row. It takes a pass, which also refuses rows without a time."""
    if not facts.time:
        return None
    _, last = survey_times(table.labelled, _name_inside(facts, table), facts.time)
    return last


def make_fold_columns(rows: Keyed, facts: Facts, seed: int) -> dict[str, Any]:
    """What decides the fold of a keyed row, for folds that a learner makes inside its tasks."""
    inner = _name_inside(facts, rows.table)
    columns = {}
    if inner.time:
        columns[TIME] = inner.read_time(rows.frame)
    if inner.has_delay:
        columns[ARRIVAL] = inner.read_arrival(rows.frame)
    if inner.group:
        columns[GROUP] = _hash_groups(rows.frame, inner.group, seed)
    return columns


def _hash_groups(keyed: DataFrame, name: str, seed: int) -> Any:
    """A row without a group is a group of its own."""
    if not isinstance(keyed, Held):
        group = hashable(keyed, name)
        return F.when(group.isNull(), F.col("key")).otherwise(F.xxhash64(group, F.lit(seed)))
    groups = keyed.read(name)
    # Spark's literal is an int if it fits one.
    kind = np.int32 if -(2**31) <= seed < 2**31 else np.int64
    seeds = np.full(len(groups), seed, dtype=kind)
    return np.where(flags(groups.is_null()), keyed.read("key").to_numpy(), hash_rows([groups, seeds], len(groups)))


def _name_inside(facts: Facts, table: Table) -> Facts:
    """The facts, under the names that the columns have in the table's frame."""
    named = {"time": facts.time, "group": facts.group, "label_time": facts.label_time}
    return replace(facts, **{role: table.names[name] for role, name in named.items() if name})
