"""What a job is, and what it is given: a Spark session, a clock and a place for its output."""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from benchmarks.data import FOLDER, Data, Given

CORES = 2

Figures = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """``measure(bench, *paths of data)`` gives figures. The name's first word is its section."""

    name: str
    measure: Callable[..., Figures]
    data: tuple[Data | Given, ...] = ()
    peer: bool = False
    """Whether it gets a process of its own, as another library's job does. Otherwise a section shares one."""
    executors: int = 0
    """Executor processes of one core and 2 GB, with a 1 GB driver. With none, Spark runs in local mode."""

    @property
    def section(self) -> str:
        return self.name.split("-")[0]


class Results:
    """One file for each job, so that any part can be run again. Shrunken runs are kept apart."""

    def __init__(self, shrink: float) -> None:
        self.folder = FOLDER / ("results" if shrink == 1 else f"results-{shrink:g}")
        self.folder.mkdir(parents=True, exist_ok=True)

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def save(self, name: str, figures: Figures) -> None:
        self.path(name).write_text(json.dumps(figures, indent=1))

    def load(self) -> dict[str, Figures]:
        return {path.stem: json.loads(path.read_text()) for path in self.folder.glob("*.json")}


@dataclass
class Bench:
    shrink: float
    repeats: int
    executors: int = 0
    patience: float = 600
    """The seconds after which one of imbalanced-learn's slow samplers is stopped."""

    @cached_property
    def spark(self) -> SparkSession:
        from pyspark.find_spark_home import _find_spark_home

        home = _find_spark_home()
        os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", SPARK_HOME=home)
        settings = {
            "spark.master": f"local[{CORES}]",
            "spark.driver.memory": "8g",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.local.dir": str(FOLDER / "scratch" / "spark"),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
        }
        if self.executors:
            settings |= {
                "spark.master": f"local-cluster[{self.executors},1,2048]",
                "spark.driver.memory": "1g",
                "spark.executor.memory": "2g",
                "spark.cores.max": str(self.executors),
                "spark.scheduler.minRegisteredResourcesRatio": "1",
            }
        else:  # What the trip through pandas needs to run at all, and at its best.
            settings |= {"spark.driver.maxResultSize": "0", "spark.sql.execution.arrow.pyspark.enabled": "true"}
        return SparkSession.builder.config(map=settings).getOrCreate()

    @property
    def output(self) -> str:
        return str(FOLDER / "scratch" / "output" / "table")

    def read(self, path: str) -> DataFrame:
        return self.spark.read.parquet(path)

    def write(self, df: DataFrame) -> None:
        df.write.parquet(self.output)

    def clear_output(self) -> None:
        folder = Path(self.output).parent
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)

    def once(self, work: Callable[[str], object], path: str) -> float:
        self.clear_output()
        start = time.perf_counter()
        work(path)
        return time.perf_counter() - start
