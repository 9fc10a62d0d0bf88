"""Finding the types of a CSV file's columns, beside Spark's own inference. Both sides look at every cell."""

from collections.abc import Callable, Mapping
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.data import Given
from benchmarks.harness import Bench
from benchmarks.races import OURS, Entrants, Race
from spark_imbal.io.options import Reading
from spark_imbal.io.reading import open_input

_ROWS = 500_000
_TYPES = ["bigint", "date", "double", "double", "double", "bigint", "bigint", "string", "string", "boolean"]


def _make_payments(shrink: float) -> list[pd.DataFrame]:
    """Ten columns, with some gaps and some names that need quotes."""
    rows = round(_ROWS * shrink)
    random = np.random.default_rng(0)
    shops = [f"Shop {number}, Ltd" if number % 20 == 0 else f"Shop {number}" for number in range(5_000)]
    columns = {
        "id": np.arange(rows),
        "day": np.datetime64("2024-01-01") + random.integers(366, size=rows),
        "amount": random.lognormal(3.5, 1, rows).round(2),
        "risk": random.normal(size=rows).round(6),
        "distance": random.exponential(20, rows).round(4),
        "card": random.integers(100_000, size=rows),
        "age": pd.Series(random.integers(18, 90, rows), dtype="Int64").mask(random.random(rows) < 0.05),
        "country": random.choice(["US", "GB", "DE", "FR", "BR", "IN"], rows),
        "shop": random.choice(shops, rows),
        "fraud": random.random(rows) < 0.01,
    }
    return [pd.DataFrame(columns)]


def _type_with_ours(bench: Bench, path: str) -> None:
    """As a job opens its input, with every check."""
    with open_input(bench.spark, Reading(input=path, output=bench.output)) as source:
        assert [kind for _, kind in source.df.dtypes] == _TYPES
        assert not source.doubts


def _type_with_spark(bench: Bench, path: str) -> None:
    table = bench.spark.read.csv(path, header=True, inferSchema=True)
    assert [kind for _, kind in table.dtypes] == [kind.replace("bigint", "int") for kind in _TYPES]


def _type_as_untidy(bench: Bench, path: str) -> None:
    with patch("spark_imbal.io.csv_rows.survey_if_tidy", return_value=None):
        _type_with_ours(bench, path)


def _enter(peers: Mapping[str, Callable[[Bench, str], None]], bench: Bench, path: str) -> Entrants:
    file = f"{path}.csv"
    pd.read_parquet(path).to_csv(file, index=False)
    works = {OURS: _type_with_ours, **peers}
    return {title: lambda _, work=work: work(bench, file) for title, work in works.items()}


_PAYMENTS = Given("typed", _make_payments)
RACES = [
    Race(
        "speed-csv",
        "Typing a CSV file of ten columns",
        _PAYMENTS,
        partial(_enter, {"Spark's inference": _type_with_spark}),
    )
]
TIDY = Race("paths-tidy", "A tidy CSV file, split by Arrow", _PAYMENTS, partial(_enter, {"by Spark": _type_as_untidy}))
JOBS = [race.job for race in RACES]
