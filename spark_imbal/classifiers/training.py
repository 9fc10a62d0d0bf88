"""A labelled table, ready to be read as blocks for a learner."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame

from spark_imbal.classifiers.features import encoder_inputs
from spark_imbal.classifiers.weights import Weights
from spark_imbal.core.costs import Cost
from spark_imbal.core.labels import Label
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import column
from spark_imbal.engine.frames import collect
from spark_imbal.engine.keys import SAMPLE_SALT, Keyed
from spark_imbal.engine.naming import PREFIX
from spark_imbal.engine.table import Table
from spark_imbal.kernels import arrays
from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.features.encoding import Encoder
from spark_imbal.kernels.random.hashing import POSITIONS, uniform

WEIGHT = f"{PREFIX}weight"
PROFILE_SALT = SAMPLE_SALT
"""So that a sample already holds the rows to profile."""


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
    weights: Weights | None
    amounts: Sequence[str]
    """The columns of costs."""

    carried: Mapping[str, Column] = field(default_factory=dict)
    """Further columns for ``frame``, made from the table's."""

    def __post_init__(self) -> None:
        inputs = encoder_inputs(self.rows.frame, self.encoder, self.table.inner(self.encoder.columns), training=True)
        self.inputs = [f"{PREFIX}input{index}" for index in range(len(inputs))]
        others = {name: column(name).cast("double") for name in self.table.inner(self.amounts)} | dict(self.carried)
        others |= {WEIGHT: self.weights.relative} if self.weights else {}
        self.frame: DataFrame = self.rows.frame.select(*inputs, "cohort", "key", *others.values())
        self.frame = self.table.compact(self.frame.toDF(*self.inputs, "cohort", "key", *others))
        self.profile_share = (
            min(LIMITS.profile_rows, LIMITS.sample_values / self.table.features.stored) / self.table.rows
        )
        self.profile_rows: pa.Table | None = None
        """The rows to profile, once some pass has brought them to the driver."""
        self._has_units = False

    @property
    def table(self) -> Table:
        return self.rows.table

    @property
    def class_weights(self) -> np.ndarray:
        return self.weights.by_class if self.weights else self.table.sizes.astype(np.float64)

    def sample_rows(self) -> pa.Table:
        """Some rows of ``frame`` from every class, in a random order."""
        names = [name for name in self.frame.columns if name not in ("cohort", "key")]
        sample, weights = replace(self.rows, frame=self.frame).sample(names)
        self.profile_rows = in_profile(sample, min(self.profile_share, 1 / weights.max()))
        return sample

    def sample(self) -> Matrix:
        """The feature matrix of some rows of every class, from which the encoder also takes its units."""
        sample = self.sample_rows().select(self.inputs).columns
        self.choose_units(sample)
        return self.encoder.matrix(sample)

    def choose_units(self, sample: list[pa.Array] | None = None) -> bool:
        """Once, from this sample or the rows to profile. Returns whether the encoder has changed."""
        before = self.encoder
        if not self._has_units:
            self.encoder, self._has_units = before.in_units_of(sample or self.profile_inputs()), True
        return self.encoder is not before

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
        return partial(_read, self.encoder, self.inputs, inner)


def weights_of(rows: pa.Table) -> np.ndarray:
    return arrays.numbers(rows[WEIGHT]) if WEIGHT in rows.column_names else np.ones(len(rows))


def _read(encoder: Encoder, inputs: list[str], grid: list[list[Cost]] | None, rows: pa.Table) -> Block:
    label = rows["cohort"].to_numpy()
    block = {
        "x": encoder.matrix([rows[name] for name in inputs]),
        "label": label,
        "key": rows["key"].to_numpy(),
        "weight": weights_of(rows),
    }
    if grid:
        block["costs"] = np.array([[0.0 if isinstance(cost, str) else cost for cost in row] for row in grid])[label]
        for actual, row in enumerate(grid):
            for said, cost in enumerate(row):
                if isinstance(cost, str):
                    block["costs"][label == actual, said] = arrays.numbers(rows[cost])[label == actual]
    return block
