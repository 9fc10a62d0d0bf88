"""Ctrl-C and SIGTERM, sent to the job alone, or to its JVM and its Python workers too."""

import atexit
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from tables import blobs

from spark_imbal.io.places import Place
from spark_imbal.io.staging import STAGING, Staging

pytestmark = pytest.mark.slow


def end_survivors(session):
    """Ends the processes of a job's session that do not end by themselves, and gives their names."""
    members = []
    for process in psutil.process_iter():
        with suppress(ProcessLookupError):
            if os.getsid(process.pid) == session:
                members.append(process)
    deadline = time.monotonic() + 60
    while any(map(is_alive, members)) and time.monotonic() < deadline:
        time.sleep(0.1)
    names = []
    for process in filter(is_alive, members):
        names.append(process.name())
        process.kill()
    return names


def is_alive(process):
    """In a container, nothing may collect an orphan that has ended."""
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    "send, stop, after",
    [
        (os.killpg, signal.SIGINT, "Writing"),
        (os.kill, signal.SIGTERM, "Writing"),
        (os.killpg, signal.SIGTERM, "Writing"),
        (os.kill, signal.SIGTERM, "Starting"),
    ],
    ids=["terminal", "scheduler", "container", "early"],
)
def test_an_interrupted_job_says_one_line_and_leaves_no_output_or_process(environ, tmp_path, send, stop, after):
    blobs().to_parquet(tmp_path / "in.parquet")
    job = "resample --input in.parquet --output out --label label --method random-over --set"
    command = [sys.executable, "-m", "spark_imbal", *job.split(), 'counts={"1": 500000000}']
    with subprocess.Popen(
        command, cwd=tmp_path, env=environ, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        while not process.stderr.readline().startswith(after):
            assert process.poll() is None
        while after == "Writing" and not list(tmp_path.glob("out/*/*/new")):
            assert process.poll() is None
            time.sleep(0.1)
        time.sleep(0.5)
        send(process.pid, stop)
        said = process.stderr.read()
    assert not end_survivors(process.pid)
    assert (process.returncode, said) == (130, "Interrupted.\n")
    if (send, stop) == (os.killpg, signal.SIGTERM):  # the JVM has gone too, so the next job tidies up
        assert {path.name for path in tmp_path.glob("out/*")} <= {STAGING}
    else:
        assert [path.name for path in tmp_path.iterdir()] == ["in.parquet"]


def test_what_a_cancelled_task_writes_after_the_clean_up_is_swept_at_exit(spark, tmp_path, monkeypatch):
    at_exit = []
    monkeypatch.setattr(atexit, "register", lambda *call: at_exit.append(call))
    with pytest.raises(KeyboardInterrupt), Staging(Place(spark, str(tmp_path / "out"))).work() as work:
        raise KeyboardInterrupt
    (work.new / "_temporary").make_folder()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    for function, *arguments in at_exit:
        function(*arguments)
    assert not list(tmp_path.iterdir())
