"""The approximate search and the dealing of rows to tasks, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from spark_imbal.kernels.blocks import add_all, by_value
from spark_imbal.kernels.neighbours.cells import Effort, cluster_of, find_centres, nearest_centres
from spark_imbal.kernels.neighbours.closest import Closest
from spark_imbal.kernels.neighbours.index import Index, Probe, TaggedPoints, answer_probes
from spark_imbal.kernels.neighbours.knn import Points
from spark_imbal.kernels.neighbours.regions import Borders, Centres, Regions, divide_sample
from spark_imbal.kernels.random.hashing import mix
from spark_imbal.kernels.random.quotas import level_off


def rows_of(numbers):
    return TaggedPoints(Points.of(numbers), np.sort(mix(np.arange(len(numbers)), 0)), np.arange(len(numbers)))


def recall_of(found, numbers, k=5):
    exact = NearestNeighbors(n_neighbors=k + 1).fit(numbers).kneighbors(numbers[: len(found)])[1][:, 1:]
    return (found[:, :, None] == exact[:, None]).any(axis=2).mean()


@given(st.integers(0, 99), st.integers(1, 6), st.integers(1, 5))
def test_searches_of_parts_add_up_to_one_search_with_ties_to_the_lower_key(seed, k, parts):
    rng = np.random.default_rng(seed)
    rows = TaggedPoints(Points.of(rng.integers(0, 3, (20, 2)) + 0.0), rng.permutation(20) - 10, np.arange(20))
    sample = Index(rows.take(slice(8, 20)), rng.normal(size=(seed % 4, 2)) if seed % 4 else None)
    probe = Probe(rows.take(slice(5)), k, sample, Effort(5, level=4))  # At this level, no neighbour is lost.
    pieces = [rows.take(piece) for piece in np.array_split(rng.permutation(20), parts)]
    for (found,) in (answer_probes([probe], pieces), add_all(answer_probes([probe], [piece]) for piece in pieces)):
        for query, squares in enumerate(cdist(rows.points.numbers[:5], rows.points.numbers, "sqeuclidean")):
            expected = sorted((squares[row], rows.keys[row], row) for row in range(20) if row != query)[:k]
            assert list(zip(found.squares[query], found.keys[query], found.tags[query])) == expected


def test_more_effort_finds_more_and_the_estimate_says_how_many():
    numbers = np.random.default_rng(0).normal(size=(10_000, 30))
    rows, recalls = rows_of(numbers), []
    queries = rows.take(slice(400))
    for effort in (Effort(100, 0.3), Effort(100), Effort(100, 3)):
        found = Index.of(rows, 5, effort).search(queries, 5, effort)
        recalls.append(recall_of(found.tags, numbers))
        assert found.recall(Index(rows).search(queries, 5, None)) == pytest.approx(recalls[-1])
    assert recalls[0] < 0.6 < recalls[1] < 0.9 < recalls[2]


@pytest.mark.parametrize(("width", "is_raised"), [(3, False), (30, True)])
def test_a_search_looks_harder_where_its_rows_are_shapeless(width, is_raised):
    numbers = np.random.default_rng(0).normal(size=(10_000, width))
    rows = rows_of(numbers)
    index = Index.of(rows, 5, Effort(100))
    effort = index.fit_effort(5, Effort(100))
    assert (effort.level > 1) == is_raised
    assert index.fit_effort(5, Effort(100, 0.5)).level == 0.5
    assert recall_of(index.search(rows.take(slice(400)), 5, effort).tags, numbers) > 0.96


def test_a_query_gets_the_same_answer_alone():
    rows, effort = rows_of(np.random.default_rng(0).normal(size=(3000, 12)).round(1)), Effort(50, 0.3)
    index = Index.of(rows, 3, effort)
    alone = [index.search(rows.take(slice(row, row + 1)), 3, effort).tags[0] for row in range(30)]
    assert (index.search(rows, 3, effort).tags[:30] == alone).all()


def test_a_cell_that_is_too_large_is_divided_by_where_its_rows_lie():
    rng = np.random.default_rng(0)
    sample = rng.standard_cauchy(size=(8000, 4))  # Its outliers draw k-means' centres away from the middle.
    centres = find_centres(sample, 40, 1)
    assert np.bincount(cluster_of(sample, centres)).max() <= 400


def searched_in_regions(numbers, crossing, flat_centres=1000, room=1500):
    """Each row's neighbours from regions of about 250 rows, placed by a fifth of the rows; and the tasks' sizes."""
    rows, everyone = rows_of(numbers), np.ones(len(numbers), dtype=bool)
    sample = numbers[::5], rows.keys[::5], everyone[::5], everyone[::5]
    centres, crowds, sizes = divide_sample({"outline": sample[0], "key": sample[1], "copies": sample[2]}, 50, 5)
    borders = Borders(Centres(centres, flat_centres), crowds, 12 / sizes, crossing, 10, Effort(50).margin(250, 5))
    tally = borders.tally(*sample)
    regions = Regions.fit(borders, 5 * tally.references, 5 * tally.queries, room, 700)
    row, task, asks, answers = regions.deal(numbers, rows.keys, everyone, everyone)
    asked, found = [], []
    for _, pairs in by_value(task):
        asked.append(row[pairs[asks[pairs]]])
        found.append(Index(rows.take(row[pairs[answers[pairs]]])).search(rows.take(asked[-1]), 5, None))
    asked = np.concatenate(asked)
    assert crossing == "queries" or sorted(asked) == list(range(len(numbers)))
    return Closest.stack(found).merge(asked)[1], np.bincount(task[answers])


@pytest.mark.parametrize(("crossing", "flat_centres"), [("references", 1000), ("queries", 1000), ("references", 3)])
def test_regions_keep_neighbours_together(crossing, flat_centres):
    numbers = np.random.default_rng(0).normal(size=(10_000, 4))
    found, _ = searched_in_regions(numbers, crossing, flat_centres)
    assert recall_of(found.tags, numbers) > 0.98 and all(len(set(each)) == 5 for each in found.tags.tolist())


def test_no_task_is_much_larger_than_its_room_under_skew():
    rng = np.random.default_rng(0)
    numbers = np.vstack([rng.normal(3, 1e-6, size=(4000, 20)), rng.normal(size=(4000, 20)), np.ones((8000, 20))])
    found, sizes = searched_in_regions(numbers, "references", room=1000)
    assert sizes.max() < 1600 and (found.squares[8000:] == 0).all() and (found.squares[:4000] < 1e-9).all()


def test_the_largest_classes_give_way_first():
    assert level_off(np.array([10e6, 100_000, 300]), 133_000).tolist() == [66_350, 66_350, 300]
    assert level_off(np.array([50, 20]), 100).tolist() == [50, 20]


def test_a_reference_that_several_regions_hold_is_one_neighbour():
    keys = np.array([[7, 8, 9], [7, 5, 8], [7, 0, 0]])
    answers = Closest(np.array([[1, 3, 4], [1, 2, 3], [1, np.inf, np.inf]]), keys, np.where(keys, 1, -1))
    _, best = answers.merge(np.array([1, 1, 2]))
    assert best.keys.tolist() == [[7, 5, 8], [7, 0, 0]]
    assert best.tags.tolist() == [[1, 1, 1], [1, -1, -1]]


@pytest.mark.parametrize("is_dense", [False, True])
def test_every_query_meets_the_shortest_texts(is_dense):
    rng = np.random.default_rng(0)
    counts = (rng.random((2000, 1000)) < rng.uniform(0.002, 0.03, (2000, 1))) * rng.uniform(1, 2, 1000)
    points = Points(counts if is_dense else csr_matrix(counts), np.empty((2000, 0), dtype=np.int64))
    rows = TaggedPoints(points, np.arange(2000), np.arange(2000))
    queries = rows.take(slice(200))
    effort = Effort(40, 0.1)
    assert Index.of(rows, 3, effort).search(queries, 3, effort).recall(Index(rows).search(queries, 3, None)) > 0.9


@pytest.mark.parametrize(("centres", "count"), [(3, 5), (8, 1), (50, 16), (50, 2)])
def test_few_centres_and_many_are_ranked_alike(centres, count):
    """Whole numbers give many ties, which go to the first centre."""
    rows = np.random.default_rng(0).integers(4, size=(5000, 3)).astype(float)
    every = np.square(rows[:, None] - rows[:centres]).sum(axis=2)
    found, squares = nearest_centres(rows, rows[:centres], count)
    assert np.array_equal(found, every.argsort(axis=1, kind="stable")[:, :count])
    assert np.array_equal(squares, np.sort(every, axis=1)[:, :count])
