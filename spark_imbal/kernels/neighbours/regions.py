"""Regions of nearby rows, each of which one task can hold, and the dealing of rows to those tasks."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.neighbours.cells import Effort, as_words, find_centres, nearest_centres, shuffle
from spark_imbal.kernels.neighbours.hubs import Hubs, order_by_length
from spark_imbal.kernels.neighbours.index import Index, TaggedPoints
from spark_imbal.kernels.neighbours.knn import Points
from spark_imbal.kernels.random.hashing import mix, uniform
from spark_imbal.kernels.random.quotas import spread

Crossing = Literal["references", "queries", "nothing"]
"""Which rows also go to the regions whose border they are near."""

_RINGS = 8
"""The steps by which a full region narrows the margin that it borrows from."""
_LENDING_SALT = 3
_SPLIT_SALT = 4
_COPY_SALT = 5


class Pairs(NamedTuple):
    """A row, a region or a task that needs it, and its roles there."""

    row: np.ndarray
    place: np.ndarray
    asks: np.ndarray
    answers: np.ndarray

    @classmethod
    def join(cls, parts: list["Pairs"]) -> "Pairs":
        return cls(*map(np.concatenate, zip(*parts)))


class Tally(NamedTuple):
    """Rows of a sample, by region."""

    references: np.ndarray
    """By ring too. Ring 0 has the region's own rows."""
    queries: np.ndarray


class Division(NamedTuple):
    """Where the regions of a sample lie."""

    centres: np.ndarray
    crowds: np.ndarray
    """Points that more rows share than one region should own."""
    crowd_sizes: np.ndarray


def merge_copies(block: Block) -> Block:
    """Each ``outline`` of a sample once, with its least ``key`` and the sum of its ``copies``, in a random order."""
    order = np.argsort(block["key"])
    _, first, point = np.unique(as_words(block["outline"][order]), return_index=True, return_inverse=True)
    copies = np.bincount(point, block["copies"][order]).astype(np.int64)
    rows = order[first]
    shuffled = shuffle(block["key"][rows])
    return {
        "outline": block["outline"][rows[shuffled]],
        "key": block["key"][rows[shuffled]],
        "copies": copies[shuffled],
    }


def divide_sample(sample: Block, share: float, k: int) -> Division:
    """Regions that each own about ``share`` rows of the sample."""
    sample = merge_copies(sample)
    outline = sample["outline"]
    copies = sample["copies"]
    is_crowd = copies > max(share, 2 * k + 2)
    row, copy = spread(np.where(is_crowd, 0, copies))
    rows = outline[row[np.argsort(mix(sample["key"][row], copy))]]
    centres = outline[:1]
    if len(rows):
        centres = find_centres(rows, round(len(rows) / share), k + 1)
    return Division(centres, outline[is_crowd], copies[is_crowd])


