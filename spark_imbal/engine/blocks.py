"""Blocks of NumPy arrays held on the executors, for algorithms that make many passes."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_imbal.core.held import Held
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine import frames
from spark_imbal.engine.cores import map_on_cores
from spark_imbal.engine.exchange import exchange, exchange_rows, gather_blobs, partitions_for
from spark_imbal.engine.frames import (
    BLOB,
    Batches,
    collect_blobs,
    local_frame,
    map_batches,
    persist,
    read_blobs,
    to_blob,
    unpersist,
)
from spark_imbal.engine.packing import pack_for_chunks
from spark_imbal.engine.workers import get_partition
from spark_imbal.kernels.blocks import Block, Blocks, LocalBlocks, Result, State, add_all, join

Step = Callable[[DataFrame], DataFrame]
"""From one frame of blocks to the next."""
_BLOCK_ROWS = 2**19


@dataclass(frozen=True)
class _CacheLink:
    """A cached frame, and the steps that make it from the cache before it."""

    frame: DataFrame
    steps: list[Step]


class SparkBlocks:
    """``Blocks`` in a DataFrame, cached for the length of a ``with`` block.

    Each update is cached on top of the last, but Spark's description of a plan doubles with every cache inside it.
    So a full chain is folded by replaying its latest steps as one; over 25 updates, each is replayed once at most.
    """

    def __init__(
        self, frame: DataFrame, read: Callable[[Batches], Iterable[Any]] = read_blobs, partitions: int = 0
    ) -> None:
        """Unless the number of ``partitions`` is given, the first total finds it, and so should be a small one."""
        self.frame = frame
        self._read = read
        self._partitions = partitions
        self._chain: list[_CacheLink] = []
        self._stale: list[DataFrame] = []
        """Caches to free after the next pass, which may still read them."""

    def __enter__(self) -> "SparkBlocks":
        self._push(self.frame, [])
        return self

    def __exit__(self, *_: object) -> None:
        for frame in [link.frame for link in reversed(self._chain)] + self._stale:
            unpersist(frame)

    def total(self, measure: Callable[[Block], State], state_bytes: int = 1) -> State:
        read = self._read  # The executors need this function, and could not be sent the whole object.
        states = map_batches(self.frame, lambda batches: [to_blob(add_all(map(measure, read(batches))))], BLOB)
        sums = self._collect(_reduce_states(states, self._partitions, state_bytes))
        self._partitions = self._partitions or len(sums)
        return add_all(sums)

    def update(self, change: Callable[[Block], Block]) -> None:
        def change_all(batches: Batches) -> Batches:
            return (to_blob(change(block)) for block in read_blobs(batches))

        self.advance(lambda frame: map_batches(frame, change_all, BLOB))

    def advance(self, step: Step) -> None:
        """Replace the blocks by any query of them."""
        steps = [step]
        if len(self._chain) > LIMITS.cached_updates:
            # Links are joined as the digits of a binary counter carry, which keeps the replays few.
            while len(self._chain) > 1 and len(self._chain[-1].steps) <= len(steps):
                folded = self._chain.pop()
                self._stale.append(folded.frame)
                steps = folded.steps + steps
        last = self._chain[-1]
        if len(last.steps) == 1:
            self._stale.append(last.frame)  # A fold never starts from a single step.
        frame = last.frame
        for each in steps:
            frame = each(frame)
        self._push(frame, steps)

    def gather(self, select: Callable[[Block], Block], work: Callable[[Block], Result]) -> Result:
        read = self._read

        def send(batches: Batches) -> Iterator[tuple[int, Block]]:
            return ((0, select(block)) for block in read(batches))

        result = exchange(self.frame, send, 1, lambda _, parts: [to_blob(work(join(parts)))])
        return self._collect(result)[0]

    def _push(self, frame: DataFrame, steps: list[Step]) -> None:
        self.frame = persist(frame)
        self._chain.append(_CacheLink(frame, steps))

    def _collect(self, frame: DataFrame) -> list[Any]:
        values = collect_blobs(frame)
        while self._stale:
            unpersist(self._stale.pop())
        return values


def _reduce_states(states: DataFrame, count: int, state_bytes: int) -> DataFrame:
    """Add up ``count`` states on the executors, in rounds, until the driver can take the rest."""
    on_driver = np.clip(LIMITS.state_bytes_on_driver // state_bytes, 1, LIMITS.fan_in)
    in_task = np.clip(LIMITS.state_bytes_in_task // state_bytes, 2, LIMITS.fan_in)
    while count > on_driver:
        count = math.ceil(count / in_task)
        states = _add_in_tasks(states, count)
    return states


def _add_in_tasks(states: DataFrame, tasks: int) -> DataFrame:
    def send(batches: Batches) -> Iterator[tuple[int, Any]]:
        task = get_partition() % tasks
        return ((task, state) for state in read_blobs(batches))

    return exchange(states, send, tasks, lambda _, parts: [to_blob(add_all(parts))])


def stream_blocks(frame: DataFrame, prepare: Callable[[pa.Table], Block], tasks: int) -> SparkBlocks:
    """Blocks that each pass reads afresh, in at most ``tasks`` tasks: each returns a state, however few its rows."""
    sent, read = pack_for_chunks(frame)
    return SparkBlocks(sent.coalesce(tasks), lambda batches: map(prepare, read(batches)), tasks)


def fold_chunks(frame: DataFrame, fold: Callable[[Iterator[pa.Table]], State], tasks: int, state_bytes: int) -> State:
    """One pass, in which each of at most ``tasks`` tasks makes one state from all its chunks."""
    sent, read = pack_for_chunks(frame, 2 * frames.CHUNK_BYTES)
    states = map_batches(sent.coalesce(tasks), lambda batches: [to_blob(fold(read(batches)))], BLOB)
    return add_all(collect_blobs(_reduce_states(states, tasks, state_bytes)))


def view_blocks(frame: DataFrame, prepare: Callable[[pa.Table], Block], rows: int) -> Blocks:
    """Read-only blocks of a few cached numbers a row, on the driver while they are few."""
    if rows * len(frame.columns) > LIMITS.driver_numbers:
        return stream_blocks(frame, prepare, partitions_for(rows / LIMITS.viewed_rows_in_task))
    table = frames.collect(frame)
    starts = range(0, max(len(table), 1), _BLOCK_ROWS)  # A table of no rows is one empty block.
    return LocalBlocks(prepare(table.slice(start, _BLOCK_ROWS)) for start in starts)


def solve(
    frame: DataFrame, prepare: Callable[[pa.Table], Block], algorithm: Callable[[Blocks], Result], in_one_task: bool
) -> Result:
    """Run an algorithm on the blocks that ``prepare`` makes of the frame's rows."""
    return solve_blocks(as_blocks(frame, prepare), algorithm, in_one_task)


