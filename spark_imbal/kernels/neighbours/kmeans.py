"""k-means whose result does not depend on the number of threads, as scikit-learn's sums do."""

import numpy as np
from scipy import sparse

from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.neighbours.cells import cluster_of

_ROUNDS = 50
_MOST_SPREAD = 1_000
"""k-means++ takes a pass over the rows for each centre. More centres than this start from random rows."""
_MOST_COMPARED = 1_000
"""Rows of a cluster from which the mean distance between its rows is taken."""


def k_means(rows: np.ndarray, weights: np.ndarray, clusters: int, seed: int) -> np.ndarray:
    """The centres. There are fewer than ``clusters`` where the rows have too few distinct values."""
    from sklearn.cluster import kmeans_plusplus

    clusters = min(clusters, len(rows))
    seed %= 2**31  # scikit-learn takes no larger one.
    if clusters <= _MOST_SPREAD:
        _, starts = kmeans_plusplus(rows - rows.mean(axis=0), clusters, sample_weight=weights, random_state=seed)
    else:
        starts = np.random.default_rng(seed).choice(len(rows), clusters, replace=False, p=weights / weights.sum())
    centres = rows[starts]
    before = np.empty(0)
    for _ in range(_ROUNDS):
        cluster = _assign(rows, centres)
        if np.array_equal(cluster, before):
            break
        centres = _share_within_clusters(cluster, weights) @ rows
        before = cluster
    return centres


def _share_within_clusters(cluster: np.ndarray, weights: np.ndarray) -> sparse.csc_matrix:
    """A row for each cluster, which holds its members' shares of its weight."""
    shares = weights / np.bincount(cluster, weights)[cluster]
    return sparse.csc_matrix((shares, cluster, np.arange(len(cluster) + 1)))


def _assign(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each row's cluster, numbered without those that are empty."""
    _, cluster = np.unique(cluster_of(rows, centres), return_inverse=True)
    return cluster


def means(rows: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """The mean of each cluster's finite values in each column, and NaN where it has none."""
    known = np.isfinite(rows)
    members = _share_within_clusters(cluster, np.ones(len(rows)))
    with np.errstate(invalid="ignore"):
        return (members @ np.where(known, rows, 0)) / (members @ known)


def find_representatives(rows: np.ndarray, clusters: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Exactly ``clusters`` clusters, of rows in a random order: each row's, and the row nearest to each one's mean."""
    cluster = _assign(rows, k_means(rows, np.ones(len(rows)), clusters, seed))
    found = cluster.max() + 1
    # Where k-means gives too few clusters, rows become clusters of their own, but each cluster keeps its first.
    _, firsts = np.unique(cluster, return_index=True)
    spare = np.delete(np.arange(len(rows)), firsts)[: clusters - found]
    cluster[spare] = found + np.arange(len(spare))
    order = np.lexsort((np.square(rows - means(rows, cluster)[cluster]).sum(axis=1), cluster))
    return cluster, order[np.searchsorted(cluster[order], np.arange(clusters))]


def sparsity_weights(
    rows: np.ndarray,
    cluster: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    fewest: int,
    least_share: float | None,
    exponent: float,
) -> np.ndarray:
    """k-means SMOTE's weight for one row of a class in each cluster, the greatest being 1.

    ``rows`` are a sample of the class in a random order, and ``totals`` is each cluster's weight of all classes.
    """
    from scipy.spatial.distance import pdist

    sizes = np.bincount(cluster, weights, len(totals))
    shares = np.where(np.bincount(cluster, minlength=len(totals)) >= fewest, sizes / np.maximum(totals, 1), 0)
    if least_share is None:
        # A half, or in a table without such a cluster, half way from the class's own share to its best cluster's.
        least_share = min(0.5, shares.max(), (shares.max() + sizes.sum() / totals.sum()) / 2)
    logs = np.full(len(totals), -np.inf)
    for index, members in by_value(cluster):
        if shares[index] > 0 and shares[index] >= least_share:
            distance = max(pdist(rows[members[:_MOST_COMPARED]]).mean(), 1e-300)
            # The paper weighs a cluster by distance ** exponent / size, and each of its rows gets a share of that.
            logs[index] = exponent * np.log(distance) - 2 * np.log(sizes[index])
    if not np.isfinite(logs).any():
        return np.zeros(len(totals))
    return np.exp(logs - logs.max())
