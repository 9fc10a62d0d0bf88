import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from spark_imbal.kernels.metrics.curves import Levels, TermBounds, areas, count_levels, level_sums, thresholds_for
from spark_imbal.kernels.metrics.intervals import label_intervals, rank_intervals
from spark_imbal.kernels.metrics.outcomes import Outcomes


def levels_of(scores, positive, thresholds=None):
    thresholds = np.unique(scores) if thresholds is None else thresholds
    return Levels.of(thresholds, level_sums(thresholds, scores, positive, np.ones(len(scores)), None))


@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.booleans()), max_size=60))
def test_areas_from_the_positives_scores_alone_are_exact(rows):
    scores, positive = map(np.array, zip((0.5, True), (0.5, False), *rows))
    levels = levels_of(scores, positive, thresholds_for(scores.min(), scores.max(), scores[positive]))
    expected = metrics.roc_auc_score(positive, scores), metrics.average_precision_score(positive, scores)
    assert areas(levels.positives, levels.negatives) == pytest.approx(expected, abs=1e-12)


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), max_size=40))
def test_counting_levels_gives_the_sums_of_rows_that_weigh_one(rows):
    scores = np.array([score for score, _ in rows], dtype=float)
    positive = np.array([is_positive for _, is_positive in rows], dtype=bool)
    thresholds = thresholds_for(0.0, 1.0, scores[positive])
    expected = level_sums(thresholds, scores, positive, np.ones(len(scores)), None)
    np.testing.assert_array_equal(count_levels(thresholds, scores, positive), expected)


def test_intervals_cover_the_truth_about_95_percent_of_the_time():
    rng = np.random.default_rng(0)

    def measured(rows):
        positive = rng.random(rows) < 0.13
        scores = rng.normal(size=rows) + 1.5 * positive
        levels, confusion = levels_of(scores, positive), np.bincount(2 * positive + (scores > 1.2)).reshape(2, 2) * 1.0
        return levels, confusion, np.array(areas(levels.positives, levels.negatives))

    _, confusion, true_areas = measured(1_000_000)
    truth, covered = Outcomes.of(confusion).metrics(1, 1.0), []
    for _ in range(150):
        levels, confusion, found = measured(600)
        ends = [*(found[:, None] + rank_intervals([levels], 1.0)), *label_intervals(confusion, 1.0, 1, 1.0).values()]
        covered.append([low <= value <= high for (low, high), value in zip(ends, [*true_areas, *truth.values()])])
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 11, abs=0.05)


def test_the_sums_of_scores_are_the_same_in_any_order_and_any_blocks():
    rng = np.random.default_rng(0)
    scores, positive = rng.random(50_000), rng.random(50_000) < 0.01
    thresholds = thresholds_for(scores.min(), scores.max(), scores[positive])

    def summed(blocks):
        sums = (level_sums(thresholds, scores[rows], positive[rows], np.ones(len(rows)), None) for rows in blocks)
        return Levels.of(thresholds, sum(sums))

    whole, parted = summed([np.arange(50_000)]), summed(np.array_split(rng.permutation(50_000), 7))
    assert (whole.score_sums == parted.score_sums).all()
    for level in range(1, len(whole.thresholds), 50):
        own = scores[(whole.thresholds[level] <= scores) & (scores < whole.thresholds[level - 1])]
        assert whole.score_sums[level] / len(own) == pytest.approx(own.mean(), abs=1e-10)


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_weights_and_gains_of_any_size_add_up_the_same_in_any_order_and_to_the_true_sums(scale):
    rng = np.random.default_rng(0)
    scores = rng.integers(0, 5, 9000) + rng.random(9000)
    positive = rng.random(9000) < 0.1
    weights = scale * 10 ** rng.uniform(-6, 3, 9000) * np.where(positive, 1e-30, 1)
    gains = rng.uniform(-7, 9, 9000)
    thresholds = np.arange(6.0)
    bounds = TermBounds(9000, weights[positive].max(), weights.max(), 9)

    def add(blocks):
        sums = (level_sums(thresholds, scores[at], positive[at], weights[at], gains[at], bounds) for at in blocks)
        return Levels.of(thresholds, sum(sums))

    whole = add([np.arange(9000)])
    np.testing.assert_equal(vars(add(np.array_split(rng.permutation(9000), 7))), vars(whole))
    on_top = scores >= 4
    true_sums = [math.fsum(terms[on_top]) for terms in (weights * positive, weights * ~positive, weights * gains)]
    np.testing.assert_allclose([whole.positives[1], whole.negatives[1], whole.gains[1]], true_sums, rtol=1e-15)
