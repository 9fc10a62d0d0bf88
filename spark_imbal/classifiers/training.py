"""A labelled table, ready to be read as blocks for a learner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_imbal.classifiers.features import encoder_inputs
from spark_imbal.core.costs import Cost
from spark_imbal.core.labels import Label
from spark_imbal.core.schema import column
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.naming import PREFIX
from spark_imbal.engine.table import Table
from spark_imbal.kernels import arrays
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.features.encoding import Encoder


@dataclass
class Training:
    rows: Keyed
    encoder: Encoder
    positive: Label | None
    weight: str | None
    amounts: Sequence[str]
    """The columns of weights and costs."""

    def __post_init__(self) -> None:
        inputs = encoder_inputs(self.rows.frame, self.encoder, self.table.inner(self.encoder.columns))
        self._inputs = [f"{PREFIX}input{index}" for index in range(len(inputs))]
        amounts = [column(name).cast("double") for name in self.table.inner(self.amounts)]
        self.frame: DataFrame = self.rows.frame.select(*inputs, "cohort", "key", *amounts)
        self.frame = self.frame.toDF(*self._inputs, "cohort", "key", *self.table.inner(self.amounts))

    @property
    def table(self) -> Table:
        return self.rows.table

    def sample(self) -> Any:
        """The feature matrix of some rows of every class."""
        sample, _ = replace(self.rows, frame=self.frame).sample(self._inputs)
        return self.encoder.matrix([sample[name] for name in self._inputs])

    def reader(self, grid: list[list[Cost]] | None = None) -> Callable[[pa.Table], Block]:
        """From rows of ``frame`` to a block of ``x``, ``label``, ``key`` and ``weight``, and ``costs`` with a grid."""
        names = self.table.names
        inner = [[names[cost] if isinstance(cost, str) else cost for cost in row] for row in grid] if grid else None
        return partial(_read, self.encoder, self._inputs, names[self.weight] if self.weight else None, inner)


def _read(
    encoder: Encoder, inputs: list[str], weight: str | None, grid: list[list[Cost]] | None, rows: pa.Table
) -> Block:
    label = rows["cohort"].to_numpy()
    block = {
        "x": encoder.matrix([rows[name] for name in inputs]),
        "label": label,
        "key": rows["key"].to_numpy(),
        "weight": arrays.numbers(rows[weight]) if weight else np.ones(len(rows)),
    }
    if grid:
        block["costs"] = np.array([[0.0 if isinstance(cost, str) else cost for cost in row] for row in grid])[label]
        for actual, row in enumerate(grid):
            for said, cost in enumerate(row):
                if isinstance(cost, str):
                    block["costs"][label == actual, said] = arrays.numbers(rows[cost])[label == actual]
    return block
