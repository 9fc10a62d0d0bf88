"""That 95% intervals hold the truth about 95% of the time, on simulated tables whose frauds come in bursts or alone.

Run this file as a program for the table in docs/report.md.
"""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle

from spark_imbal.evaluation.caught import refill_budget
from spark_imbal.evaluation.paired import measure_difference, measure_mean
from spark_imbal.kernels.metrics import intervals
from spark_imbal.kernels.metrics.clusters import BUCKETS, BucketPlan, Jackknife, leave_each_out, spread_within
from spark_imbal.kernels.metrics.curves import Levels, areas, level_sums
from spark_imbal.kernels.metrics.outcomes import ratio

ROWS_AT_TERMINAL = 10
THRESHOLD = 2.0
ALERT_SHARE = 0.03
METRICS = ["averagePrecision", "areaUnderROC", "precision", "recall", "cost", "precisionAtBudget", "recallAtBudget"]


def is_clear(difference):
    return difference.low > 0 or difference.high < 0


def simulate(rng, terminals, has_bursts):
    """4% of rows are frauds. In bursts, they are all at 5% of the terminals, some of which are easier to spot."""
    terminal = np.repeat(np.arange(terminals), ROWS_AT_TERMINAL)
    if has_bursts:
        is_fraud = (rng.random(terminals) < 0.05)[terminal] & (rng.random(len(terminal)) < 0.8)
        ease = rng.normal(2.5, 1, terminals)[terminal]
    else:
        is_fraud = rng.random(len(terminal)) < 0.04
        ease = rng.normal(2.5, 1, len(terminal))
    score = is_fraud * ease + rng.normal(size=len(terminal))
    # A rival that is as good, and errs on whole terminals of its own.
    twins = [score + rng.normal(0, 0.5, terminals)[terminal] for _ in range(2)]
    return rng.integers(0, BUCKETS, terminals)[terminal], is_fraud.astype(int), score, twins


def find_levels(label, score):
    thresholds = np.unique(score)
    return Levels.of(thresholds, level_sums(thresholds, score, label == 1, np.ones(len(score)), None))


def measure(bucket, label, score):
    """What ``evaluate`` keeps, made by the same kernels from arrays."""
    plan = BucketPlan.of(2, 1, {1: find_levels(label, score)})
    block = {"bucket": bucket, "actual": label, "weight": np.ones(len(label)), "score1": score}
    block |= {"said": (score > THRESHOLD).astype(int), "cost0": 10.0 * label, "cost1": 1.0 - label}
    sums = plan.sum_block(block)
    metrics = plan.compute_metrics(sums, 1.0)

    place = np.argsort(np.argsort(-score)) / (ALERT_SHARE * len(score))
    terms = {"alerts": place < 1, "spare_alerts": (place >= 1) & (place < 1.25), "positives": label}
    terms |= {"hits": terms["alerts"] * label, "spare_hits": terms["spare_alerts"] * label}
    spent = refill_budget({name: leave_each_out(np.bincount(bucket, term, BUCKETS)) for name, term in terms.items()})
    metrics["precisionAtBudget"] = ratio(spent["hits"], spent["alerts"])
    metrics["recallAtBudget"] = ratio(spent["hits"], spent["positives"])
    jackknife = Jackknife.of(metrics, sums["actual"].any(axis=1), plan.find_rare_buckets(sums))
    return SimpleNamespace(metrics={name: values[0] for name, values in metrics.items()}, _jackknife=jackknife)


def find_truth(terminals, has_bursts):
    many = 100_000
    _, label, score, _ = simulate(np.random.default_rng(1), many, has_bursts)
    is_alert = score > THRESHOLD
    chosen = score > np.quantile(score, 1 - ALERT_SHARE)
    return {
        "averagePrecision": oracle.average_precision_score(label, score),
        "areaUnderROC": oracle.roc_auc_score(label, score),
        "precision": label[is_alert].mean(),
        "recall": is_alert[label == 1].mean(),
        "cost": np.where(is_alert, 1 - label, 10 * label).sum() * terminals / many,
        "precisionAtBudget": label[chosen].mean(),
        "recallAtBudget": chosen[label == 1].mean(),
    }


def measure_coverage(terminals, has_bursts, tables, with_rows=False):
    """The share of the tables in which each kind of interval holds the truth."""
    truth = find_truth(terminals, has_bursts)
    rng = np.random.default_rng(0)
    holds = defaultdict(list)
    for _ in range(tables):
        bucket, label, score, twins = simulate(rng, terminals, has_bursts)
        result = measure(bucket, label, score)
        for name in METRICS:
            low, high = result._jackknife.find_interval(name, result.metrics[name])
            holds[name].append(low <= truth[name] <= high)
        first, second = (measure(bucket, label, twin) for twin in twins)
        holds["difference"].append(not is_clear(measure_difference([first], [second], "averagePrecision")))
        if with_rows:
            errors = intervals.rank_intervals([find_levels(label, score)], 1.0)[1]
            low, high = result.metrics["averagePrecision"] + errors
            holds["averagePrecision, by rows"].append(low <= truth["averagePrecision"] <= high)
    return {name: np.mean(found) for name, found in holds.items()}


