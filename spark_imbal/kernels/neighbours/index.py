"""A search in one process: a query looks in its own cell, and then in those whose border is near."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.neighbours.cells import (
    TRIAL_QUERIES,
    Effort,
    centres_of,
    cluster_of,
    nearest_centres,
    shuffle,
    sketch,
)
from spark_imbal.kernels.neighbours.closest import Closest
from spark_imbal.kernels.neighbours.hubs import Hubs, find_hubs
from spark_imbal.kernels.neighbours.knn import Points, nearest, without_surplus_copies

_VISITS_AT_ONCE = 2**21
_RAISES = (1, 1.5, 2, 3, 4, 6, 9, 12)
"""The multiples of an effort that are tried in turn. The last bounds the time that shapeless rows can take."""

Visits = list[tuple[int, np.ndarray]]
"""Pairs of a cell and the queries that search it."""


class TaggedPoints(NamedTuple):
    """Rows of one side of a search. An answer gives a neighbour's key and tag."""

    points: Points
    keys: np.ndarray
    tags: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "TaggedPoints":
        return TaggedPoints(self.points[rows], self.keys[rows], self.tags[rows])


class Index:
    """References in the cells of some centres. Without centres there is one cell, and a search is exact.

    Any ``hubs`` are in one more cell, which every query searches.
    """

    def __init__(self, references: TaggedPoints, centres: np.ndarray | None = None, hubs: Hubs | None = None) -> None:
        self.centres = centres
        self.hubs = hubs
        self._references = references
        home = np.zeros(len(references.keys), dtype=np.intp)
        if centres is not None:
            home = cluster_of(sketch(references.points), centres)
            if hubs:
                home[hubs.holds(references.points, references.keys)] = len(centres)
        # In the order of keys, so that a tie goes to the same row however the references arrived.
        order = np.argsort(references.keys)
        self._members = {cell: order[rows] for cell, rows in by_value(home[order])}

    @classmethod
    def of(cls, references: TaggedPoints, k: int, effort: Effort | None) -> "Index":
        """An index with cells of its own, for references that are in the order of their keys."""
        if effort is None:
            return cls(references)
        useful = without_surplus_copies(references.points, k + 1)
        if len(useful) < len(references.keys):
            references = references.take(useful)
        cells = len(useful) // effort.cell_rows
        if cells < 2:
            return cls(references)
        centres = centres_of(references.points, shuffle(references.keys), cells, k)
        return cls(references, centres, find_hubs(references.points, references.keys, k, effort.cell_rows))

    def fit_effort(self, k: int, effort: Effort | None) -> Effort | None:
        """This effort, raised until a few of the references find nearly all their own true neighbours.

        No query has a say in it, so that its answer stays the same beside any others.
        """
        if self.centres is None or effort is None or not effort.adapts:
            return effort
        references = self._references
        tried = references.take(shuffle(references.keys)[:TRIAL_QUERIES])
        exact = Index(references).search(tried, k, None)
        for factor in _RAISES:
            raised = replace(effort, level=factor * effort.level)
            if self.search(tried, k, raised).recall(exact) >= effort.least_recall:
                break
        return raised

    def search(self, queries: TaggedPoints, k: int, effort: Effort | None) -> Closest:
        """Each query's k nearest, other than itself. Its answer does not depend on the other queries."""
        best = Closest.none(len(queries.keys), k)
        step = _VISITS_AT_ONCE
        if effort:
            step //= effort.visits
        for start in range(0, len(queries.keys), step):
            part = slice(start, start + step)
            best[part], _ = self.explore(queries.take(part), k, effort)
        return best

    def explore(self, queries: TaggedPoints, k: int, effort: Effort | None) -> tuple[Closest, Visits]:
        """Each query's k nearest, and the cells in which it looked for them."""
        best = Closest.none(len(queries.keys), k)
        everyone = np.arange(len(queries.keys))
        if self.centres is None or effort is None:
            self.answer(best, queries, [(0, everyone)])
            return best, [(0, everyone)]

        cells, squares = nearest_centres(sketch(queries.points), self.centres, effort.visits)
        homes = list(by_value(cells[:, 0]))
        self.answer(best, queries, homes)
        gaps = np.empty(cells.shape)
        for cell, asking in homes:
            gaps[asking] = np.linalg.norm(self.centres - self.centres[cell], axis=1)[cells[asking]]
        # The distance to the plane half way between two centres is the difference of squares over twice their gap.
        with np.errstate(invalid="ignore"):
            near = squares - squares[:, :1] <= 2 * gaps * effort.reach * np.sqrt(best.squares[:, -1:])
        near[:, 0] = True
        query, order = np.nonzero(near)
        visits = [(cell, query[pairs]) for cell, pairs in by_value(cells[query, order])]
        if self.hubs:
            visits.append((len(self.centres), everyone))
        self.answer(best, queries, [(cell, asking[cells[asking, 0] != cell]) for cell, asking in visits])
        return best, visits

    def answer(self, best: Closest, queries: TaggedPoints, visits: Visits, within: np.ndarray | None = None) -> None:
        """Improve ``best`` with the rows of the visited cells. Those beyond ``within`` may be left out."""
        k = best.keys.shape[1]
        for cell, asking in visits:
            if cell not in self._members or not len(asking):
                continue
            held = self._references.take(self._members[cell])
            bounds = best.squares[asking, -1]
            if within is not None:
                bounds = np.minimum(bounds, within[asking])
            # One more than k, because a query may find itself.
            found, squares = nearest(queries.points[asking], held.points, k + 1, within=bounds)
            gains = found[:, 0] >= 0
            asking = asking[gains]
            found = found[gains]
            is_other = (found >= 0) & (held.keys[found] != queries.keys[asking, None])
            best[asking] += Closest(squares[gains], held.keys[found], held.tags[found]).keep(is_other)


class Probe:
    """Queries that meet the references a part at a time. A sample of those says where each should look, and how far."""

    def __init__(self, queries: TaggedPoints, k: int, sample: Index, effort: Effort | None) -> None:
        self.queries = queries
        self.k = k
        self.centres = sample.centres
        self.hubs = sample.hubs
        self.in_sample, self.visits = sample.explore(queries, k, effort)

    def start(self) -> Closest:
        """The answer before any reference has been met."""
        return Closest.none(len(self.queries.keys), self.k)

    def meet(self, best: Closest, references: TaggedPoints) -> None:
        """Improve ``best`` with one part of the references."""
        index = Index(references, self.centres, self.hubs)
        index.answer(best, self.queries, self.visits, self.in_sample.squares[:, -1])


def answer_probes(probes: list[Probe], parts: Iterable[TaggedPoints]) -> tuple[Closest, ...]:
    """Each probe's answer from these parts. What one part finds narrows the search of the next."""
    states = tuple(probe.start() for probe in probes)
    for references in parts:
        for probe, best in zip(probes, states):
            probe.meet(best, references)
    return states
