"""The one choice of how rows are kept apart, for test parts, held-out rows and folds alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import Any

from pyspark.sql import DataFrame

from spark_imbal.core.durations import Duration
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.facts import Facts
from spark_imbal.core.held import Held
from spark_imbal.core.schema import column, is_plain_type, require_columns
from spark_imbal.core.settings import SEED
from spark_imbal.core.streams import require_batch
from spark_imbal.engine.made_rows import require_real_rows
from spark_imbal.engine.scoring import free_name
from spark_imbal.engine.splitting.arrivals import take_known_by
from spark_imbal.engine.splitting.dealing import deal_groups, deal_rows
from spark_imbal.engine.splitting.periods import cut_periods, find_periods, find_starts
from spark_imbal.engine.steady import Guard
from spark_imbal.engine.table import Table


@dataclass(frozen=True, eq=False)
class Parts:
    """A table in disjoint parts. Each part is a filter on ``rows``, so one cache of ``rows`` serves them all."""

    rows: DataFrame
    conditions: list[Any]
    """For each part, what its rows meet: a Column, or a mask if the rows are held."""
    part_column: str | None = None
    """A column of ``rows`` that numbers the parts, and is not the user's."""
    guard: Guard | None = None
    """For ``rows`` that have none of their own. It follows a part's filter, which Spark can then push to the files."""
    facts: Facts = field(default_factory=Facts)
    starts: Sequence[float] = ()
    """Where labels arrive late: when each part but the first begins."""

    def take(self, numbers: Iterable[int]) -> DataFrame:
        """The rows of these parts, with the user's columns."""
        rows = self.rows.where(reduce(or_, [self.conditions[each] for each in numbers]))
        return self._without_numbers(self._guard(rows))

    def take_to_learn_from(self, numbers: Sequence[int]) -> DataFrame:
        """The rows of these parts whose labels had arrived when the next part begins."""
        rows = self.take(numbers)
        if max(numbers) >= len(self.starts):
            return rows
        return take_known_by(rows, self.facts, self.starts[max(numbers)])

    def take_each(self) -> list[DataFrame]:
        return [self.take_to_learn_from([number]) for number in range(len(self.conditions))]

    def take_all(self) -> DataFrame:
        return self._without_numbers(self.rows)

    def narrow_to(self, names: Sequence[str]) -> "Parts":
        """The same parts with only these columns, among which a split by time needs its time column."""
        kept = [name for name in self.rows.columns if name in (*names, self.part_column, self.facts.label_time)]
        if isinstance(self.rows, Held):
            return replace(self, rows=self.rows.keep(kept))
        return replace(self, rows=self._guard(self.rows).select(*map(column, kept)), guard=None)

    def _guard(self, rows: DataFrame) -> DataFrame:
        if self.guard is None:
            return rows
        return self.guard(rows)

    def _without_numbers(self, rows: DataFrame) -> DataFrame:
        if self.part_column is None:
            return rows
        return rows.drop(self.part_column)


