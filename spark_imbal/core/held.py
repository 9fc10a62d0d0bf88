"""A small table's rows in the driver's memory, where the same stages work on them without a Spark job."""

import threading
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema, from_arrow_type

from spark_imbal.core.schema import column
from spark_imbal.kernels import arrays

Build = Callable[[DataFrame], Column]
"""An expression of one column of a table."""
_AnyTable: Any = object
"""As a base, this has mypy take a ``Held`` wherever a DataFrame is asked for."""


class Readings:
    """What Spark's expressions have made of a table's values. All the parts of a held table share one."""

    def __init__(self, evaluate: Callable[[T.StructField, pa.Array, Build], pa.Array]) -> None:
        self._evaluate = evaluate
        self._known: dict[Hashable, tuple[pa.Array, pa.Array]] = {}
        self._lock = threading.Lock()

    def note(self, what: Hashable, kind: T.DataType, values: pa.Array, results: pa.Array) -> None:
        """Remember the result for each of these values."""
        if (what, kind) in self._known:
            earlier_values, earlier_results = self._known[what, kind]
            values = pa.concat_arrays([earlier_values, values])
            results = pa.concat_arrays([earlier_results, results.cast(earlier_results.type)])
        distinct = values.unique()
        self._known[what, kind] = (distinct, results.take(pc.index_in(distinct, values)))

    def look_up(self, what: Hashable, field: T.StructField, values: pa.Array, build: Build) -> pa.Array:
        """The result for each value. Those that are new take one job."""
        key = (what, field.dataType)
        with self._lock:
            new = values.unique()
            if key in self._known:
                new = new.filter(pc.invert(pc.is_in(new, self._known[key][0])))
            if len(new) or key not in self._known:
                self.note(what, field.dataType, new, self._evaluate(field, new, build))
            known, results = self._known[key]
        return results.take(pc.index_in(values, known))


