"""Independent pieces of work on the driver's cores. The learners free Python's lock, so threads are enough."""

import math
import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

from joblib import cpu_count
from pyspark.sql import SparkSession

from spark_imbal.core.limits import LIMITS
from spark_imbal.core.platform import read_given_setting

Item = TypeVar("Item")
Result = TypeVar("Result")


def count_cores(spark: SparkSession) -> int:
    """The cores that this process has, within any limit of its container, of ``local[n]`` or of the driver's."""
    limits = [cpu_count(), LIMITS.fits_at_once]
    if threads := _read_local_threads(read_given_setting(spark, "spark.master")):
        limits.append(threads)
    elif cores := read_given_setting(spark, "spark.driver.cores"):
        limits.append(int(cores))
    return max(min(limits), 1)


def count_slots(spark: SparkSession) -> float:
    """The most tasks that run at once. It is infinite on a cluster, which may grow."""
    master = read_given_setting(spark, "spark.master")
    if master == "local[*]":
        return cpu_count()
    return _read_local_threads(master) or math.inf


def _read_local_threads(master: str) -> int | None:
    local = re.fullmatch(r"local(?:\[(\d+)(?:,.*)?\])?", master)
    return int(local[1] or 1) if local else None


def map_on_cores(spark: SparkSession, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The result for each item, in order. An item is asked for only as a core is about to be free for it."""
    cores = count_cores(spark)
    if cores == 1:
        return list(map(work, items))
    # The threads are named after this one, so that a filter of its log holds for them too.
    pool = ThreadPoolExecutor(cores, threading.current_thread().name)
    futures = []
    running: set[Future[Result]] = set()
    try:
        for item in items:
            if len(running) == cores:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    future.result()  # A failure ends the work at once.
            futures.append(pool.submit(work, item))
            running.add(futures[-1])
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
