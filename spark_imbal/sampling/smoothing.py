"""The smoothed bootstrap of ``RandomOverSampler``."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import types as T
from scipy.special import ndtri

from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.draws import draw_rows, with_allocation
from spark_imbal.engine.exchange import partitions_for
from spark_imbal.engine.frames import Batches, join_batches, map_batches
from spark_imbal.engine.handing import HeldPart, hold_parents, run_tasks
from spark_imbal.engine.holding import VALUE_BYTES
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.naming import pick_columns
from spark_imbal.engine.new_rows import RowMaker, list_children
from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.neighbours.interpolation import with_numbers
from spark_imbal.kernels.neighbours.space import deviations_of
from spark_imbal.kernels.random.draws import allocate_draws
from spark_imbal.kernels.random.hashing import mix, uniform


def smooth_copies(rows: Keyed, added: np.ndarray, shrinkage: float) -> DataFrame:
    """``added[c]`` copies of rows of each cohort c, with normal noise on their numeric features."""
    table = rows.table
    maker = RowMaker(table)
    features = table.features
    class_of = table.class_of
    parents = hold_parents(rows, added)
    spreads = _choose_spreads(parents, shrinkage)

    def add_noise(parts: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
        for part in parts:
            keys = mix(part["key"].to_numpy(), part["copy"].to_numpy())
            # The inverse of the normal distribution turns a uniform number into a normal one.
            noise = ndtri(uniform(keys, np.arange(spreads.shape[1])[:, None]))
            # It has a row for each feature, so that each new column lies in one piece.
            noise *= spreads.T.take(class_of[part["cohort"].to_numpy()], axis=1)
            numbers = features.read(part)[0] + noise.T
            new = maker.without_id(with_numbers(features, part, numbers)).select(maker.names)
            for end in maker.ends:
                new = new.append_column(end, part[maker.id])
            yield from new.to_batches()

    if isinstance(parents.frame, HeldPart):
        return _copy_in_tasks(parents, added, add_noise, maker.schema_with_ends)
    copies = draw_rows(rows, added.tolist(), [True] * len(added))
    copy_number = "copy" if "copy" in copies.columns else "0L as copy"
    numbered = maker.portable(pick_columns(copies, table.columns, "cohort", "key", copy_number))
    noisy = map_batches(numbered, lambda batches: add_noise(join_batches(batches)), maker.schema_with_ends)
    return maker.restore(noisy)


def _copy_in_tasks(
    parents: Keyed, added: np.ndarray, change: Callable[[Iterable[pa.Table]], Batches], schema: T.StructType
) -> DataFrame:
    """What ``change`` makes of the copies that ``draw_rows`` would give, which never cross from the JVM."""
    table = parents.table
    allocations = allocate_draws(table.sizes.tolist(), added.tolist(), [True] * len(added), parents.salt)
    held = with_allocation(parents, allocations, "times")
    assert isinstance(held, HeldPart)
    drawn = held.values.filter(pc.field("times") > 0)
    row_bytes = drawn.nbytes / len(drawn)
    tasks = partitions_for(added.sum() * row_bytes / VALUE_BYTES / LIMITS.new_values_in_task + 1)

    def work(task: int) -> Batches:
        children = list_children(drawn["times"].to_numpy(), row_bytes, task, tasks)
        return change(drawn.take(places).append_column("copy", pa.array(numbers)) for places, numbers in children)

    return run_tasks(held, tasks, work, schema)


def _choose_spreads(rows: Keyed, shrinkage: float) -> np.ndarray:
    """The noise's standard deviation, by class and feature."""
    table = rows.table
    sample, weights = rows.sample(table.features.columns)
    numbers = table.features.read(sample)[0]
    width = numbers.shape[1]
    deviations = np.zeros((len(table.classes), width))
    for index, own in by_value(table.class_of[sample["cohort"].to_numpy()]):
        deviations[index] = deviations_of(numbers[own], weights[own])
    # Silverman's rule for the bandwidth of a normal kernel.
    bandwidth = (4 / ((width + 2) * table.rows)) ** (1 / (width + 4))
    return deviations * (shrinkage * bandwidth)
