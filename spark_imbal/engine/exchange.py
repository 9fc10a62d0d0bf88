"""The shuffle: rows travel to numbered tasks, and each partition gets exactly the tasks dealt to it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.held import Held
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.frames import BLOB, Batches, join_batches, map_batches, read_blobs, to_blob
from spark_imbal.engine.naming import PREFIX
from spark_imbal.engine.packing import pack, pack_for_chunks
from spark_imbal.engine.portable import cast_to, find_stand_ins
from spark_imbal.engine.workers import get_partition
from spark_imbal.kernels.blocks import Block, take
from spark_imbal.kernels.random.hashing import partition_keys

_TARGET = f"{PREFIX}target"
"""A number that Spark's hash sends to the task's partition. The tasks' own numbers would fill them unevenly."""
_TASK = f"{PREFIX}task"
_ROLE = f"{PREFIX}role"
_ADDRESS = [_TARGET, _TASK, _ROLE]


def partitions_for(work: float, most: float = math.inf) -> int:
    """Partitions for ``work`` times what one should do: an even number, so that no core waits for a last one."""
    if work <= 1:
        return 1
    return int(max(1, min(2 * math.ceil(work / 2), most, LIMITS.partitions)))


def exchange(
    frame: DataFrame,
    send: Callable[[Batches], Iterable[tuple[int, Any]]],
    partitions: int,
    receive: Callable[[int, list[Any]], Batches],
    schema: T.StructType | str = BLOB,
) -> DataFrame:
    """``send`` addresses payloads to tasks; ``receive`` gets all of one task's payloads, in no fixed order."""
    targets = partition_keys(partitions)

    def cut_into_pieces(batches: Batches) -> Iterator[pa.RecordBatch]:
        # Pieces are numbered apart in each partition, so that a sort puts those of one payload together again.
        number = get_partition() << 32
        for task, payload in send(batches):
            (pieces,) = to_blob(payload).columns
            columns = {
                _TARGET: np.full(len(pieces), targets[task % partitions], np.int32),
                _TASK: np.full(len(pieces), task, np.int32),
                "piece": number + np.arange(len(pieces)),
                "blob": pieces,
            }
            yield pa.RecordBatch.from_pydict(columns)
            number += len(pieces)

    def deliver(batches: Batches) -> Iterator[pa.RecordBatch]:
        for task, parts in _group_by_task(batches):
            yield from receive(task, list(read_blobs(parts)))

    pieces = map_batches(frame, cut_into_pieces, f"{_TARGET} int, {_TASK} int, piece long, {BLOB}")
    return map_batches(pieces.repartition(partitions, _TARGET).sortWithinPartitions(_TASK, "piece"), deliver, schema)


def gather_blobs(blobs: DataFrame, work: Callable[[list[Any]], Any]) -> DataFrame:
    """``work`` on all the values of a frame of blobs, in one task. They arrive in no fixed order."""
    numbered = blobs.selectExpr("blob", "monotonically_increasing_id() as piece")
    together = numbered.repartition(1).sortWithinPartitions("piece")
    return map_batches(together, lambda batches: [to_blob(work(list(read_blobs(batches))))], BLOB)


def _group_by_task(batches: Batches) -> Iterator[tuple[int, Batches]]:
    """Each task with its part of the batches, which are sorted by task."""

    def cut() -> Iterator[tuple[int, pa.RecordBatch]]:
        for batch in batches:
            tasks, starts, sizes = np.unique(batch[_TASK].to_numpy(), return_index=True, return_counts=True)
            for task, start, size in zip(tasks.tolist(), starts, sizes):
                yield task, batch.slice(start, size)

    for task, parts in groupby(cut(), key=lambda pair: pair[0]):
        yield task, (part for _, part in parts)


def exchange_rows(
    frame: DataFrame,
    send: Callable[[pa.Table], Iterable[tuple[int, Any]]],
    partitions: int,
    receive: Callable[[int, list[Any]], Batches],
    schema: T.StructType | str = BLOB,
) -> DataFrame:
    """``exchange``, where ``send`` takes one chunk of the frame's rows at a time."""
    sent, read = pack_for_chunks(frame)
    return exchange(sent, lambda batches: chain.from_iterable(map(send, read(batches))), partitions, receive, schema)


def scatter(
    frame: DataFrame,
    send: Callable[[pa.Table], Block],
    partitions: int,
    receive: Callable[[int, pa.Table, np.ndarray], Batches],
    schema: T.StructType | str,
    cargo: Sequence[str] = (),
) -> DataFrame:
    """An exchange of keyed rows, one by one. A chunk's payloads for thousands of tasks would be nearly all overhead.

    ``send`` gives pairs of a ``row`` and a ``task``, each with a ``role`` and whether it ``carries`` the ``cargo``
    columns, which may otherwise be null. ``receive`` gets a task's rows in the order of their keys, and their roles.
    """
    sent, unpack = pack(cast_to(frame, find_stand_ins(frame.schema.fields)))
    targets = partition_keys(partitions)
    optional = set(cargo)
    fields = [T.StructField(each.name, each.dataType) for each in sent.schema]
    fields += [T.StructField(name, T.IntegerType()) for name in _ADDRESS]

    def address(chunk: pa.Table, pairs: Block) -> pa.Table:
        rows = pa.array(pairs["row"])
        carriers = pa.array(pairs["row"], mask=~pairs["carries"])  # Taking a null place gives a null.
        columns = [chunk[name].take(carriers if name in optional else rows) for name in chunk.column_names]
        for numbers in (targets[pairs["task"] % partitions], pairs["task"], pairs["role"]):
            columns.append(pa.array(numbers.astype(np.int32)))
        return pa.table(columns, names=[*chunk.column_names, *_ADDRESS])

    def copy_rows(chunk: pa.Table, pairs: Block) -> Iterator[pa.RecordBatch]:
        # A row may go to many tasks, so only a chunk's worth of copies is made at once.
        for start in range(0, len(pairs["row"]), len(chunk)):
            yield from address(chunk, take(pairs, slice(start, start + len(chunk)))).to_batches()

    def send_all(batches: Batches) -> Iterator[pa.RecordBatch]:
        for chunk in join_batches(batches):
            yield from copy_rows(chunk, send(unpack(chunk)))

    def deliver(batches: Batches) -> Iterator[pa.RecordBatch]:
        for task, parts in _group_by_task(batches):
            rows = pa.Table.from_batches(list(parts))
            roles = rows[_ROLE].to_numpy()
            rows = unpack(rows).combine_chunks()  # Under the same name, so that the packed rows are freed.
            yield from receive(task, rows, roles)

    if isinstance(sent, Held):
        # To sort the pairs is all the shuffle that one chunk needs, and so the copies never all exist at once.
        pairs = send(sent.values)
        order = np.lexsort((sent.read("key").to_numpy()[pairs["row"]], pairs["task"]))
        return sent.with_rows(deliver(copy_rows(sent.values, take(pairs, order))), schema)
    scattered = map_batches(sent, send_all, T.StructType(fields)).repartition(partitions, _TARGET)
    return map_batches(scattered.sortWithinPartitions(_TASK, "key"), deliver, schema)
