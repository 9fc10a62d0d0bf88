"""Runs jobs in processes of their own, under a memory cap."""

import contextlib
import multiprocessing
import os
import platform
import shutil
import time
import traceback
from importlib.metadata import version

import psutil
from joblib.externals.loky import get_reusable_executor

from benchmarks import (
    billion,
    csv_typing,
    drift,
    events,
    helping,
    history,
    neighbours,
    paths,
    predicting,
    quality,
    real_quality,
    samplers,
    scale,
    serving,
    shapes,
    speed,
    workflows,
)
from benchmarks.data import FOLDER
from benchmarks.harness import CORES, Bench, Job, Results

_SECTIONS = [
    speed,
    csv_typing,
    samplers,
    predicting,
    workflows,
    shapes,
    paths,
    history,
    serving,
    neighbours,
    billion,
    quality,
    helping,
    real_quality,
    events,
    drift,
    scale,
]
JOBS = {job.name: job for section in _SECTIONS for job in section.JOBS}
MEMORY_CAP = min(20 * 2**30, int(0.85 * psutil.virtual_memory().total))
_PACKAGES = ["pyspark", "imbalanced-learn", "scikit-learn", "xgboost", "lightgbm", "catboost", "duckdb"]


def run(jobs: list[Job], shrink: float, repeats: int, patience: float) -> list[str]:
    """Measure and store. Returns the names of the jobs that failed, which are left with no figures."""
    results = Results(shrink)
    if hasattr(os, "sched_setaffinity"):  # Peers use every core that they see, and child processes inherit this.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    results.save("machine", _machine())
    batches: dict[str, list[str]] = {}
    for job in jobs:
        batches.setdefault(job.name if job.peer or job.executors else job.section, []).append(job.name)
    for names in batches.values():
        for name in names:
            results.path(name).unlink(missing_ok=True)
            for data in JOBS[name].data:
                data.written(shrink)
        bench = Bench(shrink, repeats, JOBS[names[0]].executors, patience)
        process = multiprocessing.get_context("spawn").Process(target=_measure, args=(names, bench))
        process.start()
        _supervise(process)
        shutil.rmtree(FOLDER / "scratch", ignore_errors=True)
    return [job.name for job in jobs if not results.path(job.name).exists()]


def _measure(names: list[str], bench: Bench) -> None:
    shrink = bench.shrink
    for name in names:
        job = JOBS[name]
        start = time.perf_counter()
        try:
            figures = job.measure(bench, *(data.written(shrink) for data in job.data))
        except Exception:
            traceback.print_exc()
            continue
        Results(shrink).save(name, figures)
        print(f"{name}: {time.perf_counter() - start:.0f} s", flush=True)
    if "spark" in vars(bench):
        bench.spark.stop()
    get_reusable_executor().shutdown()  # Its idle workers would hold this process for five minutes.


def _supervise(process: multiprocessing.process.BaseProcess) -> None:
    """Wait for the process, and end it and its descendants if they pass the cap or outlive it."""
    root = psutil.Process(process.pid)
    family = [root]
    try:
        while process.is_alive():
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [root, *root.children(recursive=True)]
                if sum(member.memory_info().rss for member in family) > MEMORY_CAP:
                    print(f"Stopped at the memory cap of {MEMORY_CAP / 2**30:.0f} GB", flush=True)
                    break
            process.join(0.5)
    finally:
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.join()


def _machine() -> dict[str, str]:
    memory = psutil.virtual_memory().total / 2**30
    packages = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    return {
        "hardware": f"{CORES} cores ({platform.machine()}) and {memory:.0f} GB of memory, on {platform.system()}",
        "software": f"Python {platform.python_version()}, {packages}",
    }
