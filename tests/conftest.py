import importlib
import os
import sys

import pytest
from hypothesis import settings
from pyspark.sql import SparkSession
from quick import INTERPRETED, QUICK_JAVA, QUICK_SETTINGS
from tiny import IS_TINY, TINY_LIMITS

from spark_imbal.core.limits import LIMITS
from spark_imbal.serving.reasons import Reasoner

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def limits():
    """TEST_TINY_LIMITS=1 sends small tables down the paths of large ones."""
    with LIMITS.changed(**TINY_LIMITS if IS_TINY else {}):
        yield


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One session for the whole suite. TEST_SPARK_CONNECT=1 makes it a local Spark Connect session."""
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    own = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.driver.extraJavaOptions": QUICK_JAVA,
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    if os.environ.get("TEST_COMPILED") != "1":
        own |= INTERPRETED
    builder = SparkSession.builder.config(map=QUICK_SETTINGS | own)
    if os.environ.get("TEST_SPARK_CONNECT") == "1":
        builder = builder.remote("local[2]")
    else:
        # Spark 4 gives each session, and each copy that it makes of one, a class loader with no compiled code in it.
        builder = builder.master("local[2]").config("spark.sql.artifact.isolation.enabled", "false")
    session = builder.getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def in_spark():
    """For a test of the work that Spark does, which a small table would otherwise be spared."""
    with LIMITS.changed(held_rows=0):
        yield


@pytest.fixture
def compiled(spark):
    """For a test whose table is large enough to repay the compiling of its queries."""
    before = {key: spark.conf.get(key) for key in INTERPRETED}
    for key in INTERPRETED:
        spark.conf.unset(key)
    yield
    for key, value in before.items():
        spark.conf.set(key, value)


@pytest.fixture
def count_explained(tmp_path, monkeypatch):
    """Gives the number of rows that Spark's workers have explained since it was last called."""
    tally = tmp_path / "explained"
    tally.touch()

    class CountingReasoner(Reasoner):
        def explain(self, values, shown, toward, top):
            with tally.open("a") as file:
                file.write("." * len(toward))
            return super().explain(values, shown, toward, top)

    def count():
        rows = len(tally.read_text())
        tally.write_text("")
        return rows

    monkeypatch.setattr(importlib.import_module("spark_imbal.evaluation.explain"), "Reasoner", CountingReasoner)
    return count
