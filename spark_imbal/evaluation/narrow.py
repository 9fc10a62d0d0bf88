"""The columns of a scored table that are measured, checked and taken out under fixed names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.collations import spell_alike
from spark_imbal.core.costs import COSTS, Costs
from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.held import Held
from spark_imbal.core.label_columns import find_actions, is_tagged, label_value, read_tag
from spark_imbal.core.schema import column, is_vector_type, require_columns, require_numeric
from spark_imbal.core.settings import UNLABELLED
from spark_imbal.core.streams import require_batch
from spark_imbal.core.tags import Tag
from spark_imbal.engine.holding import to_frame
from spark_imbal.engine.made_rows import require_real_rows
from spark_imbal.engine.scoring import score_values
from spark_imbal.engine.selection import Budget, CooldownTimes
from spark_imbal.engine.ties import RowHashes, hash_inputs, hash_rows
from spark_imbal.evaluation.indexed import IndexedLabels
from spark_imbal.kernels import arrays
from spark_imbal.kernels.metrics.clusters import BUCKETS
from spark_imbal.kernels.random import row_hashes


@dataclass(frozen=True)
class ScoreColumns:
    """Which column of the user's table plays which part."""

    label: str
    score: str | None = None
    prediction: str | None = None
    weight: str | None = None
    costs: Costs | None = None
    amount: str | None = None
    budget: Budget | None = None
    segments: Sequence[Column] = ()
    cluster: str | None = None
    allows_unlabelled: bool = False
    action: str | None = None

    @property
    def cost_names(self) -> dict[str, str]:
        """For each column that the costs name, its name in the narrow table."""
        if self.costs is None:
            return {}
        return {name: f"cost{index}" for index, name in enumerate(self.costs._columns())}

    @property
    def amounts(self) -> dict[str, str]:
        """The user's name of each column that must be finite and not negative, by its name in the narrow table."""
        amounts = {inner: name for name, inner in self.cost_names.items()}
        if self.weight:
            amounts["weight"] = self.weight
        if self.amount:
            amounts["amount"] = self.amount
        if self.budget and self.budget.valueCol:
            amounts["worth"] = self.budget.valueCol
        return amounts

    @property
    def segment_names(self) -> list[str]:
        """The narrow table's columns whose values make a segment."""
        return [f"by{index}" for index in range(len(self.segments))]

    @property
    def period_names(self) -> list[str]:
        """The narrow table's columns whose values make a budget's period."""
        if self.budget is None:
            return []
        return [f"per{index}" for index in range(len(self.budget.perCols))]


@dataclass(frozen=True)
class NarrowTable:
    """``rows`` have ``label``, and those in use of ``score``, ``said``, ``bucket`` and the columns' inner names."""

    rows: DataFrame
    """They may be held."""
    columns: ScoreColumns
    is_vector: bool
    """Whether ``score`` is an array with an entry for each class, and not one number."""
    tag: Tag | None
    """What a model of ours has said of its output."""
    indexed: IndexedLabels
    hashes: RowHashes | None
    """What breaks a budget's ties, as columns of ``frame``."""
    inputs: list[str]
    """The names of the user's columns, without the label and what models added."""
    times: CooldownTimes | None
    """What a budget's cooldown reads, as columns of ``frame``."""
    actions: list[str]
    """The values of ``action`` in order, if a policy of ours wrote it."""

    @cached_property
    def frame(self) -> DataFrame:
        """The rows in Spark, for what only a query measures."""
        if not isinstance(self.rows, Held):
            return self.rows
        frame = to_frame(self.rows)
        if self.is_vector:
            return frame.withColumn("score", score_values(frame, "score"))
        return frame

    def read_held_scores(self) -> np.ndarray:
        """Of held rows. The first axis of vectors is their slots."""
        assert isinstance(self.rows, Held) and self.tag is not None
        if self.is_vector:
            return arrays.matrix(self.rows.read("score"), len(self.tag.classes), sparse=False).T
        return self.rows.read_numbers("score")


