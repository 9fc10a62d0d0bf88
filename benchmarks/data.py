"""Seeded tables, written once as Parquet."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.types import StructType

FOLDER = Path(__file__).resolve().parents[1] / "build" / "benchmarks"
_CLUSTERS, _SUBSPACE, _NOISE, _SHIFT = 20, 10, 0.3, 0.12
_WORDS = 50
_ROWS_AT_ONCE = 250_000
_FEWEST_ROWS = 10_000
_CARDS = 20_000
_TERMINALS = 2_000
_LOG_START = np.datetime64("2024-01-01", "us")
_LOG_SECONDS = 90 * 86_400
_BUSIEST_SHARE = {"events": 0.1, "skewed-events": 0.5}

Kind = Literal["clustered", "isotropic", "identical", "tight", "mixed", "text", "scores", "events", "skewed-events"]


@dataclass(frozen=True)
class Data:
    """A table of ``id``, ``label`` (1 is the minority) and either features or a model's score and prediction.

    "identical" and "tight" are "clustered" with half the rows at, or very near, one point. "text" is a sparse Vector.
    "mixed" is "clustered" with a fifth of its columns cut into categories. "events" is a log of payments in order of
    time, of which one terminal has a tenth, and in "skewed-events" it has half.
    """

    rows: int
    minority: float = 0.01
    kind: Kind = "clustered"
    width: int = 30
    parts: int = 8

    def written(self, shrink: float) -> str:
        rows = max(round(self.rows * shrink), min(self.rows, _FEWEST_ROWS))
        path = FOLDER / "data" / f"{self.kind}-{rows}-{self.minority}-{self.width}"
        if not path.exists():
            shrunken = replace(self, rows=rows)
            with _write_folder(path) as folder:
                for part in range(self.parts):
                    ids = range(rows * part // self.parts, rows * (part + 1) // self.parts)
                    shrunken._write(ids, part_of(folder, part))
        return str(path)

    def _write(self, ids: range, path: str) -> None:
        pieces = (self._piece(ids[start : start + _ROWS_AT_ONCE]) for start in range(0, len(ids), _ROWS_AT_ONCE))
        first = next(pieces)
        with pq.ParquetWriter(path, first.schema, use_dictionary=["label"]) as writer:
            writer.write_table(first)
            for piece in pieces:
                writer.write_table(piece)

    def _piece(self, ids: range) -> pa.Table:
        random = np.random.default_rng([1, ids.start])
        label = (random.permutation(len(ids)) < round(len(ids) * self.minority)).astype(np.int32)
        if self.kind == "scores":
            score = 1 / (1 + np.exp(2 - 2 * label - random.normal(size=len(ids))))
            columns = {"score": score, "prediction": (score >= 0.5).astype(float)}
        elif self.kind in _BUSIEST_SHARE:
            columns = self._payments(ids, random)
        elif self.kind == "text":
            return _with_vectors(pa.table({"id": np.array(ids), "label": label}), self.width, random)
        else:
            values = self._features(label, random)
            columns = {f"x{index}": values[:, index] for index in range(self.width)}
            for name in list(columns)[: self.width // 5 * (self.kind == "mixed")]:
                columns[name] = np.floor(columns[name]).astype(int).astype(str)
        return pa.table({"id": np.arange(ids.start, ids.stop), **columns, "label": label})

    def _payments(self, ids: range, random: np.random.Generator) -> dict[str, pa.Array]:
        places = np.sort(random.uniform(ids.start, ids.stop, len(ids)))
        seconds = (places / self.rows * _LOG_SECONDS).astype("timedelta64[s]")
        terminals = random.integers(1, _TERMINALS, len(ids))
        terminals[random.random(len(ids)) < _BUSIEST_SHARE[self.kind]] = 0
        return {
            "paid_at": pa.array(_LOG_START + seconds, pa.timestamp("us", "UTC")),
            "card": pa.array(random.integers(_CARDS, size=len(ids))),
            "terminal": pa.array(terminals),
            "amount": pa.array(random.lognormal(3.5, 1, len(ids)).round(2)),
        }

    def _features(self, label: np.ndarray, random: np.random.Generator) -> np.ndarray:
        values = random.normal(size=(len(label), self.width))
        if self.kind == "isotropic":
            return values
        values *= _NOISE
        shape, cluster = np.random.default_rng(0), random.integers(_CLUSTERS, size=len(label))
        for index in range(_CLUSTERS):
            centre, shift = shape.normal(size=self.width), shape.normal(0, _SHIFT, self.width)
            subspace = shape.normal(0, _SUBSPACE**-0.5, (_SUBSPACE, self.width))
            rows = np.flatnonzero(cluster == index)
            values[rows] += centre + random.normal(size=(len(rows), _SUBSPACE)) @ subspace + label[rows, None] * shift
        if self.kind in ("identical", "tight"):
            values[::2] = centre + random.normal(0, 1e-3 * (self.kind == "tight"), values[::2].shape)
        return values


@dataclass(frozen=True)
class Given:
    """A table that a package gives. ``load`` takes the share of its rows, and returns the parts."""

    name: str
    load: Callable[[float], list[pd.DataFrame]]

    def written(self, shrink: float) -> str:
        path = FOLDER / "data" / f"{self.name}-{shrink:g}"
        if not path.exists():
            with _write_folder(path) as folder:
                for number, part in enumerate(self.load(shrink)):
                    part.to_parquet(part_of(folder, number), index=False, coerce_timestamps="us")
        return str(path)


@contextmanager
def _write_folder(path: Path) -> Iterator[Path]:
    """An empty folder, which takes this path only once it is complete."""
    unfinished = path.with_name("unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    yield unfinished
    unfinished.rename(path)


def _with_vectors(table: pa.Table, width: int, random: np.random.Generator) -> pa.Table:
    """Word counts whose frequencies follow Zipf's law, less the hundred commonest words."""
    words = np.sort((100 * ((width - _WORDS) / 100) ** random.random((len(table), _WORDS))).astype(np.int32), axis=1)
    words = (words + np.arange(_WORDS, dtype=np.int32)).ravel()  # Distinct within a row.
    ends = np.arange(0, len(words) + 1, _WORDS, dtype=np.int32)
    parts = {
        "type": np.zeros(len(table), dtype=np.int8),
        "size": np.full(len(table), width, dtype=np.int32),
        "indices": pa.ListArray.from_arrays(ends, words),
        "values": pa.ListArray.from_arrays(ends, random.geometric(0.7, len(words)).astype(float)),
    }
    schema = StructType().add("id", "long").add("label", "integer").add("x", VectorUDT())
    table = table.append_column("x", pa.table(parts).to_struct_array())
    return table.replace_schema_metadata({"org.apache.spark.sql.parquet.row.metadata": schema.json()})


def part_of(path: str | Path, part: int = 0) -> str:
    return f"{path}/part-{part}.parquet"


def features(columns: list[str]) -> list[str]:
    return [name for name in columns if name.startswith("x")]
