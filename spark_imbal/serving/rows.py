"""The rows that a Predictor is given, and the columns that its stages add, delivered to each stage's inputs."""

from collections.abc import Mapping, Sequence
from numbers import Number as AnyNumber
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from spark_imbal.core import values
from spark_imbal.core.errors import ImbalError, hint, listed
from spark_imbal.core.inputs import Amount, Category, Input, Number, Prediction, Score, Time, Vector, select_score
from spark_imbal.core.labels import Label, list_predictions
from spark_imbal.core.servable import Output
from spark_imbal.kernels import arrays

Records: TypeAlias = pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Column: TypeAlias = pd.Series | np.ndarray | list[Any]

_USUAL_YEARS = range(1700, 2250)
"""pandas converts times between zones only in the range of its nanoseconds."""


class Request:
    """Rows to score. ``written`` has the columns that stages have added, which hide any others of their names."""

    def __init__(self, rows: Records) -> None:
        self.table: pd.DataFrame | None = None
        self.records: Sequence[Mapping[str, Any]] = ()
        self.written: dict[str, tuple[Output, Any]] = {}
        if isinstance(rows, pd.DataFrame):
            self.table = rows
        elif isinstance(rows, Mapping):
            self.records = [rows]
        elif isinstance(rows, (list, tuple)) and all(isinstance(row, Mapping) for row in rows):
            self.records = rows
        else:
            message = f"Expected a pandas DataFrame, a dict or a list of dicts, but got {values.show(rows)}."
            if hasattr(rows, "sparkSession"):
                message += " For a Spark DataFrame, use the model's transform."
            raise ImbalError(message)

    def __len__(self) -> int:
        return len(self.records if self.table is None else self.table)

    def write(self, outputs: list[Output], results: list[Any]) -> None:
        """Keep a stage's outputs, from what its ``apply`` returned."""
        for output in outputs:
            result = results[output.result]
            if output.kind == "score":
                assert output.tag is not None
                result = result[:, output.tag.positive]
            self.written[output.column] = (output, result)

    def read(self, wanted: Input) -> Any:
        """What a stage's ``apply`` gets for this input."""
        match wanted:
            case Number():
                return self._read_numbers(wanted.column)
            case Amount():
                amounts = self._read_numbers(wanted.column)
                wanted.check(amounts)
                return amounts
            case Category():
                return self._read_words(wanted)
            case Time():
                return self._read_seconds(wanted)
            case Score():
                return self._read_score(wanted)
            case Prediction():
                return self._read_prediction(wanted)
            case Vector():
                return self._read_vectors(wanted.column, wanted.width)
        raise TypeError(f"{wanted!r} is no kind of input.")

    def get_result(self, name: str) -> Any:
        """A written column, as the stage's ``apply`` gave it."""
        _, result = self.written[name]
        return result

    def collect_answers(self) -> dict[str, Any]:
        """The written columns that a caller gets: the scores, and then the decisions. Features are left out."""
        scores = {}
        decisions = {}
        for name, (output, result) in self.written.items():
            if output.kind == "score":
                scores[name] = result
            elif output.kind == "decision":
                decisions[name] = self.get_column(name)
            elif output.kind == "probabilities" and output.tag is not None and output.tag.positive is None:
                for place, label in enumerate(output.tag.classes):
                    scores[f"{name}_{label}"] = result[:, place]
        return scores | decisions

    def make_table(self, columns: dict[str, Any]) -> pd.DataFrame:
        """An answer, with the index of the request."""
        index = None if self.table is None else self.table.index
        return pd.DataFrame(columns, index=index, copy=False)

    def get_column(self, name: str) -> Column:
        """A column as Python's values, whether it came with the request or a stage wrote it."""
        if name in self.written:
            output, result = self.written[name]
            if output.kind == "decision":
                assert output.tag is not None
                return _pick_labels(output.tag.classes, result)
            if output.kind == "category":
                return result.to_numpy(zero_copy_only=False)
            return result
        if self.table is None:
            return self._gather(name)
        if name not in self.table.columns:
            raise _make_absence_error(name, list(self.table.columns), "The table")
        column = self.table[name]
        if isinstance(column, pd.DataFrame):
            raise ImbalError(f"The table has several columns named {name!r}. Rename or drop all but one.")
        return column

    def _gather(self, name: str) -> list[Any]:
        try:
            return [row[name] for row in self.records]
        except KeyError:
            place = next(place for place, row in enumerate(self.records) if name not in row)
            holder = f"Row {place}" if len(self) > 1 else "The row"
            raise _make_absence_error(name, list(self.records[place]), holder) from None

    def _read_numbers(self, name: str) -> np.ndarray:
        if name in self.written and self.written[name][0].kind == "number":
            return np.asarray(self.written[name][1], dtype=np.float64)
        column = self.get_column(name)
        if isinstance(column, list) or column.dtype.kind not in "iuf":
            return np.array(values.read_each(values.read_number, column, name, "a number"), dtype=np.float64)
        if isinstance(column.dtype, np.dtype):
            return np.asarray(column, dtype=np.float64)
        return pd.Series(column).to_numpy(np.float64, na_value=np.nan)

    def _read_words(self, wanted: Category) -> pa.Array:
        column = self.get_column(wanted.column)
        if isinstance(column, list):
            return _read_mixed_words(wanted, column)
        if column.dtype != object:
            codes, distinct = pd.factorize(column)
            # An Index would widen a float to a double while it is iterated.
            distinct = np.asarray(distinct) if distinct.dtype.kind == "f" else distinct
            return _read_mixed_words(wanted, list(distinct)).take(pa.array(codes, mask=codes < 0))
        if pd.api.types.infer_dtype(column) != "string":
            return _read_mixed_words(wanted, list(column))
        try:
            words = pa.array(np.asarray(column), pa.string(), from_pandas=True)
        except (UnicodeError, pa.ArrowException):
            # Reading one value at a time names the one at fault.
            return _read_mixed_words(wanted, list(column))
        return wanted.read(words, "text")

    def _read_seconds(self, wanted: Time) -> np.ndarray:
        column = self.get_column(wanted.column)
        if not isinstance(column, pd.Series) or not isinstance(column.array, pd.arrays.DatetimeArray):
            return wanted.read(column)
        if column.min().year not in _USUAL_YEARS or column.max().year not in _USUAL_YEARS:
            return wanted.read(column.array)
        has_zone = column.dt.tz is not None
        if has_zone:
            column = column.dt.tz_convert(values.find_zone(wanted.zone or "UTC")).dt.tz_localize(None)
        seconds = (column.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
        if has_zone and wanted.zone is None:
            return seconds
        return np.floor(seconds)

    def _read_score(self, wanted: Score) -> np.ndarray:
        if wanted.slot is None:
            return np.zeros(len(self))
        scores = self._read_all_scores(wanted.column, wanted.width)
        if scores.ndim == 1 and wanted.width > 2:
            raise ImbalError(f"Column {wanted.column!r} must hold a probability for each of {wanted.width} classes.")
        score = select_score(scores.T, scores.ndim == 2, wanted.slot)
        if wanted.checks_range and (faults := np.count_nonzero((score < 0) | (score > 1))):
            raise wanted.make_range_error(f"{faults:,} rows")
        return score

    def _read_all_scores(self, name: str, width: int) -> np.ndarray:
        """A number for each row, or a matrix with ``width`` of them for each."""
        column = self.get_column(name)
        if name in self.written:
            return np.asarray(column)
        first = next((value for value in column if not values.is_missing(value)), None)
        if isinstance(first, (AnyNumber, str)) or (first is None and width == 2):
            return self._read_numbers(name)
        _, indices, stored = self._read_vectors(name, width)
        return arrays.matrix(arrays.vectors_of_parts(indices, stored), width, sparse=False)

    def _read_prediction(self, wanted: Prediction) -> np.ndarray:
        name = wanted.column
        if name in self.written and (tag := self.written[name][0].tag):
            places = _find_places(wanted, [*tag.classes, None])
            return places[_index_decisions(self.written[name][1])]
        if self.table is None:
            return _find_places(wanted, [row.get(name) for row in self.records])
        if name not in self.table.columns:
            return np.full(len(self), np.nan)
        return _find_places(wanted, self.get_column(name))

    def _read_vectors(self, name: str, width: int) -> list[pa.Array]:
        vectors = values.read_each(
            values.read_vector, self.get_column(name), name, "a vector, such as a list of numbers"
        )
        if odd := {each.size for each in vectors} - {width, None}:
            raise ImbalError(f"Column {name!r} must hold vectors of length {width}, but one has length {odd.pop()}.")
        return [
            pa.array([each.size for each in vectors], pa.int32()),
            pa.array([each.indices for each in vectors], pa.list_(pa.int32())),
            pa.array([each.values for each in vectors], pa.list_(pa.float64())),
        ]


def _read_mixed_words(wanted: Category, column: list[Any]) -> pa.Array:
    """Each value is read by its own type, so that the other rows of a request cannot change its meaning."""
    if all(map(wanted.is_final, column)):
        return pa.array(column, pa.string())
    texts = values.read_each(lambda value: values.read_word(value, wanted.zone), column, wanted.column, "a category")
    words = pa.array(texts, pa.string())
    types = [values.find_type(value) for value in column]
    if len(set(types)) == 1:
        return wanted.read(words, types[0])
    respelled = np.empty(len(column), dtype=object)
    for given in set(types):
        rows = np.flatnonzero(np.array(types) == given)
        respelled[rows] = wanted.read(words.take(rows), given).to_pylist()
    return pa.array(respelled, pa.string())


def _find_places(wanted: Prediction, predictions: Column) -> np.ndarray:
    places: dict[str | None, int] = {word: place for place, word in enumerate(wanted.words)}
    words = values.read_each(values.read_word, predictions, wanted.column, "a class")
    return np.array([places.get(word, np.nan) for word in words], dtype=np.float64)


def _index_decisions(decisions: np.ndarray) -> np.ndarray:
    """Decisions as indices into a list of the classes, with -1 for no decision."""
    return np.where(np.isnan(decisions), -1, decisions).astype(np.intp)


def _pick_labels(classes: list[Label], decisions: np.ndarray) -> np.ndarray:
    """The class of each decision, and None for no decision."""
    labels = list_predictions(classes)
    if np.isnan(decisions).any():
        return np.array([*labels, None], dtype=object)[_index_decisions(decisions)]
    dtype = object if isinstance(classes[0], str) else None
    return np.array(labels, dtype=dtype)[decisions.astype(np.intp)]


def _make_absence_error(name: str, present: list[Any], holder: str) -> ImbalError:
    return ImbalError(
        f"There is no column {name!r}, which the model needs.{hint(name, present)} {holder} has"
        f" {listed(present, 30) or 'none'}. Give None, or null in JSON, for a value that is unknown."
    )
