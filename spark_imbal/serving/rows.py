"""The rows that a Predictor is given, read a column at a time."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from datetime import timezone, tzinfo
from numbers import Number
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from spark_imbal.core.errors import ImbalError, hint, listed
from spark_imbal.kernels.arrays import matrix
from spark_imbal.kernels.features.derived import DerivedEncoder
from spark_imbal.kernels.features.encoding import Encoder
from spark_imbal.serving import values

Records: TypeAlias = pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Value = TypeVar("Value")


class Rows:
    def __init__(self, rows: Records) -> None:
        self.table = rows if isinstance(rows, pd.DataFrame) else None
        self.records: Sequence[Mapping[str, Any]] = ()
        if isinstance(rows, Mapping):
            self.records = [rows]
        elif isinstance(rows, (list, tuple)) and all(isinstance(row, Mapping) for row in rows):
            self.records = rows
        elif self.table is None:
            fix = " For a Spark DataFrame, use the model's transform." * hasattr(rows, "sparkSession")
            raise ImbalError(
                f"Expected a pandas DataFrame, a dict or a list of dicts, but got {reprlib.repr(rows)}.{fix}"
            )

    def __len__(self) -> int:
        return len(self.records if self.table is None else self.table)

    def inputs(self, encoder: Encoder) -> list[pa.Array]:
        """What the encoder reads."""
        if encoder.is_vector:
            return self._vector_parts(encoder.columns[0], encoder.width)
        zone = encoder.zone if isinstance(encoder, DerivedEncoder) else None
        return [
            self.words(name, timezone.utc)
            if index in encoder.vocabularies
            else pa.array(self._seconds(name, zone) if index in encoder.times else self.numbers(name))
            for index, name in enumerate(encoder.columns)
        ]

    def numbers(self, name: str) -> np.ndarray:
        column = self._column(name)
        if isinstance(column, pd.Series) and column.dtype.kind in "iuf":
            plain = isinstance(column.dtype, np.dtype)
            return column.to_numpy(np.float64) if plain else column.to_numpy(np.float64, na_value=np.nan)
        return np.array(_each(values.number, column, name, "a number"), dtype=np.float64)

    def words(self, name: str, zone: tzinfo | None) -> pa.Array:
        def read(some: Any) -> pa.Array:
            return pa.array(_each(lambda value: values.word(value, zone), some, name, "a category"), pa.string())

        column = self._column(name)
        if not isinstance(column, pd.Series):
            return read(column)
        if column.dtype == object:
            if pd.api.types.infer_dtype(column) == "string":
                return pa.array(column.to_numpy(), pa.string(), from_pandas=True)
            return read(column)
        codes, distinct = column.factorize()
        return read(distinct).take(pa.array(codes, mask=codes < 0))

    def scores(self, name: str, width: int) -> np.ndarray:
        """Another classifier's output: a number for each row, or a row of ``width`` numbers."""
        first = next((value for value in self._column(name) if not values.is_missing(value)), 0)
        if isinstance(first, (Number, str)):
            return self.numbers(name)
        return matrix(self._vector_parts(name, width)[2], width, sparse=False)

    def _seconds(self, name: str, zone: str | None) -> np.ndarray:
        column = self._column(name)
        if isinstance(column, pd.Series) and isinstance(column.array, pd.arrays.DatetimeArray):
            clock = (
                column.dt.tz_convert(values.zone_named(zone)).dt.tz_localize(None) if column.dt.tz and zone else column
            )
            seconds = (clock.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
            return np.trunc(seconds) if not column.dt.tz else np.floor(seconds) if zone else seconds
        wanted = "a date, a time, or ISO text such as '2024-03-01T12:30:00Z'"
        return np.array(_each(lambda value: values.seconds(value, zone), column, name, wanted), dtype=np.float64)

    def _vector_parts(self, name: str, width: int) -> list[pa.Array]:
        vectors = _each(values.vector, self._column(name), name, "a vector, such as a list of numbers")
        if odd := {each.size for each in vectors} - {width, None}:
            raise ImbalError(f"Column {name!r} must hold vectors of length {width}, but one has length {odd.pop()}.")
        kinds = pa.int32(), pa.list_(pa.int32()), pa.list_(pa.float64())
        return [pa.array([each[part] for each in vectors], kind) for part, kind in enumerate(kinds)]

    def _column(self, name: str) -> pd.Series | list[Any]:
        if self.table is None:
            try:
                return [row[name] for row in self.records]
            except KeyError:
                place, row = next((place, row) for place, row in enumerate(self.records) if name not in row)
                raise _absent(name, list(row), f"Row {place}" if len(self) > 1 else "The row") from None
        if name not in self.table.columns:
            raise _absent(name, list(self.table.columns), "The table")
        if isinstance(column := self.table[name], pd.DataFrame):
            raise ImbalError(f"The table has several columns named {name!r}. Rename or drop all but one.")
        return column


def _absent(name: str, present: list[Any], holder: str) -> ImbalError:
    return ImbalError(
        f"There is no column {name!r}, which the model needs.{hint(name, present)} {holder} has"
        f" {listed(present, 30) or 'none'}. Give None for a value that is unknown."
    )


def _each(read: Callable[[Any], Value], column: Any, name: str, wanted: str) -> list[Value]:
    try:
        return list(map(read, column))
    except values.Unreadable as error:
        (value,) = error.args
        raise ImbalError(
            f"Column {name!r} must be {wanted}, but holds the {type(value).__name__} {reprlib.repr(value)}. Convert it."
        ) from None
