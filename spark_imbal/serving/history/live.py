"""One model's use of a store: reading rows' columns from it, and writing events to it."""

import hashlib
import math
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from spark_imbal.core.clock_words import write_time
from spark_imbal.core.errors import ImbalError, StoreError
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.servable import Output
from spark_imbal.core.stages.history import measure_window
from spark_imbal.kernels.history.ledger import Ledger
from spark_imbal.kernels.history.measures import COUNTS
from spark_imbal.kernels.history.past import Past
from spark_imbal.kernels.history.tiles import Tiles, make_no_tiles, name_tree, read_tiles
from spark_imbal.serving.history.contents import RECEIPTS, Contents, Filled, Head, Note
from spark_imbal.serving.history.database import KeySpace, Transaction
from spark_imbal.serving.history.events import Observation, Queries, read_observations, read_queries
from spark_imbal.serving.history.plan import HistoryPlan
from spark_imbal.serving.history.progress import Progress, find_longest_gap
from spark_imbal.serving.history.store import Store
from spark_imbal.serving.rows import Request

_BOOKS = len(Past._fields)


class _EachWindow:
    """Stands for a measure's window where each row is repeated for every window."""

    __array_ufunc__ = None  # NumPy then leaves the subtraction to this class.

    def __init__(self, lengths: np.ndarray) -> None:
        self._lengths = lengths

    def __rsub__(self, times: np.ndarray) -> np.ndarray:
        return (times.reshape(-1, len(self._lengths)) - self._lengths).ravel()


