"""A user's table as the few plain columns that history is worked out from."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import and_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.clocks import read_times
from spark_imbal.core.collations import hashable
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.label_columns import class_index, label_value
from spark_imbal.core.schema import TEXT, column, is_plain_type, require_columns, require_numeric, sql_for_column
from spark_imbal.core.stages.history import FittedHistory
from spark_imbal.engine.delivery import name_type, to_words
from spark_imbal.engine.naming import PREFIX

TIME = f"{PREFIX}time"
LABEL = f"{PREFIX}label"
ARRIVAL = f"{PREFIX}arrival"
ID = f"{PREFIX}id"

STRANGE_LABEL = -1.0
"""Stands for a label that is none of the classes, until the survey has refused it."""
STRANGE_ARRIVAL = -math.inf
"""Stands likewise for a label's time that cannot be read."""
_NUMBERS = ("whole", "float", "double")
_WHOLE_NUMBER = r"^\+?(-?)0*(\d+)(\.0*)?$"
"""Its groups are the sign and the digits that count."""


def name_key(entity: int) -> str:
    return f"{PREFIX}key{entity}"


def name_value(value: int) -> str:
    return f"{PREFIX}value{value}"


def read_time(df: DataFrame, history: FittedHistory) -> Column:
    return read_times(df, history.timeCol, history.clock, history.zone)


def read_rows(df: DataFrame, history: FittedHistory) -> list[Column]:
    """What a row's own history depends on: its time, the key of each entity, and its values."""
    require_columns(df, history.entityTypes, "entityCols")
    require_columns(df, history.valueCols, "valueCols")
    require_numeric(df, [name for name in history.valueCols if not _holds_only_nulls(df, name)], "valueCols")
    keys = [_read_key(df, entity, history).alias(name_key(number)) for number, entity in enumerate(history.entities)]
    values = [column(name).cast("double").alias(name_value(number)) for number, name in enumerate(history.valueCols)]
    return [read_time(df, history).alias(TIME), *keys, *values]


def _holds_only_nulls(df: DataFrame, name: str) -> bool:
    return isinstance(df.schema[name].dataType, T.NullType)


def list_event_columns(history: FittedHistory) -> list[str]:
    """All the columns that a log needs."""
    ids = [history.idCol] if history.idCol else []
    of_rows = dict.fromkeys([history.timeCol, *history.entityTypes, *history.valueCols])
    return [*of_rows, *list_label_columns(history), *ids]


def list_label_columns(history: FittedHistory) -> list[str]:
    """The label, and the time at which it arrived."""
    if not history.labelCol:
        return []
    return [name for name in (history.labelCol, history.labelTimeCol) if name]


def read_labels(df: DataFrame, history: FittedHistory) -> list[Column]:
    """Each row's label, and when it arrived. If the table lacks the label's columns, no label is known yet."""
    label = F.lit(None).cast("double")
    arrival = F.lit(None).cast("double")
    if history.labelCol and set(list_label_columns(history)) <= set(df.columns):
        label = _read_label(df, history.labelCol, history)
        arrival = _read_arrival(df, history)
    return [label.alias(LABEL), arrival.alias(ARRIVAL)]


def read_events(df: DataFrame, history: FittedHistory) -> DataFrame:
    """The table's rows as events."""
    columns = [*read_rows(df, history), *read_labels(df, history)]
    if history.idCol:
        columns.append(_read_id(df, history.idCol, history).alias(ID))
    return df.select(*columns)


def _read_id(df: DataFrame, name: str, history: FittedHistory) -> Column:
    """Rows that are only scored need no id, and a blank one is shared with no other row."""
    if name not in df.columns:
        return F.lit(None).cast("string")
    return _to_text(df, name, history)


def _read_arrival(df: DataFrame, history: FittedHistory) -> Column:
    name = history.labelTimeCol
    if not name:
        return read_time(df, history)
    arrival = read_times(df, name, history.clock, history.zone, "labelTimeCol")
    if not isinstance(df.schema[name].dataType, TEXT):
        return arrival
    return F.when(_is_filled(name), F.coalesce(arrival, F.lit(STRANGE_ARRIVAL)))


def _is_filled(name: str) -> Column:
    """Whether a cell of text is not blank, which is how a file spells a null."""
    return F.length(F.trim(column(name))) > 0


