"""The one shuffle: rows travel in bulk to numbered tasks, and each partition gets exactly the tasks dealt to it."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.frames import BLOB, Batches, blob, mapped, unblob
from spark_imbal.engine.packing import packed
from spark_imbal.kernels.random.hashing import partition_keys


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
        context = TaskContext.get()
        sent = context.partitionId() << 32 if context else 0
        for task, payload in send(batches):
            (pieces,) = blob(payload).columns
            address = [np.full(len(pieces), value, np.int32) for value in (targets[task % partitions], task)]
            yield pa.record_batch(
                [*address, sent + np.arange(len(pieces)), pieces], names=["target", "task", "piece", "blob"]
            )
            sent += len(pieces)

    def unpack(batches: Batches) -> Iterator[pa.RecordBatch]:
        for task, parts in groupby(_by_task(batches), key=lambda pair: pair[0]):
            yield from receive(task, list(unblob(part for _, part in parts)))

    payloads = mapped(frame, pack, f"target int, task int, piece long, {BLOB}").repartition(partitions, "target")
    return mapped(payloads.sortWithinPartitions("task", "piece"), unpack, schema)


def gathered(blobs: DataFrame, work: Callable[[list[Any]], Any]) -> DataFrame:
    """``work`` on all the values of a frame of blobs, in one task. They arrive in no fixed order."""
    numbered = blobs.selectExpr("blob", "monotonically_increasing_id() as piece")
    together = numbered.repartition(1).sortWithinPartitions("piece")
    return mapped(together, lambda batches: [blob(work(list(unblob(batches))))], BLOB)


def _by_task(batches: Batches) -> Iterator[tuple[int, pa.RecordBatch]]:
    for batch in batches:
        for task, start, size in zip(*np.unique(batch["task"].to_numpy(), return_index=True, return_counts=True)):
            yield int(task), batch.slice(start, size)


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
