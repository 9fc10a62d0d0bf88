"""History's speed: beside range windows in Spark and in DuckDB, and against itself on ten times the events."""

from collections.abc import Sequence
from functools import partial

import numpy as np

import spark_imbal as si
from benchmarks.data import Data, part_of
from benchmarks.harness import CORES, Bench, Figures, Job
from benchmarks.races import OURS, Entrants, Race, count_processor_seconds
from benchmarks.scale import watch
from benchmarks.window_sql import write_query

HISTORY = si.History(
    entityCols=["card", "terminal"],
    valueCols=["amount"],
    timeCol="paid_at",
    labelCol="label",
    labelDelay="7d",
    windows=["1d", "7d", "30d"],
)

Checksums = Sequence[float]


def _write_checksums(names: list[str]) -> list[str]:
    """Every run ends in these. The weights make them notice a value that is on the wrong row."""
    return [f"sum(coalesce({name}, -1) * cast(id % 1009 + 1 as double))" for name in names]


def run_ours(bench: Bench, path: str) -> Checksums:
    log = bench.read(path)
    model = HISTORY.fit(log)
    return model.transform(log).selectExpr(*_write_checksums(model.outputCols)).collect()[0]


def _write_peer_query(bench: Bench, path: str, table: str) -> str:
    model = HISTORY.fit(bench.read(part_of(path)))
    return f"select {', '.join(_write_checksums(model.outputCols))} from ({write_query(model._learned, table)})"


def _enter_windows(bench: Bench, path: str) -> Entrants:
    bench.spark.conf.set("spark.sql.window.segmentTree.enabled", "true")
    # By default, an entity of over 4,096 rows is held in a buffer that can spill, and is slow to seek in.
    bench.spark.conf.set("spark.sql.windowExec.buffer.in.memory.threshold", str(2**30))
    query = _write_peer_query(bench, path, "log")

    def run_windows(table: str) -> Checksums:
        bench.read(table).selectExpr("*", "unix_micros(paid_at) as t").createOrReplaceTempView("log")
        return bench.spark.sql(query).collect()[0]

    return {OURS: partial(run_ours, bench), "Spark's range windows": run_windows}


def _enter_duckdb(bench: Bench, path: str) -> Entrants:
    import duckdb

    database = duckdb.connect(config={"threads": CORES})
    query = _write_peer_query(bench, path, "(select *, epoch_us(paid_at) as t from read_parquet(?))")

    def run_duckdb(table: str) -> Checksums:
        files = table if table.endswith(".parquet") else f"{table}/*.parquet"
        return database.execute(query, [files]).fetchall()[0]

    return {OURS: partial(run_ours, bench), "DuckDB's range windows": run_duckdb}


def _require_same_sums(ours: Checksums, theirs: Checksums) -> None:
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def tenfold(bench: Bench, smaller: str, larger: str) -> Figures:
    """The smaller table goes first, because a process seldom gives memory back."""
    run_ours(bench, smaller)
    figures = {}
    for name, path in {"smaller": smaller, "larger": larger}.items():
        used = count_processor_seconds()
        figures[name] = watch(bench, lambda table: run_ours(bench, table), path)
        figures[name]["processor"] = count_processor_seconds() - used
    return figures


_EVENTS = Data(2_000_000, kind="events")
_SKEWED = (Data(2_000_000, kind="skewed-events"), Data(20_000_000, kind="skewed-events"))
RACES = [
    Race("history-windows", "`History`", _EVENTS, _enter_windows, _require_same_sums),
    Race("history-duckdb", "`History`", _EVENTS, _enter_duckdb, _require_same_sums),
]
JOBS = [*(race.job for race in RACES), Job("history-tenfold", tenfold, _SKEWED, executors=2)]
