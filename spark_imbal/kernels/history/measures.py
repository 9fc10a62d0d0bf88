"""The columns of a history: each is one measure of what a row sees in one window."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from spark_imbal.kernels.history.past import Book, Lookup, Past, View


class Measure(NamedTuple):
    kind: str
    """One of ``KINDS``."""
    window: float
    """Its length, which is infinite for all time."""
    value: int = 0
    """The number of the value column, for the kinds that have one."""


class Seen(NamedTuple):
    """All that a measure is worked out from."""

    source: Callable[[Lookup], np.ndarray]
    window: float
    value: int
    times: np.ndarray
    own: np.ndarray
    """The rows' own values, a column for each."""

    def read(self, book: Book, fact: str, value: int = 0) -> np.ndarray:
        return self.source(Lookup(book, self.window, fact, value))

    def average(self, book: Book) -> np.ndarray:
        return _divide(self.read(book, "sum", self.value), self.read(book, "values", self.value))

    def compare_with(self, book: Book) -> np.ndarray:
        return _divide(self.own[:, self.value], self.average(book))

    def count_since(self, book: Book, fact: str) -> np.ndarray:
        return self.times - self.read(book, fact)


def _divide(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """NaN where the quotient is not a finite number."""
    with np.errstate(all="ignore"):
        quotient = above / below
    quotient[~np.isfinite(quotient)] = np.nan
    return quotient


def _compare_last_labels(seen: Seen) -> np.ndarray:
    """How much more recent the last positive is than the last negative. Either counts as old if there is none."""
    positive = seen.read("positives", "latest")
    negative = seen.read("negatives", "latest")
    oldest = seen.read("positives", "earliest")
    return positive - np.where(np.isnan(negative), np.minimum(oldest, positive), negative)


def _find_rate(seen: Seen) -> np.ndarray:
    positives = seen.read("positives", "rows")
    return _divide(positives, positives + seen.read("negatives", "rows"))


KINDS: dict[str, Callable[[Seen], np.ndarray]] = {
    "count": lambda seen: seen.read("events", "rows"),
    "sum": lambda seen: seen.read("events", "sum", seen.value),
    "mean": lambda seen: seen.average("events"),
    "ratio": lambda seen: seen.compare_with("events"),
    "ratio_to_negatives": lambda seen: seen.compare_with("negatives"),
    "positives": lambda seen: seen.read("positives", "rows"),
    "rate": _find_rate,
    "since_last": lambda seen: seen.count_since("events", "latest"),
    "since_first": lambda seen: seen.count_since("events", "earliest"),
    "since_positive": lambda seen: seen.count_since("positives", "latest"),
    "since_first_positive": lambda seen: seen.count_since("positives", "earliest"),
    "since_negative": lambda seen: seen.count_since("negatives", "latest"),
    "positive_lead": _compare_last_labels,
}
LENGTHS_OF_TIME = {kind for kind in KINDS if kind.startswith("since_")} | {"positive_lead"}
COUNTS = {"count", "positives"}


class Notes(NamedTuple):
    """What some rows read from a past, in half the bytes of their measures. Each matrix has a column for each row."""

    counts: np.ndarray
    """In the narrowest type that holds them."""
    numbers: np.ndarray


class Measurer(NamedTuple):
    """Works out one kind of entity's columns."""

    measures: Sequence[Measure]
    delay: float
    second: float
    """The length of a second in the times' units, or 1 where they are plain numbers."""
    lag: float = 0.0
    """The longest that a label took to arrive in the fitted log, where a column says when."""

    def measure(self, past: Past, keys: np.ndarray, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A row for each measure and a column for each of the rows given, with NaN for a null."""
        return np.array(
            self._derive(cache(View(past, keys, times, self.delay, self.lag).read), times, values), np.float64
        )

    def take_notes(self, past: Past, keys: np.ndarray, times: np.ndarray) -> Notes:
        """All that ``measure_notes`` needs of the past. Rows in order of key and time are the quickest."""
        view = View(past, keys, times, self.delay, self.lag)
        counts, numbers = ([view.read(each) for each in some] for some in self._list_lookups())
        narrowest = np.min_scalar_type(max((each.max(initial=0) for each in counts), default=0))
        return Notes(np.array(counts, narrowest).reshape(-1, len(keys)), np.array(numbers).reshape(-1, len(keys)))

    def measure_notes(self, notes: Notes, times: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
        """What ``measure`` gives, with counts as whole numbers."""
        counts, numbers = self._list_lookups()
        noted = dict(zip([*counts, *numbers], [*notes.counts.astype(np.int64), *notes.numbers]))
        return self._derive(noted.__getitem__, times, values)

    def _list_lookups(self) -> tuple[list[Lookup], list[Lookup]]:
        """The counts and the other numbers that the measures ask for, as a trial on no rows shows."""
        asked: dict[Lookup, np.ndarray] = defaultdict(lambda: np.empty(0))
        self._derive(asked.__getitem__, np.empty(0), np.empty((0, 1 + max(each.value for each in self.measures))))
        return [each for each in asked if each.is_count], [each for each in asked if not each.is_count]

    def _derive(
        self, source: Callable[[Lookup], np.ndarray], times: np.ndarray, values: np.ndarray
    ) -> list[np.ndarray]:
        columns = []
        for kind, window, value in self.measures:
            column = KINDS[kind](Seen(source, window, value, times, values))
            if kind in LENGTHS_OF_TIME:
                column = column / self.second
            columns.append(column)
        return columns

    def list_edges(self) -> list[tuple[float, float]]:
        """Each delay and window that is taken from a row's time to give the edge of something that it sees."""
        windows = sorted({0.0, *(each.window for each in self.measures)} - {np.inf})
        return [(delay, window) for delay in sorted({0.0, self.delay}) for window in windows]