class Centres:
    """Finds each row's nearest centres. More than ``most`` are themselves searched in cells."""

    def __init__(self, points: np.ndarray, most: int) -> None:
        self.points = points
        self._index = None
        # Cells of about the square root make a search cheapest. A row in the wrong region is worth extra effort.
        self._effort = Effort(int(2 * len(points) ** 0.5) + 1, 2.0)
        if len(points) > most:
            numbers = np.arange(len(points))
            self._index = Index.of(TaggedPoints(Points.of(points), numbers, numbers), 0, self._effort)

    def __len__(self) -> int:
        return len(self.points)

    def nearest(self, outline: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centres, and its squared distances to them."""
        if self._index is None:
            return nearest_centres(outline, self.points, count)
        nobody = np.full(len(outline), -1)
        best = self._index.search(TaggedPoints(Points.of(outline), nobody, nobody), count, self._effort)
        return best.tags, best.squares


@dataclass(frozen=True)
class Borders:
    """Which regions a row belongs to."""

    centres: Centres
    crowds: np.ndarray
    """Points that very many rows share. They get the last regions, where any row is as near as any other."""
    crowd_lending: np.ndarray
    """The share of each crowd that also answers the rows around it."""
    crossing: Crossing
    loans: int
    margin: float
    """A row crosses to a region whose centre is at most this much farther, squared, than its own."""
    rings: np.ndarray | None = None
    """For each centre, the last ring that it borrows from."""

    def __len__(self) -> int:
        return len(self.centres) + len(self.crowds)

    def pairs(
        self, outline: np.ndarray, keys: np.ndarray, asks: np.ndarray, answers: np.ndarray
    ) -> tuple[Pairs, np.ndarray]:
        """Pairs of a row and a region that needs it, and the ring of that region in which the row lies."""
        parts = []
        if len(self.crowds):
            nearest_crowd, squares = nearest_centres(outline, self.crowds, 1)
            crowd = nearest_crowd[:, 0]
            is_in_crowd = squares[:, 0] == 0
            row = np.flatnonzero(is_in_crowd)
            parts.append((Pairs(row, len(self.centres) + crowd[row], asks[row], answers[row]), np.zeros(len(row))))
            is_lent = (uniform(keys, _LENDING_SALT) < self.crowd_lending[crowd]) & (self.crossing != "nothing")
            asks = asks & ~is_in_crowd
            answers = answers & (~is_in_crowd | is_lent)
        crosses = {"references": answers, "queries": asks, "nothing": np.zeros_like(asks)}[self.crossing]
        parts.append(self._pair_with_centres(outline, crosses, 1 + self.loans, asks, answers))
        parts.append(self._pair_with_centres(outline, (asks | answers) & ~crosses, 1, asks, answers))
        return Pairs.join([pairs for pairs, _ in parts]), np.concatenate([ring for _, ring in parts]).astype(np.intp)

    def _pair_with_centres(
        self, outline: np.ndarray, is_paired: np.ndarray, most: int, asks: np.ndarray, answers: np.ndarray
    ) -> tuple[Pairs, np.ndarray]:
        """``pairs`` for some of the rows, each of which goes to at most so many regions."""
        rows = np.flatnonzero(is_paired)
        regions, squares = self.centres.nearest(outline[rows], most)
        with np.errstate(divide="ignore", invalid="ignore"):
            rings = np.fmax(np.ceil((squares / squares[:, :1] - 1) / (self.margin - 1) * _RINGS), 1)
        rings[:, 0] = 0
        last_ring = _RINGS if self.rings is None else self.rings[regions]
        place, rank = np.nonzero(rings <= last_ring)
        row = rows[place]
        is_home = rank == 0
        asking = asks[row] & (is_home | (self.crossing == "queries"))
        answering = answers[row] & (is_home | (self.crossing == "references"))
        return Pairs(row, regions[place, rank], asking, answering), rings[place, rank]

    def tally(self, outline: np.ndarray, keys: np.ndarray, asks: np.ndarray, answers: np.ndarray) -> Tally:
        """Count the rows that each region would get."""
        pairs, ring = self.pairs(outline, keys, asks, answers)
        slots = pairs.place * (_RINGS + 1) + ring
        references = np.bincount(slots[pairs.answers], minlength=len(self) * (_RINGS + 1))
        return Tally(references.reshape(len(self), -1), np.bincount(pairs.place[pairs.asks], minlength=len(self)))


@dataclass(frozen=True)
class Outermost:
    """For a search of the farthest rows, which are among those most distant from the middle."""

    middle: np.ndarray
    edge: complex

    @classmethod
    def of(cls, sample: np.ndarray, keys: np.ndarray, weights: np.ndarray, rows: float) -> "Outermost":
        """About ``rows`` references, from a sample of them."""
        middle = sample.mean(axis=0)
        places = order_by_length(Points.of(sample - middle), keys)
        order = np.argsort(places)[::-1]
        last = min(int(np.searchsorted(np.cumsum(weights[order]), rows)), len(order) - 1)
        return cls(middle, complex(places[order[last]]))

    def holds(self, outline: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return order_by_length(Points.of(outline - self.middle), keys) >= self.edge


def tasks_for(rows: np.ndarray | float, rows_in_task: float) -> np.ndarray:
    """The tasks that hold each number of rows: at least one."""
    return np.maximum(np.ceil(np.atleast_1d(rows) / rows_in_task), 1).astype(np.int64)


@dataclass(frozen=True)
class Regions:
    """How the rows of one search are dealt to tasks. Without borders there is one region.

    Region i has ``splits[i] * copies[i]`` tasks. A copy takes a share of the queries and all the references, which
    spreads the work. A split takes a keyed share of both, and is for rows that cannot be parted by where they lie.
    """

    copies: np.ndarray
    splits: np.ndarray = field(default_factory=lambda: np.ones(1, dtype=np.int64))
    borders: Borders | None = None
    outermost: Outermost | None = None
    shares_cells: bool = False
    """Whether the copies of a region share out its cells instead, so that its queries go to each."""
    hubs: Hubs | None = None
    """The references that go to every task."""

    @classmethod
    def fit(
        cls, borders: Borders, references: np.ndarray, queries: np.ndarray, rows_in_task: float, queries_in_task: float
    ) -> "Regions":
        """From a ``Tally`` in rows of the table. A region borrows from as many rings as its task has room for."""
        rings = np.maximum((np.cumsum(references, axis=1) <= rows_in_task).sum(axis=1) - 1, 0)
        splits = tasks_for(references[:, 0], rows_in_task)
        return cls(tasks_for(queries / splits, queries_in_task), splits, replace(borders, rings=rings))

    @property
    def needs_outline(self) -> bool:
        return self.borders is not None or self.outermost is not None

    @property
    def tasks(self) -> int:
        return int(self.splits @ self.copies)

    def copy_of(self, task: int) -> tuple[int, int]:
        """Which copy a task is, and of how many."""
        ends = np.cumsum(self.splits * self.copies)
        region = int(np.searchsorted(ends, task, side="right"))
        return int((task - ends[region]) % self.copies[region]), int(self.copies[region])

    def deal(self, outline: np.ndarray | None, keys: np.ndarray, asks: np.ndarray, answers: np.ndarray) -> Pairs:
        """Pairs of a row and a task."""
        if outline is not None and self.outermost is not None:
            answers = answers & self.outermost.holds(outline, keys)
        if outline is None or self.borders is None:
            row = np.arange(len(keys))
            region = np.zeros(len(keys), dtype=np.intp)
        else:
            (row, region, asks, answers), _ = self.borders.pairs(outline, keys, asks, answers)
        sizes = self.splits * self.copies
        copies = self.copies[region]
        split = mix(keys, _SPLIT_SALT)[row] % self.splits[region]
        first_task = (np.cumsum(sizes) - sizes)[region] + split * copies
        # A reference goes to every copy of its split, but a query asks in only one.
        own_copy = mix(keys, _COPY_SALT)[row] % copies
        pair, copy = spread(np.where(answers, copies, asks))
        copy = np.where(answers[pair], copy, own_copy[pair])
        asks_here = asks[pair] & ((copy == own_copy[pair]) | self.shares_cells)
        return Pairs(row[pair], first_task[pair] + copy, asks_here, answers[pair])

    def lend_to_all(self, pairs: Pairs, is_lent: np.ndarray) -> Pairs:
        """The pairs that ``deal`` gave, changed so that these rows answer in every task, and ask where they did."""
        lent = np.flatnonzero(is_lent)
        row = np.repeat(lent, self.tasks)
        task = np.tile(np.arange(self.tasks), len(lent))
        asks = np.isin(row * self.tasks + task, (pairs.row * self.tasks + pairs.place)[pairs.asks])
        added = Pairs(row, task, asks, np.ones(len(row), dtype=bool))
        kept = Pairs(*(values[~is_lent[pairs.row]] for values in pairs))
        return Pairs.join([kept, added])
