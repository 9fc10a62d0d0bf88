"""Timing ours and its peers in turn, so that a ratio holds while the machine's speed drifts."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import psutil
import pyarrow.dataset

from benchmarks.data import Data, Given, part_of
from benchmarks.harness import Bench, Figures, Job

OURS = "ours"
_WARM_UP_SHARE = 8

Work = Callable[[str], object]
"""A whole job on the table at a path."""
Entrants = Mapping[str, Work]
"""``OURS``, and each peer under its title."""


class Stopped(Exception):
    """A peer has outlasted the bench's patience."""


@dataclass(frozen=True)
class Race:
    """``enter(bench, path)`` does what is not timed, and gives the entrants."""

    name: str
    workload: str
    data: Data | Given
    enter: Callable[[Bench, str], Entrants]
    check: Callable[..., None] | None = None
    """Given the entrants' results after each turn."""

    @property
    def job(self) -> Job:
        return Job(self.name, self._measure, (self.data,))

    def _measure(self, bench: Bench, path: str) -> Figures:
        times = time_in_turn(bench, self.enter(bench, path), path, self.check)
        return {"rows": count_rows(path), "times": times}


def beside(ours: Callable, peers: Mapping[str, Callable]) -> Callable[[Bench, str], Entrants]:
    """The ``enter`` of a race among plain functions of the bench and the path."""
    works = {OURS: ours, **peers}
    return lambda bench, _: {title: partial(work, bench) for title, work in works.items()}


def count_rows(path: str) -> int:
    return pyarrow.dataset.dataset(path).count_rows()


def time_in_turn(bench: Bench, entrants: Entrants, path: str, check: Callable[..., None] | None = None) -> Figures:
    """Each entrant's seconds in each turn, after a warm-up on an eighth of the table."""
    times: Figures = {title: {"clock": [], "processor": []} for title in entrants}
    for work in entrants.values():
        with contextlib.suppress(Stopped):
            bench.clear_output()
            work(_take_warm_up_part(path))
    for _ in range(bench.repeats):
        results = [_time_once(bench, work, path, times[title]) for title, work in entrants.items()]
        if check:
            check(*results)
    return times


def _take_warm_up_part(path: str) -> str:
    parts = len(list(Path(path).iterdir())) // _WARM_UP_SHARE
    if parts == 0:
        return path
    if parts == 1:
        return part_of(path)
    return f"{path}/part-{{{','.join(map(str, range(parts)))}}}.parquet"


def _time_once(bench: Bench, work: Work, path: str, times: Figures) -> object:
    bench.clear_output()
    used = count_processor_seconds()
    start = time.perf_counter()
    try:
        result = work(path)
    except Stopped:
        times["clock"].append(bench.patience)
        times["stopped"] = True
        return None
    times["clock"].append(time.perf_counter() - start)
    times["processor"].append(count_processor_seconds() - used)
    return result


_seconds_by_process: dict[psutil.Process, float] = {}


def count_processor_seconds() -> float:
    """Of this process and its descendants. Idle workers end during a peer's run, and no parent inherits their time."""
    root = psutil.Process()
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            _seconds_by_process[process] = times.user + times.system
    return sum(_seconds_by_process.values())


def tabulate(races: Iterable[Race], stored: Mapping[str, Figures]) -> Iterator[list[str]]:
    """A row for each peer of each race that has figures."""
    yield ["Workload", "Rows", "Ours", "Beside", "Its time", "Ours is"]
    for race in races:
        if race.name not in stored:
            continue
        rows = f"{stored[race.name]['rows']:,}"
        peers = dict(stored[race.name]["times"])
        ours = peers.pop(OURS)["clock"]
        for title, theirs in peers.items():
            bound = "over " if theirs.get("stopped") else ""
            ratio = describe_ratio(ours, theirs["clock"])
            yield [race.workload, rows, _seconds(ours), title, bound + _seconds(theirs["clock"]), bound + ratio]


def _seconds(times: list[float]) -> str:
    middle = median(times)
    digits = 2 if middle < 10 else 1
    return f"{middle:.{digits}f} s"


def describe_ratio(ours: list[float], theirs: list[float]) -> str:
    """The median of the turns' ratios, with their range. No ratio joins two turns."""
    ratios = [their / our for our, their in zip(ours, theirs, strict=True)]
    word = "faster"
    if median(ratios) < 1:
        ratios = [1 / ratio for ratio in ratios]
        word = "slower"
    if len(ratios) == 1:
        return f"{ratios[0]:.1f}× {word} (one turn)"
    return f"{median(ratios):.1f}× {word} ({min(ratios):.1f} to {max(ratios):.1f})"
