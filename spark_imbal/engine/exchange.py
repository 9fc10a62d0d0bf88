"""The one shuffle: rows travel in bulk to numbered tasks, and each partition gets exactly the tasks dealt to it."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.engine.frames import BLOB, blob, unblob
from spark_imbal.engine.packing import packed
from spark_imbal.kernels.hashing import partition_tickets

MAX_PARTITIONS = 20_000

Batches = Iterable[pa.RecordBatch]


def partitions_for(work: float, most: int = MAX_PARTITIONS) -> int:
    """Partitions for ``work`` times what one should do: an even number, so that no core waits for a last one."""
    return max(1, min(1 if work <= 1 else 2 * math.ceil(work / 2), most, MAX_PARTITIONS))


def exchange(
    frame: DataFrame,
    send: Callable[[Batches], Iterable[tuple[int, Any]]],
    partitions: int,
    receive: Callable[[int, list[Any]], Batches],
    schema: T.StructType | str = BLOB,
) -> DataFrame:
    """``send`` addresses parcels to tasks; ``receive`` gets all of one task's parcels, in no fixed order."""
    # Hash partitioning would leave some partitions with several tasks and others with none.
    tickets = partition_tickets(partitions)

    def pack(batches: Batches) -> Iterator[pa.RecordBatch]:
        for task, parcel in send(batches):
            address = [pa.array([value], pa.int32()) for value in (tickets[task % partitions], task)]
            yield pa.record_batch([*address, blob(parcel).column(0)], names=["ticket", "task", "blob"])

    def unpack(batches: Batches) -> Iterator[pa.RecordBatch]:
        parcels = (pair for batch in batches for pair in zip(batch["task"].to_pylist(), unblob([batch]), strict=True))
        for task, pairs in groupby(parcels, key=lambda pair: pair[0]):
            yield from receive(task, [parcel for _, parcel in pairs])

    parcels = frame.mapInArrow(pack, f"ticket int, task int, {BLOB}")
    return parcels.repartition(partitions, "ticket").sortWithinPartitions("task").mapInArrow(unpack, schema)


def exchange_rows(
    frame: DataFrame,
    send: Callable[[pa.Table], Iterable[tuple[int, Any]]],
    partitions: int,
    receive: Callable[[int, list[Any]], Batches],
    schema: T.StructType | str = BLOB,
) -> DataFrame:
    """``exchange``, where ``send`` takes one chunk of the frame's rows at a time."""
    sent, read = packed(frame)
    return exchange(sent, lambda batches: chain.from_iterable(map(send, read(batches))), partitions, receive, schema)