class LivePast:
    """It stands in for the History among a Predictor's steps."""

    def __init__(self, plan: HistoryPlan, store: Store) -> None:
        self.store = store
        self.columns = plan.columns
        self.plan = plan
        self._history = history = plan.history
        self._needs_all_time = plan.needs_all_time
        if self.check().horizon == -math.inf and not plan.after:
            self.columns = history.columns
            self._needs_all_time = True
        # A call of NumPy costs a request more than its arithmetic does. So each measure is worked out once, for all the
        # kinds of entity and all the windows, as if they were more rows.
        kinds = {(each.kind, each.value): each for each in self.columns}
        windows = sorted({measure_window(each.window) for each in self.columns})
        self._windows = np.array(windows)
        every: Any = _EachWindow(self._windows)
        measurer = history.make_measurer(list(kinds.values()))
        self._measurer = measurer._replace(measures=[each._replace(window=every) for each in measurer.measures])
        sources = [
            (
                list(kinds).index((each.kind, each.value)),
                history.entities.index(each.entity),
                windows.index(measure_window(each.window)),
            )
            for each in self.columns
        ]
        self._sources = tuple(np.array(sources, np.intp).reshape(-1, 3).T)
        self._outputs = [Output(each.name, "number", number) for number, each in enumerate(self.columns)]
        self._edges = sorted({window for _, window in history.make_measurer(self.columns).list_edges()})
        self._delays = (0.0, history.delay, history.delay)
        self._no_tiles = make_no_tiles(len(history.valueCols))

    def check(self) -> Filled:
        def read(transaction: Transaction) -> Filled:
            _, contents = self._open(transaction)
            contents.read_progress()
            return contents.filled

        return self.store._transact(read)

    def run(self, request: Request) -> None:
        """Add the columns of history to a request."""
        queries = read_queries(request, self._history)
        measured = np.empty((len(self._measurer.measures), *queries.keys.shape, len(self._windows)))
        for start in range(0, len(request), LIMITS.store_rows_at_once):
            rows = slice(start, start + LIMITS.store_rows_at_once)
            measured[:, rows] = self._measure(Queries(*(each[rows] for each in queries)))
        measures, entities, windows = self._sources
        request.write(self._outputs, list(measured[measures, :, entities, windows]))

    def collect_columns(self, request: Request) -> dict[str, np.ndarray]:
        """What ``run`` added, with counts as whole numbers, as in Spark."""
        return {
            each.name: request.get_result(each.name).astype(np.int64 if each.kind in COUNTS else np.float64)
            for each in self.columns
        }

    def _measure(self, queries: Queries) -> np.ndarray:
        """For each measure, query, kind of entity and window, its value."""
        rows, kinds = queries.keys.shape
        places: dict[tuple[int, int], int] = {}
        numbers = np.array(
            [places.setdefault(each, len(places)) for row in queries.keys.tolist() for each in enumerate(row)]
        )
        trees = [name_tree(kind, book, key) for book in range(_BOOKS) for kind, key in places]
        times = queries.times.repeat(kinds)
        own_times: list[list[float]] = [[] for _ in places]
        for number, time in zip(numbers.tolist(), times.tolist()):
            own_times[number].append(time)
        edges = [
            [time - delay - window for time in own for window in self._edges]
            for delay in self._delays
            for own in own_times
        ]

        def read(transaction: Transaction) -> tuple[Tiles, np.ndarray]:
            _, contents = self._open(transaction)
            self._require_past(queries.times, contents.filled, contents.read_progress())
            return read_tiles(contents.records, trees, edges, self._no_tiles)

        tiles, owners = self.store._transact(read)
        # One ledger holds all the trees. Each book sees it with the keys moved, so that its own are the entities'.
        whole = Ledger.of_entries(tiles.to_entries(owners))
        past = Past(*(replace(whole, entities=whole.entities - book * len(places)) for book in range(_BOOKS)))
        windows = len(self._windows)
        values = queries.values.repeat(kinds * windows, axis=0)
        measured = self._measurer.measure(past, numbers.repeat(windows), times.repeat(windows), values)
        return measured.reshape(-1, rows, kinds, windows)

    def _open(self, transaction: Transaction) -> tuple[Head, Contents]:
        head = self.store._read_head(transaction)
        filled = self.store._require_filled(head, self.plan.recipe)
        if self._needs_all_time and filled.horizon > -math.inf:
            raise StoreError(
                f"The model looks back for ever, but the history store {self.store._database.name} lets old events"
                " expire. Fill it again for this model."
            )
        return head, Contents(transaction, filled)

    def _require_past(self, times: np.ndarray, filled: Filled, progress: Progress) -> None:
        history = self._history
        if times.min() - history.reach < filled.horizon:
            oldest = write_time(filled.horizon + history.reach, history.clock)
            raise ImbalError(
                f"Column {history.timeCol!r} has a time before {oldest}, and the store does not hold the whole past of"
                " so old a row.",
                fix="Score it in Spark with spark_imbal.score, or fill the store with a longer keep.",
            )
        gap = times.max() - progress.latest
        if gap > find_longest_gap(history):
            raise ImbalError(
                f"Column {history.timeCol!r} has a time so long after the store's latest event, at"
                f" {write_time(progress.latest, history.clock)}, that every entity would look new.",
                fix="Check the time, or fill the store again. If nothing happened in between, observe the row first.",
            )
        if gap > 2 * history.outline.quiet:
            warnings.warn(
                f"The history store {self.store._database.name} has no event for over twice the longest lull of the"
                " fitted log, so it may be out of date. Observe every event, or fill it again.",
                stacklevel=2,
            )

    def observe(self, request: Request, key: str | None) -> None:
        if not len(request):
            return
        for step in self.plan.makers:
            step.run(request)
        events = read_observations(request, self._history)
        for start in range(0, len(events), LIMITS.store_rows_at_once):
            some = events[start : start + LIMITS.store_rows_at_once]
            receipt = b""
            if key is not None:
                # The events are part of it, so that a key which is used again for other rows does not lose them.
                receipt = hashlib.blake2b(repr((key, start, some)).encode(), digest_size=16).digest()
            # Only the last part moves the present, which then passes none of the call's events.
            ending = events if start + len(some) == len(events) else []
            moved = self.store._transact(partial(self._write, some, receipt, ending), writes=True)
        if moved:
            # The events are safe, and a later call deletes whatever this one cannot.
            with suppress(StoreError):
                # Each event makes a record and at most two pages for each entity. Twice that works off a backlog.
                most = 2 * max(len(events), LIMITS.store_round) * (1 + 2 * len(self._history.entities))
                self.store._expire(moved, most)

    def _write(
        self, events: list[Observation], receipt: bytes, ending: list[Observation], transaction: Transaction
    ) -> Filled | None:
        """Return the generation if its horizon has moved."""
        head, contents = self._open(transaction)
        filled = contents.filled
        if receipt:
            receipts = KeySpace(transaction, RECEIPTS)
            receipt += b"%d" % filled.lineage
            if receipts.get([receipt])[0]:
                return None
            receipts.put(receipt, b"1", max(each.last for each in events))
        progress = contents.read_progress()
        notes = [Note(each, max(each.time, progress.newest), head.started) for each in contents.add(events)]
        contents.write_notes(notes)
        if head.incoming:
            Contents(transaction, head.incoming).replay(notes)
        if head.is_filling and not head.is_observed:
            head = head._replace(is_observed=True)
            head.write(transaction)

        progress = progress.advance((each.time for each in ending), self._history)
        contents.write_progress(progress)
        if progress.present - filled.span <= filled.horizon:
            return None
        filled = filled._replace(horizon=progress.present - filled.span)
        head._replace(filled=filled).write(transaction)
        return filled
