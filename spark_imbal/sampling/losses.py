"""The warning that a sampler without targets has all but emptied a class."""

import warnings
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_imbal.core.limits import LIMITS
from spark_imbal.core.scarcity import FEW_ROWS
from spark_imbal.engine.blocks import RowStats, fold_chunks
from spark_imbal.engine.naming import pick_columns
from spark_imbal.engine.table import Table


def count_by_class(table: Table, stats: RowStats) -> np.ndarray:
    """How many entries ``stats`` has of each class."""
    class_of = table.class_of
    classes = len(table.classes)
    return stats.blocks.total(lambda block: np.bincount(class_of[block["cohort"]], minlength=classes))


def count_distinct_by_class(table: Table, rows: DataFrame) -> np.ndarray:
    """The rows of each class in a table of ``key`` and ``cohort``, which may name a row twice. It runs a job."""
    class_of = table.class_of
    classes = len(table.classes)

    def count(chunks: Iterator[pa.Table]) -> np.ndarray:
        parts = (np.bincount(class_of[chunk["cohort"].to_numpy()], minlength=classes) for chunk in chunks)
        return sum(parts, np.zeros(classes, dtype=np.int64))

    distinct = pick_columns(rows, ["key", "cohort"]).distinct()
    return fold_chunks(distinct, count, LIMITS.fewest_streams, state_bytes=1)


def find_lost_classes(sizes: np.ndarray, removed: np.ndarray, fewest: int = FEW_ROWS) -> np.ndarray:
    """The places of the classes that lose most of their rows, and are left with under ``fewest``."""
    return np.flatnonzero((sizes - removed < fewest) & (2 * removed > sizes))


def warn_of_lost_classes(table: Table, removed: np.ndarray, fewest: int = FEW_ROWS) -> None:
    """``removed`` is the number of rows that each class loses."""
    sizes = table.class_sizes
    for index in find_lost_classes(sizes, removed, fewest):
        left = sizes[index] - removed[index]
        warnings.warn(
            f"Sampling leaves {left or 'none'} of the {sizes[index]:,} rows of class {table.classes[index]!r}, so a"
            " model will not learn that class. Its rows lie among those of other classes. Use a sampler that has a"
            " ratio, such as RandomUnderSampler, or none.",
            stacklevel=2,
        )
