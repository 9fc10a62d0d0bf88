"""Exact random draws: a row's fate is read off its key, against boundaries that hold the right number of rows."""

from collections.abc import Sequence

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.held import Held
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.frames import replicate, sql_by_cohort
from spark_imbal.engine.keys import POSITION, Keyed
from spark_imbal.engine.queries import read_column
from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.random.draws import Allocation, allocate_draws, reach
from spark_imbal.kernels.random.hashing import POSITIONS, position


def with_allocation(rows: Keyed, allocations: Sequence[Allocation], name: str) -> DataFrame:
    """The keyed rows, with the value that each draws in this column. ``allocations`` has an entry for every cohort."""
    values = []
    ranks = {}
    for cohort, allocation in enumerate(allocations):
        drawn = [(value, count) for value, count in zip(*allocation) if count]
        values.append([value for value, _ in drawn])
        ranks[cohort] = np.cumsum([count for _, count in drawn])[:-1].tolist()
    boundaries = list(rows.boundaries(ranks).values())
    frame = rows.frame
    if not isinstance(frame, Held):
        return frame.selectExpr("*", f"{sql_by_cohort(values)}[{_sql_for_passed(boundaries)}] as {name}")
    positions = position(frame.read("key").to_numpy())
    allocated = np.empty(frame.count(), dtype=np.int64)
    for cohort, members in by_value(frame.read("cohort").to_numpy()):
        passed = np.searchsorted(boundaries[cohort], positions[members], side="right")
        allocated[members] = np.take(values[cohort], passed)
    return frame.with_column(name, allocated)


def _sql_for_passed(boundaries: list[list[int]]) -> str:
    """SQL for how many of its cohort's boundaries a row's key has reached."""
    most = max(map(len, boundaries))
    if most == 0:
        return "0"
    if most > LIMITS.boundaries_unrolled:
        return f"size(filter({sql_by_cohort(boundaries)}, boundary -> boundary <= {POSITION}))"
    # Spark compiles comparisons, but only interprets a function of an array. No key reaches the padding.
    padded = [own + [POSITIONS] * (most - len(own)) for own in boundaries]
    return " + ".join(f"int({sql_by_cohort(column)} <= {POSITION})" for column in zip(*padded))


def sql_for_shortlist(draws: Sequence[list[Allocation]], salts: Sequence[int]) -> str:
    """SQL for every row that any draw's ``shortlist`` takes, so that most others never cross into Python."""
    widest = np.max([reach(allocations) for allocations in draws], axis=0)
    if len(salts) > LIMITS.draws_unrolled or widest.min() * len(salts) > 1:
        return "true"
    positions = ", ".join(f"shiftrightunsigned(xxhash64(key, {salt}L), 11)" for salt in salts)
    return f"least({positions}, {POSITIONS}L) <= {sql_by_cohort((widest * POSITIONS).tolist())}"


def draw_rows(rows: Keyed, draws: Sequence[int], replacement: Sequence[bool]) -> DataFrame:
    """``draws[c]`` rows of each cohort c, drawn uniformly."""
    taken, most = count_draws(rows, draws, replacement)
    if most <= 1:
        return taken
    return replicate(taken, "times", most)


def count_draws(rows: Keyed, draws: Sequence[int], replacement: Sequence[bool]) -> tuple[DataFrame, int]:
    """The rows of ``draw_rows``, each once, with how often it is drawn in ``times``; and the most that any is."""
    allocations = allocate_draws(rows.table.sizes.tolist(), draws, replacement, rows.salt)
    allocated = with_allocation(rows, allocations, "times")
    most = max(max(values) for values, _ in allocations)
    return allocated.where(read_column(allocated, "times") > 0), most
