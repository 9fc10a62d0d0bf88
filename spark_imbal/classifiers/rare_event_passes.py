"""The two passes of a rare-event fit: one for the rates, and one for the members' draws."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from spark_imbal.classifiers.rare_event_fit import FoldedReader
from spark_imbal.classifiers.training import share_reading
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.memo import Memo
from spark_imbal.engine.blocks import solve_apart
from spark_imbal.engine.cores import map_on_cores
from spark_imbal.engine.exchange import partitions_for
from spark_imbal.engine.keys import take_share
from spark_imbal.engine.table import Table
from spark_imbal.kernels.blocks import Block, add_all, by_value, join, take
from spark_imbal.kernels.features.rates import FOLDS, RateSums
from spark_imbal.kernels.trees.early_stopping import Boosting, Run
from spark_imbal.kernels.trees.rare_event import CaseControlDraw

_MOST_TASKS_FOR_A_COLUMN = 64
_THINNING_SALT = -2
"""Not the salt of the driver's sample, so that the two draws are independent."""


@dataclass(frozen=True)
class TablePasses:
    table: Table
    frame: DataFrame
    """The table's training frame."""
    memo: Memo = field(default_factory=Memo)

    def run_each(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return map_on_cores(self.frame.sparkSession, work, items)

    def sum_rates(self, reader: FoldedReader) -> list[RateSums]:
        """Each value's rows are summed by the task that its key falls to."""
        encoder = reader.features.encoder
        columns = len(encoder.rated_words) + len(encoder.rated_pairs)
        if not columns:
            return []
        classes = int(reader.features.rate_classes.max()) + 1
        # The rated words share the limit. A pair has few values, so pairs are not counted.
        most_keys = LIMITS.rate_values // (FOLDS * classes * max(len(encoder.rated_words), 1))
        work = self.table.rows / LIMITS.keys_in_task
        tasks = partitions_for(work, most=_MOST_TASKS_FOR_A_COLUMN)

        def send(rows: pa.Table) -> Iterator[tuple[int, Block]]:
            for column, tallies in enumerate(reader.features.tally_rates(reader.read(rows))):
                # A key's lowest bit is always 1, so its upper half chooses the task.
                for task, members in by_value((tallies["key"] >> 32) % tasks):
                    yield column * tasks + task, take(tallies, members)

        def add_up(task: int, parts: list[Block]) -> dict[int, RateSums]:
            return {task // tasks: RateSums.of(join(parts), classes, most_keys // tasks + 1)}

        partitions = partitions_for(columns * work, most=columns * tasks)
        sums = add_all(solve_apart(self.frame, send, partitions, add_up).values())
        return [sums[column] for column in range(columns)]

    def boost_draws(self, reader: FoldedReader, draw: CaseControlDraw, boosting: Boosting) -> list[Run]:
        """One pass draws every member's subset, and each goes to a task of its own."""
        read = share_reading(self.frame, self.memo, FoldedReader.read, reader)

        def send(rows: pa.Table) -> Iterator[tuple[int, Block]]:
            return draw.draw_subsets(read(rows))

        def boost(member: int, parts: list[Block]) -> Run | None:
            subset = join(parts)
            parts.clear()  # So that the task does not hold the rows twice.
            if not len(subset["key"]):
                return None
            return draw.boost(subset, member, boosting)

        candidates = self.frame
        if draw.thinning.min() < 1:  # In SQL, so that most rows of a very large class never cross into Python.
            candidates = take_share(candidates, draw.thinning, _THINNING_SALT)
        # A task is worth starting for five tiny members, or for a million values.
        work = draw.members * (0.2 + self.table.rows * self.table.features.stored / 1e6)
        runs = solve_apart(candidates, send, partitions_for(work, draw.members), boost)
        return [run for _, run in sorted(runs.items()) if run is not None]
