"""Small tables of many columns, partitions or classes."""

from functools import partial

from pyspark.sql import functions as F

import spark_imbal as si
from benchmarks import ours, peers
from benchmarks.data import Data, features
from benchmarks.harness import Bench
from benchmarks.races import OURS, Entrants, Race, Work, beside
from benchmarks.speed import WIDE, enter_smote_and_floor
from spark_imbal.engine.frames import with_setting


def _enter_wide_ensemble(bench: Bench, path: str) -> Entrants:
    return {OURS: partial(ours.easy_ensemble, bench), "the floor": peers.make_floor(bench, path)}


def _run_file_by_file(work: Work, bench: Bench, path: str) -> None:
    """Spark would otherwise read many small files as one partition."""
    with with_setting(bench.spark, "spark.sql.files.maxPartitionBytes", "4m"):
        work(path)


def _enter_parts(bench: Bench, path: str) -> Entrants:
    entrants = enter_smote_and_floor(bench, path)
    return {title: partial(_run_file_by_file, work, bench) for title, work in entrants.items()}


def _clean(classes: int, bench: Bench, path: str) -> None:
    df = bench.read(path).withColumn("label", F.col("id") % classes)
    bench.write(si.EditedNearestNeighbours(inputCols=features(df.columns)).transform(df))


RACES = [
    Race("shapes-wide", "EasyEnsemble fit, 3,000 columns", WIDE, _enter_wide_ensemble),
    Race("shapes-parts", "SMOTE, 500 partitions", Data(4_000, minority=0.1, parts=500), _enter_parts),
    Race(
        "shapes-classes",
        "ENN, 200 classes",
        Data(20_000),
        beside(partial(_clean, 200), {"the same in 2 classes": partial(_clean, 2)}),
    ),
]
JOBS = [race.job for race in RACES]
