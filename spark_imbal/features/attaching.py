"""Adding history to a table, with one shuffle for each kind of entity.

A task first receives the events of its entities, and then its rows stream past them. So a task holds only plain
numbers, however wide the table is, and no row has to be joined back to anything.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.history_tags import tag_history_column
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import column, is_plain_type
from spark_imbal.core.stages.history import FittedHistory, HistoryColumn
from spark_imbal.engine.exchange import partitions_for
from spark_imbal.engine.frames import Batches, collect, join_batches, map_batches, read_blobs
from spark_imbal.engine.naming import PREFIX, inner_names, rename_columns
from spark_imbal.engine.packing import pack
from spark_imbal.engine.portable import cast_to, make_portable
from spark_imbal.features.log import ARRIVAL, LABEL, TIME, name_key, name_value, read_labels, read_rows
from spark_imbal.features.parcels import PIECES, Addressed, Parcel, cut_into_pieces, deal, join_parcels, split_by_turn
from spark_imbal.kernels.arrays import flags, numbers
from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.history.measures import COUNTS, Measurer
from spark_imbal.kernels.history.pairs import find_order
from spark_imbal.kernels.history.past import Events
from spark_imbal.kernels.history.routes import Routes, Sampled, Thinned, gather_past, plan_routes
from spark_imbal.kernels.random.hashing import mix

_HASH = f"{PREFIX}hash"
_IS_ROW = f"{PREFIX}is_row"
_IS_EVENT = f"{PREFIX}is_event"
_SAMPLED_IN_TASK = 200
"""Enough to tell a task's size to within a tenth or so."""
_ROWS_AT_ONCE = 16_000
"""Rows that are measured together. More would no longer fit the processor's cache."""
_VALUES_AT_ONCE = 2**23
"""Rows times new columns that are made together, which keeps a batch far below Arrow's limit of 2 GB."""
_HASHED_COLUMNS = 20
"""The columns that tell apart the rows of one entity and instant. More would slow down a wide table."""


@dataclass(frozen=True)
class Extent:
    """Of the rows that need their history."""

    first: float
    last: float
    events: int
    """The number of events that they can see."""
    rows: int

    @property
    def size(self) -> int:
        """What the number of tasks follows."""
        return max(self.events, self.rows)


def attach_history(
    df: DataFrame, events: DataFrame | None, extent: Extent, history: FittedHistory, columns: list[HistoryColumn]
) -> DataFrame:
    """The table with these columns. ``events`` comes from ``read_events``, or is None if they are the table's rows."""
    inner = inner_names(df.columns)
    own = []
    changed = {}
    for name, each in zip(inner, df.schema):
        portable = make_portable(each.dataType)
        own.append(T.StructField(name, portable, each.nullable, each.metadata))
        if portable != each.dataType:
            changed[name] = each.dataType
    labels = read_labels(df, history) if events is None else []
    if not history.labelTimeCol:
        # A label then counts from its row's time, which need not travel twice.
        labels = labels[:1]
        events = None if events is None else events.drop(ARRIVAL)
    frame = df.select("*", *read_rows(df, history), *labels)
    added = frame.columns[len(inner) :]
    frame = rename_columns(frame, [*inner, *added])
    frame = cast_to(frame, {name: make_portable(kind) for name, kind in changed.items()})

    sample = _draw_sample(frame, events, extent, len(history.entities))
    rows_at_once = min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // len(columns))
    steps = []
    for number, entity in enumerate(history.entities):
        measurer = _make_measurer(history, columns, entity)
        routes = _plan(sample, number, extent, measurer)
        is_last = number == len(history.entities) - 1
        steps.append(_Step(number, is_last, len(history.valueCols), measurer, routes, rows_at_once))

    if _needs_hashes(sample, steps):
        frame = frame.withColumn(_HASH, _hash_rows(frame))
    # The user's numbers stay packed until the end, so that a piece of a wide table has few columns.
    frame, unpack = pack(frame, apart=[*added, _HASH])
    pieces = map_batches(frame, steps[0].send_rows, PIECES)
    for step, following in pairwise(steps):
        pieces = step.pass_on(step.shuffle(pieces, events), following)
    frame = steps[-1].finish(steps[-1].shuffle(pieces, events), unpack, own, history, columns)
    names = [*df.columns, *(each.name for each in columns)]
    return rename_columns(cast_to(frame, changed), names)


