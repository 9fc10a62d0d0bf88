"""The past of some entities, and the part of it that a row may see. Every boundary of a window is set here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from spark_imbal.kernels.history.ledger import ROWS, Entries, Ledger, Quantity, Span
from spark_imbal.kernels.history.pairs import Side, find_order

Book = Literal["events", "positives", "negatives"]

_FACTS: dict[str, Callable[[Span, int], np.ndarray]] = {
    "rows": lambda span, _: span.add_up(ROWS),
    "values": lambda span, value: span.add_up(Quantity(value)),
    "sum": Span.sum_values,
    "earliest": lambda span, _: span.find_earliest(),
    "latest": lambda span, _: span.find_latest(),
}


class Lookup(NamedTuple):
    """Names one number that a row reads from the past."""

    book: Book
    window: float
    fact: str
    """One of ``_FACTS``."""
    value: int
    """The number of the value column, for the facts that have one."""

    @property
    def is_count(self) -> bool:
        return self.fact in ("rows", "values")


@dataclass(frozen=True)
class Events:
    """Rows of a log, for one kind of entity. A row with no entity is no event."""

    keys: np.ndarray
    times: np.ndarray
    values: np.ndarray
    """A row for each event, with NaN for a missing value."""
    labels: np.ndarray
    """1 for the positive class, 0 for any other, and any other number for no label."""
    arrivals: np.ndarray | None = None
    """When each label arrived, or NaN if it has not. Under a fixed delay these are the ``times``, or are left out."""

    def take(self, rows: np.ndarray) -> "Events":
        return Events(*(each[rows] for each in self._list_arrays()))

    @classmethod
    def join(cls, parts: Sequence["Events"]) -> "Events":
        return cls(*(np.concatenate(each) for each in zip(*(part._list_arrays() for part in parts))))

    def _list_arrays(self) -> list[np.ndarray]:
        return [each for each in vars(self).values() if each is not None]


class Past(NamedTuple):
    """Every event, and the two classes of those that have a label."""

    events: Ledger
    positives: Ledger
    negatives: Ledger

    @classmethod
    def of_events(cls, events: Events) -> "Past":
        # In this order, each ledger's own sort has little left to do.
        events = events.take(find_order(events.keys, events.times))
        every = Entries.of_events(events.keys, events.times, events.values)
        arrivals = events.times if events.arrivals is None else events.arrivals
        # A label dated before its own event would otherwise be seen by that event.
        known = every._replace(times=np.maximum(arrivals, events.times))
        has_arrived = ~np.isnan(arrivals)
        positives = known.take(np.flatnonzero(has_arrived & (events.labels == 1)))
        negatives = known.take(np.flatnonzero(has_arrived & (events.labels == 0)))
        return cls(*map(Ledger.of_entries, (every, positives, negatives)))


class View:
    """What some rows see of a past. Searches are quickest when the rows are in order of key and time."""

    def __init__(self, past: Past, keys: np.ndarray, times: np.ndarray, delay: float, lag: float) -> None:
        self._lag = lag
        self._times = times
        self._ledgers = past._asdict()
        self._delays = {"events": 0.0, "positives": delay, "negatives": delay}
        self._numbers = {book: ledger.number_keys(keys) for book, ledger in self._ledgers.items()}
        self._ends: dict[Book, np.ndarray] = {}
        self._spans: dict[tuple[Book, float], Span] = {}

    def read(self, lookup: Lookup) -> np.ndarray:
        return _FACTS[lookup.fact](self._find_span(lookup.book, lookup.window), lookup.value)

    def _find_span(self, book: Book, window: float) -> Span:
        """The entries that each row sees in a window of this length, which may be infinite."""
        if (book, window) not in self._spans:
            starts = self._times - self._delays[book] - window
            first = self._search(book, starts, "left")
            self._spans[book, window] = Span(self._ledgers[book], first, self._find_end(book), starts - self._lag)
        return self._spans[book, window]

    def _find_end(self, book: Book) -> np.ndarray:
        if book not in self._ends:
            edges = self._times - self._delays[book]
            # A label is known at the very end of its delay, but nothing is seen at a row's own instant.
            last_seen = np.minimum(edges, np.nextafter(self._times, -np.inf))
            self._ends[book] = self._search(book, last_seen, "right")
        return self._ends[book]

    def _search(self, book: Book, times: np.ndarray, side: Side) -> np.ndarray:
        return self._ledgers[book].search(self._numbers[book], times, side)