def _read_label(df: DataFrame, name: str, history: FittedHistory) -> Column:
    """1 for the positive class and 0 for the others. A file may have turned true into 1 or into "true"."""
    if _holds_only_nulls(df, name):
        return F.lit(None).cast("double")
    classes = history.classes
    label = label_value(df, name, known=classes)
    is_text = isinstance(df.schema[name].dataType, TEXT)
    is_known = _is_filled(name) if is_text else label.isNotNull()
    if not isinstance(classes[0], str):
        label = _parse_number(name) if is_text else label.cast("double")
        classes = [float(each) for each in classes]
    elif not is_text:
        label = to_words(df.schema[name], None)
        classes = [str(each).lower().removesuffix(".0") for each in classes]
    is_positive = [int(each == history.positiveLabel) for each in history.classes]
    known = class_index(label, classes, is_positive).cast("double")
    return F.coalesce(known, F.when(is_known, STRANGE_LABEL))


def _parse_number(name: str) -> Column:
    """Text as a double, where true is 1 and false is 0. Null for any other word."""
    word = F.lower(F.trim(column(name)))
    number = F.expr(f"try_cast({sql_for_column(name)} as double)")
    return F.when(word == "true", 1.0).when(word == "false", 0.0).otherwise(number)


def _read_key(df: DataFrame, entity: Sequence[str], history: FittedHistory) -> Column:
    """A 64-bit hash of the entity, which is null if any of its columns is."""
    words = [_read_name(df, name, history) for name in entity]
    are_known = []
    for name, word in zip(entity, words):
        # Spark would write a number as text once for the test and again for the hash.
        tested = column(name) if _is_whole(df, name) else word
        are_known.append(tested.isNotNull())
    return F.when(reduce(and_, are_known), F.xxhash64(*words))


def _is_whole(df: DataFrame, name: str) -> bool:
    return isinstance(df.schema[name].dataType, T.IntegralType)


def _read_name(df: DataFrame, name: str, history: FittedHistory) -> Column:
    """An entity's column as text, so that the card 7 is one card as an int, a long, a double and a string."""
    field = df.schema[name]
    if not is_plain_type(field.dataType) and not _holds_only_nulls(df, name):
        raise ImbalError(f"Column {name!r} is {field.dataType.simpleString()}, so it cannot name entities.")
    fitted = history.entityTypes[name]
    given = name_type(field.dataType)
    if fitted == "text" and given in _NUMBERS:
        raise ImbalError(
            f"Column {name!r} was text when the history was fitted, but is {field.dataType.simpleString()}, which"
            " drops the zeros at the start of a code.",
            fix="Read it as text.",
        )
    words = _to_text(df, name, history)
    if fitted == "boolean":
        return F.when(words == "1", "true").when(words == "0", "false").otherwise(F.lower(words))
    if fitted in _NUMBERS and given == "text":
        # pandas writes 7 as 7.0 where a column has gaps.
        return F.regexp_replace(F.trim(words), _WHOLE_NUMBER, "$1$2")
    return words


def _to_text(df: DataFrame, name: str, history: FittedHistory) -> Column:
    field = df.schema[name]
    if isinstance(field.dataType, TEXT):
        # A blank cell names nobody, and must not join all such rows into one.
        return F.when(_is_filled(name), hashable(df, name))
    if isinstance(field.dataType, T.DecimalType) and not field.dataType.scale:
        # It may have more digits than a long or a double.
        return column(name).cast("string")
    return to_words(field, history.zone)


def has_repeated_ids(events: DataFrame) -> bool:
    return bool(events.where(F.col(ID).isNotNull()).groupBy(ID).count().where("count > 1").take(1))


def keep_one_of_each_id(events: DataFrame) -> DataFrame:
    """Rows that share an id are one event. The one with a label stands for it, and of those the latest to arrive."""
    if not has_repeated_ids(events):
        return events.drop(ID)
    return merge_repeated_ids(events)


def merge_repeated_ids(events: DataFrame) -> DataFrame:
    others = [name for name in events.columns if name not in (ID, ARRIVAL)]
    ranked = F.struct(F.col(LABEL).isNotNull().alias("has_label"), ARRIVAL, *others)
    chosen = events.where(F.col(ID).isNotNull()).groupBy(ID).agg(F.max(ranked).alias("event"))
    without_id = events.where(F.col(ID).isNull()).drop(ID)
    return without_id.unionByName(chosen.select("event.*").drop("has_label"))
