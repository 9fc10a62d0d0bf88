"""Splits and folds that keep each class's share, each group whole, or time in order."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.facts import gather_facts
from spark_imbal.core.label_columns import labelled_rows
from spark_imbal.core.schema import require_columns, require_free
from spark_imbal.core.settings import NAME, Rule, is_number, whole
from spark_imbal.engine.naming import rename_columns
from spark_imbal.engine.splitting.splitter import Splitter

FOLDS = whole(2, 1_000)


def _are_weights(value: object) -> bool:
    return isinstance(value, Sequence) and len(value) > 1 and all(is_number(each) and each > 0 for each in value)


_WEIGHTS = Rule("Sequence[float]", "a list of two or more positive numbers", _are_weights, list)


def stratified_split(
    df: DataFrame,
    weights: Sequence[float],
    labelCol: str = "label",
    seed: int = 0,
    groupCol: str | None = None,
    idCol: str | None = None,
    handleInvalid: str = "error",
) -> list[DataFrame]:
    """Disjoint parts in which every class has exactly its share of rows, to the nearest row.

    Parameters
    ----------
    df : DataFrame
        The table.
    weights : list of float
        The parts' shares of the rows, two or more. They need not add up to 1.
    labelCol : str
        The column of classes.
    seed : int
        The same rows and seed give the same parts, whatever the partitioning or the order of rows.
    groupCol : str, optional
        Rows that share this column, such as a customer's, stay together. Shares are then close, but not exact.
    idCol : str, optional
        A column of unique keys. With it, a row's place does not depend on its other features, and less is read.
    handleInvalid : str, default "error"
        "skip" leaves out the rows whose label is null or NaN, as when it is not known yet.

    Returns
    -------
    list of DataFrame
        One for each weight, with the table's own columns.

    Examples
    --------
    >>> table = spark.range(100).selectExpr("id", "id < 10 as label")
    >>> train, test = si.stratified_split(table, [0.8, 0.2], labelCol="label", seed=7)
    >>> test.count(), test.where("label").count()
    (20, 2)
    """
    weights = _WEIGHTS.check("weights", weights)
    require_columns(df, [labelCol], "labelCol")
    splitter = Splitter(labelCol, group=groupCol, id=idCol, seed=seed)
    return splitter.split(labelled_rows(df, labelCol, handleInvalid), weights).take_each()


def stratified_folds(
    df: DataFrame,
    numFolds: int = 5,
    labelCol: str = "label",
    foldCol: str = "fold",
    seed: int = 0,
    groupCol: str | None = None,
    idCol: str | None = None,
    handleInvalid: str = "error",
) -> DataFrame:
    """The table with a fold number from 0, which ``CrossValidator`` takes as its ``foldCol``.

    Every fold has the same share of each class, to the nearest row.

    Parameters
    ----------
    df : DataFrame
        The table.
    numFolds : int
        The number of folds, from 2 to 1,000.
    labelCol : str
        The column of classes.
    foldCol : str
        The name of the new column.
    seed : int
        The same rows and seed give the same folds, whatever the partitioning or the order of rows.
    groupCol : str, optional
        Rows that share this column, such as a customer's, stay together. Shares are then close, but not exact.
    idCol : str, optional
        A column of unique keys. With it, a row's place does not depend on its other features, and less is read.
    handleInvalid : str, default "error"
        "skip" leaves out the rows whose label is null or NaN, as when it is not known yet.

    Returns
    -------
    DataFrame
        The same rows and columns, and then ``foldCol``.

    Examples
    --------
    >>> table = spark.range(100).selectExpr("id", "id < 3 as label")
    >>> folded = si.stratified_folds(table, 3, labelCol="label")
    >>> sorted(row.fold for row in folded.where("label").collect())
    [0, 1, 2]
    """
    require_columns(df, [labelCol], "labelCol")
    require_free(df, {"foldCol": foldCol})
    weights = [1] * FOLDS.check("numFolds", numFolds)
    splitter = Splitter(labelCol, group=groupCol, id=idCol, seed=seed)
    parts = splitter.split(labelled_rows(df, labelCol, handleInvalid), weights)
    return rename_columns(parts.rows, [*df.columns, foldCol])


def time_split(
    df: DataFrame,
    weights: Sequence[float] | None = None,
    timeCol: str | None = None,
    *,
    at: Any = None,
    labelDelay: str | float | timedelta | None = None,
    labelTimeCol: str | None = None,
) -> list[DataFrame]:
    """Parts in order of time, earliest first, so that a model is tested on later rows than it learned from.

    Rows of the same time stay together, so each cut falls between the two times that bring it nearest to its share.
    Where times do not repeat, each part has exactly its share of the rows.

    Where labels arrive late, each part but the last loses the rows whose labels were not known when the next begins.
    A stage that is fitted on such a part does not wait out the delay a second time.

    Parameters
    ----------
    df : DataFrame
        The table.
    weights : list of float, optional
        The parts' shares of the rows, two or more. They need not add up to 1.
    timeCol : str
        A date, a timestamp with or without a zone, a number, or text such as "2024-01-31 12:00:00". No row may lack it.
    at : time or list of times, optional
        In place of ``weights``: when each part but the first begins. A time without a zone is in the session's.
    labelDelay : duration, optional
        How long after its row's time a label is known, such as "7d".
    labelTimeCol : str, optional
        When each label became known, in place of ``labelDelay``. Null means not yet.

    Returns
    -------
    list of DataFrame
        One for each weight, with the table's own columns.

    Examples
    --------
    >>> days = spark.range(10).selectExpr("date_add(date'2024-01-01', int(id)) as day")
    >>> train, test = si.time_split(days, [0.8, 0.2], timeCol="day")
    >>> train.count(), sorted(str(row.day) for row in test.collect())
    (8, ['2024-01-09', '2024-01-10'])
    >>> train, test = si.time_split(days, timeCol="day", at="2024-01-09", labelDelay="3d")
    >>> str(max(row.day for row in train.collect())), test.count()
    ('2024-01-06', 2)
    """
    if (weights is None) == (at is None):
        raise ImbalError("time_split cuts by shares of the rows or at given times.", fix="Give one of weights and at.")
    time = NAME.check("timeCol", timeCol)
    splitter = Splitter.of_facts(gather_facts([], timeCol=time, labelDelay=labelDelay, labelTimeCol=labelTimeCol))
    if at is None:
        return splitter.split(df, _WEIGHTS.check("weights", weights)).take_each()
    return splitter.split_at(df, _list_times(at)).take_each()


def _list_times(at: Any) -> list[Any]:
    """One time or several, as a list of text, dates, datetimes and numbers."""
    given = at if np.ndim(at) else [at]
    times = list(map(_to_plain_time, given))
    if not times or not all(isinstance(each, (str, date)) or is_number(each) for each in times):
        raise ImbalError(f"at must be a time or a list of times, such as '2024-01-31', but is {at!r}.")
    return times


def _to_plain_time(time: Any) -> Any:
    if isinstance(time, np.datetime64):
        return time.astype("datetime64[us]").item()
    if isinstance(time, np.generic):
        return time.item()
    return time
