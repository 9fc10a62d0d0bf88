"""Histograms of a model's features and score, and how far new rows have moved from them."""

from dataclasses import dataclass

import numpy as np

_EDGES = 19
UNSEEN, MISSING = _EDGES + 1, _EDGES + 2
BINS = _EDGES + 3
_QUANTILES = [*np.arange(1, 10) / 10, 0.95, 0.99, 1]
_LEAST_SHARE = 1e-4
"""Stands in for an empty bin, whose logarithm would be infinite."""


@dataclass(frozen=True)
class Profile:
    """``edges`` and ``counts`` have a row for each of ``features``, and a last one for the score."""

    features: np.ndarray
    edges: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, values: np.ndarray, is_category: np.ndarray) -> "Profile":
        """In ``values``, NaN is missing and infinity is unseen. Categories are numbered, the commonest first."""
        edges = np.full((values.shape[1], _EDGES), np.inf)
        edges[is_category] = np.arange(_EDGES)
        for index in np.flatnonzero(~is_category):
            if len(known := values[np.isfinite(values[:, index]), index].astype(np.float64)):
                inner = np.unique(np.quantile(known, _QUANTILES, method="lower"))
                edges[index, : len(inner) + 1] = np.append(np.nextafter(known.min(), -np.inf), inner)
        return cls(features, edges, histograms(edges, values))

    def stability(self, counts: np.ndarray) -> np.ndarray:
        """The population stability index of each row of ``counts``."""
        before, after = (np.maximum(shares(each), _LEAST_SHARE) for each in (self.counts, counts))
        return ((after - before) * np.log(after / before)).sum(axis=1)


def histograms(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    bins = (
        np.select([np.isnan(column), np.isinf(column)], [MISSING, UNSEEN], np.searchsorted(own, column))
        for own, column in zip(edges, values.T)
    )
    return np.array([np.bincount(each, minlength=BINS) for each in bins])


def shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=1, keepdims=True)
