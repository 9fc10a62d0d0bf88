"""Which class is which in the output of a Spark ML classifier, which knows only the numbers from ``StringIndexer``."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.labels import Label, same_label
from spark_imbal.core.schema import TEXT, column

_UNSEEN = "__unknown"
"""The last value of an indexer that keeps invalid rows. It takes a place in the Vector, but is no class."""


class IndexedLabels:
    """The columns that may be the label as an indexer numbered it. Counting the rows shows which one is.

    The counting pass must select ``columns`` and compute ``sums``.
    """

    def __init__(self, df: DataFrame, label: str, outputs: Sequence[str]) -> None:
        """``outputs`` are the columns that may hold a score for each number, or the predicted number."""
        schema = df.schema
        described = [schema[name].metadata.get("ml_attr", {}) for name in outputs]
        self._widths = {each[key] for each in described for key in ("num_attrs", "num_vals") if key in each}
        self._label = label
        self._is_text = isinstance(schema[label].dataType, TEXT)
        self._candidates: dict[str, list[str]] = {}
        # A label that is itself an indexer's output needs no translation.
        if outputs and not _read_indexed_values(schema[label]):
            for field in schema:
                values = _read_indexed_values(field)
                if self._may_be_labels(values):
                    self._candidates[field.name] = values
        self._inner = {name: f"index{place}" for place, name in enumerate(self._candidates)}
        self.columns = {inner: column(name).cast("double") for name, inner in self._inner.items()}
        self.sums = [f"{end}({inner}) as {inner}_{end}" for inner in self.columns for end in ("min", "max")]

    def find_order(
        self, cells: Sequence[Mapping[str, Any]], counts: Mapping[Label, int], said: set[Label]
    ) -> tuple[list[Label] | None, int]:
        """The labels in the order of their numbers, if the table tells, and how many more places a Vector has."""
        copies = {name: values for name, values in self._candidates.items() if self._is_copy(name, cells)}
        if not copies:
            self._require_sorted_order(counts)
            return None, 0
        name, values = next(iter(copies.items()))
        if any(other != values for other in copies.values()):
            raise ImbalError(
                f"The columns {listed(copies)} number the labels of {self._label!r} in different ways. Set labelCol to"
                " the one that the model was trained on."
            )
        known = [value for value in values if value != _UNSEEN]
        numbers = [_parse_number(value) for value in known]
        places = list(range(len(known)))
        if said and said <= set(places) and numbers != places:
            raise ImbalError(
                f"The predictions are the numbers that {name!r} gives to the labels of {self._label!r}. Set"
                f" labelCol={name!r}, or turn them back into labels with IndexToString."
            )
        spare_slots = len(values) - len(known)
        if self._is_text:
            return list(known), spare_slots
        return list(numbers), spare_slots

    def _may_be_labels(self, values: list[str]) -> bool:
        """Whether an indexer's values are as many as the model's classes, and of the label's type."""
        if not values or (self._widths and len(values) not in self._widths):
            return False
        return self._is_text or all(_parse_number(value) is not None for value in values if value != _UNSEEN)

    def _require_sorted_order(self, counts: Mapping[Label, int]) -> None:
        """Sorted order is safe only where an indexer, which puts the commonest label first, would give it too."""
        commonest_first = sorted(counts, key=lambda label: -counts[label])
        if self._widths and self._is_text and list(counts) != commonest_first:
            raise ImbalError(
                f"The model's output numbers the classes, and nothing in the table says which number is which of"
                f" {listed(counts)} in {self._label!r}. Keep StringIndexer's output column in the table, or set"
                " labelCol to the column that the model was trained on."
            )

    def _is_copy(self, name: str, cells: Sequence[Mapping[str, Any]]) -> bool:
        """Whether every row has, in this column, the number of its own label."""
        values = dict(enumerate(self._candidates[name]))
        inner = self._inner[name]
        for cell in cells:
            number = cell[f"{inner}_min"]
            if number != cell[f"{inner}_max"] or number not in values or not same_label(values[number], cell["label"]):
                return False
        return True


def _read_indexed_values(field: T.StructField) -> list[str]:
    """The texts that an indexer's output stands for, in the order of their numbers. Other columns have none."""
    if not isinstance(field.dataType, T.NumericType):
        return []
    return list(field.metadata.get("ml_attr", {}).get("vals", []))


def _parse_number(text: str) -> float | None:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    if isinstance(value, (int, float)):
        return value
    return None
