"""The rules that decide about a cell's rows, and the parts of the samplers that fit a model."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn import under_sampling
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import KMeans
from sklearn.svm import SVC
from tables import blobs, names

from spark_imbal.kernels.neighbours import cells, editing, kmeans
from spark_imbal.kernels.neighbours.interpolation import interpolate, write_numbers
from spark_imbal.kernels.neighbours.knn import Points
from spark_imbal.kernels.neighbours.support import SupportVectors, cap_sample
from spark_imbal.kernels.trees.bins import Bins
from spark_imbal.kernels.trees.smote_draw import SmoteDraw, parents_of

SEEDS, SIZES = st.integers(0, 999), st.sampled_from([(120, 25), (90, 20, 60), (40, 30, 35)])
VOTES = {"unanimous": "all", "majority": "mode"}


def cell_of(sizes, seed):
    table = blobs(sizes, seed=seed).sample(frac=1, random_state=seed)
    x, y = table[names()].to_numpy(), table.label.to_numpy()
    return editing.Cell(Points.of(x), np.arange(1, len(y) + 1), y, y, np.ones(len(y), dtype=bool)), x, y


def kept_by(oracle, x, y):
    oracle.fit_resample(x, y)
    return sorted(oracle.sample_indices_)


@given(SEEDS, st.sampled_from([(120, 25), (200, 15, 160)]), st.sampled_from(list(VOTES)), st.booleans())
def test_rounds_of_editing_keep_imbalanced_learns_rows(seed, sizes, vote, repeated):
    cell, x, y = cell_of(sizes, seed)
    ks = [4] * 100 if repeated else [1, 2, 3, 4]
    rounds, removed = editing.edit_in_rounds(cell, 1, ks, vote), np.zeros((101, len(sizes)), dtype=int)
    np.add.at(removed, (rounds[rounds > 0], y[rounds > 0]), 1)
    last = editing.last_round(removed, np.array(sizes), 1)
    oracle = under_sampling.RepeatedEditedNearestNeighbours if repeated else under_sampling.AllKNN
    assert list(np.flatnonzero((rounds == 0) | (rounds > last))) == kept_by(
        oracle(n_neighbors=4, kind_sel=VOTES[vote]), x, y
    )


@given(SEEDS, SIZES)
def test_the_nearest_kept_row_has_every_dropped_rows_class(seed, sizes):
    cell, x, y = cell_of(sizes, seed)
    kept = editing.condense(cell, 1)
    assert kept[y == 1].all() and (~kept).sum() > 5
    assert list(y[kept][cdist(x[~kept], x[kept]).argmin(axis=1)]) == list(y[~kept])


def test_cells_condensed_apart_are_right_together():
    cell, x, y = cell_of((4000, 300), 0)
    kept, parts = np.zeros(len(y), dtype=bool), 0
    for rows, owned in cells.inner_cells(cell.points, cell.keys, 1, cells.Effort(400), True):
        part = editing.Cell(cell.points[rows], cell.keys[rows], y[rows], y[rows], owned)
        kept[rows[owned]], parts = editing.condense(part, 1)[owned], parts + 1
    assert parts == 10 and kept[y == 1].all() and kept.mean() < 0.3
    assert (y[kept][cdist(x[~kept], x[kept]).argmin(axis=1)] == y[~kept]).mean() > 0.99


@pytest.mark.parametrize(("width", "level", "count"), [(4, 1, 60), (6, 1, 30), (30, 1, 1), (30, 0.9, 60)])
def test_cells_grow_until_they_hold_their_rows_neighbours(width, level, count):
    x = np.random.default_rng(0).normal(size=(3000, width))
    parts = cells.inner_cells(Points.of(x), np.arange(3000), 3, cells.Effort(50, level), True)
    true = cdist(x[:300], x).argsort(axis=1)[:, 1:4]
    found = sum(np.isin(true[rows[owned & (rows < 300)]], rows).sum() for rows, owned in parts)
    # A trial on 256 rows is right to about 0.02.
    assert len(parts) == pytest.approx(count, rel=0.2) and (found / true.size > 0.93) == (level == 1)
    assert sorted(np.concatenate([rows[owned] for rows, owned in parts])) == list(range(3000))


def test_copies_with_two_labels_are_not_all_kept():
    y = np.array([0] * 50 + [1] * 5)
    cell = editing.Cell(Points.of(np.zeros((55, 1))), np.arange(55), y, y, np.ones(55, dtype=bool))
    assert list(np.flatnonzero(editing.condense(cell, 1))) == [0, *range(50, 55)]


@given(SEEDS, SIZES)
def test_one_sided_selection_is_imbalanced_learns_from_the_same_first_rows(seed, sizes):
    class First(np.random.RandomState):
        def randint(self, low, high, size):
            return np.arange(size)

    cell, x, y = cell_of(sizes, seed)
    oracle = under_sampling.OneSidedSelection(n_seeds_S=1, random_state=First())
    expected = kept_by(oracle, x, y)
    assert list(np.flatnonzero(editing.select_one_sided(cell, 1, 1))) == expected


@given(SEEDS, st.integers(1, 40), st.booleans())
def test_there_are_exactly_as_many_clusters_as_were_asked_for(seed, clusters, copies):
    rows = np.random.default_rng(seed).normal(size=(40, 2)).round(0 if copies else 9)
    cluster, nearest = kmeans.find_representatives(rows, clusters, seed)
    assert list(cluster[nearest]) == list(range(clusters)) == sorted(set(cluster))
    for index, row in enumerate(nearest):
        gaps = np.linalg.norm(rows - rows[cluster == index].mean(axis=0), axis=1)
        assert gaps[row] == pytest.approx(gaps[cluster == index].min())


def test_k_means_is_as_tight_as_scikit_learns():
    rows = blobs((1500, 500), shift=4)[names()].to_numpy()
    centres = kmeans.k_means(rows, np.ones(len(rows)), 40, 0)
    assert np.square(cdist(rows, centres).min(axis=1)).sum() < 1.03 * KMeans(40, random_state=0).fit(rows).inertia_


def test_a_clusters_share_of_new_rows_is_its_sparsity():
    cluster = np.repeat([0, 1, 2, 3], [10, 20, 10, 2])
    rows = np.random.default_rng(0).normal(size=(42, 2)) * (1 + cluster[:, None])
    weights = kmeans.sparsity_weights(rows, cluster, np.ones(42), np.array([10, 30, 40, 2]), 3, None, 2)
    sparsities = [pdist(rows[cluster == index]).mean() ** 2 / size for index, size in enumerate([10, 20])]
    assert 10 * weights[0] / (20 * weights[1]) == pytest.approx(sparsities[0] / sparsities[1])
    assert list(weights[2:]) == [0, 0]  # One is too mixed, and one too small.


@pytest.mark.parametrize("sizes", [(300, 60), (200, 60, 100)])
def test_a_row_outside_the_sample_supports_if_its_copy_inside_does(sizes):
    cell, x, y = cell_of(sizes, 0)
    supports, expected = SupportVectors(x, y, cell.keys, np.ones(len(y)), False), SVC().fit(x, y).support_
    assert list(np.flatnonzero(supports(x, y, cell.keys))) == sorted(expected)
    by_margin = set(np.flatnonzero(supports(x, y, -cell.keys)))
    assert len(by_margin & set(expected)) / len(by_margin | set(expected)) > 0.97


def test_a_capped_sample_keeps_every_class_and_its_weight():
    classes, weights = np.repeat([0, 1], [5000, 40]), np.repeat([100.0, 1], [5000, 40])
    chosen, stands_for = cap_sample(classes, weights, 200)
    assert list(np.bincount(classes[chosen])) == [200, 10]
    assert np.bincount(classes[chosen], stands_for) == pytest.approx([500_000, 40])


@pytest.mark.parametrize(
    ("kind", "own", "values", "expected"),
    [
        (pa.int8(), [1, 1, None, 1], [2.6, 999, 5, np.nan], [3, 127, None, 1]),
        (pa.int64(), [2**62 + 1, 0], [2.0**62, 1e30], [2**62 + 1, 2**63 - 1024]),
        (pa.float32(), [1, np.inf], [1e300, 2], [float(np.finfo(np.float32).max), np.inf]),
        (pa.decimal128(4, 2), [Decimal(1)] * 2, [1.256, -1e9], [Decimal("1.26"), Decimal("-99.99")]),
        (pa.date32(), [0, 0], [1.2, 1e12], [datetime.date(1970, 1, 2), datetime.date(9999, 12, 30)]),
        (pa.timestamp("us"), [0], [1e6], [datetime.datetime(1970, 1, 1, 0, 0, 1)]),
    ],
)
def test_a_new_number_is_the_nearest_that_its_column_holds(kind, own, values, expected):
    found = write_numbers(pa.array(own, kind), np.array(values, dtype=float))
    assert found.type == kind and found.to_pylist() == expected


def test_a_negative_step_leads_away_from_the_neighbour():
    start, end = pa.array([10, 10, None, 10]), pa.array([20, 20, 20, None])
    assert interpolate(start, end, np.array([-0.5, 0.3, -0.5, -0.5])).to_pylist() == [5, 13, None, 10]


def test_smote_boosts_children_lie_toward_neighbours_and_carry_the_missing_weight():
    own, partners = np.array([[0.0, 0], [200, 1]]), np.array([[[50.0, 2], [50, 2]], [[np.nan, 3], [np.nan, 4]]])
    bins = Bins.fit(np.column_stack([np.arange(250.0)] * 2), {1: "abcde"}, 255)
    block = {"bins": bins.of(own), "label": np.ones(2, dtype=int), "key": np.array([7, 8]), "weight": np.array([1, 3])}
    block["parents"] = parents_of(own, partners, [1])
    drawn, other = (SmoteDraw(bins, np.array([0, 20]), salt)(block) for salt in (0, 1))
    assert list(drawn["weight"]) == [1, 3] + [4] * 5 + [12] * 5
    assert list(drawn["bins"][:, 1]) == [0, 1] + [2] * 5 + [3] * 5
    assert drawn["bins"][2:7, 0].max() <= 50 and set(drawn["bins"][7:, 0]) == {200}
    assert list(drawn["bins"][2:7, 0]) != list(other["bins"][2:7, 0])


@pytest.mark.parametrize("clusters", [1, 2, 9])
def test_k_means_ends_where_each_centre_is_the_mean_of_the_rows_nearest_to_it(clusters):
    random = np.random.default_rng(clusters)
    rows = random.normal(size=(400, 2))
    weights = random.uniform(1, 9, 400)
    centres = kmeans.k_means(rows, weights, clusters, 0)
    nearest = np.square(rows[:, None] - centres).sum(axis=2).argmin(axis=1)
    expected = [np.average(rows[nearest == each], axis=0, weights=weights[nearest == each]) for each in range(clusters)]
    np.testing.assert_allclose(centres, expected)