@pytest.mark.parametrize("has_bursts", [True, False])
def test_intervals_hold_the_truth_about_95_times_in_100(has_bursts):
    coverage = measure_coverage(500, has_bursts, tables=120)
    assert min(coverage.values()) >= 0.89, coverage
    assert 0.93 <= np.mean(list(coverage.values())) <= 0.98, coverage


def test_leaving_a_bucket_out_equals_measuring_the_other_rows():
    bucket, label, score, _ = simulate(np.random.default_rng(2), 200, True)
    result = measure(bucket, label, score.round(1))
    for left_out in np.unique(bucket[label == 1]):
        rest = bucket != left_out
        is_alert = score.round(1)[rest] > THRESHOLD
        expected = {
            "averagePrecision": oracle.average_precision_score(label[rest], score.round(1)[rest]),
            "areaUnderROC": oracle.roc_auc_score(label[rest], score.round(1)[rest]),
            "mcc": oracle.matthews_corrcoef(label[rest], is_alert),
            "cost": np.where(is_alert, 1 - label[rest], 10 * label[rest]).sum(),
        }
        found = {name: result.metrics[name] + result._jackknife.shifts[name][left_out] for name in expected}
        assert found == pytest.approx(expected)


def test_many_positives_share_levels_and_keep_their_areas():
    bucket, label, score, _ = simulate(np.random.default_rng(3), 10_000, False)
    levels = find_levels(label, score)
    result = measure(bucket, label, score)
    found = [result.metrics["areaUnderROC"], result.metrics["averagePrecision"]]
    assert found == pytest.approx(areas(levels.positives, levels.negatives), abs=0.002)


def test_a_better_model_is_clear_when_paired_though_the_two_intervals_overlap():
    bucket, label, score, _ = simulate(np.random.default_rng(4), 500, True)
    better, worse = measure(bucket, label, score + 0.2 * label), measure(bucket, label, score)
    assert measure_mean([better], "averagePrecision").low < measure_mean([worse], "averagePrecision").value
    difference = measure_difference([better, None], [worse, worse], "averagePrecision")
    assert difference.low > 0 and difference.pairs == 1
    assert difference.value == better.metrics["averagePrecision"] - worse.metrics["averagePrecision"]
    assert not is_clear(measure_difference([worse], [worse], "averagePrecision"))


def test_the_same_clusters_in_more_periods_are_no_more_evidence():
    result = measure(*simulate(np.random.default_rng(5), 500, True)[:3])
    once, thrice = (measure_mean([result] * periods, "recall") for periods in (1, 3))
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high))


def test_a_few_clusters_prove_nothing():
    bucket = np.arange(200) // 10
    label = (bucket < 5).astype(int)
    perfect, blind = measure(bucket, label, 3.0 * label), measure(bucket, label, np.zeros(200))
    difference = measure_difference([perfect], [blind], "recall")
    assert difference.value == 1 and not is_clear(difference)
    low, high = perfect._jackknife.find_interval("recall", 1.0)
    assert (low**5, high) == pytest.approx((0.05, 1))  # At that recall, five bursts are all caught one time in twenty.
    one_burst = measure(bucket, (bucket == 0).astype(int), np.arange(200) % 4.0)
    assert list(one_burst._jackknife.find_interval("recall", 0.2)) == [0, 1]


@pytest.mark.parametrize(("value", "least", "most"), [(0.99, 0, 1), (3, 0, np.inf), (0.5, -np.inf, 1), (-0.9, -1, 1)])
def test_an_interval_stays_in_its_range_and_is_even_when_narrow(value, least, most):
    low, high = spread_within(value, 4.0, least, most)
    assert least <= low < value < high <= most
    assert spread_within(value, 1e-6, least, most) - value == pytest.approx([-1e-6, 1e-6], rel=1e-3)


def test_an_open_end_stays_within_three_reaches():
    low, high = spread_within(0.9, 2.0, -np.inf, 1)
    assert 0.9 - 3 * 2.0 < low < 0.9 - 2.0 and high < 1
    low, high = spread_within(100.0, 2000.0, 0, np.inf)
    assert low > 0 and 100 + 2000 < high < 100 + 3 * 2000


if __name__ == "__main__":
    cases = {"10 bursts": (200, True), "25 bursts": (500, True), "100 bursts": (2000, True), "no bursts": (500, False)}
    print(pd.DataFrame({name: measure_coverage(*case, 1000, with_rows=True) for name, case in cases.items()}))