@dataclass(frozen=True, eq=False)
class Held(_AnyTable):
    """It has a DataFrame's schema, so every check of one works on it, and those of its methods that the engine calls.

    Where a DataFrame takes a Column, it takes an array with an entry for each row. ``engine/holding.py`` makes one.
    """

    values: pa.Table
    schema: T.StructType
    sparkSession: SparkSession
    readings: Readings
    origin: str = ""
    """The alias by which ``engine/made_rows.py`` knows a sampler's output."""
    made: np.ndarray | None = None
    """In such an output, whether the sampler made each row."""

    isStreaming = False

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    def count(self) -> int:
        return len(self.values)

    def read(self, name: str) -> pa.Array:
        return arrays.whole(self.values[name])

    def read_numbers(self, name: str) -> np.ndarray:
        """A column as doubles, with NaN for null."""
        if isinstance(self.schema[name].dataType, T.DecimalType):  # Arrow may round the last bit the other way.
            return arrays.numbers(self.compute(name, "double", lambda _: column(name).cast("double")))
        return arrays.numbers(self.values[name])

    def compute(self, name: str, what: Hashable, build: Build) -> pa.Array:
        """An expression of one plain column, as Spark works it out. ``what`` must tell it from other expressions."""
        field = self.schema[name]
        if isinstance(field.dataType, T.NullType):
            nothing = self.readings.look_up(what, field, pa.nulls(1), build)
            return nothing.take(np.zeros(self.count(), dtype=np.intp))
        return self.readings.look_up(what, field, self.read(name), build)

    def where(self, condition: Any) -> "Held":
        """The rows that meet a mask, which may be NumPy's or Arrow's."""
        return self.take(np.flatnonzero(np.asarray(condition)))

    def take(self, places: Any) -> "Held":
        made = None if self.made is None else self.made[places]
        return replace(self, values=self.values.take(places), made=made)

    def keep(self, names: Iterable[str]) -> "Held":
        """These columns, in this order."""
        names = list(names)
        fields = {field.name: field for field in self.schema}
        return replace(self, values=self.values.select(names), schema=T.StructType([fields[name] for name in names]))

    def drop(self, *names: str) -> "Held":
        return self.keep(name for name in self.columns if name not in names)

    def toDF(self, *names: str) -> "Held":
        """The same columns under other names."""
        pairs = zip(names, self.schema, strict=True)
        fields = [T.StructField(name, field.dataType, field.nullable, field.metadata) for name, field in pairs]
        return replace(self, values=self.values.rename_columns(list(names)), schema=T.StructType(fields))

    def alias(self, name: str) -> "Held":
        return replace(self, origin=name)

    def union(self, other: "Held") -> "Held":
        """Both tables' rows, column by column. As in Spark, it hides which rows were made."""
        # A table of no rows may not know its columns' types.
        tables = [each.values for each in (self, other) if each.count()] or [self.values]
        joined = [pa.concat_arrays(list(map(arrays.whole, parts))) for parts in zip(*(each.columns for each in tables))]
        fields = [
            T.StructField(own.name, own.dataType, own.nullable or more.nullable, own.metadata)
            for own, more in zip(self.schema, other.schema)
        ]
        return replace(self, values=pa.table(joined, names=self.columns), schema=T.StructType(fields), made=None)

    def join(self, other: "Held", on: str, how: str) -> "Held":
        """A "semi", "anti" or "left" join. In the last, no two rows of ``other`` may have the same value."""
        places = pc.index_in(self.read(on), other.read(on), skip_nulls=True)
        if how != "left":
            return self.where({"semi": places.is_valid(), "anti": places.is_null()}[how])
        added = {field.name: field for field in other.schema if field.name != on}
        return self._put(added, {name: other.read(name).take(places) for name in added})

    def distinct(self) -> "Held":
        """Each row once, of a table of whole numbers."""
        _, places = np.unique(np.column_stack(self.values.columns), axis=0, return_index=True)
        return self.take(places)

    def fillna(self, values: Mapping[str, Any]) -> "Held":
        return self.with_columns({name: self.read(name).fill_null(value) for name, value in values.items()})

    def isEmpty(self) -> bool:
        return not self.count()

    def repartition(self, *_: Any) -> "Held":
        """It is always one partition."""
        return self

    coalesce = repartition

    def sortWithinPartitions(self, *names: str) -> "Held":
        return self.take(pc.sort_indices(self.values, [(name, "ascending") for name in names]))

    def with_rows(self, batches: Iterable[pa.RecordBatch], schema: T.StructType | str) -> "Held":
        """Other rows, which were made from these. Only Spark can parse a schema in text, so the rows' own is used."""
        if batches := list(batches):
            values = pa.Table.from_batches(batches).combine_chunks()
        else:
            names = [part.split()[0] for part in schema.split(",")] if isinstance(schema, str) else schema.names
            values = pa.table(dict.fromkeys(names, pa.nulls(0)))
        if isinstance(schema, str):
            schema = from_arrow_schema(values.schema)
        return replace(self, values=values, schema=schema, made=None)

    def with_column(self, field: T.StructField | str, values: Any) -> "Held":
        """Add a column, or replace one in its place. One that has only a name takes the type of its values."""
        if isinstance(field, str):
            return self.with_columns({field: values})
        return self._put({field.name: field}, {field.name: _to_arrow(values)})

    def with_columns(self, columns: Mapping[str, Any]) -> "Held":
        """``with_column``, for several that have only names."""
        added = {name: _to_arrow(values) for name, values in columns.items()}
        return self._put({name: T.StructField(name, from_arrow_type(added[name].type)) for name in added}, added)

    def _put(self, fields: dict[str, T.StructField], columns: dict[str, pa.Array]) -> "Held":
        fields = {field.name: field for field in self.schema} | fields
        columns = dict(zip(self.columns, self.values.columns)) | columns
        return replace(self, values=pa.table(columns), schema=T.StructType(list(fields.values())))


def _to_arrow(values: Any) -> pa.Array:
    return pa.array(values) if isinstance(values, np.ndarray) else values
