"""How history's rows cross a shuffle: as pieces of Arrow batches, which Spark moves as bytes.

To take the rows apart and put them together at every step would cost it more than all the arithmetic does.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.frames import BLOB, Batches, join_batches, to_blob
from spark_imbal.engine.naming import PREFIX
from spark_imbal.engine.workers import get_partition
from spark_imbal.kernels.history.measures import Notes
from spark_imbal.kernels.random.hashing import partition_keys

_TURN = f"{PREFIX}turn"
"""Twice the task's number for its events, and one more for its rows. One sort puts both in order."""
_PIECE = f"{PREFIX}piece"
PIECES = f"{_TURN} int, {_PIECE} long, {BLOB}"
_BYTES_AT_ONCE = 2**25
"""Of rows that are dealt to tasks together. Among thousands of tasks, fewer would make each piece mostly overhead."""
_FEWEST_BYTES = 2**18
"""Smaller batches of pieces are joined, since one for each of thousands of tasks would cost more than its rows do."""

Addressed = Iterable[tuple[Iterable[int], Any]]
"""Payloads, each with the turns that it goes to."""


@dataclass(frozen=True)
class Parcel:
    """Some rows, with their notes on each kind of entity whose past they have met so far."""

    rows: pa.RecordBatch
    notes: list[Notes]

    def take(self, places: np.ndarray) -> "Parcel":
        notes = [Notes(*(matrix.take(places, axis=1) for matrix in each)) for each in self.notes]
        return Parcel(pc.take(self.rows, places, boundscheck=False), notes)

    def blank(self, names: Sequence[str]) -> "Parcel":
        """With these columns as nulls, which take no room."""
        columns = dict(zip(self.rows.schema.names, self.rows.columns))
        columns |= dict.fromkeys(columns.keys() & names, pa.nulls(len(self.rows)))
        return Parcel(pa.RecordBatch.from_pydict(columns), self.notes)

    def __reduce__(self) -> tuple[Any, ...]:
        # Arrow's own format is one buffer, where a pickle would have several objects for each column.
        return _unpickle, (self.rows.schema.serialize(), self.rows.serialize(), self.notes)


def _unpickle(schema: pa.Buffer, rows: pa.Buffer, notes: list[Notes]) -> Parcel:
    return Parcel(pa.ipc.read_record_batch(rows, pa.ipc.read_schema(schema)), notes)


def join_parcels(parcels: Iterable[Parcel]) -> Iterator[Parcel]:
    """Fewer and larger parcels of the same rows."""
    held = []
    total = 0
    for parcel in parcels:
        held.append(parcel)
        total += parcel.rows.get_total_buffer_size() + sum(matrix.nbytes for each in parcel.notes for matrix in each)
        if total >= _BYTES_AT_ONCE:
            yield _join(held)
            held = []
            total = 0
    if any(len(each.rows) for each in held):
        yield _join(held)


def _join(parcels: list[Parcel]) -> Parcel:
    (rows,) = pa.Table.from_batches([each.rows for each in parcels if len(each.rows)]).combine_chunks().to_batches()
    by_entity = zip(*(each.notes for each in parcels))
    return Parcel(rows, [Notes(*map(np.hstack, zip(*notes))) for notes in by_entity])


def cut_into_pieces(payloads: Addressed) -> Iterator[pa.RecordBatch]:
    def number_pieces() -> Iterator[pa.RecordBatch]:
        # Each piece has a number of its own in the whole job, by which a task puts the pieces together again.
        sent = get_partition() << 32
        for turns, payload in payloads:
            (pieces,) = to_blob(payload).columns
            for turn in turns:
                address = [np.full(len(pieces), turn, np.int32), sent + np.arange(len(pieces))]
                yield pa.record_batch([*address, pieces], names=[_TURN, _PIECE, "blob"])
                sent += len(pieces)

    for table in join_batches(number_pieces(), _FEWEST_BYTES):
        yield from table.to_batches()


def deal(pieces: DataFrame, tasks: int) -> DataFrame:
    """The shuffle, after which a partition has its tasks' pieces in turn."""
    partitions = min(tasks, LIMITS.partitions)
    # Hash partitioning would leave some partitions with several tasks and others with none.
    targets = F.expr(f"array({', '.join(map(str, partition_keys(partitions)))})")
    target = targets[F.shiftright(F.col(_TURN), 1) % partitions]
    return pieces.repartition(partitions, target).sortWithinPartitions(_TURN, _PIECE)


def split_by_turn(batches: Batches) -> Iterator[tuple[int, pa.RecordBatch]]:
    for batch in batches:
        turns, starts, sizes = np.unique(batch[_TURN].to_numpy(), return_index=True, return_counts=True)
        for turn, start, size in zip(turns, starts, sizes):
            yield int(turn), batch.slice(start, size)