def allows_unlabelled(handleInvalid: str) -> bool:
    """Whether this value of the setting lets a row have no label."""
    return bool(UNLABELLED["handleInvalid"].check("handleInvalid", handleInvalid) == "skip")


def select_narrow(df: DataFrame, columns: ScoreColumns) -> NarrowTable:
    """Check the columns, and take them out of the rows that have any weight."""
    require_columns(df, [columns.label], "labelCol")
    require_batch(df, "Measuring scores or learning from them")
    columns = _resolve_defaults(df, columns)
    _check_columns(df, columns)
    df = require_real_rows(df, "A step that measures scores or learns from them")
    tag = read_tag(df.schema[columns.score or columns.prediction or ""])
    is_vector = columns.score is not None and is_vector_type(df.schema[columns.score].dataType)
    if isinstance(df, Held):
        if tag and _can_stay_held(df, columns):
            rows = _select_held(df, columns)
            indexed = IndexedLabels(df, columns.label, [])
            return NarrowTable(rows, columns, is_vector, tag, indexed, None, _list_inputs(df, columns), None, [])
        df = to_frame(df)
    if columns.weight:
        df = df.where(~column(columns.weight).eqNullSafe(0))

    values = _read_classes(df, columns, tag)
    if columns.score:
        values["score"] = score_values(df, columns.score)
    values |= {inner: column(name).cast("double") for inner, name in columns.amounts.items()}
    values |= dict(zip(columns.segment_names, columns.segments, strict=True))
    numbered = [] if tag else _find_numbered_outputs(df, columns)
    indexed = IndexedLabels(df, columns.label, numbered)
    values |= indexed.columns

    actions = []
    if columns.action:
        values["action"] = column(columns.action).cast("string")
        if policy := find_actions(df, columns.action):
            actions = [str(each) for each in policy[1].classes]
    if columns.cluster:
        values["bucket"] = _assign_buckets(df, columns.cluster, [columns.score, columns.prediction])

    spending, hashes, times = _select_for_budget(df, columns)
    frame = df.select(*[value.alias(name) for name, value in (values | spending).items()])
    return NarrowTable(frame, columns, is_vector, tag, indexed, hashes, _list_inputs(df, columns), times, actions)


def _select_for_budget(
    df: DataFrame, columns: ScoreColumns
) -> tuple[dict[str, Column], RowHashes | None, CooldownTimes | None]:
    """The narrow table's columns for any budget, and those of them that break its ties and time its cooldown."""
    budget = columns.budget
    if budget is None:
        return {}, None, None
    values = dict(zip(columns.period_names, map(column, budget.perCols), strict=True))
    if budget.groupCol:
        values["member_of"] = column(budget.groupCol)
    times = None
    if budget.cooldown:
        given = budget.read_times(df)
        values |= {"time": given.time, "last_alert": given.last_alert, "is_unreadable": given.is_unreadable}
        times = CooldownTimes(given.name, given.length, F.col("time"), F.col("last_alert"), F.col("is_unreadable"))
    found = hash_rows(df, columns.prediction)
    # The hash of the models' outputs is left behind: rows that differ only in those count the same.
    values |= {"identity": found.identity, "flags": found.details[0]}
    return values, RowHashes(column("identity"), [column("flags")], found.most_copies), times


def _can_stay_held(held: Held, columns: ScoreColumns) -> bool:
    """Budgets, segments, actions and the clusters of rows that have none are all worked out by expressions."""
    if columns.budget or columns.segments or columns.action:
        return False
    return not columns.cluster or not held.read(columns.cluster).is_null(nan_is_null=True).true_count