def solve_apart(
    frame: DataFrame,
    send: Callable[[pa.Table], Iterable[tuple[int, Any]]],
    partitions: int,
    work: Callable[[int, list[Any]], Result],
) -> dict[int, Result]:
    """Each task's ``work`` on the payloads that it is sent, which is at most one from each chunk of the rows.

    Held rows are one chunk, so a task starts as soon as it has its payload, and few payloads exist at a time.
    """
    if isinstance(frame, Held):
        tasks = ((task, [payload]) for task, payload in send(frame.values))
        return dict(map_on_cores(frame.sparkSession, lambda each: (each[0], work(*each)), tasks))
    results = exchange_rows(frame, send, partitions, lambda task, parts: [to_blob((task, work(task, parts)))])
    return dict(collect_blobs(results))


def as_blocks(frame: DataFrame, prepare: Callable[[pa.Table], Block]) -> DataFrame:
    """A frame of the blocks that ``prepare`` makes of each chunk of the rows."""
    sent, read = pack_for_chunks(frame)
    return map_batches(sent, lambda batches: (to_blob(prepare(rows)) for rows in read(batches)), BLOB)


def solve_blocks(frame: DataFrame, algorithm: Callable[[Blocks], Result], in_one_task: bool) -> Result:
    """Run an algorithm on a frame of blocks. In one task it saves a Spark job for each pass, with the same result."""
    if isinstance(frame, Held):
        return algorithm(LocalBlocks(collect_blobs(frame)))
    if in_one_task:
        return collect_blobs(gather_blobs(frame, lambda parts: algorithm(LocalBlocks(parts))))[0]
    with SparkBlocks(frame) as blocks:
        return algorithm(blocks)


@dataclass(frozen=True)
class RowStats:
    """A few numbers for each of some rows, with the rows' ``cohort`` and ``key``."""

    blocks: Blocks
    source: DataFrame
    """The table that they came from. If that is held, so are the frames that are made of them."""

    def to_frame(self, *names: str, select: Callable[[Block], Block] = dict, joined: bool = True) -> DataFrame:
        """What ``select`` takes, as columns of longs, which are ``joined`` to the table unless told otherwise.

        Few enough are kept in the plan. More are found again by each action, since nothing may stay cached.
        """
        schema = ", ".join(f"{name} long" for name in names)

        def to_batch(block: Block) -> pa.RecordBatch:
            chosen = select(block)
            return pa.record_batch([pa.array(chosen[name], pa.int64()) for name in names], names=list(names))

        blocks = self.blocks
        if isinstance(blocks, SparkBlocks) and blocks.total(lambda block: len(to_batch(block))) > LIMITS.driver_rows:
            return map_batches(blocks.frame, lambda batches: map(to_batch, read_blobs(batches)), schema)
        batches = blocks.total(lambda block: [to_batch(block)])
        if isinstance(self.source, Held):
            return self.source.with_rows(batches, schema)
        frame = local_frame(self.source.sparkSession, pa.Table.from_batches(batches), schema)
        if joined:
            return frame.hint("broadcast")
        return frame


@contextmanager
def hold_stats(notes: DataFrame, most_rows: int, partitions: int) -> Iterator[RowStats]:
    """Compute a frame of blocks once, and hold them on the driver while they are few."""
    if most_rows <= LIMITS.driver_rows or isinstance(notes, Held):
        yield RowStats(LocalBlocks([join(collect_blobs(notes))]), notes)
    else:
        with SparkBlocks(notes, partitions=partitions) as blocks:
            yield RowStats(blocks, notes)
