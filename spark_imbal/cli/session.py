"""Starts Spark for a job: quietly, and with what the job's formats need."""

import logging
import os
import re
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn

import pyspark
from pyspark.sql import SparkSession

from spark_imbal.cli.settings import load, read_local
from spark_imbal.core.errors import ImbalError, log
from spark_imbal.io.formats import DELTA_LOG, format_in_name
from spark_imbal.io.options import Job, spark_options
from spark_imbal.io.places import read_bytes

_CANCEL_SECONDS = 10
_LOCAL = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
}
_AT_LAUNCH = re.compile(r"spark\.(jars|driver\.(memory$|extra))")
_LAUNCHED_WITH: dict[str, str] = {}
"""The settings of a JVM that was started to read a configuration file."""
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


def read_configuration(address: str, flags: dict[str, Any]) -> bytes:
    """A local file, or one on any file system that Spark knows. That needs the JVM, which the flags alone start."""
    if not re.match(r"[\w+.-]{2,}:/", address):
        return read_local(address)
    if running := SparkSession.getActiveSession():
        hadoop = running._jsparkSession.sessionState().newHadoopConf()
    else:
        job = load(Job, None, {key: flags[key] for key in Job.model_fields if key in flags} | {"output": "."})
        conf = pyspark.SparkConf(loadDefaults=False).setAll(list(_settings(job).items()))
        with _starting(job):
            pyspark.SparkContext._ensure_initialized(conf=conf)
        _LAUNCHED_WITH.update(conf.getAll())
        hadoop = _jvm().org.apache.spark.deploy.SparkHadoopUtil.get().newConfiguration(pyspark.SparkConf()._jconf)
    path = _jvm().org.apache.hadoop.fs.Path(address)
    return read_bytes(_jvm(), path.getFileSystem(hadoop), path)


def _jvm() -> Any:
    return pyspark.SparkContext._jvm


def _start(job: Job) -> SparkSession:
    conf = _settings(job)
    is_ours = _LAUNCHED_WITH and "PYSPARK_GATEWAY_PORT" not in os.environ
    if is_ours and (
        late := [name for name in conf if _AT_LAUNCH.match(name) and conf[name] != _LAUNCHED_WITH.get(name)]
    ):
        raise ImbalError(
            f"Java starts before a remote configuration is read, so pass --conf {late[0]}={conf[late[0]]} as a flag."
        )
    log.info("Starting Spark")
    with _starting(job):
        return SparkSession.builder.config(map=dict(conf)).getOrCreate()


def _settings(job: Job) -> dict[str, str]:
    conf = {"spark.ui.showConsoleProgress": "false", "spark.sql.legacy.timeParserPolicy": "CORRECTED"}
    if job.master:
        conf["spark.master"] = job.master
    if not job.verbose:
        conf["spark.log.level"] = "OFF"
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
            packages = given.get("spark.jars.packages", "")
            given["spark.jars.packages"] = (
                packages if "delta-spark" in packages else f"{_delta_package()},{packages}".strip(",")
            )
    return conf | given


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


@contextmanager
def _starting(job: Job) -> Iterator[None]:
    """The JVM keeps the streams that it is born with, so a scratch file takes its banners and warnings."""
    if job.verbose:
        yield
        return
    logging.getLogger().addHandler(logging.NullHandler())  # Py4J logs an interrupt there, with its traceback
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with tempfile.TemporaryFile() as noise:
        streams = {number: os.dup(number) for number in (1, 2)}
        try:
            for number in streams:
                os.dup2(noise.fileno(), number)
            yield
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
