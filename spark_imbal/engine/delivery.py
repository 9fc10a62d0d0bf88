"""A table's columns, delivered to the inputs of a fitted stage, such as a classifier or a threshold.

The table is a DataFrame, or a ``Held`` one, whose rows are in the driver's memory. ``serving/rows.py`` does the same
for a request.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.held import Held
from spark_imbal.core.inputs import Amount, Category, Input, Number, Prediction, Score, Time, Vector, select_score
from spark_imbal.core.label_columns import class_index
from spark_imbal.core.schema import TEXT, TIMES, column, is_plain_type, is_vector_type, require_columns, vector_parts
from spark_imbal.kernels import arrays

_SECONDS_IN_A_DAY = 86_400
_LEAST_LONG = -(2**63)
_GREATEST_LONG = 2**63 - 1
_EPOCH_WITHOUT_ZONE = "timestamp_ntz'1970-01-01'"


@dataclass(frozen=True)
class Reader:
    """From a batch of a delivery's columns, in a Python worker, to the values that a stage's ``apply`` takes."""

    steps: list[Callable[..., Any]]
    """One for each input."""
    widths: list[int]
    """How many of the columns each step takes."""

    def __call__(self, batch: Sequence[pa.Array]) -> list[Any]:
        remaining = iter(batch)
        return [step(*[next(remaining) for _ in range(width)]) for step, width in zip(self.steps, self.widths)]


@dataclass(frozen=True)
class Delivery:
    """The columns to send to Python, and what reads them there. Only ``read`` can be pickled."""

    columns: list[Any]
    """Columns of a DataFrame, or Arrow arrays of a held table."""
    read: Reader


def deliver(df: DataFrame, inputs: Sequence[Input], role: str = "the model's features") -> Delivery:
    """Check the table's columns against a stage's inputs. ``role`` says what they are for, if one is absent."""
    require_columns(df, [each.column for each in inputs if not isinstance(each, Prediction)], role)
    fields = {field.name: field for field in df.schema}
    columns: list[Any] = []
    steps = []
    widths = []
    for wanted in inputs:
        # A prediction that is absent is read as a column of nulls.
        field = fields.get(wanted.column, T.StructField(wanted.column, T.NullType()))
        steps.append(_choose_step(wanted, field))
        sent = _select_held(df, wanted, field) if isinstance(df, Held) else _select(wanted, field)
        columns += sent
        widths.append(len(sent))
    return Delivery(columns, Reader(steps, widths))


def read_inputs(held: Held, inputs: Sequence[Input], role: str = "the model's features") -> list[Any]:
    """The values that ``apply`` takes, of held rows."""
    delivery = deliver(held, inputs, role)
    return delivery.read(delivery.columns)


def _choose_step(wanted: Input, field: T.StructField) -> Callable[..., Any]:
    """What reads an input's columns in Python. A column of another kind than in training is refused."""
    kind = field.dataType
    match wanted:
        case Number() | Amount():
            _require(field, isinstance(kind, T.NumericType), "a number")
        case Category():
            _require(field, is_plain_type(kind), "a category")
            return partial(_read_words, wanted, name_type(kind))
        case Time() if isinstance(kind, TEXT):
            return partial(_read_iso_times, wanted)
        case Time():
            _require(field, isinstance(kind, TIMES), "a date or time")
        case Vector():
            _require(field, is_vector_type(kind), "a vector")
            return _read_vectors
    return arrays.numbers


def _select(wanted: Input, field: T.StructField) -> list[Column]:
    kind = field.dataType
    match wanted:
        case Number(single=True):  # Single precision.
            return [column(field.name).cast("float")]
        case Number() | Amount():
            return [column(field.name).cast("double")]
        case Category():
            return [to_words(field, wanted.zone)]
        case Time() if isinstance(kind, TEXT):
            return [column(field.name)]
        case Time():
            return [to_seconds(field, wanted.zone)]
        case Vector():
            return list(vector_parts(column(field.name), kind))
        case Score():
            return [_select_score(wanted, field)]
        case Prediction() if is_plain_type(kind):
            return [class_index(to_words(field, None), wanted.words).cast("double")]
        case Prediction():
            return [F.lit(None).cast("double")]
    raise TypeError(f"{wanted!r} is no kind of input.")


def _select_held(held: Held, wanted: Input, field: T.StructField) -> list[pa.Array]:
    """The values of ``_select``. Arrow does only what it does just as Spark does, and the rest is left to Spark."""
    name = field.name
    kind = field.dataType
    # It tells this expression from the others whose results the held table remembers.
    cache_key: Any = wanted
    match wanted:
        case Number(single=True) if not isinstance(kind, T.DecimalType):
            return [held.read(name).cast(pa.float32(), safe=False)]
        case Number(single=False) | Amount():
            return [pa.array(held.read_numbers(name))]
        case Time() if isinstance(kind, TEXT):
            return [held.read(name).cast(pa.string())]
        case Category() if isinstance(kind, (*TEXT, T.BooleanType, T.IntegralType)):
            return [held.read(name).cast(pa.string())]
        case Vector():
            return split_vectors(held.read(name))
        case Score(slot=None):
            return [pa.array(np.zeros(held.count()))]
        case Score(slot=int(slot)) if is_vector_type(kind):
            return [pa.array(arrays.matrix(held.read(name), wanted.width, sparse=False)[:, slot])]
        case Score(slot=int(slot)) if isinstance(kind, T.NumericType):
            return [pa.array(select_score(held.read_numbers(name), False, slot))]
        case Prediction() if not is_plain_type(kind):
            return [pa.nulls(held.count(), pa.float64())]
        case Prediction():
            cache_key = ("places", *wanted.words)
        case Category():
            cache_key = ("words", wanted.zone)
        case Time():
            cache_key = ("seconds", wanted.zone)
    return [held.compute(name, cache_key, lambda _: _select(wanted, field)[0])]


