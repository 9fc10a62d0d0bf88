"""What is done otherwise for a request of a few rows gives the very numbers of a batch."""

import numpy as np
import pyarrow as pa
import pytest
import xgboost
from scipy.sparse import csr_matrix

from spark_imbal.kernels.trees.margins import Problem, average_margins, join_boosters, margins_of
from spark_imbal.kernels.words import Vocabulary


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_joined_boosters_give_their_mean_margin_to_the_last_bit(classes, is_sparse):
    random = np.random.default_rng(0)
    rows = (random.normal(size=(300, 4)) * [1, 1e-20, 1e9, 1]).astype(np.float32)
    rows[:, 3] = random.integers(5, size=300)
    rows[random.random(rows.shape) < 0.1] = np.nan
    rows = csr_matrix(np.nan_to_num(rows)) if is_sparse else rows
    problem = Problem(classes, [] if is_sparse else [3], seed=0)
    boosters = []
    for rounds in (3, 1, 5):
        data = problem.make_data({"x": rows, "label": random.integers(classes, size=300)})
        boosters.append(xgboost.train(problem.make_settings(rounds), data, rounds))
    mean = np.mean([margins_of(booster, rows) for booster in boosters], axis=0)
    np.testing.assert_array_equal(average_margins(boosters, rows, classes), mean)
    joined = [join_boosters(boosters)]
    np.testing.assert_array_equal(average_margins(joined, rows, classes), mean)
    assert average_margins(joined, rows[:0], classes).shape == (0, classes)


@pytest.mark.parametrize("copies", [1, 50])
def test_a_word_has_one_place_among_few_rows_or_many(copies):
    places = Vocabulary(["web", "shop"]).find(pa.array(["shop", None, "phone", "web"] * copies))
    np.testing.assert_array_equal(places, [1, np.nan, np.inf, 0] * copies)
