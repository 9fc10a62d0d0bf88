"""The categories that a model may name: only those that a handful of real rows share."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from spark_imbal.classifiers.features import encoder_inputs
from spark_imbal.core.fitted import FittedClassifier
from spark_imbal.core.held import Held
from spark_imbal.core.schema import FeatureColumns, column
from spark_imbal.engine.table import Table
from spark_imbal.kernels.features.encoding import MAX_CATEGORIES, Encoder
from spark_imbal.kernels.privacy import HANDFUL

_MOST_SPELLINGS = 2 * MAX_CATEGORIES
"""Twice as many as are kept, because several spellings may turn out to be one word."""


def learn_vocabularies(encoder: Encoder, table: Table, is_made: Any) -> Encoder:
    """The encoder with the commonest words of each plain column, commonest first. It takes one pass."""
    if encoder.is_vector or not encoder.vocabularies:
        return encoder
    rows = table.labelled
    if is_made is not None:
        rows = rows.where(~is_made)
    inputs = encoder_inputs(rows, encoder, table.inner(encoder.columns), training=True)
    columns = [inputs[index] for index in encoder.vocabularies]
    spellings = list(map(_count_held_words, columns)) if isinstance(rows, Held) else _count_words(rows, columns)
    vocabularies = {index: encoder.rank_words(counts) for index, counts in zip(encoder.vocabularies, spellings)}
    return replace(encoder, vocabularies=vocabularies)


def _count_words(rows: DataFrame, columns: list[Column]) -> list[dict[str, int]]:
    words = rows.select(F.posexplode(F.array(*columns)).alias("at", "word"))
    shared = words.dropna().groupBy("at", "word").count().where(F.col("count") >= HANDFUL)
    rank = F.row_number().over(Window.partitionBy("at").orderBy(F.desc("count"), "word"))
    common = shared.withColumn("rank", rank).where(F.col("rank") <= _MOST_SPELLINGS).collect()
    spellings: list[dict[str, int]] = [{} for _ in columns]
    for row in common:
        spellings[row["at"]][row["word"]] = row["count"]
    return spellings


def _count_held_words(words: pa.Array) -> dict[str, int]:
    tallies = pa.table(pc.value_counts(words.drop_null()).flatten(), names=["word", "count"])
    shared = tallies.filter(tallies["count"].to_numpy() >= HANDFUL)
    common = shared.sort_by([("count", "descending"), ("word", "ascending")]).slice(0, _MOST_SPELLINGS)
    return {row["word"]: row["count"] for row in common.to_pylist()}


def find_many_valued(df: DataFrame, names: list[str]) -> list[str]:
    """The columns with more values than a vocabulary takes. One in which nothing repeats is an id, and is left out."""
    if not names:
        return []
    if isinstance(df, Held):
        counts = {name: pc.value_counts(df.read(name).drop_null()).field("counts").to_numpy() for name in names}
        return [name for name in names if len(counts[name]) > MAX_CATEGORIES and counts[name].max() > 1]
    words = F.array(*[column(name).cast("string") for name in names])
    values = df.select(F.posexplode(words)).where("col is not null").groupBy("pos", "col").count()
    columns = values.groupBy("pos").agg(F.count("*").alias("values"), F.max("count").alias("commonest"))
    found = columns.where((F.col("values") > MAX_CATEGORIES) & (F.col("commonest") > 1))
    return [names[place] for place in sorted(row["pos"] for row in found.collect())]


def name_slots(state: FittedClassifier, features: FeatureColumns, sample: list[pa.Array]) -> FittedClassifier:
    """The state with the names that a vector's metadata gives, but for those that few rows of the sample have.

    ``StringIndexer`` lists a column's values there, and ``OneHotEncoder`` names a slot after each.
    """
    encoder = state.encoder
    if not encoder.is_vector:
        return state
    names = dict(features.slot_names)
    if not encoder.vocabularies and not features.binary_slots:
        return replace(state, slotNames=names)
    rows = encoder.read_doubles(sample)
    rows_set = np.asarray((rows != 0).sum(axis=0)).ravel()
    for slot in features.binary_slots:
        if rows_set[slot] < HANDFUL:
            names.pop(slot, None)
    vocabularies = {}
    for slot, words in encoder.vocabularies.items():
        counts = (rows[:, slot, None] == np.arange(len(words))).sum(axis=0)
        vocabularies[slot] = list(words)
        for code in np.flatnonzero(counts < HANDFUL):
            vocabularies[slot][code] = str(code)
    return replace(state, slotNames=names, encoder=replace(encoder, vocabularies=vocabularies))
