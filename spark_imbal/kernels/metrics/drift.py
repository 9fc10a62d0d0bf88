"""Histograms of a model's features and score, which new rows are compared with."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from spark_imbal.kernels.privacy import HANDFUL

UNSEEN = -2
MISSING = -1
"""These two bins follow those that a column's edges mark out."""

_QUANTILES = np.array([0, 0.01, *np.arange(1, 10) / 10, 0.95, 0.98, 0.99, 0.995, 0.998, 0.999, 1])
"""The deciles, and finer steps at the top, where a rare class and the alerts lie."""
_DECILE = 0.1
_LEAST_MASS = 0.02
_MOST_MASSES = 24
"""A value with that share of the rows, such as a zero or a cap, has a bin of its own. This many do at most."""
_EDGES = len(_QUANTILES) + 2 * _MOST_MASSES + 1
_ROUNDING = 1e-9
"""A score's last digits can depend on the batch that it was in, so an edge stays this far from a shared value."""


class Scores(NamedTuple):
    values: np.ndarray
    rows: np.ndarray
    """How many of the table's rows each stands for."""

    @classmethod
    def of_classes(cls, values: np.ndarray, labels: np.ndarray, totals: np.ndarray) -> "Scores":
        """Scores that stand for ``totals[c]`` rows of each class c."""
        return cls(values, totals[labels] / np.bincount(labels)[labels])


class Optimism(NamedTuple):
    """How some of the table's rows score because a model was fitted on them, and how they would score otherwise."""

    fitted: Scores
    held: Scores


