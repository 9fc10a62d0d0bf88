"""The smoothed bootstrap of ``RandomOverSampler``."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from scipy.special import ndtri

from spark_imbal.engine.draws import draw_rows
from spark_imbal.engine.frames import join_batches, map_batches
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.naming import pick_columns
from spark_imbal.engine.new_rows import RowMaker
from spark_imbal.engine.queries import put_column
from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.neighbours.interpolation import with_numbers
from spark_imbal.kernels.neighbours.space import deviations_of
from spark_imbal.kernels.random.hashing import mix, uniform


def smooth_copies(rows: Keyed, added: np.ndarray, shrinkage: float) -> DataFrame:
    """``added[c]`` copies of rows of each cohort c, with normal noise on their numeric features."""
    table = rows.table
    maker = RowMaker(table)
    features = table.features
    class_of = table.class_of
    spreads = _choose_spreads(rows, shrinkage)

    def add_noise(parts: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
        for part in parts:
            keys = mix(part["key"].to_numpy(), part["copy"].to_numpy().astype(np.int64, copy=False))
            # The inverse of the normal distribution turns a uniform number into a normal one.
            noise = ndtri(uniform(keys, np.arange(spreads.shape[1])[:, None]))
            # It has a row for each feature, so that each new column lies in one piece.
            noise *= spreads.T.take(class_of[part["cohort"].to_numpy()], axis=1)
            numbers = features.read(part)[0] + noise.T
            new = maker.without_id(with_numbers(features, part, numbers)).select(maker.names)
            for end in maker.ends:
                new = new.append_column(end, part[maker.id])
            yield from new.to_batches()

    copies = draw_rows(rows, added.tolist(), [True] * len(added))
    if "copy" not in copies.columns:
        copies = put_column(copies, "copy", 0)
    numbered = maker.portable(pick_columns(copies, [*table.columns, "cohort", "key", "copy"]))
    noisy = map_batches(numbered, lambda batches: add_noise(join_batches(batches)), maker.schema_with_ends)
    return maker.restore(noisy)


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
