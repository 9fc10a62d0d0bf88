"""A user's DataFrame or held rows, counted once and put in the form that the engine works on."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.held import Held
from spark_imbal.core.label_columns import labelled_rows, respell_accents
from spark_imbal.core.labels import checked_counts
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import sql_for_column
from spark_imbal.core.table_schema import TableSchema
from spark_imbal.engine.cohorts import CohortCount, count_cohorts, number_cohorts
from spark_imbal.engine.exchange import partitions_for
from spark_imbal.engine.naming import inner_names, pick_columns, rename_columns
from spark_imbal.engine.queries import read_column
from spark_imbal.engine.steady import Clock, choose_watched, list_clocks
from spark_imbal.kernels.neighbours.space import SearchFeatures
from spark_imbal.kernels.random.quotas import shares

LEAST_ROW_VALUES = 8
"""However few its features, a row costs about as much to move as this many."""


class Table:
    """``frame`` has the user's ``columns``, and ``cohort``, which numbers the cohorts and is null without a label.

    A cohort is one class within one stratum. ``names`` maps the user's column names to those in ``frame``.
    ``weights`` are no part of a row's identity, so that their scale cannot change a draw. ``marks`` is the sum of a
    hash of the ``watched`` columns over the labelled rows, by which a later pass sees whether the table has changed.
    """

    def __init__(
        self,
        df: DataFrame,
        schema: TableSchema | str,
        strata: Sequence[str] = (),
        invalid: str = "error",
        least_classes: int = 2,
        weights: Sequence[str] = (),
    ) -> None:
        if isinstance(schema, str):
            schema = TableSchema.check(df, schema, strata=strata)
        self.source = df
        self.schema = schema
        self.label = schema.label
        self.labels = schema.labels
        self.keeps_invalid = invalid == "keep"
        self.columns = inner_names(df.columns)
        self.names = dict(zip(df.columns, self.columns))
        self.weights = self.inner(weights)

        watched = choose_watched(df, [schema.label], weights)
        clocks = [] if isinstance(df, Held) else list_clocks(df, watched)
        counted = count_cohorts(df, schema, watched, clocks)
        by_label = _add_up_labels(counted)
        self.counts = checked_counts(by_label, schema.label, invalid != "error", least_classes)
        if len(self.counts) < len(by_label.keys() - {None}):
            # A class is stored in two ways, which must hash alike before its cohorts are counted.
            self.labels = respell_accents(schema.labels, list(self.counts))
            self.schema = replace(schema, labels=self.labels)
            counted = count_cohorts(df, self.schema, watched, clocks)
        self.classes = list(self.counts)
        self.rows = sum(self.counts.values())
        self.invalid_rows = by_label[None]
        self._partitions = 1 + max(cohort.last_partition for cohort in counted)

        cohorts = [cohort for cohort in counted if cohort.label is not None]
        cohorts.sort(key=lambda cohort: (cohort.label, cohort.stratum_hash))
        self.sizes = np.array([cohort.rows for cohort in cohorts])
        _, self.class_of = np.unique(np.array([cohort.label for cohort in cohorts], dtype=object), return_inverse=True)
        _, self.stratum_of = np.unique([cohort.stratum_hash for cohort in cohorts], return_inverse=True)
        self._strata = [cohort.stratum for cohort in cohorts]
        self.watched = self.inner(watched)
        self.marks = sum(cohort.marks for cohort in cohorts)
        self._constants = {self.names[name]: value for name, value in _find_constants(clocks, cohorts).items()}
        self.frame = number_cohorts(df, self.schema, self.columns, [cohort.cohort_hash for cohort in cohorts])
        self.features = self._describe_features(cohorts)

    def _describe_features(self, cohorts: list[CohortCount]) -> SearchFeatures:
        columns = self.schema.features
        if columns is None:
            return SearchFeatures()
        if columns.vector is None:
            return SearchFeatures(
                self.inner(columns.numeric), self.inner(columns.categorical), stored=len(columns.order)
            )

        width = _require_one_width(columns.vector, cohorts)
        vector = self.names[columns.vector]
        mean_stored = math.ceil(sum(cohort.stored_values or 0 for cohort in cohorts) / self.rows)
        # A sparse row holds an index beside each value, and where it ends.
        if width > LIMITS.widest_dense and 2 * mean_stored < width:
            return SearchFeatures(
                vector=vector,
                width=width,
                sparse=True,
                nominal_slots=sorted(columns.nominal_slots),
                binary_slots=list(columns.binary_slots),
                stored=2 * mean_stored + 1,
            )
        nominal_slots = sorted([*columns.nominal_slots, *columns.binary_slots])
        return SearchFeatures(vector=vector, width=width, nominal_slots=nominal_slots, stored=width)

    @cached_property
    def fields(self) -> list[T.StructField]:
        """The user's columns, under their inner names."""
        return self.frame.schema.fields[:-1]

    @cached_property
    def labelled(self) -> DataFrame:
        """The rows of ``frame`` that have a cohort."""
        if not self.invalid_rows:
            return self.frame
        return self.frame.where(read_column(self.frame, "cohort") >= 0)

    @property
    def class_sizes(self) -> np.ndarray:
        return np.array(list(self.counts.values()))

    def compact(self, frame: DataFrame) -> DataFrame:
        """The table's keyed rows, for Python. A shuffle of many tiny partitions costs less than a task for each."""
        values = self.rows * max(self.features.stored, LEAST_ROW_VALUES)
        if self._partitions < LIMITS.many_partitions or values > self._partitions * LIMITS.values_in_tiny_partition:
            return frame
        return frame.repartition(partitions_for(values / LIMITS.values_in_partition + 1), "key")

    def inner(self, names: Iterable[str]) -> list[str]:
        """What the user's columns are called in ``frame``."""
        return [self.names[name] for name in names]

    def sql_for_identity(self, name: str) -> str:
        """SQL for a column of ``frame`` as a part of a row's hash, in which a ``Clock`` stands still."""
        return self._constants.get(name) or sql_for_column(name)

    def outer(self, names: Iterable[str]) -> list[str]:
        """What the user calls these columns of ``frame``."""
        outer_names = dict(zip(self.columns, self.source.columns))
        return [outer_names[name] for name in names]

    def cohorts_of(self, classes: Iterable[int]) -> np.ndarray:
        return np.flatnonzero(np.isin(self.class_of, list(classes)))

    def share_out(self, rows: Sequence[int], weights: np.ndarray | None = None) -> np.ndarray:
        """Rows for each class, shared among its cohorts in proportion to ``weights`` or to their sizes."""
        if weights is None:
            weights = self.sizes
        return np.concatenate([shares(total, weights[self.cohorts_of([index])]) for index, total in enumerate(rows)])

    def describe(self, cohort: int) -> str:
        """A cohort in words, to start a message."""
        return f"Class {self.classes[self.class_of[cohort]]!r}{self.describe_stratum(cohort)}"

    def describe_stratum(self, cohort: int) -> str:
        """A cohort's stratum in words, to follow its class. It is empty without strata."""
        if not self._strata[cohort]:
            return ""
        return f" in stratum {self._strata[cohort]}"

    def originals(self) -> DataFrame:
        """The user's rows, less those that handleInvalid skips."""
        if self.invalid_rows and not self.keeps_invalid:
            return labelled_rows(self.source, self.label, "skip")
        return self.source

    def restore(self, frame: DataFrame) -> DataFrame:
        """Labelled rows under the user's names again, with the unlabelled ones if they are kept."""
        rows = rename_columns(pick_columns(frame, self.columns), self.source.columns)
        if not self.invalid_rows or not self.keeps_invalid:
            return rows
        if isinstance(self.frame, Held):
            return rows.union(self.frame.where(self.frame.read("cohort").is_null()).keep(self.columns))
        return rows.union(self.source.where(self.labels.isNull()))


