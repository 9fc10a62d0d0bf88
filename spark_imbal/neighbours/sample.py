"""The sample of a table that the driver holds, and the space in which distances are measured."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import pyarrow as pa

from spark_imbal.engine.blocks import RowStats, as_blocks, hold_stats
from spark_imbal.engine.keys import Keyed, take_cohorts
from spark_imbal.engine.naming import PREFIX, pick_columns
from spark_imbal.engine.queries import VALUE_BYTES, list_sizes, put_column
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.neighbours.cells import fair_order, sketch
from spark_imbal.kernels.neighbours.space import Space

RowMeasure = Callable[[pa.Table], np.ndarray]
"""One value for each row, from its features, cohort and key."""

_BYTES = f"{PREFIX}bytes"


class DriverSample:
    """``table`` has features, cohorts and keys, in a random order. Each row stands for ``weights`` rows."""

    def __init__(self, rows: Keyed, standardise: bool, cargo: Sequence[str] = ()) -> None:
        """``cargo_bytes`` is the mean size, in each class, of the columns that ``cargo`` names."""
        self._rows = rows
        features = rows.table.features
        self.rates = rows.sample_rates
        cargo_bytes = sum(list_sizes(rows.frame, cargo), VALUE_BYTES * len(cargo))
        measured = replace(rows, frame=put_column(rows.frame, _BYTES, cargo_bytes))
        sampled, self.weights = measured.sample([*features.columns, _BYTES])
        self.table = sampled.drop_columns(_BYTES)
        self.cohorts = self.table["cohort"].to_numpy()
        self.keys = self.table["key"].to_numpy()
        self.classes = rows.table.class_of[self.cohorts]
        self.space = Space.fit(features, self.table, self.classes, self.weights, standardise)
        self.cargo_bytes = np.bincount(self.classes, sampled[_BYTES].to_numpy()) / np.bincount(self.classes)

    def of(self, cohorts: Sequence[int]) -> tuple[pa.Table, np.ndarray]:
        """These cohorts' rows, in the order of keys, and an order in which any first rows are a fair sample of them."""
        rows = np.flatnonzero(np.isin(self.cohorts, cohorts))
        return self.table.take(rows), fair_order(self.keys[rows], self.weights[rows])

    def holds_all(self, cohorts: Sequence[int]) -> bool:
        """Whether every row of these cohorts is in the sample."""
        return bool((self.rates[list(cohorts)] == 1).all())

    def outliner(self) -> Callable[[pa.Table], np.ndarray]:
        """A function from any rows to dense coordinates in the sample's space."""
        space = self.space
        class_of = self._rows.table.class_of
        smallest = int(self._rows.table.class_sizes.argmin())
        return lambda rows: sketch(space.points(rows, class_of[rows["cohort"].to_numpy()], smallest))

    def measure(self, cohorts: Iterable[int], **measures: RowMeasure) -> AbstractContextManager[RowStats]:
        """Apply what was learned from the sample to every row of these cohorts."""
        table = self._rows.table
        cohorts = list(cohorts)

        def note(rows: pa.Table) -> Block:
            known = {name: rows[name].to_numpy() for name in ("cohort", "key")}
            return known | {name: measure(rows) for name, measure in measures.items()}

        narrow = pick_columns(take_cohorts(self._rows.frame, cohorts), [*table.features.columns, "cohort", "key"])
        return hold_stats(as_blocks(narrow, note), int(table.sizes[cohorts].sum()), 0)