def _select_held(held: Held, columns: ScoreColumns) -> Held:
    """The narrow table of held rows that a stage of ours has scored."""
    if columns.weight:
        held = held.where(held.read_numbers(columns.weight) != 0)
    values: dict[str, Any] = _read_classes(held, columns, None)
    values |= {inner: held.read_numbers(name) for inner, name in columns.amounts.items()}
    if columns.cluster:
        hashes = row_hashes.hash_rows([held.read(columns.cluster)], held.count())
        values["bucket"] = (hashes % BUCKETS).astype(np.int32)
    if columns.score:
        narrow = held.keep([columns.score]).toDF("score")
    else:
        narrow = held.keep([columns.label]).toDF("label")
    for name, value in values.items():
        narrow = narrow.with_column(name, value)
    return narrow


def _list_inputs(df: DataFrame, columns: ScoreColumns) -> list[str]:
    others = (columns.label, columns.score, columns.prediction)
    return [each.name for each in df.schema if each.name not in others and not is_tagged(each)]


def _assign_buckets(df: DataFrame, cluster: str, outputs: Sequence[str | None]) -> Column:
    """The bucket of each row's cluster. A row without a cluster is one of its own."""
    value = column(cluster)
    is_missing = value.isNull()
    if isinstance(df.schema[cluster].dataType, (T.FloatType, T.DoubleType)):
        is_missing |= F.isnan(value)
    key = F.when(is_missing, hash_inputs(df, outputs)).otherwise(F.xxhash64(value))
    return F.pmod(key, F.lit(BUCKETS)).cast("int")


def _resolve_defaults(df: DataFrame, columns: ScoreColumns) -> ScoreColumns:
    """The default names, unlike any that the user gives, may be missing from the table."""
    if columns.score == "score" and "score" not in df.columns:
        score = "probability" if "probability" in df.columns else None
        columns = replace(columns, score=score)
    if columns.prediction == "prediction" and "prediction" not in df.columns:
        columns = replace(columns, prediction=None)
    return columns


def _check_columns(df: DataFrame, columns: ScoreColumns) -> None:
    if not columns.score and not columns.prediction:
        raise ImbalError(
            f"Nothing to evaluate: name a scoreCol or a predictionCol. The table has {listed(df.columns, 30)}."
        )
    require_columns(df, [columns.score], "scoreCol")
    require_columns(df, [columns.prediction], "predictionCol")
    require_columns(df, [columns.action], "actionCol")
    if columns.costs is not None:
        COSTS.check("costs", columns.costs)
    require_numeric(df, [*columns.cost_names, columns.weight], "weights or costs")
    if columns.budget:
        if not columns.score:
            raise ImbalError("A budget of alerts goes to the best scores, but there are none. Name a scoreCol.")
        columns.budget.check(df, columns.score)
    elif columns.amount and not columns.prediction and not columns.action:
        raise ImbalError(
            f"The share of {columns.amount!r} that is caught needs a predictionCol, or a budget of alerts."
        )
    require_numeric(df, [columns.amount], "the amounts")


def _read_classes(df: DataFrame, columns: ScoreColumns, tag: Tag | None) -> dict[str, Column]:
    """``label`` and ``said``, with one spelling for each class in both."""
    wanted = [("label", columns.label, "labelCol")]
    if columns.prediction:
        wanted.append(("said", columns.prediction, "predictionCol"))
    known = tag.classes if tag else []
    alike = spell_alike(df, [name for _, name, _ in wanted], known)
    values = {}
    for inner, name, role in wanted:
        if name in alike:
            values[inner] = alike[name]
        else:
            values[inner] = label_value(df, name, role)
    return values


def _find_numbered_outputs(df: DataFrame, columns: ScoreColumns) -> list[str]:
    """The outputs in which a Spark ML classifier may have numbered the classes."""
    numbered = []
    if columns.score and is_vector_type(df.schema[columns.score].dataType):
        numbered.append(columns.score)
    if columns.prediction and isinstance(df.schema[columns.prediction].dataType, T.NumericType):
        numbered.append(columns.prediction)
    return numbered
