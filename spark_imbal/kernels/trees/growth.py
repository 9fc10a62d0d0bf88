"""Growing a tree level by level, from histograms that are summed across blocks.

Weights are whole numbers held in doubles, so that sums are exact and the tree is the same however rows are split.
"""

from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from spark_imbal.kernels.blocks import Block, Blocks
from spark_imbal.kernels.trees.tree import LEAF, Tree

BINS = 256
"""The last bin holds missing values."""

_HISTOGRAM_CELLS = 2**21


def fixed_point(largest: float, rows: int) -> float:
    """The power of two that scales weights as finely as lets ``rows`` of them be summed exactly."""
    return float(2.0 ** (52 - np.frexp(largest)[1] - rows.bit_length()))


def largest(blocks: Blocks, values: Callable[[Block], np.ndarray]) -> float:
    return float(max(blocks.total(lambda block: [values(block).max(initial=0)])))


@dataclass(frozen=True)
class Bins:
    """For each numeric feature, the values that bins end at (``highs``) and begin at (``lows``) in the sample."""

    lows: dict[int, np.ndarray]
    highs: dict[int, np.ndarray]
    width: int

    @classmethod
    def fit(cls, sample: np.ndarray, categories: Mapping[int, Sized], most: int) -> "Bins":
        lows, highs = {}, {}
        for index in set(range(sample.shape[1])) - set(categories):
            known = sample[~np.isnan(sample[:, index]), index].astype(np.float64)
            values, counts = np.unique(known if len(known) else [0.0], return_counts=True)
            # Half by rows and half by distinct values, so that one common value does not use up the bins.
            place = np.cumsum(counts) / counts.sum() + np.arange(1, len(values) + 1) / len(values)
            ends = np.arange(len(values))
            if len(values) > most:
                ends = np.unique(np.searchsorted(place, np.linspace(0, 2, most + 1)[1:]))
            lows[index], highs[index] = values[np.append(0, ends[:-1] + 1)], values[ends]
        return cls(lows, highs, sample.shape[1])

    def edges(self, feature: int) -> np.ndarray:
        return (self.highs[feature][:-1] + self.lows[feature][1:]) / 2

    def of(self, rows: np.ndarray) -> np.ndarray:
        binned = np.empty(rows.shape, dtype=np.uint8, order="F")
        for index, values in enumerate(rows.T):
            codes = _search(self.edges(index), values) if index in self.lows else values
            binned[:, index] = np.where(np.isnan(values), BINS - 1, codes)
        return binned


