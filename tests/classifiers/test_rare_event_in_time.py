"""What the rare-event fit learns from rows in time, without Spark."""

import numpy as np
import pandas as pd
import pytest
from local_fit import fit_rare_event, score
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from spark_imbal.core.history_tags import HistoryTag
from spark_imbal.kernels.features.trends import find_directions, find_growing
from spark_imbal.kernels.trees.early_stopping import Boosting
from spark_imbal.kernels.trees.rare_event import Folds

ROWS = 10_000


def tag(kind):
    return HistoryTag(["shop"], kind, 7, None, True, "time", "label", 0, None, 0.0, "number")


@pytest.mark.parametrize("has_positives", [lambda time: time < 2000, lambda time: time >= 8000], ids=["first", "last"])
def test_scores_and_threshold_agree_when_one_period_has_all_the_positives(has_positives):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=ROWS), "time": np.arange(ROWS)})
    table["label"] = (has_positives(table.time) & (rng.random(ROWS) < expit(table.x - 2))) * 1
    state = fit_rare_event(table, members=1)
    scores = score(state, table)
    assert scores.mean() == pytest.approx(state.threshold, rel=0.1)
    assert 0.2 < (scores >= state.threshold).mean() < 0.6
    assert roc_auc_score(table.label, scores) > roc_auc_score(table.label, table.x) - 0.01


def test_a_change_of_rate_in_the_last_period_does_not_stop_the_trees():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=list("abcd")).assign(time=np.arange(ROWS))
    truth = table.a + table.b - table.c
    table["label"] = (rng.random(ROWS) < expit(truth - np.where(table.time < 1500, 0, 7))) * 1
    scores = score(fit_rare_event(table, members=1), table)
    assert np.corrcoef(logit(scores), truth)[0, 1] > 0.8


def test_a_learned_rate_counts_only_labels_that_had_arrived():
    """Each shop is open for a period and a half, in which its rows share a label. After that its rate is useless."""
    rng = np.random.default_rng(0)
    shops = rng.integers(1000, size=ROWS)
    times = rng.uniform(0, 70, 1000)[shops] + rng.uniform(0, 30, ROWS)
    table = pd.DataFrame({"shop": shops.astype(str).astype(object), "time": times, "label": (shops % 10 == 0) * 1})

    def measure_gap(delay):
        scores = score(fit_rare_event(table.assign(arrival=times + delay), members=1), table)
        return scores[table.label == 1].mean() - scores[table.label == 0].mean()

    assert measure_gap(0) > 0.5
    assert abs(measure_gap(30)) < 0.01


@pytest.mark.parametrize(("delay", "ends"), [(0, [4000, 6000, 8000]), (1000, [3000, 5000, 7000])])
def test_members_stop_on_periods_that_only_arrived_labels_predict(monkeypatch, delay, ends):
    seen = []
    run = Boosting.run

    def watch(self, subset, learns, is_held, *others):
        times = subset["x"][:, 0].argsort().argsort()
        seen.append((times[learns].max() + 1, times[is_held].min()))
        return run(self, subset, learns, is_held, *others)

    monkeypatch.setattr(Boosting, "run", watch)
    times = np.arange(ROWS)
    table = pd.DataFrame({"step": times, "count": times % 3, "time": times, "arrival": times + delay})
    fit_rare_event(table.assign(label=(times % 10 == 0) * 1), members=3, history={1: tag("count")})
    # The members are fitted side by side, in no fixed order.
    assert sorted(seen) == [(end, end + delay) for end in ends]


def test_no_member_is_judged_on_an_empty_period_or_the_first():
    times = np.repeat([1.0, 2.0], 50)
    assert Folds.of_periods(times).judge_by_late_periods(times).judging_periods == (4,)


def test_a_count_that_only_grows_does_not_set_the_level_of_later_rows():
    """The last days of training are a storm, which a count since the log began would mark for ever."""
    rng = np.random.default_rng(0)
    times = np.arange(2 * ROWS)
    table = pd.DataFrame({"x": rng.normal(size=2 * ROWS), "count": times // 10, "time": times})
    is_storm = (times % 2500 > 2200) & (times < ROWS)
    table["label"] = (rng.random(2 * ROWS) < expit(table.x - 3.5 + 2 * is_storm)) * 1
    past = table[:ROWS]

    def score_later(**settings):
        return score(fit_rare_event(past, members=1, **settings), table[ROWS:]).mean()

    assert score_later(history={1: tag("count")}) == pytest.approx(past.label.mean(), rel=0.1)
    assert score_later() > 1.5 * past.label.mean()


@pytest.mark.parametrize("positive", [0, 1])
def test_a_score_follows_a_historys_rate_one_way(positive):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"rate": rng.random(ROWS), "time": np.arange(ROWS)})
    is_positive = rng.random(ROWS) < np.where(table.rate.between(0.6, 0.7), 0, 0.3 * table.rate)
    table["label"] = (is_positive == positive) * 1
    scores = score(fit_rare_event(table, members=1, history={0: tag("rate")}), table.sort_values("rate"))
    steps = np.diff(scores) if positive else -np.diff(scores)
    assert steps.min() >= 0
    assert steps.sum() > 0.1


def test_only_columns_with_a_trend_or_a_direction_are_found():
    rng = np.random.default_rng(0)
    times = np.arange(2000.0)
    labels = rng.integers(2, size=2000)
    noise = rng.normal(size=2000)
    rows = np.column_stack([times, np.minimum(times, 300), noise, noise - labels, np.full(2000, np.nan), np.ones(2000)])
    assert find_growing(rows, times, range(6)) == [0]
    assert find_directions(rows, labels, range(2, 6)) == {3: -1}
