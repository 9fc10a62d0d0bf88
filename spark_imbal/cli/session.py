"""Starts Spark for a job: quietly, and with what the job's formats need."""

import logging
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import NoReturn

import pyspark
from pyspark.sql import SparkSession

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.io.formats import DELTA_LOG, format_in_name
from spark_imbal.io.options import Job, spark_options

_CANCEL_SECONDS = 10
_LOCAL = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
}
_DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}


@contextmanager
def spark_session(job: Job) -> Iterator[SparkSession]:
    """A new session that stops with the job, or the one that this process already has."""
    if "SPARK_REMOTE" in os.environ or (job.master or "").startswith("sc://"):
        raise ImbalError("The jobs need a Spark master or spark-submit. On Spark Connect, use the Python library.")
    if running := SparkSession.getActiveSession():
        yield running
        return
    spark = _start(job)
    interrupted = threading.Event()
    for stop in (signal.SIGINT, signal.SIGTERM):  # a scheduler's stop cleans up as Ctrl-C does
        signal.signal(stop, partial(_interrupt, spark, interrupted))
    try:
        yield spark
    except Exception:
        if interrupted.is_set():  # Py4J can put an error of its own in the interrupt's place
            raise KeyboardInterrupt from None
        raise
    finally:
        spark.stop()


def _interrupt(spark: SparkSession, interrupted: threading.Event, *_: object) -> NoReturn:
    """PySpark's own handler calls the JVM over the connection that the interrupted call is still reading."""
    interrupted.set()
    canceller = threading.Thread(target=spark.sparkContext.cancelAllJobs, daemon=True)
    canceller.start()
    canceller.join(_CANCEL_SECONDS)
    raise KeyboardInterrupt


def _start(job: Job) -> SparkSession:
    conf = {"spark.ui.showConsoleProgress": "false", "spark.sql.legacy.timeParserPolicy": "CORRECTED"}
    if job.master:
        conf["spark.master"] = job.master
    if not job.verbose:
        conf["spark.log.level"] = "OFF"
        logging.getLogger().addHandler(logging.NullHandler())  # Py4J logs an interrupt there, with its traceback
        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
    formats = _formats(job)
    if "table" in formats:
        conf["spark.sql.catalogImplementation"] = "hive"
    given = spark_options(job.conf)
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # otherwise spark-submit has started the JVM, on the user's terms
        conf["spark.app.name"] = f"spark-imbal {type(job).__name__.lower()}"
        if (conf | given).get("spark.master", "local").partition("[")[0] == "local":
            conf = {"spark.master": "local[*]"} | _LOCAL | conf
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if "delta" in formats and "spark.sql.extensions" not in given:
            conf |= _DELTA
            given["spark.jars.packages"] = ",".join(filter(None, [_delta_package(), given.get("spark.jars.packages")]))
    log.info("Starting Spark")
    builder = SparkSession.builder.config(map={**conf, **given})
    return builder.getOrCreate() if job.verbose else _quietly(builder)


def _formats(job: Job) -> set[str | None]:
    """The formats that the job shows before Spark is there to look at its paths."""
    paths = [getattr(job, "input", job.output), job.output]
    shown = ["delta" if os.path.isdir(Path(path, DELTA_LOG)) else format_in_name(path) for path in paths]
    return {*shown, getattr(job, "format", None)}


def _delta_package() -> str:
    try:
        delta = metadata.version("delta-spark")
    except metadata.PackageNotFoundError:
        raise ImbalError(
            'Delta needs the delta extra: run pip install ".[delta]" in the checkout, or pip install delta-spark.'
        ) from None
    major, minor = map(int, delta.split(".")[:2])
    spark = "_" + ".".join(pyspark.__version__.split(".")[:2]) if (major, minor) >= (4, 1) else ""
    return f"io.delta:delta-spark{spark}_{'2.12' if major < 4 else '2.13'}:{delta}"


def _quietly(builder: SparkSession.Builder) -> SparkSession:
    """The JVM keeps the streams that it is born with, so a scratch file takes its banners and warnings."""
    with tempfile.TemporaryFile() as noise:
        streams = {number: os.dup(number) for number in (1, 2)}
        try:
            for number in streams:
                os.dup2(noise.fileno(), number)
            return builder.getOrCreate()
        except Exception as error:
            if "JAVA_GATEWAY_EXITED" not in str(error):
                raise
            noise.seek(0)
            said = [line for line in noise.read().decode(errors="replace").splitlines() if line[:1].strip()]
            raise ImbalError(
                "Spark did not start. It needs Java 17 (or 21, with PySpark 4) on PATH or in JAVA_HOME, and valid "
                f"--master and --conf values. It said: {' '.join(said[-2:])}"
            ) from None
        finally:
            for number, original in streams.items():
                os.dup2(original, number)
                os.close(original)
