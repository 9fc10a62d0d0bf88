"""Spikes: a few rows at one end of a column, or in one category, among which a rare class is suddenly far commoner.

Boosting takes short steps, and stops as soon as it fits more noise elsewhere than it gains on those few rows, which
leaves them far below their rate. So a booster's first tree jumps to the rate of each spike that is beyond doubt.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, rel_entr, softmax

from spark_imbal.kernels.blocks import Block

_MOST_SPIKES = 3
_LARGEST_SHARE = 0.02
"""Of the rows. A larger region keeps boosting going by itself."""
_LEAST_JUMP = 2.0
"""In log odds."""
_LEAST_EVIDENCE = 15.0
"""The gain in log likelihood. Chance gives as much about once in ten million tries."""
_BAND = 5
"""A tail is compared with the rest of the tail that has this many times its rows."""


class Spike(NamedTuple):
    """Where ``low <= value < high`` in a column, the margin of one class is higher by ``jump``."""

    evidence: float
    column: int
    low: float
    high: float
    label: int
    jump: float


def find_spikes(block: Block, edges: list[np.ndarray], categories: Collection[int]) -> list[Spike]:
    """From a block with dense ``x``, ``label``, ``weight`` and ``offset``, and each column's bin edges."""
    spikes: list[Spike] = []
    while len(spikes) < _MOST_SPIKES:
        margins = block["offset"] + sum_jumps(spikes, block["x"], block["offset"].shape[1])
        candidates = list(_SpikeSearch(block, margins).list_candidates(edges, categories))
        if not candidates:
            break
        spikes.append(max(candidates))
    return spikes


def sum_jumps(spikes: list[Spike], rows: np.ndarray, classes: int) -> np.ndarray:
    """What the spikes add to the margins, rows by classes."""
    jumps = np.zeros((len(rows), classes), dtype=np.float32)
    for spike in spikes:
        values = rows[:, spike.column]
        jumps[(values >= spike.low) & (values < spike.high), spike.label] += spike.jump
    return jumps


class _SpikeSearch:
    """Regions are judged by four sums for each class, which ``_list_terms`` gives for their rows."""

    def __init__(self, block: Block, margins: np.ndarray) -> None:
        self.rows = block["x"]
        self.labels = block["label"]
        self.weights = block["weight"] / block["weight"].max()  # One heavy row is not the evidence of many.
        self.chances = softmax(margins, axis=1)
        self.commonest = np.bincount(self.labels).argmax()
        self.most_rows = int(_LARGEST_SHARE * len(self.rows))

    def list_candidates(self, edges: list[np.ndarray], categories: Collection[int]) -> Iterator[Spike]:
        for column, strided in enumerate(self.rows.T):
            values = np.ascontiguousarray(strided)
            if column in categories:
                yield from self._search_categories(column, values)
            else:
                yield from self._search_tail(column, values, edges[column], is_high=True)
                yield from self._search_tail(column, values, edges[column], is_high=False)

    def _search_categories(self, column: int, values: np.ndarray) -> Iterator[Spike]:
        known = np.flatnonzero(~np.isnan(values))
        codes = values[known].astype(np.intp)
        is_rare = np.bincount(codes)[codes] <= self.most_rows
        if not is_rare.any():
            return
        sums = np.zeros((codes.max() + 1, 4, self.chances.shape[1]))
        np.add.at(sums, codes[is_rare], self._list_terms(known[is_rare]))
        for code, label, evidence, jump in self._judge(sums, baselines=0.0):
            yield Spike(evidence, column, code, code + 1, label, jump)

    def _search_tail(self, column: int, values: np.ndarray, edges: np.ndarray, is_high: bool) -> Iterator[Spike]:
        # The rows nearest this end come first, and missing values last.
        depths = -values if is_high else values
        nearest = np.argpartition(depths, _BAND * self.most_rows)[: _BAND * self.most_rows]
        nearest = nearest[np.argsort(depths[nearest], kind="stable")]
        if is_high:
            sizes = np.searchsorted(depths[nearest], -edges, side="right")
        else:
            sizes = np.searchsorted(depths[nearest], edges, side="left")
        tails = np.flatnonzero((sizes > 0) & (sizes <= self.most_rows))
        if not len(tails):
            return
        running = self._list_terms(nearest[: _BAND * sizes[tails].max()]).cumsum(axis=0)
        sums = running[sizes[tails] - 1]
        baselines = np.maximum(_estimate_steps(running[_BAND * sizes[tails] - 1] - sums), 0)
        for place, label, evidence, jump in self._judge(sums, baselines):
            edge = float(edges[tails[place]])
            if is_high:
                yield Spike(evidence, column, edge, np.inf, label, jump)
            else:
                yield Spike(evidence, column, -np.inf, edge, label, jump)

    def _list_terms(self, rows: np.ndarray) -> np.ndarray:
        """Rows by four by classes: the weight in a class and outside it, and each times its chance of the opposite."""
        chances = self.chances[rows]
        weights = self.weights[rows, None]
        is_inside = self.labels[rows, None] == np.arange(chances.shape[1])
        inside = np.where(is_inside, weights, 0)
        outside = weights - inside
        return np.stack([inside, outside, inside * (1 - chances), outside * chances], axis=1)

    def _judge(self, sums: np.ndarray, baselines: np.ndarray | float) -> Iterator[tuple[int, int, float, float]]:
        """The place, class, evidence and jump of each spike among regions with these sums."""
        jumps = _estimate_steps(sums) - baselines
        total = sums[:, 0] + sums[:, 1]
        share = (sums[:, 0] + 0.5) / (total + 1)
        expected = expit(logit(share) - jumps)
        evidence = total * (rel_entr(share, expected) + rel_entr(1 - share, 1 - expected))
        is_spike = (jumps >= _LEAST_JUMP) & (evidence >= _LEAST_EVIDENCE)
        is_spike[:, self.commonest] = False
        for place, label in np.argwhere(is_spike).tolist():
            yield place, label, float(evidence[place, label]), float(jumps[place, label])


def _estimate_steps(sums: np.ndarray) -> np.ndarray:
    """By how much each region's log odds of each class pass its margins (Mantel and Haenszel's estimate).

    Half a row from outside the class keeps a pure region's step finite.
    """
    inside, outside, missed, mistaken = sums.transpose(1, 0, 2)
    mean_chance = (inside - missed + mistaken) / np.maximum(inside + outside, 1e-30)
    return np.log(np.maximum(missed, 1e-30) / np.maximum(mistaken + 0.5 * mean_chance, 1e-30))
