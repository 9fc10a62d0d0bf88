"""One entity's ledger as a tree of pages, from which any window is read exactly without reading its events.

A *tile* holds the totals of some consecutive entries, and a *page* is a few tiles in order of time. A tile is one
event, or stands for a whole page below it. A reader opens only the pages that the edge of a window falls in, and a
writer only those above its event. Tiles follow the events and not the calendar, so a quiet entity is one page, and
neither a burst nor the unit of time can make a page large.
"""

import os
import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from spark_imbal.kernels.history.ledger import Entries, Quantity
from spark_imbal.kernels.history.past import Events, Past

FIRST, LAST, LATEST, ID, SECOND_ID, PAGE = range(6)
"""A tile's first and last time, when its latest event happened, its first event's id, and the page below it or 0."""
_AMOUNTS = 6
_NONE = -(2**15)
"""How a page writes the parts of a ``Quantity`` that are None."""
_ROOT = 0
_NUMBER = struct.Struct("<q")
_PAGE_AT = PAGE * _NUMBER.size

Position = tuple[float, int, int]
"""An entry's time and id, by which a tree is ordered."""


class LostPage(Exception):
    """A tile stands for a page that is not there."""


class Pages(Protocol):
    """Where trees are kept. A page may be deleted as soon as no window reaches back to its ``last`` time."""

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]: ...

    def put(self, key: bytes, value: bytes, last: float) -> None: ...

    def delete(self, key: bytes) -> None: ...


class Tiles(NamedTuple):
    cells: np.ndarray
    """A row of 64-bit numbers for each tile: the six above, and then its amounts. The times are a double's bits."""
    layout: tuple[Quantity, ...]

    @classmethod
    def of_events(cls, times: np.ndarray, happened: np.ndarray, ids: np.ndarray, values: np.ndarray) -> "Tiles":
        """A tile for each entry. ``ids`` has two columns."""
        amounts = Entries.of_events(ids[:, 0], times, values).amounts
        cells = np.zeros((len(times), _AMOUNTS + len(amounts)), "<i8")
        cells.view("<f8")[:, [FIRST, LAST, LATEST]] = np.transpose([times, times, happened])
        cells[:, [ID, SECOND_ID]] = ids
        cells[:, _AMOUNTS:] = np.transpose(list(amounts.values()))
        return cls(cells, tuple(amounts))

    @classmethod
    def join(cls, parts: Sequence["Tiles"]) -> "Tiles":
        """All these tiles. Each part has only the places of digits that its own values use."""
        layouts = dict.fromkeys(part.layout for part in parts)
        layout = tuple(dict.fromkeys(amount for each in layouts for amount in each))
        if len(layouts) == 1:
            return cls(np.concatenate([part.cells for part in parts]), layout)
        cells = np.zeros((sum(part.size for part in parts), _AMOUNTS + len(layout)), "<i8")
        start = 0
        for part in parts:
            cells[start : start + part.size, _find_columns(part.layout, layout)] = part.cells
            start += part.size
        return cls(cells, layout)

    @classmethod
    def decode(cls, page: bytes) -> "Tiles":
        start = 4 + 4 * int.from_bytes(page[:4], "little")
        layout = _decode_layout(page[4:start])
        return cls(np.frombuffer(page, "<i8", offset=start).reshape(-1, _AMOUNTS + len(layout)), layout)

    def encode(self) -> bytes:
        """Without the digits that are 0 in every tile, so that one huge value widens no other page."""
        is_used = np.count_nonzero(self.cells[:, _AMOUNTS:], axis=0).tolist()
        layout = tuple(amount for amount, used in zip(self.layout, is_used) if used or amount.place is None)
        return _encode_layout(layout) + self.cells[:, _find_columns(layout, self.layout)].tobytes()

    @property
    def size(self) -> int:
        return len(self.cells)

    def get_times(self, column: int) -> np.ndarray:
        return self.cells[:, column].view("<f8")

    def take(self, rows: np.ndarray | slice | list[int]) -> "Tiles":
        return Tiles(self.cells[rows], self.layout)

    def sort(self) -> "Tiles":
        return self.take(np.lexsort((self.cells[:, SECOND_ID], self.cells[:, ID], self.get_times(FIRST))))

    def list_positions(self) -> list[Position]:
        return list(zip(self.get_times(FIRST).tolist(), self.cells[:, ID].tolist(), self.cells[:, SECOND_ID].tolist()))

    def to_entries(self, keys: np.ndarray) -> Entries:
        """For a ledger that is asked about no edge within a tile."""
        amounts = dict(zip(self.layout, self.cells[:, _AMOUNTS:].T))
        return Entries(keys, self.get_times(FIRST), self.get_times(LATEST), amounts)


