"""Ctrl-C, which a terminal sends to the job, its JVM and its Python workers alike."""

import atexit
import os
import signal
import subprocess
import sys
import time

import pytest
from tables import blobs, names

import spark_imbal as si
from spark_imbal.io.places import Place
from spark_imbal.io.staging import Staging

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("interrupt", [os.killpg, os.kill], ids=["terminal", "scheduler"])
def test_an_interrupted_score_says_one_line_and_leaves_no_output(spark, tmp_path, interrupt):
    si.EasyEnsembleClassifier(inputCols=names()).fit(spark.createDataFrame(blobs())).save(str(tmp_path / "model"))
    blobs((3_000_000, 10)).to_parquet(tmp_path / "in.parquet")
    command = [
        sys.executable,
        "-m",
        "spark_imbal",
        "score",
        "--input",
        "in.parquet",
        "--output",
        "out",
        "--model",
        "model",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True) as job:
        while not job.stderr.readline().startswith("Writing"):
            assert job.poll() is None
        time.sleep(4)
        interrupt(job.pid, signal.SIGINT)
        said = job.stderr.read()
    assert (job.returncode, said) == (130, "Interrupted.\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", "model"]


def test_what_a_cancelled_task_writes_after_the_clean_up_is_swept_at_exit(spark, tmp_path, monkeypatch):
    at_exit = []
    monkeypatch.setattr(atexit, "register", lambda *call: at_exit.append(call))
    with pytest.raises(KeyboardInterrupt), Staging(Place(spark, str(tmp_path)), "out").work() as work:
        raise KeyboardInterrupt
    (work.new / "_temporary").make_folder()
    assert [path.name for path in tmp_path.iterdir()] == ["_spark-imbal-out"]
    for function, *arguments in at_exit:
        function(*arguments)
    assert not list(tmp_path.iterdir())