def _search(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """``searchsorted`` for many values among few edges: without its branches, several times faster."""
    padded, values = np.append(edges, np.full(BINS - len(edges), np.inf)), values.astype(np.float64)
    codes = np.zeros(len(values), dtype=np.uint8)
    for bit in reversed(range(8)):
        codes += (padded[(1 << bit) - 1 :].take(codes) < values).view(np.uint8) * np.uint8(1 << bit)
    return codes


@dataclass
class Node:
    totals: np.ndarray
    depth: int
    feature: int = LEAF
    gain: float = 0.0
    threshold: float = np.nan
    goes_left: np.ndarray = field(default_factory=lambda: np.ones(BINS, dtype=bool))
    children: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class Router:
    """Sends binned rows down the nodes as they stand."""

    feature: np.ndarray
    steps: np.ndarray
    depth: int

    @classmethod
    def of(cls, nodes: list[Node]) -> "Router":
        steps = [
            np.where(node.goes_left, *node.children) if node.feature != LEAF else np.full(BINS, index)
            for index, node in enumerate(nodes)
        ]
        features = np.array([max(node.feature, 0) for node in nodes])
        return cls(features, np.concatenate(steps).astype(np.int32), max(node.depth for node in nodes))

    def __call__(self, binned: np.ndarray) -> np.ndarray:
        flat, rows = binned.ravel(order="F"), np.arange(len(binned))
        node = np.zeros(len(binned), dtype=np.int32)
        for _ in range(self.depth):
            node = self.steps.take(node * BINS + flat.take((self.feature * len(binned)).take(node) + rows))
        return node


@dataclass(frozen=True)
class Grower:
    """Splits by Gini impurity of ``weight`` or, with ``by_cost``, by the fall in the least of the summed ``costs``."""

    bins: Bins
    classes: int
    depth: int
    least_rows: int = 1
    by_cost: bool = False

    def grow(self, blocks: Blocks, view: Callable[[Block], Block]) -> list[Node]:
        """``view`` gives a block's ``bins``, ``label`` and fixed-point ``weight`` or ``costs``."""
        nodes, waiting = [Node(np.zeros(self.classes), 0)], [0]
        cells = self.bins.width * BINS * (self.classes + 1)
        at_once = max(_HISTOGRAM_CELLS // cells, 1)
        while waiting:
            batch, waiting = waiting[:at_once], waiting[at_once:]
            slots = np.full(len(nodes), len(batch))
            slots[batch] = np.arange(len(batch))
            measure = partial(self._histograms, view, Router.of(nodes), slots, len(batch))
            histograms = blocks.total(measure, state_bytes=8 * cells * len(batch))
            for index, histogram in zip(batch, histograms):
                for totals in self._split(nodes[index], histogram, len(nodes)):
                    nodes.append(Node(totals, nodes[index].depth + 1))
                    settled = totals.min() == 0 if self.by_cost else np.count_nonzero(totals) < 2
                    waiting += [len(nodes) - 1] * (nodes[-1].depth < self.depth and not settled)
        return nodes

    def _histograms(
        self, view: Callable[[Block], Block], route: Router, slots: np.ndarray, count: int, block: Block
    ) -> np.ndarray:
        """By node, feature, channel and bin. The channels are the classes, and then the rows if they are limited."""
        rows = view(block)
        slot = slots[route(rows["bins"])] * BINS
        stride = (count + 1) * BINS
        sums: list[tuple[np.ndarray, np.ndarray | None, int]]
        if self.by_cost:
            sums = [(slot, np.ascontiguousarray(costs), stride) for costs in rows["costs"].T]
        else:
            sums = [(slot + rows["label"].astype(np.intp) * stride, rows["weight"], stride * self.classes)]
        sums += [(slot, None, stride)] * (self.least_rows > 1)
        by_feature = [
            np.concatenate([np.bincount(base + bins, weights, size) for base, weights, size in sums])
            for bins in rows["bins"].T
        ]
        return np.reshape(by_feature, (self.bins.width, -1, count + 1, BINS))[:, :, :count].transpose(2, 0, 1, 3)

    def _worth(self, totals: np.ndarray) -> np.ndarray:
        """What a node of these totals is worth, with the classes on the last axis but one."""
        if self.by_cost:
            return -totals.min(axis=-2)
        return np.square(totals).sum(axis=-2) / np.maximum(totals.sum(axis=-2), 1)

    def _split(self, node: Node, histogram: np.ndarray, first_child: int) -> list[np.ndarray]:
        """Give the node its best split, if it has one, and return its children's totals."""
        whole = histogram[0].sum(axis=1, keepdims=True)
        node.totals = whole[: self.classes, 0]
        mass = histogram[:, : self.classes].sum(axis=1)
        order = np.tile(np.arange(BINS - 1), (self.bins.width, 1))
        named = [feature for feature in range(self.bins.width) if feature not in self.bins.lows]
        leading = node.totals.argmin() if self.by_cost else node.totals.argmax()
        order[named] = np.argsort(histogram[named, leading, :-1] / np.maximum(mass[named, :-1], 1), kind="stable")

        below = np.take_along_axis(histogram, order[:, None], axis=2).cumsum(axis=2)
        left = np.stack([below, below + histogram[:, :, -1:]], axis=1)
        right = whole - left
        gains = self._worth(left[:, :, : self.classes]) + self._worth(right[:, :, : self.classes])
        gains -= self._worth(whole[: self.classes])
        if self.least_rows > 1:
            gains[np.minimum(left[:, :, -1], right[:, :, -1]) < self.least_rows] = 0
        feature, missing_left, last = (int(place) for place in np.unravel_index(gains.argmax(), gains.shape))
        if gains.max() <= 1e-12 * node.totals.sum():
            return []

        sides = [side[feature, missing_left, : self.classes, last].copy() for side in (left, right)]
        node.feature, node.gain, node.children = feature, gains.max(), (first_child, first_child + 1)
        node.goes_left = np.isin(np.arange(BINS), order[feature, : last + 1])
        # What training never saw goes with the missing values, or else with most of the rows.
        node.goes_left[-1] = missing_left if mass[feature, -1] else sides[0].sum() >= sides[1].sum()
        if feature in named:
            node.goes_left[mass[feature] == 0] = node.goes_left[-1]
        else:
            self._place_threshold(node, last, np.flatnonzero(mass[feature, :-1]))
        return sides

    def _place_threshold(self, node: Node, last: int, filled: np.ndarray) -> None:
        """Midway between the nearest values on either side."""
        before, after = filled[filled <= last], filled[filled > last]
        if len(before) and len(after):
            edges = self.bins.edges(node.feature)
            middle = (self.bins.highs[node.feature][before[-1]] + self.bins.lows[node.feature][after[0]]) / 2
            node.threshold = np.clip(middle, edges[before[-1]], edges[after[0] - 1])
            node.goes_left[:-1] = np.arange(BINS - 1) <= np.searchsorted(edges, node.threshold, side="right") - 1
        else:
            node.threshold = np.inf if len(before) else -np.inf
            node.goes_left[:-1] = len(before) > 0

    def importances(self, nodes: list[Node]) -> np.ndarray:
        splits = [nodes[index] for index in reachable(nodes) if nodes[index].feature != LEAF]
        return np.bincount([node.feature for node in splits], [node.gain for node in splits], self.bins.width)


def reachable(nodes: list[Node]) -> list[int]:
    visited = [0]
    for index in visited:
        visited += nodes[index].children if nodes[index].feature != LEAF else ()
    return visited


def as_tree(nodes: list[Node], weights: np.ndarray, decisions: np.ndarray) -> Tree:
    """The nodes that can be reached, given each node's weight of each class and its decision."""
    kept = reachable(nodes)
    numbers = np.zeros(len(nodes), dtype=np.int32)
    numbers[kept] = np.arange(len(kept))
    live = [nodes[index] for index in kept]
    named = np.array([node.feature != LEAF and np.isnan(node.threshold) for node in live])
    goes_left = np.array([node.goes_left for node in live])
    shares = np.where(weights.any(axis=1, keepdims=True), weights, 1.0)[kept]
    return Tree(
        np.array([node.feature for node in live], dtype=np.int32),
        np.array([node.threshold for node in live]),
        goes_left[:, -1],
        numbers[np.array([node.children for node in live])],
        np.where(named, np.cumsum(named) - 1, -1).astype(np.int32),
        goes_left[named],
        shares / shares.sum(axis=1, keepdims=True),
        decisions[kept].astype(np.int32),
    )