@dataclass(frozen=True)
class Profile:
    """Each matrix has a row for each of ``features``, then for each of ``views``, and a last one for the score."""

    features: np.ndarray
    edges: np.ndarray
    counts: np.ndarray
    """Of a sample of the rows, as the model reads and scores them."""
    fresh: np.ndarray
    """The counts if the model had not learned from those rows. New rows may be like either, or in between."""
    views: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    """Features that are counted in a second way too: a time by its hour, and a column of many unseen words by hash."""
    scoreRows: np.ndarray | None = None
    """For ``counts`` and ``fresh``, and each of the score's bins: the size of a uniform sample that would tell the
    share from there up as well. Format 2 has none."""
    tableRows: float = 0.0
    """The rows that the sample stands for."""

    @classmethod
    def of(
        cls,
        features: np.ndarray,
        views: np.ndarray,
        values: np.ndarray,
        is_category: np.ndarray,
        barely_known: np.ndarray,
    ) -> "Profile":
        """A profile whose scores are still to come. In ``values``, NaN is missing and infinity is unseen.

        ``barely_known`` is, for each column, the share of its known rows that would be unseen if they were new.
        """
        codes = values[:, is_category]
        width = max(_EDGES, int(codes[np.isfinite(codes)].max(initial=0)) + 1)
        edges = np.full((values.shape[1] + 1, width), np.inf)
        edges[np.flatnonzero(is_category)] = np.arange(width)
        for index in np.flatnonzero(~is_category):
            edges[index] = _choose_edges(values[:, index], np.ones(len(values)), width)
        values = np.column_stack([values, np.full(len(values), np.nan, dtype=values.dtype)])
        counts = histograms(edges, values).astype(np.float64)
        lost = counts[:, :UNSEEN] * np.append(barely_known, 0)[:, None]
        fresh = counts.copy()
        fresh[:, :UNSEEN] -= lost
        fresh[:, UNSEEN] += lost.sum(axis=1)
        return cls(features, edges, counts, fresh, views)

    @classmethod
    def of_format_2(cls, features: np.ndarray, edges: np.ndarray, counts: np.ndarray) -> "Profile":
        """Its bins were deciles, which join a value that many rows share with those below it. This parts them again.

        All but a tenth of the rows of so full a bin must be at its edge. ``fresh`` has that tenth below the edge.
        """
        is_number = (edges != np.arange(edges.shape[1])).any(axis=1, keepdims=True)
        is_full = is_number & np.isfinite(edges) & (to_shares(counts)[:, : edges.shape[1]] > 1.5 * _DECILE)
        both = np.sort(
            np.hstack([edges, np.where(is_full, _step_aside(np.where(is_full, edges, 0), -1), np.inf)]), axis=1
        )
        own = np.zeros((len(edges), both.shape[1] + 3))
        fresh = own.copy()
        for row, (old_edges, old_counts) in enumerate(zip(edges, counts)):
            above_all = np.finfo(np.float64).max
            tops = np.append(np.minimum(old_edges, above_all), [above_all, np.inf, np.nan])
            own[row] = _count(both[row], tops, old_counts)
            full = np.searchsorted(both[row], old_edges[is_full[row]])
            fresh[row] = own[row]
            fresh[row, full] -= _DECILE * old_counts.sum()
            fresh[row, full - 1] += _DECILE * old_counts.sum()
        return cls(features, both, own, fresh)

    def with_scores(self, scores: Scores, optimism: Optimism | None) -> "Profile":
        edges = _choose_edges(scores.values, scores.rows, self.edges.shape[1])
        known_rows = _count_effective_rows(edges, scores, scores.rows.sum())
        known_rows = np.array([known_rows, known_rows])
        shift = np.zeros(self.counts.shape[1])
        if optimism is not None:
            shift = _weigh(edges, optimism.held) - _weigh(edges, optimism.fitted)
            held_rows = _count_effective_rows(edges, optimism.held, optimism.held.rows.sum())
            # Where the correction is for a part of the table, so is its noise.
            part = optimism.held.rows.sum() / scores.rows.sum()
            known_rows[1] = np.minimum(known_rows[1], held_rows / part**2)
        return self._set_scores(edges, scores, shift, known_rows)

    def with_scores_like(self, scores: Scores, trained: "Profile") -> "Profile":
        """For a table of which a model was fitted on some rows. ``trained`` is the profile of those."""
        assert trained.scoreRows is not None
        # The two may differ in width, but only by bins that no score is in.
        padding = (0, self.edges.shape[1] - _EDGES)
        edges = np.pad(trained.edges[-1, :_EDGES], padding, constant_values=np.inf)
        shift = trained.tableRows * (to_shares(trained.fresh[-1]) - to_shares(trained.counts[-1]))
        shift = np.pad(shift[: _EDGES + 3], padding)
        known_rows = np.pad(trained.scoreRows[:, : _EDGES + 1], [(0, 0), padding], "edge")
        known_rows *= scores.rows.sum() / trained.tableRows
        return self._set_scores(edges, scores, shift, np.minimum(known_rows, len(scores.values)))

    def _set_scores(self, edges: np.ndarray, scores: Scores, shift: np.ndarray, known_rows: np.ndarray) -> "Profile":
        """``shift`` is the table's rows that each bin would gain, had the model not learned from them."""
        own = _weigh(edges, scores)
        total = own.sum()
        # Noise can take more from a bin than it has. The rest then comes from its neighbours.
        at_most = np.maximum.accumulate(np.clip(np.cumsum(own + shift), 0, total))
        fresh = np.diff(at_most, prepend=0)
        sampled = self.counts[-1].sum() / total
        return replace(
            self,
            edges=np.vstack([self.edges[:-1], edges]),
            counts=np.vstack([self.counts[:-1], own * sampled]),
            fresh=np.vstack([self.fresh[:-1], fresh * sampled]),
            scoreRows=known_rows,
            tableRows=float(total),
        )


def match_scores(twin: np.ndarray, own: np.ndarray, is_held: np.ndarray) -> np.ndarray:
    """A twin's scores on the model's scale, such that the rows that both have learned score alike in both."""
    order = np.lexsort((np.random.default_rng(0).random(len(twin)), twin))  # Ties are broken at random.
    fitted_below = np.empty(len(twin), dtype=np.intp)
    fitted_below[order] = np.cumsum(~is_held[order])
    known = np.sort(twin[~is_held])
    matched = np.sort(own[~is_held])
    # A deep tree scores all that it has learned near 0 or 1, and only new rows fall in between.
    return np.where(np.isin(twin, known), matched[np.maximum(fitted_below - 1, 0)], np.interp(twin, known, matched))


