"""What a job shows: results on standard output; progress, warnings and errors on standard error."""

import logging
import math
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from pyspark.sql import SparkSession
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from spark_imbal.core.errors import log
from spark_imbal.io.masking import mask_text

_FIRST_HEARTBEAT_SECONDS = 60
_LONGEST_SILENCE_SECONDS = 900
_REFRESH_SECONDS = 0.5
_results = Console()
_notes = Console(stderr=True)


def _choose_console() -> Console:
    """On a terminal everything goes through the console that draws the progress bar, or the two would collide."""
    if _notes.is_terminal and _results.is_terminal:
        return _notes
    return _results


def _to_plain_text(text: str, style: str = "") -> Text:
    """Labels and column names are never read as markup or as terminal escapes."""
    escapes = {ord(char): repr(char)[1:-1] for char in set(text) - {"\n"} if not char.isprintable()}
    return Text(text.translate(escapes), style)


def say(text: str) -> None:
    _choose_console().print(_to_plain_text(mask_text(text)), soft_wrap=True)


def note(text: str, style: str = "dim") -> None:
    _notes.print(_to_plain_text(mask_text(text), style), soft_wrap=True)


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if math.isnan(value):
        return "-"
    if isinstance(value, int) or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.3f}"


def interval(low: float, high: float) -> str:
    if math.isnan(low):
        return "-"
    return f"{_format_cell(low)} to {_format_cell(high)}"


def show_table(title: str, header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
    columns = [Column(_to_plain_text(str(name)), justify="right", overflow="fold") for name in header]
    columns[0].justify = "left"
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, *values in rows:
        table.add_row(_to_plain_text(str(name)), *(_to_plain_text(_format_cell(value)) for value in values))
    _choose_console().print(_to_plain_text(f"\n{title}", "bold"), soft_wrap=True)
    _choose_console().print(table)


def show_counts(counts: Mapping[str, Mapping[Any, int]]) -> None:
    labels = dict.fromkeys(label for by_class in counts.values() for label in by_class)
    rows = [[label, *(by_class.get(label, 0) for by_class in counts.values())] for label in labels]
    show_table("Rows by class", ["class", *counts], rows)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno > logging.INFO else "dim"
        note(record.getMessage(), style)


@contextmanager
def messages(reword: Callable[[str], str] = str) -> Iterator[None]:
    """Shows the library's log lines and warnings as plain sentences."""
    handler = _Notes()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {reword(str(message))}", "yellow")
            warnings.filterwarnings("ignore", category=FutureWarning)  # meant for programmers
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def progress(spark: SparkSession) -> Iterator[None]:
    """Spark's running tasks: a live bar on a terminal, and in a log a line at ever longer intervals."""
    tracker = spark.sparkContext.statusTracker()
    finished = threading.Event()
    columns = SpinnerColumn(), BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    bar = Progress(*columns, console=_notes, transient=True, disable=not _notes.is_interactive, redirect_stdout=False)
    task = bar.add_task("", total=None)

    def watch() -> None:
        started = time.monotonic()
        due = _FIRST_HEARTBEAT_SECONDS
        with suppress(Exception):  # the job itself reports a JVM that has gone
            while not finished.wait(_REFRESH_SECONDS):
                stages = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
                done = sum(stage.numCompletedTasks for stage in stages)
                total = sum(stage.numTasks for stage in stages)
                tasks = f"{done:,} of {total:,} tasks" if total else "planning"
                bar.update(task, completed=done, total=total or 1, description=tasks)
                if bar.disable and time.monotonic() - started >= due:
                    note(f"Still working after {due // 60} min: {tasks}")
                    due += min(due, _LONGEST_SILENCE_SECONDS)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    shown = nullcontext() if bar.disable else bar
    try:
        with shown:
            yield
    finally:
        finished.set()
        watcher.join()
