"""Counting a table's cohorts, and numbering each row's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.collations import hashable
from spark_imbal.core.held import Held
from spark_imbal.core.label_columns import read_labels
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import column, sql_for_column, vector_parts
from spark_imbal.core.table_schema import TableSchema
from spark_imbal.engine.delivery import split_vectors
from spark_imbal.engine.frames import local_frame, sql_for_longs
from spark_imbal.engine.naming import PREFIX, pick_columns, rename_columns
from spark_imbal.engine.steady import Clock, explain_changes, sql_for_mark
from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.random.hashing import mix
from spark_imbal.kernels.random.row_hashes import hash_rows


@dataclass(frozen=True)
class CohortCount:
    """What the counting pass finds about one label within one stratum. The label is None for rows without one."""

    label: Any
    stratum_hash: int
    cohort_hash: int
    stratum: dict[str, Any]
    rows: int
    last_partition: int = 0
    marks: int = 0
    clocks: Sequence[int | None] = ()
    """For each ``Clock``, the number that all these rows have in it, if they have the same."""
    narrowest_vector: int | None = None
    widest_vector: int | None = None
    stored_values: int | None = None


@explain_changes()
def count_cohorts(df: DataFrame, schema: TableSchema, watched: list[str], clocks: list[Clock]) -> list[CohortCount]:
    """The counting pass. It stops one past the limit of cohorts."""
    if isinstance(df, Held):
        return _count_held(df, schema)
    keys = [schema.labels, *_hash_cohorts(df, schema), *map(column, schema.strata)]
    key_names = [f"{PREFIX}{place}" for place in range(len(keys))]
    values = {"partition": F.spark_partition_id(), "mark": F.expr(sql_for_mark(map(sql_for_column, watched)))}
    times = {f"clock{place}": F.expr(clock.sql_for_number()) for place, clock in enumerate(clocks)}
    shared_times = [f"if(min({name}) = max({name}) and count({name}) = count(1), min({name}), null)" for name in times]
    sums = ["count(1)", "max(partition)", "sum(mark)", f"array({', '.join(shared_times)})"]
    if schema.features and schema.features.vector:
        vector = schema.features.vector
        width, _, stored = vector_parts(column(vector), df.schema[vector].dataType)
        values |= {"width": width, "stored": F.array_size(stored)}
        sums += ["min(width)", "max(width)", "sum(stored)"]
    named = dict(zip(key_names, keys)) | values | times
    narrow = df.select(*(value.alias(name) for name, value in named.items()))
    counted = []
    for row in narrow.groupBy(key_names).agg(*map(F.expr, sums)).limit(LIMITS.cohorts + 1).collect():
        label, stratum, cohort, *stratum_values = row[: len(keys)]
        counted.append(CohortCount(label, stratum, cohort, dict(zip(schema.strata, stratum_values)), *row[len(keys) :]))
    return counted


def number_cohorts(df: DataFrame, schema: TableSchema, columns: list[str], hashes: list[int]) -> DataFrame:
    """The table under the names ``columns``, with each row's place in ``hashes`` as its cohort."""
    if isinstance(df, Held):
        _, cohort_hashes = _hash_held_cohorts(df, schema)
        return df.toDF(*columns).with_column("cohort", pc.index_in(cohort_hashes, pa.array(hashes)))
    name = f"{PREFIX}hash"
    _, cohort_hash = _hash_cohorts(df, schema)
    frame = rename_columns(df.select("*", cohort_hash.alias(name)), [*columns, name])
    if len(hashes) <= LIMITS.cohorts_in_lookup:
        numbers = f"map_from_arrays({sql_for_longs(hashes)}, {sql_for_longs(list(range(len(hashes))))})"
        return pick_columns(frame, columns, f"int(try_element_at({numbers}, {name})) as cohort")
    lookup = pa.table({name: hashes, "cohort": np.arange(len(hashes), dtype=np.int32)})
    numbered = F.broadcast(local_frame(frame.sparkSession, lookup, f"{name} long, cohort int"))
    return frame.join(numbered, name, "left").drop(name)


def _hash_cohorts(df: DataFrame, schema: TableSchema) -> tuple[Column, Column]:
    """The hashes of the stratum and the cohort. ``xxhash64`` skips nulls, so whether a value is null is hashed too."""
    parts = [F.lit(0)]
    for name in schema.strata:
        parts += [column(name).isNull(), hashable(df, name)]
    stratum_hash = F.xxhash64(*parts)
    return stratum_hash, F.xxhash64(stratum_hash, schema.labels)


def _hash_held_cohorts(held: Held, schema: TableSchema) -> tuple[np.ndarray, np.ndarray]:
    """The strata's hashes are Spark's, because they order the cohorts. A cohort's need only tell it from others."""
    parts = [np.zeros(held.count(), dtype=np.int32)]
    for name in schema.strata:
        parts += [held.read(name).is_null(), held.read(name)]
    stratum_hashes = hash_rows(parts, held.count())
    codes = read_labels(held, schema.label).dictionary_encode(null_encoding="encode").indices
    return stratum_hashes, mix(stratum_hashes, codes.to_numpy())


def _count_held(held: Held, schema: TableSchema) -> list[CohortCount]:
    """It has had one scan, so it needs no marks and no clocks."""
    labels = read_labels(held, schema.label)
    stratum_hashes, cohort_hashes = _hash_held_cohorts(held, schema)
    _, numbers = np.unique(cohort_hashes, return_inverse=True)
    vectors = None
    if schema.features and schema.features.vector:
        vectors = split_vectors(held.read(schema.features.vector))
    counted = []
    for _, rows in islice(by_value(numbers), LIMITS.cohorts + 1):
        first = int(rows[0])
        stratum = {name: held.values[name][first].as_py() for name in schema.strata}
        count = CohortCount(
            labels[first].as_py(), int(stratum_hashes[first]), int(cohort_hashes[first]), stratum, len(rows)
        )
        if vectors:
            widths, _, values = (part.take(rows) for part in vectors)
            count = replace(
                count,
                narrowest_vector=pc.min(widths).as_py(),
                widest_vector=pc.max(widths).as_py(),
                stored_values=len(values.flatten()),
            )
        counted.append(count)
    return counted
