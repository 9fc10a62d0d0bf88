"""The samplers that cluster, condense, edit in rounds or fit a model, beside imbalanced-learn's."""

from concurrent import futures
from functools import partial

import imblearn
import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor

import spark_imbal as si
from benchmarks import peers
from benchmarks.data import features
from benchmarks.harness import CORES, Bench
from benchmarks.races import OURS, Entrants, Race, Stopped, beside
from benchmarks.speed import IMBLEARN, ROWS_400K

_SAMPLERS = {
    "shrinkage": ("RandomOverSampler", {"shrinkage": 1.0}, {"shrinkage": 1.0}),
    # At its default threshold, imbalanced-learn finds no cluster for so rare a class.
    "kmeans-smote": ("KMeansSMOTE", {"balanceThreshold": 0.01}, {"cluster_balance_threshold": 0.01}),
    "svm-smote": ("SVMSMOTE", {}, {}),
    "enn-majority": ("EditedNearestNeighbours", {"vote": "majority"}, {"kind_sel": "mode"}),
    "repeated-enn": ("RepeatedEditedNearestNeighbours", {}, {}),
    "all-knn": ("AllKNN", {}, {}),
    "cleaning-rule": ("NeighbourhoodCleaningRule", {}, {}),
    "condensed": ("CondensedNearestNeighbour", {}, {}),
    "one-sided": ("OneSidedSelection", {}, {}),
    "centroids": ("ClusterCentroids", {}, {}),
    "hardness": ("InstanceHardnessThreshold", {}, {}),
}
"""The class, our settings and imbalanced-learn's."""


def titled(name: str, settings: dict) -> str:
    given = ", ".join(f"{key}={value!r}" for key, value in settings.items())
    return f"`{name}({given})`" if given else f"`{name}`"


def _run_ours(job: str, bench: Bench, path: str) -> None:
    name, settings, _ = _SAMPLERS[job]
    df = bench.read(path)
    bench.write(getattr(si, name)(inputCols=features(df.columns), **settings).transform(df))


def _run_peer(job: str, path: str, output: str) -> None:
    name, _, settings = _SAMPLERS[job]
    sampler = (getattr(imblearn.over_sampling, name, None) or getattr(imblearn.under_sampling, name))(**settings)
    shared = {"n_jobs": CORES, "random_state": 0}
    sampler.set_params(**{key: value for key, value in shared.items() if key in sampler.get_params()})
    peers.resampled(sampler, pd.read_parquet(path)).to_parquet(output)


class _PatientPeer:
    """The peer, in a process that is ended if it outlasts the bench's patience. It is not started again."""

    def __init__(self, job: str, bench: Bench) -> None:
        self._job = job
        self._bench = bench
        self._process: ProcessPoolExecutor | None = ProcessPoolExecutor(1)

    def __call__(self, path: str) -> None:
        if self._process is None:
            raise Stopped
        try:
            self._process.submit(_run_peer, self._job, path, self._bench.output).result(self._bench.patience)
        except futures.TimeoutError:
            self._process.shutdown(kill_workers=True)
            self._process = None
            raise Stopped from None


def _enter(job: str, bench: Bench, path: str) -> Entrants:
    return {OURS: partial(_run_ours, job, bench), IMBLEARN: _PatientPeer(job, bench)}


def _fit(classifier: type, bench: Bench, path: str) -> None:
    df = bench.read(path)
    classifier(inputCols=features(df.columns)).fit(df)


RACES = [
    *(
        Race(f"samplers-{job}", titled(name, settings), ROWS_400K, partial(_enter, job))
        for job, (name, settings, _) in _SAMPLERS.items()
    ),
    Race(
        "samplers-smote-boost",
        "`SMOTEBoostClassifier`",
        ROWS_400K,
        beside(partial(_fit, si.SMOTEBoostClassifier), {"our RUSBoost": partial(_fit, si.RUSBoostClassifier)}),
    ),
]
JOBS = [race.job for race in RACES]
