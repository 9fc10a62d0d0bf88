"""The library's side of each workload: a whole job from Parquet to its result, at default settings."""

from typing import Any

from pyspark.ml import Model

import spark_imbal as si
from benchmarks.data import features
from benchmarks.harness import Bench

MISS_COST = 100
TREE_DEPTH = 6
BOOSTED_DEPTH = 3
BOOSTED_ROUNDS = 20


def _resample(sampler: type, bench: Bench, path: str) -> None:
    df = bench.read(path)
    bench.write(sampler(inputCols=features(df.columns)).transform(df))


def _fit(classifier: type, bench: Bench, path: str, **settings: Any) -> Model:
    df = bench.read(path)
    return classifier(inputCols=features(df.columns), **settings).fit(df)


def smote(bench: Bench, path: str) -> None:
    _resample(si.SMOTE, bench, path)


def borderline(bench: Bench, path: str) -> None:
    _resample(si.BorderlineSMOTE, bench, path)


def enn(bench: Bench, path: str) -> None:
    _resample(si.EditedNearestNeighbours, bench, path)


def under(bench: Bench, path: str) -> None:
    bench.write(si.RandomUnderSampler().transform(bench.read(path)))


def under_by_id(bench: Bench, path: str) -> None:
    bench.write(si.RandomUnderSampler(idCol="id").transform(bench.read(path)))


def easy_ensemble(bench: Bench, path: str) -> Model:
    return _fit(si.EasyEnsembleClassifier, bench, path)


def rare_event(bench: Bench, path: str) -> Model:
    return _fit(si.RareEventClassifier, bench, path)


def score(model: Model, bench: Bench, path: str) -> None:
    model.transform(bench.read(path)).agg({"score": "sum"}).collect()


def cascade(bench: Bench, path: str) -> None:
    _fit(si.BalanceCascadeClassifier, bench, path, numEstimators=si.EasyEnsembleClassifier().getNumEstimators())


def cost_tree(bench: Bench, path: str) -> None:
    costs = si.Costs(falsePositive=1, falseNegative=MISS_COST)
    _fit(si.CostSensitiveTreeClassifier, bench, path, costs=costs, maxDepth=TREE_DEPTH)


def ada_cost(bench: Bench, path: str) -> None:
    costs = si.Costs(falsePositive=1, falseNegative=MISS_COST)
    model = _fit(si.AdaCostClassifier, bench, path, costs=costs, maxDepth=BOOSTED_DEPTH, numEstimators=BOOSTED_ROUNDS)
    if (rounds := len(model._learned.members[0].trees)) < BOOSTED_ROUNDS:
        raise RuntimeError(f"Boosting stopped after {rounds} rounds, so its time cannot stand beside the peer's.")


def evaluate(bench: Bench, path: str) -> dict[str, float]:
    return si.evaluate(bench.read(path)).metrics
