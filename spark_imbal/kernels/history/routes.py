"""Which task works out each row's history, and what that task needs of the past.

The log is cut into shares. An ordinary entity belongs to one share, with many others. A busy one is cut into ranges of
time, each a share of its own, which needs the single events only where the edge of one of its rows' windows can fall,
and mere totals for the time in between. A share has one task, or several with the same past if its rows are too many.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.history.ledger import Entries, Ledger
from spark_imbal.kernels.history.pairs import find_places, pair_up
from spark_imbal.kernels.history.past import Events, Past

Edges = list[tuple[float, float]]
"""Pairs of a delay and a window. Taking both from a row's time gives the edge of something that it sees."""

Thinned = list[Entries]
"""What one range needs of each ledger of a past."""


class Ranges(NamedTuple):
    """The busy entities' ranges of time, in order of key and start."""

    keys: np.ndarray = np.empty(0, np.int64)
    starts: np.ndarray = np.empty(0)
    ends: np.ndarray = np.empty(0)


class Sampled(NamedTuple):
    """A uniform sample of some rows or events."""

    keys: np.ndarray
    times: np.ndarray
    without_entity: int = 0
    """How many more were drawn that have no key."""


@dataclass(frozen=True)
class Routes:
    """The results are the same for any routes, so they can be planned from a rough sample."""

    ordinary_shares: int
    ranges: Ranges
    """The shares that follow the ordinary ones."""
    first_tasks: np.ndarray
    """Each share's first task, and then the number of tasks."""
    edges: Edges

    @classmethod
    def by_key(cls, tasks: int) -> "Routes":
        """Routes on which no entity is busy, and each share has one task."""
        return cls(tasks, Ranges(), np.arange(tasks + 1), [])

    @property
    def tasks(self) -> int:
        return int(self.first_tasks[-1])

    @property
    def divides_shares(self) -> bool:
        return self.tasks > self.ordinary_shares + len(self.ranges.keys)

    def route_rows(self, keys: np.ndarray, times: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """Each row's task. Its hash chooses among the tasks of its share."""
        shares = self.find_shares(keys, times)
        return self.first_tasks[shares] + hashes % np.diff(self.first_tasks)[shares]

    def find_shares(self, keys: np.ndarray, times: np.ndarray) -> np.ndarray:
        shares = keys % self.ordinary_shares
        # A key has too many bits for a pair, so the place of its first range stands for it.
        places = find_places(self.ranges.keys, keys)
        busy = np.flatnonzero(places >= 0)
        starts = pair_up(find_places(self.ranges.keys, self.ranges.keys), self.ranges.starts)
        found = np.searchsorted(starts, pair_up(places[busy], times[busy]), side="right") - 1
        shares[busy] = self.ordinary_shares + np.maximum(found, places[busy])
        return shares

    def route_events(self, events: Events) -> Iterator[tuple[range, Events | Thinned]]:
        """The tasks of each share that needs any of these events, and what it needs of them."""
        is_busy = find_places(self.ranges.keys, events.keys) >= 0
        ordinary = np.flatnonzero(~is_busy)
        for share, rows in by_value(events.keys[ordinary] % self.ordinary_shares):
            yield self._list_tasks(share), events.take(ordinary[rows])
        if is_busy.any():
            for number, thinned in self._thin_for_ranges(Past.of_events(events.take(np.flatnonzero(is_busy)))):
                yield self._list_tasks(self.ordinary_shares + number), thinned

    def _list_tasks(self, share: int) -> range:
        return range(self.first_tasks[share], self.first_tasks[share + 1])

    def _thin_for_ranges(self, past: Past) -> Iterator[tuple[int, Thinned]]:
        # The events' own windows have no delay, and those of the labels have the longest.
        label_delay = max(delay for delay, _ in self.edges)
        windows = sorted({window for _, window in self.edges}, reverse=True)
        thinnings = [
            _Thinning(past.events, self.ranges, 0.0, windows),
            _Thinning(past.positives, self.ranges, label_delay, windows),
            _Thinning(past.negatives, self.ranges, label_delay, windows),
        ]
        for number in np.flatnonzero(np.diff(thinnings[0].bounds)).tolist():
            yield number, [each.summarise(number) for each in thinnings]


class _Thinning:
    """For every range at once, the entries of a ledger that its rows can tell apart. The windows are longest first."""

    def __init__(self, ledger: Ledger, ranges: Ranges, delay: float, windows: list[float]) -> None:
        ledger = ledger.join_instants()
        numbers = ledger.number_keys(ranges.keys)
        oldest = ledger.search(numbers, np.full(len(numbers), -np.inf), "left")
        limits = ledger.search(numbers, ranges.ends - delay, "right")

        # A range keeps stretches of entries. The first is its entity's oldest entry, for the window of all time.
        firsts = [oldest]
        ends = [np.minimum(oldest + 1, limits)]
        for window in windows:
            # The entries on either side are kept too: they are the last before an edge, and the first after it.
            first = ledger.search(numbers, ranges.starts - delay - window, "left") - 1
            end = ledger.search(numbers, ranges.ends - delay - window, "right") + 1
            firsts.append(np.maximum(first, ends[-1]))
            ends.append(np.minimum(end, limits))
        sizes = np.transpose(ends) - np.transpose(firsts)
        kept = _count_from(np.transpose(firsts).ravel(), sizes.ravel())
        self.bounds = np.append(0, np.cumsum(sizes.sum(axis=1)))
        """Where each range's entries begin among those kept, and then their number."""
        # Each takes in the dropped ones just before it. An entity's oldest has none.
        is_oldest = kept == np.repeat(oldest, np.diff(self.bounds))
        self._entries = ledger.summarise(np.where(is_oldest, kept, np.roll(kept, 1) + 1), kept)

    def summarise(self, number: int) -> Entries:
        """One range's entries."""
        return self._entries.take(np.arange(self.bounds[number], self.bounds[number + 1]))


def _count_from(firsts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """So many whole numbers from each of the ``firsts``, in one array."""
    before = np.cumsum(sizes) - sizes
    return np.repeat(firsts - before, sizes) + np.arange(sizes.sum())


def plan_routes(events: Sampled, rows: Sampled, in_task: int, edges: Edges, first: float, last: float) -> Routes:
    """Plan tasks that have about ``in_task`` of each sample. The rows' times are from ``first`` to ``last``."""
    # An entity of half a task's events is taken out, so that a few large ones cannot meet in one task.
    distinct, counts = np.unique(events.keys, return_counts=True)
    busy = distinct[2 * counts > in_task]
    ranges = _plan_ranges(events, busy, in_task, edges, first, last)
    ordinary_events = np.count_nonzero(find_places(busy, events.keys) < 0)
    ordinary_rows = np.count_nonzero(find_places(busy, rows.keys) < 0) + rows.without_entity
    ordinary_shares = max(math.ceil(max(ordinary_events, ordinary_rows) / in_task), 1)

    shares = ordinary_shares + len(ranges.keys)
    routes = Routes(ordinary_shares, ranges, np.arange(shares + 1), edges)
    # Rounding down leaves alone a share that is only a little too large.
    tasks = np.bincount(routes.find_shares(rows.keys, rows.times), minlength=shares) // in_task
    return replace(routes, first_tasks=np.append(0, np.cumsum(np.maximum(tasks, 1))))


def _plan_ranges(events: Sampled, busy: np.ndarray, in_task: int, edges: Edges, first: float, last: float) -> Ranges:
    # A range holds the events that each window's edge passes over. Together they may be twice a task's.
    windows = len({window for _, window in edges})
    most = max(min(2 * in_task // windows, in_task), 1)
    places = find_places(busy, events.keys)
    times = events.times[places >= 0]
    keys: list[int] = []
    starts: list[float] = []
    ends: list[float] = []
    for place, own in by_value(places[places >= 0]):
        cuts = _find_cuts(np.sort(times[own]), most, edges, first, last)
        keys += [busy[place]] * (len(cuts) + 1)
        starts += [first, *cuts]
        ends += [*cuts, last]
    return Ranges(np.array(keys, np.int64), np.array(starts, np.float64), np.array(ends, np.float64))


def _find_cuts(times: np.ndarray, most: int, edges: Edges, first: float, last: float) -> list[float]:
    """End each range before any edge of its windows has passed over more than ``most`` of these sorted times."""
    lags = np.array([delay + window for delay, window in edges])
    padded = np.append(times, np.inf)
    cuts: list[float] = []
    start = first
    while True:
        passed = np.searchsorted(times, start - lags, side="right")
        end = (padded[np.minimum(passed + most, len(times))] + lags).min()
        if end > last:
            return cuts
        # Rounding could otherwise leave the range where it began.
        start = max(end, np.nextafter(start, np.inf))
        cuts.append(start)


def gather_past(parts: list[Events | Thinned], values: int) -> Past:
    """One past from all that was sent to a task, which may be nothing."""
    if thinned := [part for part in parts if not isinstance(part, Events)]:
        return Past(*(Ledger.of_entries(Entries.join(entries)) for entries in zip(*thinned)))
    no_events = Events(np.empty(0, np.int64), np.empty(0), np.empty((0, values)), np.empty(0))
    return Past.of_events(Events.join([part for part in parts if isinstance(part, Events)] or [no_events]))