def _make_measurer(history: FittedHistory, columns: list[HistoryColumn], entity: list[str]) -> Measurer:
    return history.make_measurer([each for each in columns if each.entity == entity])


def make_field(name: str, added: HistoryColumn, history: FittedHistory) -> T.StructField:
    """The field of a column of history, with its tag."""
    kind = T.LongType() if added.kind in COUNTS else T.DoubleType()
    return T.StructField(name, kind, metadata=tag_history_column(added, history))


def _needs_hashes(sample: pa.Table | None, steps: list["_Step"]) -> bool:
    """Whether many rows may share both a key and a time, or have no key."""
    if sample is None:
        return False
    return any(step.routes.divides_shares or sample[name_key(step.entity)].null_count for step in steps)


def _hash_rows(frame: DataFrame) -> Column:
    """What spreads the rows that a key and a time do not. Unlike a random number, it holds when a task is run again."""
    plain = [column(each.name) for each in frame.schema if is_plain_type(each.dataType)]
    return F.xxhash64(*plain[:_HASHED_COLUMNS])


def _choose_fraction(extent: Extent) -> float:
    return min(_SAMPLED_IN_TASK / LIMITS.history_task_rows, LIMITS.driver_rows / (extent.events + extent.rows), 1.0)


def _draw_sample(rows: DataFrame, events: DataFrame | None, extent: Extent, entities: int) -> pa.Table | None:
    """Of the rows and of the events. None where a few tasks hold them all, so that no entity is too large for one."""
    if extent.size <= LIMITS.history_unplanned_rows:
        return None
    names = [TIME, *map(name_key, range(entities))]
    both = rows.select(*names, F.lit(True).alias(_IS_ROW), F.lit(events is None).alias(_IS_EVENT))
    if events is not None:
        both = both.union(events.select(*names, F.lit(False), F.lit(True)))
    return collect(both.sample(fraction=_choose_fraction(extent), seed=0))


def _plan(sample: pa.Table | None, entity: int, extent: Extent, measurer: Measurer) -> Routes:
    if sample is None:
        tasks = partitions_for(extent.size / LIMITS.history_task_rows)
        if extent.size > LIMITS.history_rows_for_one_core:
            tasks = max(tasks, 2)
        return Routes.by_key(tasks)

    def read(role: str) -> Sampled:
        drawn = sample.select([name_key(entity), TIME]).filter(sample[role])
        named = drawn.drop_null()
        return Sampled(named[name_key(entity)].to_numpy(), named[TIME].to_numpy(), len(drawn) - len(named))

    in_task = max(round(LIMITS.history_task_rows * _choose_fraction(extent)), 1)
    return plan_routes(read(_IS_EVENT), read(_IS_ROW), in_task, measurer.list_edges(), extent.first, extent.last)


