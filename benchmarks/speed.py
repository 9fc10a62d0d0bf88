"""The main workloads, each beside what a user would otherwise run."""

from functools import partial

from benchmarks import ours, peers
from benchmarks.data import Data
from benchmarks.harness import Bench
from benchmarks.races import OURS, Entrants, Race, beside

ROWS_400K = Data(400_000)
ROWS_1M = Data(1_000_000)
WIDE = Data(1_000, minority=0.1, width=3_000)
_ROWS_2M = Data(2_000_000)
_ROWS_4M = Data(4_000_000)
_LARGE_MINORITY = Data(2_000_000, minority=0.1)
_RARE = Data(3_500_000, minority=0.002)
_SCORES = Data(5_000_000, kind="scores")
IMBLEARN = "imbalanced-learn"


def enter_smote_and_floor(bench: Bench, path: str) -> Entrants:
    return {OURS: partial(ours.smote, bench), "the floor": peers.make_floor(bench, path)}


def _enter_smote(bench: Bench, path: str) -> Entrants:
    return {**enter_smote_and_floor(bench, path), IMBLEARN: partial(peers.smote, bench)}


def _enter_small_minority(bench: Bench, path: str) -> Entrants:
    through_pandas = partial(peers.smote_through_pandas, bench)
    return {**_enter_smote(bench, path), "`toPandas`, imbalanced-learn and back": through_pandas}


def _enter_ensemble_scoring(bench: Bench, path: str) -> Entrants:
    our_model = ours.easy_ensemble(bench, path)
    their_model = peers.easy_ensemble(bench, path)
    return {OURS: partial(ours.score, our_model, bench), IMBLEARN: partial(peers.score, their_model)}


RACES = [
    Race(
        "speed-fit",
        "`RareEventClassifier` fit, 0.2% minority",
        _RARE,
        beside(ours.rare_event, {"`xgboost.spark`, two workers": peers.xgboost_on_spark}),
    ),
    Race(
        "speed-ensemble-fit", "EasyEnsemble fit", ROWS_1M, beside(ours.easy_ensemble, {IMBLEARN: peers.easy_ensemble})
    ),
    Race("speed-ensemble-scoring", "EasyEnsemble scoring", ROWS_1M, _enter_ensemble_scoring),
    Race("speed-smote", "SMOTE, 10% minority", _LARGE_MINORITY, _enter_smote),
    Race("speed-smote-small", "SMOTE", ROWS_400K, _enter_smote),
    Race("speed-borderline", "Borderline-SMOTE", ROWS_1M, beside(ours.borderline, {IMBLEARN: peers.borderline})),
    Race("speed-wide", "SMOTE, 3,000 columns", WIDE, enter_smote_and_floor),
    Race("speed-metrics", "Every metric", _SCORES, beside(ours.evaluate, {"MLlib's exact ROC area": peers.roc_area})),
]
"""The manual shows these."""
MORE_RACES = [
    Race("more-smote", "SMOTE", _ROWS_4M, _enter_small_minority),
    Race("more-lsh", "SMOTE", ROWS_400K, beside(ours.smote, {"`BucketedRandomProjectionLSH`": peers.smote_by_lsh})),
    Race("more-borderline", "Borderline-SMOTE", ROWS_400K, beside(ours.borderline, {IMBLEARN: peers.borderline})),
    Race("more-enn", "ENN", ROWS_400K, beside(ours.enn, {IMBLEARN: peers.enn})),
    Race("more-tree", "Cost-sensitive tree", _ROWS_2M, beside(ours.cost_tree, {"MLlib's tree": peers.weighted_tree})),
    Race("more-adacost", "AdaCost", ROWS_1M, beside(ours.ada_cost, {"MLlib's `GBTClassifier`": peers.boosted_trees})),
    Race("more-cascade", "BalanceCascade", ROWS_1M, beside(ours.cascade, {"our EasyEnsemble": ours.easy_ensemble})),
    Race(
        "more-under",
        "Exact under-sampling",
        _ROWS_4M,
        beside(ours.under, {"`sampleBy` (inexact)": peers.sample_by, "ours with `idCol`": ours.under_by_id}),
    ),
]
JOBS = [race.job for race in RACES + MORE_RACES]