@dataclass(frozen=True)
class Splitter:
    """Rows are divided in order of ``time``, or else by whole groups, or else at random within each class.

    With a time, groups are not kept whole: a later period holds new groups and returning ones, as real use will.
    """

    label: str = "label"
    group: str | None = None
    time: str | None = None
    id: str | None = None
    """A column of unique keys, which spares a random split from hashing the other columns."""
    seed: int = 0
    delay: Duration | None = None
    label_time: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", SEED.check("seed", self.seed))  # A NumPy integer becomes a plain one.

    @classmethod
    def of_facts(cls, facts: Facts, id: str | None = None, seed: int = 0) -> "Splitter":
        return cls(facts.label or "label", facts.group, facts.time, id, seed, facts.delay, facts.label_time)

    @property
    def facts(self) -> Facts:
        return Facts(self.label, self.time, self.group, self.delay, self.label_time)

    def require_usable(self, df: DataFrame) -> None:
        """Refuse a table whose schema does not allow this split."""
        require_columns(df, [self.time], "timeCol")
        require_columns(df, [self.group], "groupCol")
        if self.facts.has_delay:
            self.facts.read_arrival(df)  # This refuses a missing column, and a delay in the wrong unit.
        if self.group and not is_plain_type(df.schema[self.group].dataType):
            kind = df.schema[self.group].dataType.simpleString()
            raise ImbalError(f"Column {self.group!r} is {kind}, so it cannot name groups.")

    def split(self, df: DataFrame, weights: Sequence[float]) -> Parts:
        """Parts with these shares of the rows. By time, the earliest comes first."""
        df = self._check_table(df)
        if self.time:
            conditions, guard = find_periods(df, self.time, weights)
            if not self.facts.has_delay:
                return Parts(df, conditions, guard=guard)
            return Parts(df, conditions, guard=guard, facts=self.facts, starts=find_starts(df, self.facts, conditions))
        if self.group:
            name = free_name(df, "part")
            return _read_parts(deal_groups(df, self.label, self.group, weights, self.seed, name), name, len(weights))
        return self.split_counted(Table(df, self.label), weights)

    def split_at(self, df: DataFrame, at: Sequence[Any]) -> Parts:
        """Parts by time, of which each but the first begins at one of these times."""
        df = self._check_table(df)
        conditions, starts, guard = cut_periods(df, self.facts, at)
        if not self.facts.has_delay:
            return Parts(df, conditions, guard=guard)
        return Parts(df, conditions, guard=guard, facts=self.facts, starts=starts)

    def _check_table(self, df: DataFrame) -> DataFrame:
        self.require_usable(df)
        require_batch(df, "A split")
        return require_real_rows(df, "A split")

    def split_counted(self, table: Table, weights: Sequence[float]) -> Parts:
        """``split`` for real rows whose classes have been counted, which saves a random split that pass."""
        if self.time or self.group:
            return self.split(table.source, weights)
        name = free_name(table.source, "part")
        return _read_parts(deal_rows(table, weights, self.seed, self.id, name), name, len(weights))

    def count_parts(self, folds: int) -> int:
        """How many equal parts give this many folds. The earliest period is never tested, so time needs one more."""
        if self.time:
            return folds + 1
        return folds

    def make_folds(self, parts: Parts) -> list[tuple[DataFrame, DataFrame]]:
        """The training rows and the test rows of each fold."""
        numbers = range(len(parts.conditions))
        if self.time:
            return [(parts.take_to_learn_from(numbers[:tested]), parts.take([tested])) for tested in numbers[1:]]
        return [(parts.take(each for each in numbers if each != tested), parts.take([tested])) for tested in numbers]

    def describe_test_rows(self) -> str:
        """How the last part of a split is chosen, as the end of a sentence that starts "They"."""
        if self.time:
            return f"are the latest by {self.time!r}"
        if self.group:
            return f"are whole groups of {self.group!r}, drawn at random"
        return "were drawn at random, the same share of each class"

    def describe_folds(self) -> str:
        """How the folds are made, as a sentence for a report."""
        if self.facts.has_delay:
            return (
                f"Each fold's model learned from the rows whose labels had arrived before its test, by {self.time!r}."
            )
        if self.time:
            return f"Each fold's model learned from all the rows before its test, by {self.time!r}."
        unit = "The rows of each class"
        if self.group:
            unit = f"Whole groups of {self.group!r}"
        return f"{unit} were dealt to the folds at random, and each fold was tested on a model of the others."


def _read_parts(rows: DataFrame, name: str, count: int) -> Parts:
    """The parts that a column numbers from 0."""
    if isinstance(rows, Held):
        return Parts(rows.drop(name), [rows.read_numbers(name) == number for number in range(count)])
    return Parts(rows, [column(name) == number for number in range(count)], name)
