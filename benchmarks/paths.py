"""Where two paths do one job, each fast path beside the general one that could replace it."""

from collections.abc import Callable
from functools import partial

from pyspark.sql import DataFrame

import spark_imbal as si
from benchmarks import csv_typing, ours
from benchmarks.data import Data, features
from benchmarks.harness import Bench
from benchmarks.races import Race, beside
from benchmarks.speed import ROWS_1M, ROWS_400K
from benchmarks.workflows import LOANS, fit_loans
from spark_imbal.core.limits import LIMITS

_MEMBERS = 4


class _DrawnFromBlocks(si.EasyEnsembleClassifier):
    def _choose_sequence(self, rounds: object) -> Callable:
        return rounds.fit_independent


def _fit_members(kind: type, bench: Bench, path: str) -> None:
    df = bench.read(path)
    with LIMITS.changed(cascade_values_in_task=0):
        kind(inputCols=features(df.columns), numEstimators=_MEMBERS).fit(df)


def _under_through_python(bench: Bench, path: str) -> None:
    """The least that a draw in NumPy would cost a sampler: every row crosses into Python once."""
    df: DataFrame = bench.read(path)
    ours.under(bench, path)
    df.mapInArrow(lambda batches: (batch[:0] for batch in batches), df.schema).count()


def _limit(work: Callable[[Bench, str], object], **limits: int) -> Callable[[Bench, str], None]:
    """The work under other limits, which send it down another path."""

    def run(bench: Bench, path: str) -> None:
        with LIMITS.changed(**limits):
            work(bench, path)

    return run


RACES = [
    Race("paths-held", "A fit in the driver", LOANS, beside(fit_loans, {"in Spark": _limit(fit_loans, held_rows=0)})),
    Race(
        "paths-draw",
        "A sampler's draw in SQL",
        ROWS_1M,
        beside(ours.under, {"one more pass, in Python": _under_through_python}),
    ),
    Race(
        "paths-shortlist",
        "Four members' draws in one pass",
        ROWS_400K,
        beside(
            partial(_fit_members, si.EasyEnsembleClassifier), {"a draw each": partial(_fit_members, _DrawnFromBlocks)}
        ),
    ),
    Race(
        "paths-driver",
        "Scores gathered as plain columns",
        Data(5_000_000, kind="scores"),
        beside(ours.evaluate, {"counts by executors": _limit(ours.evaluate, driver_numbers=0)}),
    ),
    Race(
        "paths-counted",
        "ROC area from counts by executors",
        Data(2_000_000, kind="scores"),
        beside(_limit(ours.evaluate, driver_numbers=0), {"a shuffled sort": _limit(ours.evaluate, driver_scores=0)}),
    ),
    csv_typing.TIDY,
]
JOBS = [race.job for race in RACES]
