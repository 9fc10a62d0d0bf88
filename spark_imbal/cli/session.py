"""Starts Spark for a job: quietly, and with what the job's formats need."""

import logging
import os
import re
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import pyspark
from pyspark.errors import AnalysisException, PySparkRuntimeError
from pyspark.sql import SparkSession

from spark_imbal.cli.settings import Demo, load, read_local
from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.platform import read_setting
from spark_imbal.engine.frames import with_setting
from spark_imbal.io.formats import DELTA_LOG, format_in_name
from spark_imbal.io.options import Job, spark_options
from spark_imbal.io.places import read_bytes

_CANCEL_SECONDS = 10
_PACKAGES = "spark.jars.packages"
_LOCAL = {
    "spark.master": "local[*]",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
}
_FOR_DEMO = {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
"""The demo is too short to repay Java's optimising compiler, which would take the cores from its fits."""
_AT_LAUNCH = re.compile(r"spark\.(jars|driver\.(memory$|extra))")
"""The settings that only a new JVM takes."""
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
        with _borrow_session(running, job):
            yield running
        return
    # A scheduler's stop is treated as Ctrl-C, from before Spark starts.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    spark = _start(job)
    interrupted = threading.Event()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, partial(_interrupt, spark, interrupted))
    try:
        yield spark
    except Exception:
        if interrupted.is_set():  # Py4J can put an error of its own in the interrupt's place
            raise KeyboardInterrupt from None
        raise
    finally:
        with suppress(Exception):  # a signal to the whole group of processes has ended the JVM already
            spark.stop()


@contextmanager
def _borrow_session(spark: SparkSession, job: Job) -> Iterator[None]:
    """Gives a running session the job's settings, for as long as the job runs."""
    with ExitStack() as changed:
        for name, value in spark_options(job.conf).items():
            try:
                changed.enter_context(with_setting(spark, name, value))
            except AnalysisException:
                if read_setting(spark, name) != value:
                    log.warning("Spark is running already, and keeps its own %s.", name)
        yield


def _interrupt(spark: SparkSession, interrupted: threading.Event, *_: object) -> NoReturn:
    """PySpark's own handler calls the JVM over the connection that the interrupted call is still reading."""

    def cancel() -> None:
        with suppress(Exception):  # the JVM may have had the signal too
            spark.sparkContext.cancelAllJobs()

    interrupted.set()
    canceller = threading.Thread(target=cancel, daemon=True)
    canceller.start()
    canceller.join(_CANCEL_SECONDS)
    raise KeyboardInterrupt


def read_configuration(address: str, flags: dict[str, Any]) -> bytes:
    """A local file, or one on any file system that Spark knows. That needs the JVM, which the flags alone start."""
    if not re.match(r"[\w+.-]{2,}:/", address):
        return read_local(address)
    running = SparkSession.getActiveSession()
    if running is None:
        _launch_java(flags)
    jvm: Any = pyspark.SparkContext._jvm
    if running is None:
        hadoop = jvm.org.apache.spark.deploy.SparkHadoopUtil.get().newConfiguration(pyspark.SparkConf()._jconf)
    else:
        hadoop = running._jsparkSession.sessionState().newHadoopConf()
    path = jvm.org.apache.hadoop.fs.Path(address)
    return read_bytes(jvm, path.getFileSystem(hadoop), path)


def _launch_java(flags: dict[str, Any]) -> None:
    given = {key: flags[key] for key in Job.model_fields if key in flags}
    job = load(Job, None, given | {"output": "."})
    settings = _choose_settings(job)
    with _silence_start(job), _end_java_if_interrupted():
        pyspark.SparkContext._ensure_initialized(conf=pyspark.SparkConf(False).setAll(list(settings.items())))
    if not _is_submitted():
        _LAUNCHED_WITH.update(settings)


def _is_submitted() -> bool:
    """Whether spark-submit has started the JVM, on the user's terms."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _start(job: Job) -> SparkSession:
    settings = _choose_settings(job)
    for name, value in settings.items():
        if _LAUNCHED_WITH and _AT_LAUNCH.match(name) and value != _LAUNCHED_WITH.get(name):
            raise ImbalError(f"Java starts before a remote configuration is read, so pass --conf {name} as a flag.")
    builder = SparkSession.builder.config(map=dict(settings))
    if "delta" in _find_formats(job) and "spark.sql.extensions" not in settings and not _is_submitted():
        builder = _add_delta(builder, settings)
    log.info("Starting Spark")
    with _silence_start(job), _end_java_if_interrupted():
        return builder.getOrCreate()


def _choose_settings(job: Job) -> dict[str, str]:
    own = {"spark.ui.showConsoleProgress": "false", "spark.sql.legacy.timeParserPolicy": "CORRECTED"}
    if job.master:
        own["spark.master"] = job.master
    if not job.verbose:
        own["spark.log.level"] = "OFF"
    if "table" in _find_formats(job):
        own["spark.sql.catalogImplementation"] = "hive"
    settings = own | spark_options(job.conf)
    if _is_submitted():
        return settings
    settings.setdefault("spark.app.name", f"spark-imbal {job.get_command()}")
    if settings.get("spark.master", "local").partition("[")[0] != "local":
        return settings
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if isinstance(job, Demo):
        settings = _FOR_DEMO | settings
    return _LOCAL | settings


def _find_formats(job: Job) -> set[str | None]:
    """The formats that the job shows before Spark is there to look at its paths."""
    formats = {getattr(job, "format", None)}
    for path in (getattr(job, "input", job.output), job.output):
        formats.add(format_in_name(path))
        if os.path.isdir(Path(path, DELTA_LOG)):
            formats.add("delta")
    return formats


def _add_delta(builder: SparkSession.Builder, settings: dict[str, str]) -> SparkSession.Builder:
    builder = builder.config(map=dict(_DELTA | settings))
    packages = settings.get(_PACKAGES, "")
    if "delta-spark" in packages:
        return builder
    if _LAUNCHED_WITH:
        raise ImbalError(
            f"Java starts before a remote configuration is read, so pass Delta's package as a flag, in --conf "
            f"{_PACKAGES}. See docs/deployment.md."
        )
    try:
        from delta import configure_spark_with_delta_pip
    except ImportError:
        raise ImbalError(
            'Delta needs the delta extra: run pip install ".[delta]" in the checkout, or pip install delta-spark.'
        ) from None
    return configure_spark_with_delta_pip(builder, [name for name in packages.split(",") if name])


@contextmanager
def _end_java_if_interrupted() -> Iterator[None]:
    """An interrupted PySpark deletes the folder in which its JVM is to report, and that JVM then idles for ever."""
    try:
        yield
    except KeyboardInterrupt:
        import psutil  # PySpark keeps no handle on a JVM that has not reported

        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):  # it has ended already
                if "pyspark-shell" in child.cmdline():
                    child.terminate()
        raise


@contextmanager
def _silence_start(job: Job) -> Iterator[None]:
    """The JVM keeps the streams that it is born with, so a scratch file takes its banners and warnings."""
    if job.verbose:
        yield
        return
    logging.getLogger().addHandler(logging.NullHandler())  # Py4J logs an interrupt there, with its traceback
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with tempfile.TemporaryFile() as noise:
        streams = {number: os.dup(number) for number in (1, 2)}  # standard output and standard error
        try:
            for number in streams:
                os.dup2(noise.fileno(), number)
            yield
        except PySparkRuntimeError:
            if pyspark.SparkContext._gateway is not None:  # the JVM did start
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
