"""Does a sampler help? Each one before a logistic regression and before a booster, on the ten small sets."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import spark_imbal as si
from benchmarks.harness import CORES, Bench, Figures, Job
from benchmarks.quality import FOLDS, SETS, load
from benchmarks.samplers import titled
from spark_imbal.workflow.recipes import SAMPLERS

METHODS = {"none": (None, {})} | {name: (kind.__name__, {}) for name, kind in SAMPLERS.items()}
METHODS |= {"shrinkage": ("RandomOverSampler", {"shrinkage": 1.0})}
TITLES = {job: titled(name, settings) if name else "No sampler" for job, (name, settings) in METHODS.items()}
LEARNERS = ["Logistic regression", "LightGBM"]
_LEARN_ACROSS_STRATA = {"shrinkage", "kmeans-smote", "svm-smote", "instance-hardness-threshold"}


def _folds(table: pd.DataFrame) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    """Training and test rows, both standardised by the training rows."""
    folds, names = [], list(table.filter(like="x"))
    for fold in range(FOLDS):
        scaled, is_test = table.assign(fold=fold), table["fold"] == fold
        scaled[names] = StandardScaler().fit(table.loc[~is_test, names]).transform(table[names])
        folds.append((scaled[~is_test], scaled[is_test]))
    return folds


def _resampled(job: str, bench: Bench, trains: list[pd.DataFrame]) -> pd.DataFrame:
    """Where strata stay apart, the five training sets are the strata of one table, so one call does for all."""
    name, settings = METHODS[job]
    if name is None:
        return pd.concat(trains)
    sampler = getattr(si, name)(**settings, strataCols=["fold"])
    if sampler._reads_features():
        sampler.setInputCols(list(trains[0].filter(like="x")))
    if sampler.hasParam("standardization"):
        sampler.setStandardization(False)
    tables = trains if job in _LEARN_ACROSS_STRATA else [pd.concat(trains)]
    return pd.concat(sampler.transform(bench.spark.createDataFrame(rows).coalesce(1)).toPandas() for rows in tables)


def _on_set(job: str, bench: Bench, table: pd.DataFrame) -> Figures:
    from lightgbm import LGBMClassifier

    folds, names, found = _folds(table), list(table.filter(like="x")), []
    sample = _resampled(job, bench, [train for train, _ in folds])
    for fold, (train, test) in enumerate(folds):
        rows = sample[sample["fold"] == fold]
        learners = LogisticRegression(max_iter=1000), LGBMClassifier(n_jobs=1, verbose=-1, random_state=0)
        for title, learner in zip(LEARNERS, learners):
            score = learner.fit(rows[names], rows["label"]).predict_proba(test[names])[:, 1]
            found.append(
                {
                    "learner": title,
                    "averagePrecision": metrics.average_precision_score(test["label"], score),
                    "atHalf": metrics.balanced_accuracy_score(test["label"], score >= 0.5),
                    "atRate": metrics.balanced_accuracy_score(test["label"], score >= train["label"].mean()),
                }
            )
    return pd.DataFrame(found).groupby("learner").mean().to_dict("index")


def _measure(job: str, bench: Bench) -> Figures:
    names = SETS[: math.ceil(len(SETS) * bench.shrink)]
    bench.spark.range(1).count()  # Started before the threads ask for it.
    with threadpool_limits(1), ThreadPoolExecutor(2 * CORES) as pool:
        return {"sets": dict(zip(names, pool.map(partial(_on_set, job, bench), [load(name) for name in names])))}


JOBS = [Job(f"helps-{job}", partial(_measure, job)) for job in METHODS]
