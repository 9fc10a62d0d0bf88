"""Finding the types of a CSV file's columns, beside Spark's own inference. Both sides look at every cell."""

import numpy as np
import pandas as pd

from benchmarks.data import FOLDER
from benchmarks.harness import Bench
from spark_imbal.io.options import Reading
from spark_imbal.io.reading import open_input

_ROWS = 500_000
_TYPES = ["bigint", "date", "double", "double", "double", "bigint", "bigint", "string", "string", "boolean"]


def write_file(shrink: float = 1) -> str:
    """Ten columns of payments as pandas saves them, with some gaps and some quoted names. It returns the path."""
    rows = round(_ROWS * shrink)
    path = FOLDER / "data" / f"payments-{rows}.csv"
    if path.exists():
        return str(path)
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
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".unfinished")
    pd.DataFrame(columns).to_csv(unfinished, index=False)
    unfinished.rename(path)
    return str(path)


def type_with_ours(bench: Bench, path: str) -> None:
    """As a job opens its input, with every check."""
    with open_input(bench.spark, Reading(input=path, output=bench.output)) as source:
        assert [kind for _, kind in source.df.dtypes] == _TYPES
        assert not source.doubts


def type_with_spark(bench: Bench, path: str) -> None:
    table = bench.spark.read.csv(path, header=True, inferSchema=True)
    assert [kind for _, kind in table.dtypes] == [kind.replace("bigint", "int") for kind in _TYPES]
