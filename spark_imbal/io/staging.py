"""Puts a finished result in place of the old one, so that a job can be killed at any step.

A job works in ``_spark-imbal-OUTPUT/JOB/``, beside its output. The result is written to ``new/``, the old output moves
to ``old/``, and the new one moves in. One file, the seal, says that an output is whole. It is the first to leave and
the last to arrive, because an object store renames a folder one file at a time. Whatever a job leaves is settled in the
same way by the job itself or, if it died, by the next one: a sealed output stands, and any other is undone.
"""

import atexit
import json
import os
import random
import socket
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from py4j.protocol import Py4JJavaError

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.io.places import Place

SUCCESS = "_SUCCESS"
RESULTS = "results"
"""What stands for the output's name where a job writes several files into a folder."""
_HEARTBEAT_SECONDS = 30
_DEAD_AFTER_SECONDS = 900
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_ALIVE, _TURN, _PLAN, _MOVING_IN, _DONE = "alive", "turn", "plan.json", "moving-in", "done"


@dataclass(frozen=True)
class Work:
    """One job's folder. Its name is the job's host, process and a random part."""

    folder: Place
    parent: Place
    """The folder that the results go into."""

    @property
    def new(self) -> Place:
        return self.folder / "new"

    @property
    def id(self) -> str:
        return self.folder.name.rpartition("-")[2]

    def has(self, sign: str) -> bool:
        return (self.folder / sign).exists()

    def is_alive(self) -> bool:
        host, process, _ = self.folder.name.split("-")
        if host == _HOST and os.name == "posix" and not _is_running(int(process)):
            return False
        return time.time() - (self.folder / _ALIVE).modified() < _DEAD_AFTER_SECONDS

    def swap(self, seal: str) -> None:
        """Moves everything in ``new`` into place. ``seal`` is a path within it."""
        if not (self.new / seal).exists():
            (self.new / seal).write_text("")
        (self.new / seal).move_to(self.folder / "new-seal")
        had_old = {name: (self.parent / name).exists() for name in self.new.names()}
        (self.folder / _PLAN).write_json({"seal": seal, "had_old": had_old})
        if (self.parent / seal).exists():
            (self.parent / seal).move_to(self.folder / "old-seal")
        (self.folder / "old").make_folder()
        for name in filter(had_old.__getitem__, had_old):
            (self.parent / name).move_to(self.folder / "old" / name)
        (self.folder / _MOVING_IN).write_text("")
        for name in had_old:
            (self.new / name).move_to(self.parent / name)
        (self.folder / "new-seal").move_to(self.parent / seal)

    def commit(self) -> None:
        """From here on, the result stands."""
        (self.folder / _DONE).write_text("")

    def is_unsettled(self) -> bool:
        """Whether the output is neither the whole old one nor the whole new one."""
        plan = self._plan()
        return bool(plan) and not self.has(_DONE) and not (self.parent / plan["seal"]).exists()

    def settle(self, require_ours: Callable[[Place], None]) -> bool:
        """Undoes a swap that did not end. Says whether the new result stands. It can itself be cut off and repeated."""
        if not self.is_unsettled():
            return self.has(_DONE) or self.has(_MOVING_IN)
        plan, old = self._plan(), self.folder / "old"
        if self.has(_MOVING_IN):
            for name, had_old in plan["had_old"].items():
                if (old / name).exists() or not had_old:  # or else someone has put the old one back by hand
                    require_ours(self.parent / name)
                    (self.parent / name).delete()
            (self.folder / _MOVING_IN).delete()
        for name in old.names():
            (old / name).merge_into(self.parent / name)
        if self.has("old-seal"):
            (self.folder / "old-seal").move_to(self.parent / plan["seal"])
        return False

    def delete(self) -> None:
        # First, or a job killed here could leave a plan whose old/ is half gone.
        (self.folder / _PLAN).delete()
        self.folder.delete()

    def _plan(self) -> dict:
        try:
            return json.loads((self.folder / _PLAN).read_text()) if self.has(_PLAN) else {}
        except ValueError:  # cut off as it was written, so nothing has moved
            return {}


