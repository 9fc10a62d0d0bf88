"""Which class is which in the output of a Spark ML classifier, which knows only the numbers from ``StringIndexer``."""

import json
from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame, Row
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.labels import Label, same_label
from spark_imbal.core.schema import TEXT, column

_UNSEEN = "__unknown"
"""The last value of an indexer that keeps invalid rows. It takes a place in the Vector, but is no class."""


class IndexedLabels:
    """The columns that may be the label as an indexer numbered it. Counting the rows shows which one is."""

    def __init__(self, df: DataFrame, label: str, outputs: Sequence[str]) -> None:
        """``outputs`` are the columns that may hold a score for each number, or the predicted number."""
        schema = df.schema
        described = [schema[name].metadata.get("ml_attr", {}) for name in outputs]
        widths = {each[key] for each in described for key in ("num_attrs", "num_vals") if key in each}
        self._label, self._is_sparks = label, bool(widths)
        self._is_text = isinstance(schema[label].dataType, TEXT)
        self._values = {
            field.name: values
            for field in (schema if outputs and not _values_of(schema[label]) else [])
            if (values := _values_of(field))
            and (not widths or len(values) in widths)
            and (self._is_text or all(_number(value) is not None for value in values if value != _UNSEEN))
        }
        self._inner = {name: f"index{place}" for place, name in enumerate(self._values)}
        self.columns = {inner: column(name).cast("double") for name, inner in self._inner.items()}
        self.sums = [f"{end}({inner}) as {inner}_{end}" for inner in self.columns for end in ("min", "max")]

    def order(self, cells: list[Row], counts: Mapping[Label, int], said: set[Label]) -> tuple[list[Label] | None, int]:
        """The labels in the order of their numbers, if the table tells, and how many more places a Vector has."""
        copies = {name: values for name, values in self._values.items() if self._is_copy(name, cells)}
        if not copies:
            # Sorted order is safe only where an indexer, which puts the commonest label first, would give it too.
            if self._is_sparks and self._is_text and list(counts) != sorted(counts, key=lambda each: -counts[each]):
                raise ImbalError(
                    f"The model's output numbers the classes, and nothing in the table says which number is which of"
                    f" {listed(counts)} in {self._label!r}. Keep StringIndexer's output column in the table, or set"
                    " labelCol to the column that the model was trained on."
                )
            return None, 0
        name, values = next(iter(copies.items()))
        if any(other != values for other in copies.values()):
            raise ImbalError(
                f"The columns {listed(copies)} number the labels of {self._label!r} in different ways. Set labelCol to"
                " the one that the model was trained on."
            )
        known = [value for value in values if value != _UNSEEN]
        places = list(range(len(known)))
        if said and said <= set(places) and list(map(_number, known)) != places:
            raise ImbalError(
                f"The predictions are the numbers that {name!r} gives to the labels of {self._label!r}. Set"
                f" labelCol={name!r}, or turn them back into labels with IndexToString."
            )
        return [value if self._is_text else _number(value) for value in known], len(values) - len(known)

    def _is_copy(self, name: str, cells: list[Row]) -> bool:
        values, inner = dict(enumerate(self._values[name])), self._inner[name]
        return all(
            cell[f"{inner}_min"] == cell[f"{inner}_max"] in values
            and same_label(values[cell[f"{inner}_min"]], cell["label"])
            for cell in cells
        )


def _values_of(field: T.StructField) -> list[str]:
    is_numeric = isinstance(field.dataType, T.NumericType)
    return list(field.metadata.get("ml_attr", {}).get("vals", [])) if is_numeric else []


def _number(text: str) -> float | None:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, (int, float)) else None