@lru_cache(1024)
def _find_columns(some: tuple[Quantity, ...], every: tuple[Quantity, ...]) -> np.ndarray:
    return np.array([*range(_AMOUNTS), *(_AMOUNTS + every.index(amount) for amount in some)])


@lru_cache(1024)
def _encode_layout(layout: tuple[Quantity, ...]) -> bytes:
    parts = [_NONE if part is None else part for amount in layout for part in amount]
    return struct.pack(f"<i{len(parts)}h", len(layout), *parts)


@lru_cache(1024)
def _decode_layout(written: bytes) -> tuple[Quantity, ...]:
    pairs = struct.iter_unpack("<2h", written)
    return tuple(Quantity(*(None if part == _NONE else part for part in pair)) for pair in pairs)


def make_no_tiles(values: int) -> Tiles:
    return Tiles.of_events(np.empty(0), np.empty(0), np.empty((0, 2), np.int64), np.empty((0, values)))


def name_tree(entity: int, book: int, key: int) -> bytes:
    """From the number of a kind of entity, that of a ledger in a ``Past``, and the entity's key."""
    return struct.pack("<cHBq", b"t", entity, book, key)


def enter_in_books(times: np.ndarray, labels: np.ndarray, arrivals: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each ledger of a past, which of these events are in it, and from when each counts."""
    # With each event as an entity of its own, a ledger's entities are the numbers of its events.
    past = Past.of_events(Events(np.arange(len(times)), times, np.empty((len(times), 0)), labels, arrivals))
    return [(ledger.entities, ledger.times) for ledger in past]


def read_tiles(
    pages: Pages, trees: Sequence[bytes], edges: Sequence[list[float]], none: Tiles
) -> tuple[Tiles, np.ndarray]:
    """Tiles that cover these trees and hold none of their edges, and each one's tree.

    It asks for pages once for each level. They stay bytes until the end, as a call of NumPy costs more than a page.
    """
    # For each layout, as it is written: runs of tiles, and the tree and the number of tiles of each run.
    found: dict[bytes, list[tuple[bytes, int, int]]] = defaultdict(list)
    roots = pages.get([tree + _NUMBER.pack(_ROOT) for tree in trees])
    level = [(page, place, edges[place]) for place, page in enumerate(roots) if page]
    while level:
        keys = []
        below = []
        for page, place, own_edges in level:
            amounts = int.from_bytes(page[:4], "little")
            start = 4 + 4 * amounts
            width = _NUMBER.size * (_AMOUNTS + amounts)
            runs = found[page[:start]]
            for at, inside in _find_cut_tiles(page, start, width, own_edges):
                runs.append((page[start:at], place, (at - start) // width))
                start = at + width
                keys.append(trees[place] + page[at + _PAGE_AT : at + _PAGE_AT + _NUMBER.size])
                below.append((place, inside))
            runs.append((page[start:], place, (len(page) - start) // width))
        level = [(page, *each) for page, each in zip(_get_all(pages, keys), below)]

    parts = [Tiles.decode(b"".join([layout, *(run[0] for run in runs)])) for layout, runs in found.items()]
    every = [run for runs in found.values() for run in runs]
    owners = np.array([run[1] for run in every], np.intp).repeat([run[2] for run in every])
    return Tiles.join(parts or [none]), owners


def _find_cut_tiles(page: bytes, start: int, width: int, edges: list[float]) -> list[tuple[int, list[float]]]:
    """Where each tile begins that an edge falls in, and those edges, in order."""
    if _NUMBER.unpack_from(page, start + _PAGE_AT) == (0,):  # A page of single events.
        return []
    times = np.frombuffer(page, "<f8", offset=start).reshape(-1, width // _NUMBER.size)
    firsts = times[:, FIRST].tolist()
    lasts = times[:, LAST].tolist()
    cut = defaultdict(list)
    for edge in edges:
        for tile in range(bisect_left(lasts, edge), bisect_right(firsts, edge)):
            if firsts[tile] < lasts[tile]:
                cut[start + tile * width].append(edge)
    return sorted(cut.items())


def _get_all(pages: Pages, keys: list[bytes]) -> list[bytes]:
    found = [page for page in pages.get(keys) if page]
    if len(found) < len(keys):
        raise LostPage
    return found


class Planter(NamedTuple):
    """Writes sorted tiles as pages of at most ``size``."""

    pages: Pages
    size: int

    def plant(self, tree: bytes, tiles: Tiles) -> None:
        """Make these tiles the whole tree."""
        while tiles.size > self.size:
            tiles = self.write_level(tree, tiles)
        self._write(tree, _ROOT, tiles)

    def write_level(self, tree: bytes, tiles: Tiles, replaced: int | None = None) -> Tiles:
        """Write pages of even sizes, and return a tile for each. The first takes the place of the page ``replaced``."""
        if replaced and not tiles.size:
            self._write(tree, replaced, tiles)
            return tiles
        count = -(-tiles.size // self.size)
        bounds = np.arange(count + 1) * tiles.size // count
        above = Tiles(tiles.cells[bounds[:-1]], tiles.layout)
        above.get_times(LAST)[:] = tiles.get_times(LAST)[bounds[1:] - 1]
        above.get_times(LATEST)[:] = np.maximum.reduceat(tiles.get_times(LATEST), bounds[:-1])
        above.cells[:, _AMOUNTS:] = np.add.reduceat(tiles.cells[:, _AMOUNTS:], bounds[:-1])
        # Random numbers need no agreement among writers, and the last bit keeps them from the root's.
        above.cells[:, PAGE] = np.frombuffer(os.urandom(8 * count), "<i8") | 1
        if replaced:
            above.cells[0, PAGE] = replaced
        for number, start, end in zip(above.cells[:, PAGE].tolist(), bounds, bounds[1:]):
            self._write(tree, number, tiles.take(slice(start, end)))
        return above

    def _write(self, tree: bytes, number: int, tiles: Tiles) -> None:
        key = tree + _NUMBER.pack(number)
        if tiles.size:
            self.pages.put(key, tiles.encode(), float(tiles.get_times(LAST)[-1]))
        else:
            self.pages.delete(key)


Changes = dict[Position, Tiles | None]
"""The one tile to put at each position of a tree, or None to remove what is there."""


def edit_trees(planter: Planter, changes: dict[bytes, Changes], horizon: float, none: Tiles) -> None:
    """Change some trees. Tiles from before ``horizon`` are dropped on the way, because their pages may be gone."""

    def edit(tree: bytes, page: bytes | None, own: Changes) -> Tiles:
        tiles = _drop_expired(Tiles.decode(page), horizon) if page else none
        positions = tiles.list_positions()
        if not tiles.cells[:, PAGE].any():
            kept = tiles.take([row for row, position in enumerate(positions) if position not in own])
            added = [tile for (time, _, _), tile in own.items() if tile and time >= horizon]
            return Tiles.join([kept, *added]).sort()

        below: dict[int, Changes] = defaultdict(dict)
        for position, tile in own.items():
            below[max(bisect_right(positions, position) - 1, 0)][position] = tile
        numbers = tiles.cells[list(below), PAGE].tolist()
        children = _get_all(planter.pages, [tree + _NUMBER.pack(number) for number in numbers])
        parts = [tiles.take([row for row in range(tiles.size) if row not in below])]
        for number, child, some in zip(numbers, children, below.values()):
            parts.append(planter.write_level(tree, edit(tree, child, some), number))
        return Tiles.join(parts).sort()

    roots = planter.pages.get([tree + _NUMBER.pack(_ROOT) for tree in changes])
    for (tree, own), root in zip(changes.items(), roots):
        planter.plant(tree, edit(tree, root, own))


def _drop_expired(tiles: Tiles, horizon: float) -> Tiles:
    return tiles.take(tiles.get_times(LAST) >= horizon)


def list_first_ids(pages: Pages, tree: bytes, horizon: float) -> list[tuple[int, int]]:
    """The ids of a tree's oldest events that have not expired, which are at most a page's."""
    (page,) = pages.get([tree + _NUMBER.pack(_ROOT)])
    while page:
        tiles = _drop_expired(Tiles.decode(page), horizon)
        if not tiles.cells[:, PAGE].any():
            return [position[1:] for position in tiles.list_positions()]
        (page,) = _get_all(pages, [tree + _NUMBER.pack(tiles.cells[0, PAGE])])
    return []