@dataclass(frozen=True)
class Staging:
    """The work folders of all jobs that write one output."""

    parent: Place
    output: str
    require_ours: Callable[[Place], None] = lambda _: None
    """Refuses a place that may not be deleted."""
    finish: Callable[[str, bool], None] = lambda *_: None
    """Settles what else a job made, given its id and whether its result stands."""

    @property
    def folder(self) -> Place:
        # The underscore hides it from Spark's readers, unless the name also has an equals sign.
        return self.parent / f"_spark-imbal-{self.output.replace('=', '-')[:200]}"

    def jobs(self) -> list[Work]:
        return [Work(self.folder / name, self.parent) for name in self.folder.names() if name.count("-") == 2]

    def tidy(self) -> None:
        """Settles what dead jobs left."""
        if any(not job.is_alive() for job in self.jobs()):
            log.warning("Tidying up after a job that did not finish, in %s", self.folder)
            with self.work() as work:
                self.take_turn(work)
        self.folder.delete_if_empty()

    @contextmanager
    def work(self) -> Iterator[Work]:
        work = Work(self.folder / f"{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}", self.parent)
        is_new = not self.parent.exists()
        folders = [work.folder, self.folder, *[self.parent] * is_new]
        work.new.make_folder()
        try:
            with _heartbeat(work.folder / _ALIVE):
                try:
                    yield work
                except BaseException:
                    # A cancelled write can still make folders, until Spark has stopped.
                    atexit.register(_sweep, work, folders)
                    raise
                finally:
                    self._settle(work)
        finally:
            for folder in folders[1:]:
                folder.delete_if_empty()

    def take_turn(self, work: Work) -> None:
        """Waits until no other job is moving this output. The turn ends when the job's folder is deleted."""
        if not work.has(_ALIVE):
            raise ImbalError(f"{work.folder} was deleted while this job wrote to it. Run the job again.")
        while True:
            (work.folder / _TURN).write_text("")
            others = [job for job in self.jobs() if job.id != work.id]
            if not any(job.has(_TURN) and job.is_alive() for job in others):
                break
            (work.folder / _TURN).delete()
            time.sleep(random.uniform(0.1, 2))
        for job in others:
            if not job.is_alive():
                self._settle(job)

    def _settle(self, job: Work) -> None:
        try:
            self.finish(job.id, job.settle(self.require_ours))
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise ImbalError(
                f"The output was left part way through being replaced ({cause}). What is missing of the old output is "
                f"in {job.folder / 'old'}. Run the job again, which first puts it back."
            ) from error
        job.delete()


def require_whole(place: Place, is_result: bool = False) -> None:
    """Refuses to read a table, or with ``is_result`` one of several results, in the middle of a swap."""
    try:
        jobs = [] if place.is_root() else Staging(place.parent, RESULTS if is_result else place.name).jobs()
    except Py4JJavaError:  # a reader may have no right to look beside its input
        return
    for job in filter(Work.is_unsettled, jobs):
        raise ImbalError(
            f"{place} is not whole: a job is replacing it, or was stopped as it did. Let that job end, or run it "
            f"again. Any old output is in {job.folder / 'old'}."
        )


def _sweep(work: Work, folders: list[Place]) -> None:
    with suppress(Exception):  # the next job tidies what this cannot
        if work.folder.names() == ["new"]:
            work.new.delete()
            for folder in folders:
                folder.delete_if_empty()


@contextmanager
def _heartbeat(sign: Place) -> Iterator[None]:
    """Shows jobs on other hosts that this one is alive."""
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(_HEARTBEAT_SECONDS):
            with suppress(Exception):  # the next beat may get through
                if sign.exists():
                    sign.write_text("")

    sign.write_text("")
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        sign.delete()


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
