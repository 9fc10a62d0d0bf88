"""The record that a job leaves with its output."""

import json
import platform
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from importlib import import_module
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

import spark_imbal
from spark_imbal.core.errors import log
from spark_imbal.core.schema import quote_name
from spark_imbal.io.catalog import CatalogTable, run_sql
from spark_imbal.io.formats import DELTA_LOG, TABLE_PREFIX, require_delta
from spark_imbal.io.masking import mask_settings
from spark_imbal.io.options import Job, WritingTable
from spark_imbal.io.places import Place

RECORD = "_job.json"  # the underscore keeps Spark and Arrow from reading it as data
RECORD_PROPERTY = "spark_imbal.job"
Record = dict[str, Any]
Describe = Callable[[DataFrame], Record]
"""From the rows of an output to its record."""
_MODULE_OF_LIBRARY = {name: name for name in ("numpy", "pandas", "pyarrow", "scipy", "xgboost")}
_MODULE_OF_LIBRARY["scikit-learn"] = "sklearn"
_REDACTED = re.compile(r"(?i)url|secret|password|token|access\.?key")


def make_record(spark: SparkSession, job: Job, features: Sequence[str] = (), **counts: dict[Any, int]) -> Record:
    """``counts`` holds the rows of each class, under the name of the part or step that was counted."""
    record = {
        "job": job.get_command(),
        "finished": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "settings": mask_settings(job.model_dump()),
        "seed": getattr(job, "seed", None),
        "features": list(features),
        "versions": {
            "spark-imbal": spark_imbal.__version__,
            "spark": spark.version,
            "python": platform.python_version(),
            **{name: import_module(module).__version__ for name, module in _MODULE_OF_LIBRARY.items()},
        },
        "counts": {stage: {str(label): rows for label, rows in by_class.items()} for stage, by_class in counts.items()},
    }
    if isinstance(job, WritingTable):
        return add_earlier_samplers(record, read_samplers(spark, job.input))
    return record


def store_record(table: CatalogTable, record: Record) -> None:
    """The rows are committed by now, so a catalog that lets a job write but not alter a table does not fail it."""
    # A JSON escape keeps the record from SHOW TBLPROPERTIES' redaction, which a column named "hourly" would set off.
    text = _REDACTED.sub(lambda word: f"{word[0][:-1]}\\u{ord(word[0][-1]):04x}", json.dumps(record))
    try:
        table.write_long_property(RECORD_PROPERTY, text)
    except (PySparkException, Py4JJavaError) as error:
        cause = str(error).strip().partition("\n")[0]
        log.warning("The rows are written, but the catalog refused the job's record: %s", cause)


def add_earlier_samplers(record: Record, samplers: list[str]) -> Record:
    """Notes the samplers behind rows that the job took from its input, or left in its output."""
    if not samplers:
        return record
    return record | {"earlier_samplers": sorted({*record.get("earlier_samplers", []), *samplers})}


def read_samplers(spark: SparkSession, address: str) -> list[str]:
    """The methods of all the ``resample`` jobs that the rows at this address have been through."""
    samplers = set()
    for record in read_records(spark, address):
        samplers.update(record.get("earlier_samplers", []))
        if record.get("job") == "resample":
            samplers.add(record["settings"]["method"])
    return sorted(samplers)


def was_drawn_blindly(spark: SparkSession, address: str, samplers: list[str]) -> bool:
    """Whether the rows that these samplers left are real ones, each drawn at most once and at random in its class."""
    has_copies = any(record["settings"].get("set", {}).get("replacement") for record in read_records(spark, address))
    return samplers == ["random-under"] and not has_copies


def read_records(spark: SparkSession, address: str) -> list[Record]:
    """The records of a catalog table, or of the tables that a path or glob is, is part of, or has as partitions."""
    if table := CatalogTable.find_input(spark, address):
        texts = [table.read_long_property(RECORD_PROPERTY)]
    elif address.startswith(TABLE_PREFIX):
        texts = []
    else:
        folders = {str(folder): folder for match in Place(spark, address).matches() for folder in _find_tables(match)}
        texts = [_read_text(spark, folder) for folder in folders.values()]
    return [json.loads(text) for text in texts if text]


def _find_tables(place: Place) -> list[Place]:
    """The folders whose record could describe the rows in this place."""
    place = place.real()
    folders = [place.parent] if place.is_file() else [place]
    while "=" in folders[-1].name:
        folders.append(folders[-1].parent)
    if place.is_folder() and not (place / RECORD).exists():
        folders += [record.parent for record in place.glob(f"*=*/{RECORD}")]
    return folders


def _read_text(spark: SparkSession, folder: Place) -> str | None:
    with suppress(Py4JJavaError):  # a reader may have no right to look beside its input
        if (folder / RECORD).exists():
            return (folder / RECORD).read_text()
        if (folder / DELTA_LOG).exists():
            require_delta(spark)
            return _read_delta_text(spark, folder)
    return None


def _read_delta_text(spark: SparkSession, folder: Place) -> str | None:
    """The record in the latest commit that has one, unless another program has replaced every row since."""
    for commit in run_sql(spark, f"DESCRIBE HISTORY delta.{quote_name(str(folder))}"):
        if (commit.userMetadata or "").startswith('{"job": '):
            return commit.userMetadata
        how = commit.operationParameters
        # Delta's history does not tell an overwrite of all partitions from an overwrite of some.
        if how.get("mode") == "Overwrite" and how.get("partitionBy", "[]") == "[]" and "predicate" not in how:
            break
    return None
