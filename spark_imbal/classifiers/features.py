"""From a table's feature columns to what an ``Encoder`` reads, the same way in training and in scoring."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.types import IntegralType

from spark_imbal.core.configured import Configured
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.fitted import list_inputs
from spark_imbal.core.history_columns import find_history, list_offered
from spark_imbal.core.inputs import Number
from spark_imbal.core.platform import read_session_zone
from spark_imbal.core.schema import TIMES, FeatureColumns, feature_columns, fields_of, require_columns
from spark_imbal.core.table_schema import read_named_features
from spark_imbal.engine.delivery import deliver, name_type
from spark_imbal.engine.table import Table
from spark_imbal.kernels.features.encoding import MAX_CATEGORIES, Encoder


def choose_features(df: DataFrame, stage: Configured) -> FeatureColumns:
    """The features that a classifier's settings name, and then the columns that the table's history offers."""
    require_columns(df, [stage.getLabelCol()], "labelCol")
    history = find_history(df)
    offered = list_offered(history)
    if not offered:
        return read_named_features(df, stage)
    names = stage.getInputCols()
    if names != []:
        named = read_named_features(df, stage)
        if named.vector:
            _require_history_in_vector(named, history)
            return named
        names = list(named.order)

    # An entity's number is a name, and not a quantity.
    entities = {tag.entity[0] for tag in history.values() if len(tag.entity) == 1}
    codes = [each.name for each in fields_of(df, names) if isinstance(each.dataType, IntegralType)]
    categories = [*(stage.getCategoricalCols() or []), *entities.intersection(codes)]
    inputs = list(dict.fromkeys(names + offered))
    return feature_columns(df, inputs, stage.getFeaturesCol(), categories, stage.getLabelCol(), stage.getIdCol())


def _require_history_in_vector(features: FeatureColumns, history: Collection[str]) -> None:
    """Refuse a vector that would leave the history unused. One whose slots have no names may hold it."""
    slots = {name for _, name in features.slot_names}
    if slots and slots.isdisjoint(history):
        raise ImbalError(
            f"The table has columns from History, but none is in the vector {features.vector!r}, and a classifier"
            " takes either one vector or plain columns.",
            fix="Name the plain columns in inputCols, add History's columns to the vector, or drop them.",
        )


def encoder_of_schema(table: Table, features: FeatureColumns) -> Encoder:
    """An encoder that knows each feature's kind, but not yet the words of plain columns."""
    names = list(features.order)
    zone = read_session_zone(table.source.sparkSession)
    if features.vector:
        shape = table.features
        vocabularies = {} if shape.sparse else _read_levels(features)
        return Encoder(names, shape.width, is_vector=True, sparse=shape.sparse, vocabularies=vocabularies, zone=zone)
    kinds = [field.dataType for field in fields_of(table.source, names)]
    categories = [index for index, name in enumerate(names) if name in features.categorical]
    return Encoder(
        names,
        len(names),
        vocabularies={index: [] for index in categories},
        times=[index for index, kind in enumerate(kinds) if isinstance(kind, TIMES) and index not in categories],
        types=[name_type(kind) for kind in kinds],
        zone=zone,
    )


def _read_levels(features: FeatureColumns) -> dict[int, list[str]]:
    """The names of each nominal slot's codes. Where the metadata has none, a code is its own name."""
    named = dict(features.slot_values)
    codes = [str(code) for code in range(MAX_CATEGORIES)]
    return {slot: list(named.get(slot) or codes)[:MAX_CATEGORIES] for slot in features.nominal_slots}


def encoder_inputs(df: DataFrame, encoder: Encoder, names: Sequence[str], training: bool = False) -> list[Any]:
    """``names`` are the columns of ``df`` that hold the encoder's features, with the types of training."""
    inputs = [replace(each, column=name) for each, name in zip(list_inputs(encoder), names)]
    for place, each in enumerate(inputs):
        if training and isinstance(each, Number):
            inputs[place] = Number(each.column)  # Its unit is not chosen yet, so it must not be rounded.
    return deliver(df, inputs).columns
