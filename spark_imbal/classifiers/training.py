"""A labelled table, ready to be read as blocks for a learner."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame

from spark_imbal.classifiers.features import encoder_inputs
from spark_imbal.core.costs import Cost
from spark_imbal.core.labels import Label
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import column
from spark_imbal.engine.frames import collect
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.naming import PREFIX
from spark_imbal.engine.table import Table
from spark_imbal.kernels import arrays
from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.features.encoding import Encoder
from spark_imbal.kernels.random.hashing import POSITIONS, uniform

PROFILE_SALT = -1
"""The salt of ``Keyed.sample``, so that a sample already holds the rows to profile."""


def below(salt: int, share: float) -> str:
    """SQL for a uniform share of the rows, as ``uniform(key, salt) < share`` takes them."""
    return f"shiftrightunsigned(xxhash64(key, {salt}L), 11) < {int(min(share, 1) * POSITIONS)}L"


def in_profile(rows: pa.Table, share: float) -> pa.Table:
    return rows.filter(uniform(rows["key"].to_numpy(), PROFILE_SALT) < share)


@dataclass
class Training:
    rows: Keyed
    encoder: Encoder
    positive: Label | None
    weight: str | None
    amounts: Sequence[str]
    """The columns of weights and costs."""

    carried: Mapping[str, Column] = field(default_factory=dict)
    """Further columns for ``frame``, made from the table's."""

    def __post_init__(self) -> None:
        inputs = encoder_inputs(self.rows.frame, self.encoder, self.table.inner(self.encoder.columns))
        self.inputs = [f"{PREFIX}input{index}" for index in range(len(inputs))]
        others = {name: column(name).cast("double") for name in self.table.inner(self.amounts)} | dict(self.carried)
        self.frame: DataFrame = self.rows.frame.select(*inputs, "cohort", "key", *others.values())
        self.frame = self.frame.toDF(*self.inputs, "cohort", "key", *others)
        self.profile_share = (
            min(LIMITS.profile_rows, LIMITS.sample_values / self.table.features.stored) / self.table.rows
        )
        self.profile_rows: pa.Table | None = None
        """The rows to profile, once some pass has brought them to the driver."""

    @property
    def table(self) -> Table:
        return self.rows.table

    def sample_rows(self) -> pa.Table:
        """Some rows of ``frame`` from every class, in a random order."""
        names = [name for name in self.frame.columns if name not in ("cohort", "key")]
        sample, weights = replace(self.rows, frame=self.frame).sample(names)
        self.profile_rows = in_profile(sample, min(self.profile_share, 1 / weights.max()))
        return sample

    def sample(self) -> Matrix:
        """The feature matrix of some rows of every class."""
        return self.encoder.matrix(self.sample_rows().select(self.inputs).columns)

    def profile_sample(self) -> pa.Table:
        """A uniform sample of the rows of ``frame``."""
        if self.profile_rows is None:
            self.profile_rows = collect(self.frame.where(below(PROFILE_SALT, self.profile_share)))
        return self.profile_rows.sort_by("key")

    def profile_inputs(self) -> list[pa.Array]:
        return list(map(arrays.whole, self.profile_sample().select(self.inputs).columns))

    def reader(self, grid: list[list[Cost]] | None = None) -> Callable[[pa.Table], Block]:
        """From rows of ``frame`` to a block of ``x``, ``label``, ``key`` and ``weight``, and ``costs`` with a grid."""
        names = self.table.names
        inner = [[names[cost] if isinstance(cost, str) else cost for cost in row] for row in grid] if grid else None
        return partial(_read, self.encoder, self.inputs, names[self.weight] if self.weight else None, inner)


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
