"""Held-out quality on seven large public tables, beside the boosters that a user would otherwise take."""

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from sklearn import metrics
from sklearn.model_selection import train_test_split

import spark_imbal as si
from benchmarks.data import FOLDER
from benchmarks.harness import Bench, Figures, Job
from benchmarks.public_tables import TABLES, is_test

METHODS = {
    "real-rare-event": "`RareEventClassifier`",
    "real-easy-ensemble": "`EasyEnsembleClassifier`",
    "real-lightgbm": "LightGBM",
    "real-lightgbm-stopped": "LightGBM, stopped early",
    "real-catboost": "CatBoost",
}

Scorer = Callable[[pd.DataFrame, pd.DataFrame], np.ndarray]
"""From the training rows and the test rows' features to the test rows' scores."""


def _measured(scorer: Scorer, bench: Bench) -> Figures:
    figures = {}
    for name in list(TABLES)[: math.ceil(len(TABLES) * bench.shrink)]:
        table = TABLES[name]()
        train, test = table[~is_test(len(table))], table[is_test(len(table))]
        start = time.process_time()
        scores = scorer(train, test.drop(columns="label"))
        figures[name] = {
            "rows": len(table),
            "rate": table["label"].mean(),
            "averagePrecision": metrics.average_precision_score(test["label"], scores),
            "logLoss": metrics.log_loss(test["label"], scores),
            "scoreOverRate": float(scores.mean() / test["label"].mean()),
            "processorSeconds": time.process_time() - start,
        }
    return {"sets": figures}


def _text(table: pd.DataFrame) -> list[str]:
    return list(table.select_dtypes("object"))


def on_spark(classifier: str, bench: Bench) -> Figures:
    def stored(table: pd.DataFrame, name: str) -> DataFrame:
        (FOLDER / "scratch").mkdir(parents=True, exist_ok=True)
        table.to_parquet(FOLDER / "scratch" / name, index=False, row_group_size=len(table) // 4 + 1)
        return bench.read(str(FOLDER / "scratch" / name))

    def scorer(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
        model = getattr(si, classifier)(inputCols=list(test)).fit(stored(train, f"train-{len(train)}"))
        scored = model.transform(stored(test.assign(row=np.arange(len(test))), f"test-{len(test)}"))
        return scored.select("row", "score").toPandas().sort_values("row")["score"].to_numpy()

    return _measured(scorer, bench)


def lightgbm(bench: Bench, stopped: bool) -> Figures:
    from lightgbm import LGBMClassifier, early_stopping

    def scorer(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
        kinds = {name: pd.CategoricalDtype(sorted(train[name].dropna().unique())) for name in _text(train)}
        rows, label = train.drop(columns="label").astype(kinds), train["label"]
        model = LGBMClassifier(n_jobs=1, verbose=-1, random_state=0)
        if stopped:
            rows, held, label, held_label = train_test_split(rows, label, test_size=0.2, stratify=label, random_state=0)
            model.set_params(n_estimators=2000, learning_rate=0.05)
            model.fit(rows, label, eval_set=[(held, held_label)], callbacks=[early_stopping(50, verbose=False)])
        else:
            model.fit(rows, label)
        return model.predict_proba(test.astype(kinds))[:, 1]

    return _measured(scorer, bench)


def catboost(bench: Bench) -> Figures:
    from catboost import CatBoostClassifier

    def scorer(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
        gaps = dict.fromkeys(_text(train), "missing")
        model = CatBoostClassifier(thread_count=1, random_seed=0, verbose=False, allow_writing_files=False)
        model.fit(train.drop(columns="label").fillna(gaps), train["label"], cat_features=list(gaps))
        return model.predict_proba(test.fillna(gaps))[:, 1]

    return _measured(scorer, bench)


JOBS = [
    Job("real-rare-event", partial(on_spark, "RareEventClassifier")),
    Job("real-easy-ensemble", partial(on_spark, "EasyEnsembleClassifier")),
    Job("real-lightgbm", partial(lightgbm, stopped=False), peer=True),
    Job("real-lightgbm-stopped", partial(lightgbm, stopped=True), peer=True),
    Job("real-catboost", catboost, peer=True),
]
