"""What every sampler shares: reading the table, class targets, and the optional outputs."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.schema import require_free
from spark_imbal.core.settings import COUNTS, NAME, NAMES, ROWS, Setting, number
from spark_imbal.core.streams import require_batch
from spark_imbal.core.table_schema import TableSchema
from spark_imbal.core.targets import final_counts
from spark_imbal.core.train_only import TrainOnly
from spark_imbal.engine.blocks import RowStats
from spark_imbal.engine.holding import make_room
from spark_imbal.engine.keys import Keyed, assign_keys, take_cohorts
from spark_imbal.engine.made_rows import sample_and_mark, unite_with_made
from spark_imbal.engine.naming import PREFIX, pick_columns
from spark_imbal.engine.new_rows import ENDS
from spark_imbal.engine.queries import put_column, put_struct
from spark_imbal.engine.table import Table
from spark_imbal.kernels.blocks import Block, take
from spark_imbal.kernels.random.boundaries import find_lowest, places

SAMPLER = {
    **ROWS,
    "strataCols": Setting(
        None,
        "Each class's target is shared in proportion among the strata that these form, and neighbours stay within one.",
        NAMES,
    ),
}
TARGETS = {
    "ratio": Setting(1.0, "Smallest class / largest class after sampling.", number(0, 1, inclusive=False)),
    "counts": Setting(None, "{label: final count}, instead of ratio. Unlisted classes stay as they are.", COUNTS),
}
ADDS_ROWS = {
    "syntheticCol": Setting(None, "An output column that is true on added rows.", NAME),
    "originCol": Setting(None, "An output struct (parent, neighbor) of ids, null on original rows. Needs idCol.", NAME),
}


class Sampler(TrainOnly):
    """A stage that changes a table's rows. It counts and draws when called; the rows themselves stay lazy."""

    _grows: ClassVar[bool] = False

    def _resample(self, rows: Keyed, final_sizes: np.ndarray) -> DataFrame:
        """The new table. ``final_sizes`` is each cohort's target, for a sampler that has targets."""
        raise NotImplementedError

    def _check(self, table: Table, final_sizes: np.ndarray) -> None:
        """Refuse, before any sampling, what the counts show cannot work."""

    def _apply(self, dataset: DataFrame) -> DataFrame:
        return sample_and_mark(self._transform, dataset)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        table = self._table(dataset)
        final_sizes = table.sizes
        if "ratio" in self.settings:
            targets = final_counts(table.counts, self._grows, self.getRatio(), self.getCounts())
            if targets == table.counts:
                log.info("%s changes nothing: the counts %s already meet its target", type(self).__name__, targets)
                return self._unchanged(table)
            final_sizes = table.share_out(list(targets.values()))
            log.info("%s: %s becomes %s", type(self).__name__, table.counts, targets)
        self._check(table, final_sizes)
        roomy = make_room(dataset, final_sizes.sum() / table.rows)
        if roomy is not dataset:
            table = self._table(roomy)
        with assign_keys(table, self.getSeed(), "sample") as rows:
            return self._resample(rows, final_sizes)

    def _table(self, df: DataFrame) -> Table:
        """The input, checked against the settings and counted."""
        schema = TableSchema.for_stage(df, self)
        require_free(df, {name: self._get(name) for name in ADDS_ROWS})
        if self._get("originCol") and not schema.id:
            raise ImbalError("originCol holds the ids of each new row's parent and neighbour, so it needs idCol.")
        require_batch(df, type(self).__name__)
        return Table(df, schema, invalid=self.getHandleInvalid())

    def _unchanged(self, table: Table) -> DataFrame:
        """The real rows, with the optional outputs."""
        rows = table.originals()
        if name := self._get("syntheticCol"):
            rows = put_column(rows, name, False)
        if name := self._get("originCol"):
            rows = put_struct(rows, name, dict.fromkeys(ENDS, self.getIdCol()), is_null=True)
        return rows

    def _with_added(self, table: Table, added: DataFrame, ends: Sequence[str] = ENDS) -> DataFrame:
        """``added`` has the table's columns. With an id, ``ends`` name those of each row's parent and neighbour."""
        # The union names its columns after the original rows', so the added rows' take names that cannot clash.
        if self._get("syntheticCol"):
            added = put_column(added, f"{PREFIX}synthetic", True)
        if self._get("originCol"):
            added = put_struct(added, f"{PREFIX}origin", dict(zip(ENDS, ends)))
        return unite_with_made(self._unchanged(table), added.drop(*ENDS))


def with_lowest(rows: Keyed, stats: RowStats, final_sizes: np.ndarray) -> tuple[DataFrame, int]:
    """The table with each cohort cut to its rows of the lowest ``rank``, and how many rows that falls short by."""
    is_cut = final_sizes < rows.table.sizes
    cohorts = len(final_sizes)
    sizes = stats.blocks.total(lambda block: np.bincount(block["cohort"], minlength=cohorts))

    def order(block: Block) -> np.ndarray:
        return places(block["cohort"], block["key"], block["rank"])

    kept = find_lowest(stats.blocks, order, sizes, final_sizes)
    keys = stats.to_frame("key", select=lambda block: take(block, kept(block)))
    chosen = pick_columns(rows.frame.join(keys, "key", "semi"), rows.frame.columns)
    sample = rows.table.restore(take_cohorts(rows.frame, np.flatnonzero(~is_cut)).union(chosen))
    return sample, int(np.maximum(final_sizes - sizes, 0)[is_cut].sum())
