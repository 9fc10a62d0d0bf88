"""What every sampler shares: reading the table, class targets, and the optional outputs."""

from typing import ClassVar

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.held import Held
from spark_imbal.core.schema import column, require_free
from spark_imbal.core.settings import COUNTS, NAME, NAMES, ROWS, Setting, number
from spark_imbal.core.streams import require_batch
from spark_imbal.core.table_schema import TableSchema
from spark_imbal.core.targets import final_counts
from spark_imbal.core.train_only import TrainOnly
from spark_imbal.engine.blocks import RowStats
from spark_imbal.engine.frames import is_among
from spark_imbal.engine.holding import to_frame
from spark_imbal.engine.keys import Keyed, assign_keys
from spark_imbal.engine.made_rows import sample_and_mark, unite_with_made
from spark_imbal.engine.naming import pick_columns
from spark_imbal.engine.table import Table
from spark_imbal.kernels.blocks import take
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

    @property
    def _takes_held(self) -> bool:
        """Whether it gives held rows for held rows. Any other sampler gives a DataFrame for them."""
        return self._samples_held() and not self._given(ADDS_ROWS)

    def _samples_held(self) -> bool:
        """Whether ``_resample`` works on held rows."""
        return False

    def _resample(self, rows: Keyed, final: np.ndarray) -> DataFrame:
        """The new table. ``final`` is each cohort's target, for a sampler that has targets."""
        raise NotImplementedError

    def _check(self, table: Table, final: np.ndarray) -> None:
        """Refuse, before any sampling, what the counts show cannot work."""

    def _apply(self, dataset: DataFrame) -> DataFrame:
        if isinstance(dataset, Held) and not self._takes_held:
            dataset = to_frame(dataset)
        return sample_and_mark(self._transform, dataset)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        table = self._table(dataset)
        final = table.sizes
        if "ratio" in self.settings:
            targets = final_counts(table.counts, self._grows, self.getRatio(), self.getCounts())
            if targets == table.counts:
                log.info("%s changes nothing: the counts %s already meet its target", type(self).__name__, targets)
                return self._unchanged(table)
            final = table.share_out(list(targets.values()))
            log.info("%s: %s becomes %s", type(self).__name__, table.counts, targets)
        self._check(table, final)
        with assign_keys(table, self.getSeed(), "sample") as rows:
            return self._resample(rows, final)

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
        key = self.getIdCol()
        return _append(table.originals(), self._outputs(key, key, added=False))

    def _with_added(self, table: Table, added: DataFrame) -> DataFrame:
        """``added`` has the table's columns and, with an id, the ids of each row's ``parent`` and ``neighbor``."""
        flagged = _append(added, self._outputs("parent", "neighbor", added=True)).drop("parent", "neighbor")
        return unite_with_made(self._unchanged(table), flagged)

    def _outputs(self, parent: str, neighbor: str, added: bool) -> list[Column]:
        """The values of syntheticCol and originCol. ``parent`` and ``neighbor`` name the columns of ids."""
        outputs = {}
        if name := self._get("syntheticCol"):
            outputs[name] = F.lit(added)
        if name := self._get("originCol"):
            ends = F.struct(column(parent).alias("parent"), column(neighbor).alias("neighbor"))
            outputs[name] = F.when(F.lit(added), ends).otherwise(None)
        # The union names its columns after the original rows', so the added rows' need no names that could clash.
        if added:
            return list(outputs.values())
        return [value.alias(name) for name, value in outputs.items()]


def _append(rows: DataFrame, outputs: list[Column]) -> DataFrame:
    if not outputs:
        return rows
    return rows.select("*", *outputs)


def with_lowest(rows: Keyed, stats: RowStats, final: np.ndarray) -> tuple[DataFrame, int]:
    """The table with each cohort cut to its rows of the lowest ``rank``, and how many rows that falls short by."""
    cut = np.flatnonzero(final < rows.table.sizes).tolist()
    cohorts = len(final)
    sizes = stats.blocks.total(lambda block: np.bincount(block["cohort"], minlength=cohorts))
    kept = find_lowest(stats.blocks, lambda block: places(block["cohort"], block["key"], block["rank"]), sizes, final)
    keys = stats.to_frame("key", select=lambda block: take(block, kept(block)))
    chosen = pick_columns(rows.frame.join(keys, "key", "semi"), rows.frame.columns)
    sample = rows.table.restore(rows.frame.where(~is_among("cohort", cut)).union(chosen))
    return sample, int(np.maximum(final - sizes, 0)[cut].sum())
