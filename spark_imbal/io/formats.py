"""Which format a path is in."""

from pathlib import PurePosixPath
from posixpath import dirname
from urllib.parse import unquote

from pyspark.sql import SparkSession

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.platform import read_setting
from spark_imbal.io.options import Reading
from spark_imbal.io.places import Place

TABLE_PREFIX = "table:"
DELTA_LOG = "_delta_log"

_BY_SUFFIX = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".csv", ".tsv", ".tab"], "csv"),
    ".orc": "orc",
    ".delta": "delta",
}
_COMPRESSED = {".gz", ".bz2", ".deflate", ".lz4", ".snappy", ".zst"}


def format_in_name(address: str) -> str | None:
    if address.startswith(TABLE_PREFIX):
        return "table"
    path = PurePosixPath(address.lower())
    if path.suffix in _COMPRESSED:
        path = path.with_suffix("")
    return _BY_SUFFIX.get(path.suffix)


def format_on_disk(place: Place) -> str | None:
    """The format of a file, or of the first data file in a folder or its partitions."""
    names = place.names()
    if DELTA_LOG in names:
        return "delta"
    data = [name for name in names if not name.startswith(("_", ".")) or "=" in name]
    if data and "=" in data[0] and (place / data[0]).is_folder():
        return format_on_disk(place / data[0])
    return next(filter(None, map(format_in_name, [*data, place.name])), None)


def shows_format(spark: SparkSession, job: Reading) -> bool:
    """Whether the input's format is known without --format."""
    return bool(format_in_name(job.input) or any(map(format_on_disk, Place(spark, job.input).matches()[:1])))


def partitions_on_disk(place: Place) -> list[str]:
    """The partition columns of a folder, from the name of the first partition at each depth."""
    for name in place.names():
        if "=" in name and (place / name).is_folder():
            return [unquote(name.partition("=")[0]), *partitions_on_disk(place / name)]
    return []


def select_replaced(old: list[str], new: list[str]) -> list[str]:
    """The paths of the old files that a dynamic overwrite replaces: those in a folder that gets a new file."""
    folders = set(map(dirname, new))
    # At the top, those are only the files that describe the table.
    return [path for path in old if dirname(path) in folders and ("/" in path or path.startswith(("_", ".")))]


def require_delta(spark: SparkSession) -> None:
    if "delta" not in read_setting(spark, "spark.sql.extensions").lower():
        raise ImbalError(
            "This is a Delta table, and Spark was started without Delta. Pass --format delta, or give spark-submit "
            "Delta's package and settings."
        )
