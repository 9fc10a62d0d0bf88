"""Whole rows of a user's table on their way through Python, where new ones are made from them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.engine.frames import CHUNK_BYTES
from spark_imbal.engine.portable import cast_to, find_stand_ins
from spark_imbal.engine.table import Table

ENDS = ("parent", "neighbor")
"""The columns for the ids of the two rows that a new one came from."""
_MOST_ROWS_AT_ONCE = 2**14


def list_children(times: np.ndarray, row_bytes: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The children of some parents, a batch at a time: each one's place in ``times``, and its number from 0."""
    ends = np.cumsum(times)
    step = int(np.clip(CHUNK_BYTES // row_bytes, 1, _MOST_ROWS_AT_ONCE))
    for start in range(0, ends[-1], step):
        children = np.arange(start, min(start + step, ends[-1]))
        parents = np.searchsorted(ends, children, side="right")
        yield parents, children - ends[parents] + times[parents]


class RowMaker:
    """``schema`` is that of the new rows. With an id, ``ends`` name the ids of the rows that each came from."""

    def __init__(self, table: Table) -> None:
        self.names = [field.name for field in table.fields]
        self.id = table.names[table.schema.id] if table.schema.id else None
        self.ends = ENDS if self.id else ()
        self._stand_ins = find_stand_ins(table.fields)
        self._own_types = {field.name: field.dataType for field in table.fields if field.name in self._stand_ins}
        kinds = {field.name: field.dataType for field in table.fields} | self._stand_ins
        # A new row's id is null.
        fields = [
            T.StructField(each.name, kinds[each.name], each.nullable or each.name == self.id) for each in table.fields
        ]
        self.schema = T.StructType(fields)
        self.schema_with_ends = T.StructType(list(fields))
        if self.id:
            for end in self.ends:
                self.schema_with_ends.add(end, kinds[self.id])

    def portable(self, frame: DataFrame) -> DataFrame:
        """The table's rows in types that can cross into Python."""
        return cast_to(frame, self._stand_ins)

    def restore(self, made: DataFrame) -> DataFrame:
        """New rows in the table's own types."""
        return cast_to(made, self._own_types)

    def without_id(self, rows: pa.Table) -> pa.Table:
        """The rows with a null in place of each id."""
        if not self.id:
            return rows
        return rows.set_column(rows.column_names.index(self.id), self.id, pa.nulls(len(rows), rows[self.id].type))
