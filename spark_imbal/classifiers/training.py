"""A labelled table, ready to be read as blocks for a learner."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_imbal.classifiers.census import CountedRows
from spark_imbal.classifiers.features import encoder_inputs
from spark_imbal.classifiers.training_rows import (
    IS_MADE,
    WEIGHT,
    ClassSample,
    get_inputs,
    name_inputs,
    read_block,
    read_made,
)
from spark_imbal.core.costs import Cost
from spark_imbal.core.facts import Facts
from spark_imbal.core.held import Held
from spark_imbal.core.inputs import Amount
from spark_imbal.core.labels import Label
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.memo import Memo
from spark_imbal.core.schema import column
from spark_imbal.engine.delivery import deliver
from spark_imbal.engine.keys import SAMPLE_SALT, Keyed, collect_rows, take_share
from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.features.encoding import Encoder
from spark_imbal.kernels.random.hashing import uniform


class Training:
    """``frame`` has the columns that ``training_rows`` describes. The encoder and the sample are settled on the way."""

    def __init__(
        self,
        rows: Keyed,
        encoder: Encoder,
        counted: CountedRows,
        positive: Label | None = None,
        amounts: Sequence[str] = (),
        carried: Mapping[str, Any] | None = None,
        facts: Facts | None = None,
        memo: Memo | None = None,
    ) -> None:
        """``amounts`` names the columns of costs. ``carried`` are further columns, made from the table's."""
        self.rows = rows
        self.table = rows.table
        self.encoder = encoder
        self.census = counted.census
        self.positive = positive
        self.facts = facts or Facts()
        self.memo = memo or Memo()
        costs = self.table.inner(amounts)
        self._others = dict(zip(costs, deliver(rows.frame, [Amount(name) for name in costs]).columns))
        if counted.weight is not None:
            self._others[WEIGHT] = counted.weight
        if counted.is_made is not None:
            self._others[IS_MADE] = counted.is_made
        carried = carried or {}
        self.frame = self.memo.take(partial(self.make_frame, carried), "frame", rows, encoder, *costs, *carried)
        self.sample: ClassSample | None = None
        """Set by the first pass that brings one to the driver."""
        self._has_units = False

    def make_frame(self, carried: Mapping[str, Any], kept: Sequence[str] = ()) -> DataFrame:
        """The table's rows for Python, with these further columns, and these of the table's own."""
        keyed = self.rows.frame
        inputs = encoder_inputs(keyed, self.encoder, self.table.inner(self.encoder.columns), training=True)
        others = self._others | dict(carried)
        if isinstance(keyed, Held):
            named = dict(zip(name_inputs(self.encoder), inputs))
            return keyed.keep(["cohort", "key", *kept]).with_columns(named | others)
        others |= {name: column(name) for name in kept}
        frame = keyed.select(*inputs, "cohort", "key", *others.values())
        return self.table.compact(frame.toDF(*name_inputs(self.encoder), "cohort", "key", *others))

    def reader(self, grid: list[list[Cost]] | None = None) -> Callable[[pa.Table], Block]:
        """The function from rows of ``frame`` to a block. A grid of costs names the user's columns."""
        if grid is not None:
            grid = [list(map(self._name_inside, row)) for row in grid]
        return share_reading(self.frame, self.memo, read_block, self.encoder, grid)

    def _name_inside(self, cost: Cost) -> Cost:
        return self.table.names[cost] if isinstance(cost, str) else cost

    @property
    def least_sample_rates(self) -> np.ndarray:
        """The share of each class that a profile and the stand-ins need."""
        room = LIMITS.sample_values / (self.table.features.stored * len(self.table.classes))
        return np.clip(min(LIMITS.profile_rows, room) / self.census.real_rows, self._profile_share, 1)

    def take_sample(self, rates: np.ndarray | None = None) -> ClassSample:
        """The sample, which takes a pass unless there is one. By default it is as large as the driver holds."""
        if self.sample is None:
            if rates is None:
                rates = np.minimum(self.rows.sample_rates * self.census.rows / self.census.real_rows, 1)
            self.sample = self.memo.take(partial(self._draw_sample, rates), "sample", self.frame, *rates)
        return self.sample

    def _draw_sample(self, rates: np.ndarray) -> ClassSample:
        rows = take_share(self.frame, rates)
        if isinstance(rows, Held):
            rows = rows.where(~read_made(rows.values))
        elif self.census.has_made_rows:
            rows = rows.where(~column(IS_MADE))
        return ClassSample(collect_rows(rows), rates)

    def take_sample_matrix(self) -> Matrix:
        """The feature matrix of the sample, from which the encoder first takes its units."""
        self.choose_units()
        return self.encoder.matrix(get_inputs(self.take_sample().rows, self.encoder))

    def choose_units(self) -> bool:
        """Once, from the sample. Returns whether the encoder has changed."""
        if self._has_units:
            return False
        before = self.encoder
        self.encoder = before.in_units_of(get_inputs(self.take_sample().rows, before))
        self._has_units = True
        return self.encoder is not before

    def take_profile_rows(self) -> pa.Table:
        """A uniform sample of the real rows."""
        sample = self.take_sample(self.least_sample_rates)
        share = min(self._profile_share, sample.rates.min())
        return sample.rows.filter(uniform(sample.rows["key"].to_numpy(), SAMPLE_SALT) < share)

    @property
    def _profile_share(self) -> float:
        # The profiled slots of a sparse vector are made dense.
        width = max(self.table.features.stored, min(self.encoder.width, LIMITS.profiled_features))
        rows = min(LIMITS.profile_rows, LIMITS.sample_values / width)
        return float(min(rows / self.census.real_rows.sum(), 1))


def share_reading(frame: DataFrame, memo: Memo, read: Callable[..., Block], *how: Any) -> Callable[[pa.Table], Block]:
    """``read(*how, rows)``. All the rows of a held frame are encoded once, for every fit that reads them so."""
    if not isinstance(frame, Held):
        return partial(read, *how)

    def read_held(rows: pa.Table) -> Block:
        if rows["key"].equals(frame.values["key"]):
            return memo.call(read, *how, frame.values)
        return read(*how, rows)

    return read_held
