"""The smoothed bootstrap of ``RandomOverSampler``."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from scipy.special import ndtri

from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.draws import count_draws
from spark_imbal.engine.frames import Batches, cut_into_runs, join_batches, map_batches
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.naming import pick_columns
from spark_imbal.engine.new_rows import RowMaker, list_children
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
    run_size = LIMITS.copies_at_once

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

    # The copies are made in Python, so that a row crosses into it once for thousands of them.
    parents, most = count_draws(rows, added.tolist(), [True] * len(added))
    runs = cut_into_runs(parents, "times", most)
    sent = maker.portable(pick_columns(runs, [*table.columns, "cohort", "key", "times", "run"]))
    noisy = map_batches(sent, lambda batches: add_noise(_copy_rows(batches, run_size)), maker.schema_with_ends)
    return maker.restore(noisy)


def _copy_rows(runs: Batches, run_size: int) -> Iterator[pa.Table]:
    """The copies that these runs stand for, each with its number among its row's in ``copy``."""
    for chunk in join_batches(runs):
        firsts = chunk["run"].to_numpy()
        sizes = np.minimum(chunk["times"].to_numpy() - firsts, run_size)
        for places, numbers in list_children(sizes, chunk.nbytes / len(chunk)):
            yield chunk.take(places).append_column("copy", pa.array(firsts[places] + numbers))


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