@dataclass(frozen=True)
class _Step:
    """The shuffle for one kind of entity."""

    entity: int
    is_last: bool
    values: int
    measurer: Measurer
    routes: Routes
    rows_at_once: int

    def send_rows(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """As pieces for this step's tasks. Rows that have their labels with them are the events too."""
        return self._send(Parcel(batch, []) for batch in batches)

    def _send(self, parcels: Iterator[Parcel]) -> Iterator[pa.RecordBatch]:
        return cut_into_pieces(chain.from_iterable(map(self._address_rows, join_parcels(parcels))))

    def _address_rows(self, parcel: Parcel) -> Addressed:
        rows = parcel.rows
        if LABEL in rows.schema.names:
            yield from self._address_events(rows)
        times = numbers(rows[TIME])
        hashes = rows[_HASH].to_numpy() if _HASH in rows.schema.names else mix(times.view(np.int64), 0)
        # A row with no entity needs no events, so any ordinary task can take it.
        keys = pc.coalesce(rows[name_key(self.entity)], hashes)
        tasks = self.routes.route_rows(keys.to_numpy(), times, hashes)
        if self.is_last:
            parcel = parcel.blank([LABEL, ARRIVAL, _HASH, *map(name_key, range(self.entity))])
        for task, places in by_value(tasks):
            yield [2 * task + 1], parcel.take(places)

    def _send_events(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        return cut_into_pieces(chain.from_iterable(map(self._address_events, join_batches(batches))))

    def _address_events(self, rows: pa.Table | pa.RecordBatch) -> Addressed:
        labels = numbers(rows[LABEL].fill_null(-1)).astype(np.int8)
        arrivals = numbers(rows[ARRIVAL]) if ARRIVAL in rows.schema.names else None
        events = Events(*self._read_rows(rows), labels, arrivals)
        if rows[name_key(self.entity)].null_count:
            events = events.take(np.flatnonzero(flags(rows[name_key(self.entity)].is_valid())))
        for tasks, part in self.routes.route_events(events):
            yield [2 * task for task in tasks], part

    def shuffle(self, pieces: DataFrame, events: DataFrame | None) -> DataFrame:
        """Bring the pieces of rows, and those of any other events, to their tasks."""
        if events is not None:
            labels = [name for name in events.columns if name in (LABEL, ARRIVAL)]
            needed = events.select(name_key(self.entity), TIME, *labels, *map(name_value, range(self.values)))
            pieces = pieces.union(map_batches(needed, self._send_events, PIECES))
        return deal(pieces, self.routes.tasks)

    def pass_on(self, pieces: DataFrame, following: "_Step") -> DataFrame:
        """Send the rows to the following step, with their notes on this entity."""
        return map_batches(pieces, lambda batches: following._send(self._take_notes(batches)), PIECES)

    def finish(
        self,
        pieces: DataFrame,
        unpack: Callable[[pa.Table], pa.Table],
        own: list[T.StructField],
        history: FittedHistory,
        columns: list[HistoryColumn],
    ) -> DataFrame:
        """The user's ``own`` fields, and then the columns of every entity."""
        added_names = inner_names([*(each.name for each in own), *(each.name for each in columns)])[len(own) :]
        fields = [*own, *(make_field(name, each, history) for name, each in zip(added_names, columns))]
        measurers = [_make_measurer(history, columns, entity) for entity in history.entities]
        names = [each.name for each in fields]
        nullable = [each.nullable for each in fields]

        def add_columns(batches: Batches) -> Iterator[pa.RecordBatch]:
            for parcel in self._take_notes(batches):
                _, times, values = self._read_rows(parcel.rows)
                arrays = unpack(pa.Table.from_batches([parcel.rows])).columns[: len(own)]
                for measurer, notes in zip(measurers, parcel.notes):
                    arrays += map(_to_arrow, measurer.measure_notes(notes, times, values))
                schema = pa.schema(map(pa.field, names, [each.type for each in arrays], nullable))
                yield from pa.Table.from_arrays(arrays, schema=schema).to_batches()

        return map_batches(pieces, add_columns, T.StructType(fields))

    def _read_rows(self, rows: pa.Table | pa.RecordBatch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The keys, the times and the values. A row with no entity gets the key 0, which is as unlikely as any."""
        values = np.empty((len(rows), self.values))
        for number in range(self.values):
            values[:, number] = numbers(rows[name_value(number)])
        return rows[name_key(self.entity)].fill_null(0).to_numpy(), numbers(rows[TIME]), values

    def _take_notes(self, batches: Batches) -> Iterator[Parcel]:
        """Each chunk of a partition's rows, with what they read from this entity's past."""
        for _, turns in groupby(split_by_turn(batches), key=lambda pair: pair[0] // 2):
            parts: list[Events | Thinned] = []
            for turn, pairs in groupby(turns, key=lambda pair: pair[0]):
                payloads = read_blobs(batch for _, batch in pairs)
                if turn % 2 == 0:
                    parts = list(payloads)
                    continue
                past = gather_past(parts, self.values)
                parts = []
                for chunk in join_parcels(payloads):
                    # Rows that are measured together then search one short stretch of the past.
                    keys, times, _ = self._read_rows(chunk.rows)
                    order = find_order(keys, times)
                    for start in range(0, len(order), self.rows_at_once):
                        places = order[start : start + self.rows_at_once]
                        parcel = chunk.take(places)
                        notes = self.measurer.take_notes(past, keys[places], times[places])
                        yield Parcel(parcel.rows, [*parcel.notes, notes])


def _to_arrow(values: np.ndarray) -> pa.Array:
    if values.dtype == np.int64:
        return pa.array(values)
    # NaN becomes null. This is five times as quick as having Arrow look for them.
    is_there = np.packbits(~np.isnan(values), bitorder="little")
    return pa.Array.from_buffers(pa.float64(), len(values), [pa.py_buffer(is_there), pa.py_buffer(values)])
