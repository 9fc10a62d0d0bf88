"""The folds of a comparison, made once for all the recipes that read the same rows."""

import threading
from contextlib import ExitStack
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.held import Held
from spark_imbal.core.label_columns import labelled_rows
from spark_imbal.core.labels import Label
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import column
from spark_imbal.engine.frames import keep_cached
from spark_imbal.engine.holding import has_room_for, hold
from spark_imbal.engine.splitting.arrivals import KnownRows
from spark_imbal.engine.splitting.splitter import Parts, Splitter
from spark_imbal.workflow.held_stages import can_take_held
from spark_imbal.workflow.preparing import Prepared

Fold = tuple[DataFrame, DataFrame]
"""The training rows and the test rows."""


@dataclass(frozen=True, eq=False)
class TrialFolds:
    """A small table's folds are held. Others are filters on one cached table. Several threads may ask for them."""

    splitter: Splitter
    count: int
    known: KnownRows
    unlabelled: str
    """The ``handleInvalid`` of rows without a label."""
    counts: dict[Label, int]
    """The rows of each class in all the folds."""
    fits_one_task: bool
    """Of the table as it was given."""
    table_cache: ExitStack
    """Holds the table as it was given, until a cache of its parts takes over."""
    caches: ExitStack
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _held: dict[DataFrame, Held | None] = field(default_factory=dict)
    _folds: dict[DataFrame, list[Fold]] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return sum(self.counts.values())

    def take(self, prepared: Prepared) -> list[Fold]:
        """The folds of a recipe's rows, which have its history if it has any."""
        is_small = self.rows * self.count <= LIMITS.held_fold_rows and has_room_for(self.rows * len(self.counts))
        may_hold = is_small and can_take_held(prepared.stages)
        with self._lock:
            source = (may_hold and self._hold(prepared.rows)) or prepared.rows
            if source not in self._folds:
                self._folds[source] = self._make_folds(source, self.fits_one_task and not prepared.models)
        return self._folds[source]

    def _make_folds(self, source: DataFrame, fits_one_task: bool) -> list[Fold]:
        if isinstance(source, Held):
            return self.splitter.make_folds(self._split(source))
        folds = self.splitter.make_folds(self._split(self._keep_judged(source)))
        if fits_one_task:
            return [(train.coalesce(1), test.coalesce(1)) for train, test in folds]
        return folds

    def _keep_judged(self, df: DataFrame) -> DataFrame:
        return labelled_rows(self.known.take_from(df), self.splitter.label, self.unlabelled)

    def _hold(self, df: DataFrame) -> Held | None:
        if df not in self._held:
            self._held[df] = hold(self._keep_judged(df), self.rows)
        return self._held[df]

    def _split(self, df: DataFrame) -> Parts:
        parts = self.splitter.split(df, [1] * self.splitter.count_parts(self.count))
        if self.splitter.time:
            return parts
        if parts.part_column is None:
            filled = sum(bool(is_in_part.any()) for is_in_part in parts.conditions)
        else:
            self.caches.enter_context(keep_cached(parts.rows))
            # This also fills the new cache, after which the old one can go.
            filled = len(parts.rows.groupBy(column(parts.part_column)).count().collect())
            self.table_cache.close()
        if filled < self.count:
            group = self.splitter.group
            raise ImbalError(f"There are only {filled} groups in {group!r} for {self.count} folds. Use fewer.")
        return parts