def _choose_edges(values: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """So many edges, of which the last are infinite. They are saved in the model, so none is one person's value."""
    known = np.flatnonzero(np.isfinite(values))
    known = known[np.argsort(values[known])]
    ordered = values[known].astype(np.float64)
    weights = weights[known]
    distinct, place, sharing = np.unique(ordered, return_inverse=True, return_counts=True)
    masses = np.bincount(place, weights)
    masses[sharing < HANDFUL] = 0
    heaviest = np.argsort(-masses, kind="stable")[:_MOST_MASSES]
    heaviest = heaviest[masses[heaviest] >= _LEAST_MASS * weights.sum()]

    # The quantiles are those of the other rows, so that a column of mostly zeros still shows the rest.
    is_other = ~np.isin(place, heaviest)
    others = ordered[is_other]
    tops = distinct[heaviest].tolist()
    if len(others) >= HANDFUL:
        ends = np.cumsum(weights[is_other])
        tops += [_find_edge_near(others, rank) for rank in np.searchsorted(ends, _QUANTILES * ends[-1])]
    # A bin includes its upper edge, so the values just below a mass, and those below all, need an edge too.
    bottoms = [*distinct[heaviest], *sorted(tops)[:1]]
    edges = np.unique(np.append(_step_aside(tops, 1), _step_aside(bottoms, -1)))
    return np.pad(edges, (0, width - len(edges)), constant_values=np.inf)


def _step_aside(values: list[float] | np.ndarray, direction: int) -> np.ndarray:
    return np.array(values) + direction * np.maximum(np.abs(values) * _ROUNDING, np.finfo(np.float64).tiny)


def _find_edge_near(ordered: np.ndarray, rank: int) -> float:
    """The value of this rank if a handful of rows share it, and otherwise a point too coarse to tell one row's."""
    value = ordered[rank]
    sharing = np.searchsorted(ordered, value, side="right") - np.searchsorted(ordered, value, side="left")
    if sharing >= HANDFUL:
        return float(value)
    # The handful at either end are left out, if rows enough remain, since an outlier shows even in a coarse edge.
    margin = min(HANDFUL, (len(ordered) - HANDFUL) // 2)
    start = np.clip(rank - HANDFUL // 2, margin, len(ordered) - margin - HANDFUL)
    near = ordered[start : start + HANDFUL]
    if near[0] == near[-1]:
        return float(near[0])
    step = 2.0 ** np.ceil(np.log2(near[-1] - near[0]))
    # No whole number or decimal lies a third of the way through such a step, so no row's value is met by chance.
    return float((np.floor(near[HANDFUL // 2] / step) + 1 / 3) * step)


def histograms(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each column of ``values``, its rows in each of the bins that its row of ``edges`` marks out."""
    return np.array([_count(own_edges, column) for own_edges, column in zip(edges, values.T)])


def _count(edges: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    size = len(edges) + 3
    bins = np.searchsorted(edges, values)
    bins[np.isinf(values)] = size + UNSEEN
    bins[np.isnan(values)] = size + MISSING
    return np.bincount(bins, weights, size)


def _weigh(edges: np.ndarray, scores: Scores) -> np.ndarray:
    return _count(edges, scores.values, scores.rows)


def _count_effective_rows(edges: np.ndarray, scores: Scores, total: float) -> np.ndarray:
    """Kish's sample size for the share from each bin up. The top is mostly of rare rows, which are all sampled."""
    heaviest = scores.rows.max()  # One such row may always have been missed by chance.
    weights = sum_tails(_weigh(edges, scores)) + heaviest
    squares = sum_tails(_count(edges, scores.values, scores.rows**2)) + heaviest**2
    return total * weights / squares


def sum_tails(counts: np.ndarray) -> np.ndarray:
    """For each bin of values, what is in it and above it."""
    return np.cumsum(counts[:UNSEEN][::-1])[::-1]


def to_shares(counts: np.ndarray) -> np.ndarray:
    """Each bin's share of its histogram's rows."""
    return counts / counts.sum(axis=-1, keepdims=True)
