"""The sample of a table that the driver holds, and the space in which distances are measured."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

import numpy as np
import pyarrow as pa

from spark_imbal.engine.blocks import RowStats, as_blocks, held_stats
from spark_imbal.engine.frames import among
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.naming import picked
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.neighbours.cells import sketch
from spark_imbal.kernels.neighbours.space import Space

RowMeasure = Callable[[pa.Table], np.ndarray]
"""One value for each row, from its features, cohort and key."""


class Sample:
    """``table`` has features, cohorts and keys, in a random order. Each row stands for ``weights`` rows."""

    def __init__(self, rows: Keyed, standardise: bool) -> None:
        self._rows, features = rows, rows.table.features
        self.table, self.weights = rows.sample(features.columns)
        self.cohorts, self.keys = self.table["cohort"].to_numpy(), self.table["key"].to_numpy()
        self.classes = rows.table.class_of[self.cohorts]
        self.space = Space.fit(features, self.table, self.classes, self.weights, standardise)

    def outliner(self) -> Callable[[pa.Table], np.ndarray]:
        """From any rows to dense coordinates in that space."""
        space, class_of = self.space, self._rows.table.class_of
        smallest = int(self._rows.table.class_sizes.argmin())
        return lambda rows: sketch(space.points(rows, class_of[rows["cohort"].to_numpy()], smallest))

    def measured(self, cohorts: Iterable[int], **measures: RowMeasure) -> AbstractContextManager[RowStats]:
        """What was learned from the sample, applied to every row of these cohorts."""
        table, cohorts = self._rows.table, list(cohorts)

        def note(rows: pa.Table) -> Block:
            known = {name: rows[name].to_numpy() for name in ("cohort", "key")}
            return known | {name: measure(rows) for name, measure in measures.items()}

        narrow = picked(self._rows.frame.where(among("cohort", cohorts)), table.features.columns, "cohort", "key")
        return held_stats(as_blocks(narrow, note), int(table.sizes[cohorts].sum()), 0)