def _find_constants(clocks: list[Clock], cohorts: list[CohortCount]) -> dict[str, str]:
    """SQL for the value of each clock that has only one."""
    constants = {}
    for place, clock in enumerate(clocks):
        first, *others = {cohort.clocks[place] for cohort in cohorts}
        if first is not None and not others:
            constants[clock.name] = clock.sql_for_value(first)
    return constants


def _add_up_labels(counted: list[CohortCount]) -> Counter[Any]:
    """The rows of each label. Too many cohorts are refused, unless it is the labels that are too many."""
    by_label: Counter[Any] = Counter()
    for cohort in counted:
        by_label[cohort.label] += cohort.rows
    if len(counted) > LIMITS.cohorts and len(by_label) <= LIMITS.classes:
        raise ImbalError(
            f"strataCols make more than {LIMITS.cohorts:,} groups with the classes.", fix="Use coarser strata."
        )
    return by_label


def _require_one_width(name: str, cohorts: list[CohortCount]) -> int:
    """The length that every vector of the column has."""
    extremes = [width for cohort in cohorts for width in (cohort.narrowest_vector, cohort.widest_vector)]
    widths = sorted({width for width in extremes if width is not None})
    if len(widths) != 1 or not 0 < widths[0] <= LIMITS.vector_width:
        raise ImbalError(
            f"Every vector in {name!r} must have the same length, from 1 to {LIMITS.vector_width:,}, but the lengths"
            f" include {widths or 'only null'}.",
            fix="Fix or filter the odd rows.",
        )
    return widths[0]
