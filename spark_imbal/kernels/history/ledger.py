"""Entries in order of entity and time, from whose running totals any window is read with two searches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_imbal.kernels.history.digits import join_digits, split_into_digits
from spark_imbal.kernels.history.pairs import Side, find_order, pair_up, search_pairs


class Quantity(NamedTuple):
    """Names one thing that a ledger adds up."""

    value: int | None = None
    """The number of a value column, or None for the count of rows."""
    place: int | None = None
    """A place among that value's digits, or None for the count of rows that have the value."""


ROWS = Quantity()


class Entries(NamedTuple):
    """What a ledger is made of. An entry is one event, or stands for several that no window's edge falls between."""

    keys: np.ndarray
    times: np.ndarray
    """From when each counts."""
    happened: np.ndarray
    """When its latest event happened."""
    amounts: dict[Quantity, np.ndarray]

    @classmethod
    def of_events(cls, keys: np.ndarray, times: np.ndarray, values: np.ndarray) -> "Entries":
        """``values`` has a row for each event, with NaN for a missing one."""
        amounts = {ROWS: np.ones(len(keys), np.int64)}
        for number, column in enumerate(values.T):
            is_there = np.isfinite(column)
            amounts[Quantity(number)] = is_there.astype(np.int64)
            for place, digits in split_into_digits(np.where(is_there, column, 0)).items():
                amounts[Quantity(number, place)] = digits
        return cls(keys, times, times, amounts)

    @classmethod
    def join(cls, parts: Sequence["Entries"]) -> "Entries":
        """The entries of all these parts, of which there is at least one."""
        amounts = {}
        for amount in {amount for part in parts for amount in part.amounts}:
            amounts[amount] = np.concatenate([part._list_amounts(amount) for part in parts])
        keys = np.concatenate([part.keys for part in parts])
        times = np.concatenate([part.times for part in parts])
        happened = np.concatenate([part.happened for part in parts])
        return cls(keys, times, happened, amounts)

    def _list_amounts(self, amount: Quantity) -> np.ndarray:
        if amount not in self.amounts:
            return np.zeros(len(self.keys), np.int64)
        return self.amounts[amount]

    def take(self, rows: np.ndarray) -> "Entries":
        amounts = {amount: each[rows] for amount, each in self.amounts.items()}
        return Entries(self.keys[rows], self.times[rows], self.happened[rows], amounts)


@dataclass(frozen=True)
class Ledger:
    """Some entities' entries, in order and added up."""

    entities: np.ndarray
    """The keys of the entities, sorted."""
    slots: np.ndarray
    """For each entry, its entity's place in ``entities`` and the time from which it counts, as a pair. Sorted."""
    happened: np.ndarray
    """When each entry's latest event happened."""
    latest: np.ndarray
    """When the latest of the entity's events happened, of those that count at this entry."""
    totals: dict[Quantity, np.ndarray]
    """The total of all the entries before each one, and then of them all."""

    @classmethod
    def of_entries(cls, entries: Entries) -> "Ledger":
        order = find_order(entries.keys, entries.times)
        keys = entries.keys[order]
        is_first = np.ones(len(keys), dtype=bool)
        is_first[1:] = keys[1:] != keys[:-1]
        numbers = np.cumsum(is_first) - 1
        happened = entries.happened[order]
        # The entity comes first in a pair, so the running maximum starts again at each entity.
        latest = np.maximum.accumulate(pair_up(numbers, happened)).imag.copy()
        totals = {}
        for amount, each in entries.amounts.items():
            totals[amount] = np.zeros(len(order) + 1, np.int64)
            np.cumsum(each[order], out=totals[amount][1:])
        return cls(keys[is_first], pair_up(numbers, entries.times[order]), happened, latest, totals)

    @property
    def times(self) -> np.ndarray:
        return self.slots.imag

    def number_keys(self, keys: np.ndarray) -> np.ndarray:
        """Each key's place in ``entities``. One that is not there falls between two places, and so finds nothing."""
        places = self.entities.searchsorted(keys)
        if not len(self.entities):
            return places
        is_there = self.entities.take(places, mode="clip") == keys
        return np.where(is_there, places, places - 0.5)

    def search(self, numbers: np.ndarray, times: np.ndarray, side: Side) -> np.ndarray:
        """Where these times fall among the entries of the entities with these numbers."""
        return search_pairs(self.slots, pair_up(numbers, times), side)

    def join_instants(self) -> "Ledger":
        """The same ledger with one entry for each entity and time, since no window's edge can part any more."""
        is_bound = np.ones(len(self.slots) + 1, dtype=bool)
        is_bound[1:-1] = self.slots[:-1] != self.slots[1:]
        bounds = np.flatnonzero(is_bound)
        lasts = bounds[1:] - 1
        happened = np.maximum.reduceat(self.happened, bounds[:-1])
        totals = {amount: each[bounds] for amount, each in self.totals.items()}
        return Ledger(self.entities, self.slots[lasts], happened, self.latest[lasts], totals)

    def summarise(self, firsts: np.ndarray, lasts: np.ndarray) -> Entries:
        """An entry for each run of one entity's entries, at the time of the run's last."""
        amounts = {amount: each[lasts + 1] - each[firsts] for amount, each in self.totals.items()}
        keys = self.entities[self.slots.real[lasts].astype(np.intp)]
        return Entries(keys, self.times[lasts], _find_maxima(self.happened, firsts, lasts + 1), amounts)


def _find_maxima(values: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The greatest value in each stretch. They may overlap, and none is empty."""
    maxima = values[firsts]
    width = 1
    while len(longer := np.flatnonzero(ends - firsts >= 2 * width)):
        # Each value now stands for twice as many, and two such runs cover a stretch that is under twice their length.
        values = np.maximum(values[:-width], values[width:])
        width *= 2
        maxima[longer] = np.maximum(values[firsts[longer]], values[ends[longer] - width])
    return maxima


class Span(NamedTuple):
    """For each of some rows, the entries of a ledger from ``first`` up to, but without, ``end``."""

    ledger: Ledger
    first: np.ndarray
    end: np.ndarray
    horizon: np.ndarray
    """A store, or a stretch of a log, need not have the events from before this time that are outside the span."""

    def add_up(self, amount: Quantity) -> np.ndarray:
        totals = self.ledger.totals[amount]
        return totals[self.end] - totals[self.first]

    def sum_values(self, value: int) -> np.ndarray:
        places = [each.place for each in self.ledger.totals if each.value == value and each.place is not None]
        return join_digits({place: self.add_up(Quantity(value, place)) for place in places}, len(self.first))

    def find_earliest(self) -> np.ndarray:
        """The time of the first entry, or NaN where there is none."""
        return self._pick(self.ledger.times, self.first)

    def find_latest(self) -> np.ndarray:
        """When the entity's latest event happened, of those that count by the last entry. NaN where there is none.

        If that is before the horizon, it is the latest of the span's own, which is the same wherever the past is kept.
        """
        latest = self._pick(self.ledger.latest, self.end - 1)
        # Only labels that took longer than any in the fitted log can put so old an event in a span.
        if len(old := np.flatnonzero(latest < self.horizon)):
            latest[old] = _find_maxima(self.ledger.happened, self.first[old], self.end[old])
        return latest

    def _pick(self, times: np.ndarray, entries: np.ndarray) -> np.ndarray:
        if not len(times):
            return np.full(len(entries), np.nan)
        return np.where(self.end > self.first, times[np.minimum(entries, len(times) - 1)], np.nan)
