"""The few parents of a large table, which the driver holds and hands to every task that makes rows from them.

They come with the driver's sample, so the table's columns are read once less, and no row is shuffled.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.held import Held
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.platform import is_connect
from spark_imbal.engine.frames import Batches, map_batches, sql_for_longs
from spark_imbal.engine.holding import gather_within
from spark_imbal.engine.keys import Keyed, is_in_share, take_share
from spark_imbal.kernels.blocks import Block, by_value, join, take
from spark_imbal.kernels.random.hashing import partition_keys

_ROWS_DEALT_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldPart(Held):
    """Some rows of a table that stays in Spark."""

    whole: DataFrame
    """All the table's keyed rows, behind their guard."""


def hold_parents(rows: Keyed, added: np.ndarray) -> Keyed:
    """The sampled rows and the whole of each cohort that gets new rows, held if they are few. Otherwise ``rows``."""
    table = rows.table
    if isinstance(rows.frame, Held):
        return rows
    if added.sum() * table.features.stored > LIMITS.handed_tasks * LIMITS.new_values_in_task:
        return rows
    rates = np.where(added > 0, 1.0, rows.sample_rates)
    most_bytes = LIMITS.handed_bytes_on_connect if is_connect(rows.frame.sparkSession) else LIMITS.handed_bytes
    # This only spares a large table the exact count.
    if rates @ table.sizes * table.features.stored > most_bytes:
        return rows
    count = rows.keys.total(lambda block: int(is_in_share(block["key"], block["cohort"], rates).sum()))
    held = gather_within(take_share(rows.frame, rates), count, most_bytes)
    if held is None:
        return rows
    in_order = held.take(np.argsort(held.read("key").to_numpy()))
    return replace(rows, frame=HeldPart(**vars(in_order), whole=rows.frame))


def run_tasks(part: HeldPart, tasks: int, work: Callable[[int], Batches], schema: T.StructType | str) -> DataFrame:
    """``work`` on each task's number, in a partition of its own."""
    targets = partition_keys(tasks).tolist()
    # No row passes this filter, but each meets the guard, so a table that has changed since is still refused.
    checked = part.whole.where("spark_partition_id() < 0").selectExpr("0 as target")
    one_row = part.sparkSession.range(0, 1, numPartitions=1)
    listed = one_row.selectExpr(f"explode(cast({sql_for_longs(targets)} as array<int>)) as target")

    def run(batches: Batches) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for target in batch["target"].to_pylist():
                yield from work(targets.index(target))

    return map_batches(listed.union(checked).repartition(tasks, "target"), run, schema)


def hand_out(
    part: HeldPart,
    send: Callable[[pa.Table], Block],
    partitions: int,
    receive: Callable[[int, pa.Table, np.ndarray], Batches],
    schema: T.StructType | str,
) -> DataFrame:
    """``exchange.scatter``, where every partition has all the rows, and picks out those of its own tasks."""
    rows = part.values

    def work(partition: int) -> Iterator[pa.RecordBatch]:
        parts = []
        for start in range(0, len(rows), _ROWS_DEALT_AT_ONCE):
            pairs = send(rows.slice(start, _ROWS_DEALT_AT_ONCE))
            pairs["row"] += start
            parts.append(take(pairs, pairs["task"] % partitions == partition))
        pairs = join(parts)
        # The rows are in the order of their keys, as a task must get them.
        pairs = take(pairs, np.argsort(pairs["row"]))
        for task, own in by_value(pairs["task"]):
            yield from receive(task, rows.take(pairs["row"][own]), pairs["role"][own])

    return run_tasks(part, partitions, work, schema)
