"""Which format a path is in."""

from pathlib import PurePosixPath
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession

from spark_imbal.core.errors import ImbalError, listed, log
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
    return _BY_SUFFIX.get((path.with_suffix("") if path.suffix in _COMPRESSED else path).suffix)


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
    first = next((name for name in place.names() if "=" in name and (place / name).is_folder()), None)
    return [unquote(first.partition("=")[0]), *partitions_on_disk(place / first)] if first else []


def kept_partitioning(df: DataFrame, old: list[str]) -> list[str]:
    """The partition columns of an output that is replaced, as the new rows spell them."""
    names = {name.lower(): name for name in df.columns}
    if lacking := [name for name in old if name.lower() not in names]:
        raise ImbalError(
            f"The output is partitioned by {listed(lacking)}, which the new rows lack. Name other columns with "
            "--partition-by, or choose another output."
        )
    if old:
        log.info("Keeping the output's partitioning by %s", listed(old))
    return [names[name.lower()] for name in old]


def require_delta(spark: SparkSession) -> None:
    if "delta" not in str(spark.conf.get("spark.sql.extensions", "")).lower():
        raise ImbalError(
            "This is a Delta table, and Spark was started without Delta. Pass --format delta, or give spark-submit "
            "Delta's package and settings."
        )
