"""Moves finished files into a folder that stays where it is, so that a job can be killed at any step.

A job works in ``_spark-imbal/JOB/`` inside the folder, which hides it from Spark's readers and gives it the folder's
permissions. It writes to ``new/``, notes a plan, and moves the new files in. An old file whose name is needed waits in
``old/``. Only after the commit is any old file deleted. One file, the seal, says that an output is whole: it is the
first to leave and the last to arrive. The job settles its own work or, if it dies, the next one does: a committed plan
is carried out, and any other is undone.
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
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import PurePosixPath

from py4j.protocol import Py4JJavaError

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.io.places import Place

STAGING = "_spark-imbal"
SUCCESS = "_SUCCESS"
_HEARTBEAT_SECONDS = 30
_DEAD_AFTER_SECONDS = 900
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
# The signs that a job leaves in its folder.
_ALIVE = "alive"
_TURN = "turn"
_PLAN = "plan.json"
_MOVING_IN = "moving-in"
_COMMITTED = "committed"


@dataclass(frozen=True)
class Moves:
    """The plan of an overwrite, in paths within the output's folder."""

    seal: str
    arriving: list[str]
    displaced: list[str]
    """Old files whose names are needed, the seal first."""
    stale: list[str]
    """The other old files that go."""


@dataclass(frozen=True)
class Work:
    """One job's folder. Its name is the job's host, process and a random part."""

    folder: Place
    output: Place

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

    def move_in(self, arriving: Iterable[str], stale: Iterable[str], seal: str = SUCCESS) -> None:
        """Moves paths from ``new`` into the output. The seal follows, and the stale paths go, once it is committed."""
        if not (self.new / seal).exists():
            (self.new / seal).write_text("")
        arriving = [name for name in arriving if name != seal]
        displaced = [name for name in [seal, *arriving] if (self.output / name).exists()]
        moves = Moves(seal, arriving, displaced, sorted(set(stale) - set(displaced)))
        (self.folder / _PLAN).write_json(asdict(moves))
        for name in displaced:
            (self.new / name).copy_mode(self.output / name)
            (self.output / name).move_to(self.folder / "old" / name)
        (self.folder / _MOVING_IN).write_text("")
        for name in arriving:
            (self.new / name).move_to(self.output / name)

    def commit(self) -> None:
        (self.folder / _COMMITTED).write_text("")

    def read_moves(self) -> Moves | None:
        if not self.has(_PLAN):
            return None
        try:
            return Moves(**json.loads((self.folder / _PLAN).read_text()))
        except ValueError:  # cut off as it was written, so nothing has moved
            return None

    def settle(self, moves: Moves) -> None:
        """Carries out a committed plan, and undoes any other. It can itself be cut off and repeated."""
        if self.has(_COMMITTED):
            self._delete(moves.stale)
            (self.new / moves.seal).merge_into(self.output / moves.seal)
            return
        old = self.folder / "old"
        if self.has(_MOVING_IN):
            put_back_by_hand = {name for name in moves.displaced if not (old / name).exists()}
            self._delete([name for name in moves.arriving if name not in put_back_by_hand])
            (self.folder / _MOVING_IN).delete()
        for name in reversed(moves.displaced):
            (old / name).merge_into(self.output / name)

    def _delete(self, names: list[str]) -> None:
        """Deletes paths in the output, and the folders that this empties."""
        for name in names:
            (self.output / name).delete()
        folders = {str(folder) for name in names for folder in PurePosixPath(name).parents}
        for folder in sorted(folders - {"."}, reverse=True):
            (self.output / folder).delete_if_empty()


@dataclass(frozen=True)
class Staging:
    """The work of all jobs that write into one folder."""

    output: Place
    finish: Callable[[Work, Moves | None], None] = lambda *_: None
    """Settles what else a job made, once its files are settled."""

    def find_jobs(self) -> list[Work]:
        folder = self.output / STAGING
        return [Work(folder / name, self.output) for name in folder.names() if name.count("-") == 2]

    def tidy(self) -> None:
        """Settles what dead jobs left."""
        if any(not job.is_alive() for job in self.find_jobs()):
            log.warning("Tidying up after a job that did not finish, in %s", self.output / STAGING)
            with self.work() as work:
                self.take_turn(work)

    @contextmanager
    def work(self) -> Iterator[Work]:
        work = Work(self.output / STAGING / f"{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}", self.output)
        made = [work.folder, work.folder.parent]
        if not self.output.exists():
            made.append(self.output)
        work.folder.make_folder()
        try:
            with _keep_alive(work.folder / _ALIVE):
                try:
                    yield work
                except BaseException:
                    # A cancelled write can still make folders, until Spark has stopped.
                    atexit.register(_sweep, work, made)
                    raise
                finally:
                    self._settle(work)
        finally:
            for folder in made:
                folder.delete_if_empty()

    def take_turn(self, work: Work) -> None:
        """Waits until no other job is moving files here. The turn ends when the job's folder is deleted."""
        if not work.has(_ALIVE):
            raise ImbalError(f"{work.folder} was deleted while this job wrote to it. Run the job again.")
        while True:
            (work.folder / _TURN).write_text("")
            others = [job for job in self.find_jobs() if job.id != work.id]
            if not any(job.has(_TURN) and job.is_alive() for job in others):
                break
            (work.folder / _TURN).delete()
            time.sleep(random.uniform(0.1, 2))  # at random, or two jobs would give way to each other for ever
        for job in others:
            if not job.is_alive():
                self._settle(job)

    def _settle(self, job: Work) -> None:
        try:
            if moves := job.read_moves():
                job.settle(moves)
            self.finish(job, moves)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise ImbalError(
                f"{self.output} was left part way through being replaced ({cause}). Run the job again, which first "
                f"completes or undoes that. Until then, keep {job.folder}."
            ) from error
        # First, or a job killed here could leave a plan whose files are half gone.
        (job.folder / _PLAN).delete()
        job.folder.delete()


def require_whole(place: Place) -> None:
    """Refuses to read an output, or a part of one, while its files are being replaced."""
    folders = [place, place.parent]
    while "=" in folders[-1].name:
        folders.append(folders[-1].parent)
    for folder in folders:
        with suppress(Py4JJavaError):  # a reader may have no right to look beside its input
            for job in Staging(folder).find_jobs():
                if (moves := job.read_moves()) and not (folder / moves.seal).exists():
                    raise ImbalError(
                        f"{folder} is not whole: a job is replacing it, or was stopped as it did. Let that job end, "
                        "or run it again."
                    )


def _sweep(work: Work, folders: list[Place]) -> None:
    with suppress(Exception):  # the next job tidies what this cannot
        if work.folder.names() == ["new"]:
            work.new.delete()
            for folder in folders:
                folder.delete_if_empty()


@contextmanager
def _keep_alive(sign: Place) -> Iterator[None]:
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
