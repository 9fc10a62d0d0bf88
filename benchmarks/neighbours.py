"""How near the approximate search comes to an exact one, seen through the samplers' own output."""

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

import spark_imbal as si
from benchmarks import peers
from benchmarks.data import Data, features
from benchmarks.harness import Bench, Figures, Job
from benchmarks.speed import ROWS_400K

_PAIRS = 5_000


def _approximate(columns: list[str]) -> dict:
    # Unscaled, so that both searches measure the same distances.
    return {"inputCols": features(columns), "idCol": "id", "knn": "approximate", "standardization": False}


def _exact(table: pd.DataFrame, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and ids of the k nearest other rows. Generated rows are distinct, so the nearest is itself."""
    search = NearestNeighbors(n_neighbors=k + 1, algorithm="brute").fit(table)
    distances, rows = search.kneighbors(table.loc[queries])
    return distances[:, 1:], table.index.to_numpy()[rows[:, 1:]]


def _overlap(found: np.ndarray, exact: np.ndarray) -> Figures:
    return {"jaccard": len(np.intersect1d(found, exact)) / len(np.union1d(found, exact)), "rows": len(exact)}


def recall(bench: Bench, path: str) -> Figures:
    """SMOTE draws evenly among the five neighbours that it found, so the share of exact ones drawn is its recall."""
    df, table = bench.read(path), pd.read_parquet(path).set_index("id")
    searched = table[table.pop("label") == 0]
    sampler = si.SMOTE(counts={0: len(searched) + _PAIRS}, originCol="origin", **_approximate(df.columns))
    pairs = sampler.transform(df).where("origin is not null").select("origin.parent", "origin.neighbor").toPandas()
    parents, drawn = pairs.to_numpy().T
    distances, exact = _exact(searched, parents, sampler.getK())
    found = np.linalg.norm(searched.loc[parents].to_numpy() - searched.loc[drawn].to_numpy(), axis=1)
    return {"recall": (exact == drawn[:, None]).any(axis=1).mean(), "farther": found.mean() / distances.mean() - 1}


def danger(bench: Bench, path: str) -> Figures:
    df, table = bench.read(path), pd.read_parquet(path).set_index("id")
    sampler = si.BorderlineSMOTE(originCol="origin", **_approximate(df.columns))
    parents = sampler.transform(df).where("origin is not null").select("origin.parent").distinct().toPandas()
    label = table.pop("label")
    minority = label.index[label == 1].to_numpy()
    rivals = 1 - np.isin(_exact(table, minority, sampler.getM())[1], minority).mean(axis=1)
    return _overlap(parents["parent"].to_numpy(), minority[(rivals >= 0.5) & (rivals < 1)])


def edited(bench: Bench, path: str) -> Figures:
    df = bench.read(path)
    kept = si.EditedNearestNeighbours(**_approximate(df.columns)).transform(df).select("id").toPandas()["id"]
    if not peers.kept_by_enn(path).exists():
        bench.once(lambda table: peers.enn(bench, table), path)
    ids = pd.read_parquet(path, columns=["id"])["id"]
    return _overlap(np.setdiff1d(ids, kept), np.setdiff1d(ids, np.load(peers.kept_by_enn(path))))


JOBS = [
    Job("neighbours-clustered", recall, (ROWS_400K,)),
    Job("neighbours-isotropic", recall, (Data(400_000, kind="isotropic"),)),
    Job("neighbours-danger", danger, (ROWS_400K,)),
    Job("neighbours-enn", edited, (ROWS_400K,)),
]
