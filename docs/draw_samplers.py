"""Draw every sampler's effect on one two-dimensional table into images/samplers.png, beside this file."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pyspark.sql import SparkSession

import spark_imbal as si

PLANE = {"inputCols": ["x", "y"], "idCol": "id"}
SAMPLERS = {
    "RandomOverSampler": si.RandomOverSampler(idCol="id"),
    "RandomOverSampler, shrinkage 1": si.RandomOverSampler(shrinkage=1, **PLANE),
    "SMOTE": si.SMOTE(**PLANE),
    "ADASYN": si.ADASYN(**PLANE),
    "BorderlineSMOTE, variant 1": si.BorderlineSMOTE(**PLANE),
    "BorderlineSMOTE, variant 2": si.BorderlineSMOTE(variant=2, **PLANE),
    "KMeansSMOTE": si.KMeansSMOTE(**PLANE),
    "SVMSMOTE": si.SVMSMOTE(**PLANE),
    "SMOTETomek": si.SMOTETomek(**PLANE),
    "SMOTEENN": si.SMOTEENN(**PLANE),
    "TomekLinks": si.TomekLinks(**PLANE),
    "EditedNearestNeighbours": si.EditedNearestNeighbours(**PLANE),
    "RepeatedEditedNearestNeighbours": si.RepeatedEditedNearestNeighbours(**PLANE),
    "AllKNN": si.AllKNN(**PLANE),
    "NeighbourhoodCleaningRule": si.NeighbourhoodCleaningRule(**PLANE),
    "OneSidedSelection": si.OneSidedSelection(**PLANE),
    "CondensedNearestNeighbour": si.CondensedNearestNeighbour(**PLANE),
    "RandomUnderSampler": si.RandomUnderSampler(idCol="id"),
    "ClusterCentroids": si.ClusterCentroids(**PLANE),
    "InstanceHardnessThreshold": si.InstanceHardnessThreshold(**PLANE),
    **{f"NearMiss, variant {variant}": si.NearMiss(variant=variant, **PLANE) for variant in (1, 2, 3)},
}
STYLES = {
    "majority": {"color": "#2563a8", "s": 9, "linewidths": 0},
    "minority": {"color": "#d9591a", "s": 13, "linewidths": 0, "zorder": 3},
    "added": {"color": "#f2b544", "s": 9, "linewidths": 0},
    "removed": {"color": "#a4acb6", "s": 14, "marker": "x", "linewidths": 0.8, "zorder": 0},
}


def make_table() -> pd.DataFrame:
    """A broad majority, and a minority with a safe core, an overlapping edge and a few strays."""
    random = np.random.default_rng(4)
    majority = random.normal([0, 0], [1.1, 1], (400, 2))
    minority = np.vstack([random.normal([2.3, 1.1], [0.65, 0.8], (47, 2)), random.normal([-0.6, -0.6], 0.7, (3, 2))])
    table = pd.DataFrame(np.vstack([majority, minority]), columns=["x", "y"])
    return table.assign(label=(table.index >= len(majority)).astype(int), id=table.index)


def draw(ax: Axes, title: str, before: pd.DataFrame, after: pd.DataFrame) -> None:
    kept = before["id"].isin(after["id"])
    copies = after["id"].value_counts().loc[lambda times: times > 1]
    groups = {
        "majority": before[kept & (before["label"] == 0)],
        "minority": before[kept & (before["label"] == 1)],
        "added": after[after["id"].isna()],
        "removed": before[~kept],
    }
    for name, rows in groups.items():
        ax.scatter(rows["x"], rows["y"], label=name, **STYLES[name])
    copied = before.loc[copies.index]  # Copies would hide behind their row, so they widen it.
    ax.scatter(copied["x"], copied["y"], **STYLES["added"] | {"s": 8 * copies})
    counts = after["label"].value_counts()
    ax.set_title(f"{title}\n{counts[0]} majority, {counts[1]} minority", size=10)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_color("#d0d6dd")


def main() -> None:
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
    table = make_table()
    df = spark.createDataFrame(table)
    results = {"The table": table} | {name: sampler.transform(df).toPandas() for name, sampler in SAMPLERS.items()}
    spark.stop()

    figure = Figure(figsize=(13, 13), layout="constrained")
    axes = figure.subplots(5, 5, sharex=True, sharey=True).ravel()
    for ax, (name, after) in zip(axes, results.items()):
        draw(ax, name, table, after)
    axes[-1].axis("off")
    axes[-1].legend(*axes[0].get_legend_handles_labels(), loc="center", frameon=False, fontsize=12, markerscale=2.2)
    figure.savefig(Path(__file__).parent / "images" / "samplers.png", dpi=110)


if __name__ == "__main__":
    main()
