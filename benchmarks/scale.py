"""How time, memory and shuffled bytes follow the table's size and the number of executors."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from threading import Event

import psutil
import pyarrow.dataset
from pyspark.sql import SparkSession

from benchmarks import ours
from benchmarks.data import Data, part_of
from benchmarks.harness import Bench, Figures, Job
from spark_imbal.cli.app import build_app

OPERATIONS = {
    "under": ("Under-sampling", ours.under),
    "smote": ("SMOTE", ours.smote),
    "borderline": ("Borderline-SMOTE", ours.borderline),
    "easy-ensemble": ("EasyEnsemble fit", ours.easy_ensemble),
    "evaluate": ("`evaluate`", ours.evaluate),
}

ROWS_40M = Data(40_000_000, width=10)
MAIN = ["under", "smote", "easy-ensemble", "evaluate"]
SEARCHES = {"SMOTE": ours.smote, "ENN": ours.enn}
AWKWARD = {
    "Even": Data(200_000, minority=0.3),
    "Half the rows identical": Data(200_000, minority=0.3, kind="identical"),
    "Half in one tight cluster": Data(200_000, minority=0.3, kind="tight"),
    "Hashed text: 50 of 2^18 slots": Data(50_000, minority=0.1, kind="text", width=2**18),
}


def _tables(operations: list[str], data: Data) -> tuple[Data, ...]:
    return tuple(replace(data, kind="scores") if name == "evaluate" else data for name in operations)


def _memory_now() -> Iterator[tuple[str, int]]:
    driver = psutil.Process()
    yield "driver", driver.memory_info().rss
    for process in driver.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.name().startswith("python"):
                yield "worker", process.memory_info().rss
            elif process.name() == "java" and process.ppid() == driver.pid:
                yield "driver JVM", process.memory_info().rss
            elif process.name() == "java":
                yield "executor JVM", process.memory_info().rss


def _peak_memory(done: Event) -> dict[str, int]:
    peaks = dict.fromkeys(["driver", "driver JVM", "executor JVM", "worker"], 0)
    while not done.wait(0.1):
        for role, size in _memory_now():
            peaks[role] = max(peaks[role], size)
    return peaks


def _bytes_shuffled(spark: SparkSession) -> int:
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    executors = context.statusStore().executorList(False)
    return sum(executors.apply(index).totalShuffleWrite() for index in range(executors.size()))


def _rows_read(spark: SparkSession) -> int:
    """Call it after ``_bytes_shuffled``, which waits for Spark's events."""
    store, nothing = spark.sparkContext._jsc.sc().statusStore(), spark._jvm.java.util.ArrayList()
    stages = store.stageList(
        nothing, False, False, spark.sparkContext._gateway.new_array(spark._jvm.double, 0), nothing
    )
    return sum(stages.apply(index).inputRecords() for index in range(stages.size()))


def watch(bench: Bench, work: Callable[[str], object], path: str) -> Figures:
    before, done = _bytes_shuffled(bench.spark), Event()
    with ThreadPoolExecutor(1) as pool:
        peaks = pool.submit(_peak_memory, done)
        try:
            seconds = bench.once(work, path)
        finally:
            done.set()
    rows, shuffled = pyarrow.dataset.dataset(path).count_rows(), _bytes_shuffled(bench.spark) - before
    return {"rows": rows, "seconds": seconds, "shuffled": shuffled, **peaks.result()}


def tenfold(operation: str, bench: Bench, smaller: str, larger: str) -> Figures:
    """The smaller table goes first, because a process seldom gives memory back."""
    work = partial(OPERATIONS[operation][1], bench)
    bench.once(work, smaller)
    return {"smaller": watch(bench, work, smaller), "larger": watch(bench, work, larger)}


def rare_event(bench: Bench, path: str) -> Figures:
    figures = watch(bench, partial(ours.rare_event, bench), path)
    return figures | {"passes": _rows_read(bench.spark) / figures["rows"]}


def awkward(bench: Bench, path: str) -> Figures:
    bench.once(partial(ours.smote, bench), part_of(path))
    return {name: watch(bench, partial(work, bench), path) for name, work in SEARCHES.items()}


def large(operation: str, bench: Bench, path: str) -> Figures:
    return watch(bench, partial(OPERATIONS[operation][1], bench), path)


def training(bench: Bench, path: str) -> Figures:
    """The command at its defaults. Scans of a cache count its batches, which are few."""
    spark = bench.spark
    command = ["train", "--label", "label", "--id", "id", "--output", bench.output, "--input"]
    seconds = bench.once(lambda table: build_app()([*command, table], standalone_mode=False), path)
    _bytes_shuffled(spark)
    return {"seconds": seconds, "passes": _rows_read(spark) / pyarrow.dataset.dataset(path).count_rows()}


def watch_main(bench: Bench, *paths: str) -> Figures:
    figures = {}
    for name, path in zip(MAIN, paths):
        work = partial(OPERATIONS[name][1], bench)
        bench.once(work, part_of(path))
        figures[name] = watch(bench, work, path)
    return figures


JOBS = [
    *(
        Job(f"tenfold-{name}", partial(tenfold, name), tables, executors=2)
        for name in OPERATIONS
        for tables in [_tables([name], Data(400_000)) + _tables([name], Data(4_000_000))]
    ),
    *(Job(f"awkward-{data.kind}", awkward, (data,), executors=2) for data in AWKWARD.values()),
    Job("executors-1", watch_main, _tables(MAIN, Data(2_000_000)), executors=1),
    Job("executors-2", watch_main, _tables(MAIN, Data(2_000_000)), executors=2),
    *(Job(f"large-{name}", partial(large, name), _tables([name], ROWS_40M), executors=2) for name in OPERATIONS),
    Job("passes-train", training, (Data(1_000_000),), peer=True),  # Alone, so that only its reads count.
    Job("large-rare-event", rare_event, (Data(40_000_000, minority=0.001, width=10),), executors=2),
]