def split_vectors(vectors: pa.Array) -> list[pa.Array]:
    """The sizes, the indices (null for a dense vector) and the values of held vectors or arrays."""
    if not pa.types.is_struct(vectors.type):
        values = vectors.cast(pa.list_(pa.float64()), safe=False)
        return [pc.list_value_length(values), pa.nulls(len(values), pa.list_(pa.int32())), values]
    _, sizes, indices, values = vectors.flatten()
    is_sparse = arrays.is_sparse(vectors)
    only_sparse = pa.array(np.arange(len(vectors)), mask=~is_sparse)  # Taking a null place gives a null.
    return [pc.if_else(is_sparse, sizes, pc.list_value_length(values)), indices.take(only_sparse), values]


def _require(field: T.StructField, fits: bool, wanted: str) -> None:
    """A column of nothing but nulls fits any input."""
    if not fits and not isinstance(field.dataType, T.NullType):
        raise ImbalError(
            f"Feature {field.name!r} was {wanted} in training, but is {field.dataType.simpleString()}. Cast it."
        )


def name_type(kind: T.DataType) -> str:
    """The name that ``values.find_type`` gives to the values of a column of this type."""
    if isinstance(kind, T.BooleanType):
        return "boolean"
    if isinstance(kind, (T.IntegralType, T.DecimalType)):
        return "whole"
    if isinstance(kind, T.FloatType):
        return "float"
    if isinstance(kind, T.DoubleType):
        return "double"
    if isinstance(kind, T.DateType):
        return "date"
    if isinstance(kind, TIMES):
        return "time"
    return "text"


def to_words(field: T.StructField, zone: str | None) -> Column:
    """A column as the text that ``values.read_word`` gives. A code is one word whether it is stored as 7 or as 7.0."""
    value = column(field.name)
    if isinstance(field.dataType, T.FractionalType):
        whole = F.when(value.between(_LEAST_LONG, _GREATEST_LONG), value.cast("long"))
        number = F.nanvl(value.cast("double"), F.lit(None).cast("double"))
        return F.when(whole == value, whole.cast("string")).otherwise(number.cast("string"))
    if isinstance(field.dataType, T.TimestampType) and zone is not None:
        # A cast would tell the time in the zone of this session, which need not be that of training.
        since_epoch = F.expr("interval 1 microsecond") * F.unix_micros(F.from_utc_timestamp(value, zone))
        return (F.expr(_EPOCH_WITHOUT_ZONE) + since_epoch).cast("string")
    return value.cast("string")


def to_seconds(field: T.StructField, zone: str | None) -> Column:
    """A column of dates or times as the doubles that ``values.read_seconds`` gives."""
    value = column(field.name)
    if isinstance(field.dataType, T.DateType):
        return F.unix_date(value).cast("double") * _SECONDS_IN_A_DAY
    if isinstance(field.dataType, T.TimestampNTZType):
        # Not by way of the session's zone, which would move the times of an hour that its clocks skip.
        since_epoch = (value - F.expr(_EPOCH_WITHOUT_ZONE)).cast("decimal(20, 6)")
        return F.floor(since_epoch).cast("double")
    if isinstance(field.dataType, T.TimestampType) and zone is not None:
        return F.floor(F.from_utc_timestamp(value, zone).cast("double")).cast("double")
    return value.cast("double")


def to_scores(field: T.StructField) -> Column:
    """A column of scores as a double, or as an array of doubles if it holds vectors."""
    value = column(field.name)
    kind = field.dataType
    if isinstance(kind, T.NumericType):
        return value.cast("double")
    if not is_vector_type(kind):
        raise ImbalError(
            f"Column {field.name!r} for scoreCol must be a number or a Vector, but is {kind.simpleString()}."
        )
    if isinstance(kind, T.ArrayType):
        return value.cast("array<double>")
    from pyspark.ml.functions import vector_to_array  # Workers import this file, and pyspark.ml would slow their start.

    return F.when(value.isNotNull(), vector_to_array(value))


def _select_score(wanted: Score, field: T.StructField) -> Column:
    scores = to_scores(field)  # It comes first, because it also checks the column's type.
    if wanted.slot is None:  # The model does not know the class.
        return F.lit(0.0)
    return select_score(scores, is_vector_type(field.dataType), wanted.slot)


def _read_words(wanted: Category, type_name: str, words: pa.Array) -> pa.Array:
    # A batch of nothing but nulls arrives without a type.
    return wanted.read(arrays.whole(words).cast(pa.string()), type_name)


def _read_iso_times(wanted: Time, texts: pa.Array) -> np.ndarray:
    """JSON has no times, so Spark reads them from it as text."""
    encoded = arrays.whole(texts).cast(pa.string()).dictionary_encode(null_encoding="encode")
    return wanted.read(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()]


def _read_vectors(*parts: pa.Array) -> list[pa.Array]:
    return list(parts)
