"""The one shuffle: rows travel in bulk to numbered tasks, and each partition gets exactly the tasks dealt to it."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.frames import BLOB, blob, unblob
from spark_imbal.engine.packing import packed
from spark_imbal.kernels.random.hashing import partition_keys

Batches = Iterable[pa.RecordBatch]


def partitions_for(work: float, most: float = math.inf) -> int:
    """Partitions for ``work`` times what one should do: an even number, so that no core waits for a last one."""
    return int(max(1, min(1 if work <= 1 else 2 * math.ceil(work / 2), most, LIMITS.partitions)))


def exchange(
    frame: DataFrame,
    send: Callable[[Batches], Iterable[tuple[int, Any]]],
    partitions: int,
    receive: Callable[[int, list[Any]], Batches],
    schema: T.StructType | str = BLOB,
) -> DataFrame:
    """``send`` addresses payloads to tasks; ``receive`` gets all of one task's payloads, in no fixed order."""
    # Hash partitioning would leave some partitions with several tasks and others with none.
    targets = partition_keys(partitions)

    def pack(batches: Batches) -> Iterator[pa.RecordBatch]:
        for task, payload in send(batches):
            address = [pa.array([value], pa.int32()) for value in (targets[task % partitions], task)]
            yield pa.record_batch([*address, blob(payload).column(0)], names=["target", "task", "blob"])

    def unpack(batches: Batches) -> Iterator[pa.RecordBatch]:
        payloads = (pair for batch in batches for pair in zip(batch["task"].to_pylist(), unblob([batch]), strict=True))
        for task, pairs in groupby(payloads, key=lambda pair: pair[0]):
            yield from receive(task, [payload for _, payload in pairs])

    payloads = frame.mapInArrow(pack, f"target int, task int, {BLOB}")
    return payloads.repartition(partitions, "target").sortWithinPartitions("task").mapInArrow(unpack, schema)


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
