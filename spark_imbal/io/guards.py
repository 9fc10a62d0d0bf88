"""The outputs that a job refuses to write, and the tables that it refuses to read."""

import re
from collections.abc import Sequence
from contextlib import suppress

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from spark_imbal.core.errors import ImbalError
from spark_imbal.io.catalog import CatalogTable
from spark_imbal.io.formats import DELTA_LOG, TABLE_PREFIX
from spark_imbal.io.options import Job
from spark_imbal.io.places import Place
from spark_imbal.io.staging import STAGING, require_whole

_JOB_FILE = re.compile(
    r"part-\d{5,}(-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}.*|-tid-\d+-.*)?"
    r"|_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|_(job|columns)\.json|\..+\.crc|\.DS_Store"
)
"""The names that Spark, a job of ours or the file system gives to files."""
_HIVE_FILE = re.compile(r"\d{6}_\d+(_copy_\d+)?(\.\w+)?")
_LOGS = {
    DELTA_LOG: "a Delta table",
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "a stream's output",
}
"""What shows that a folder's files are listed in a log, which a change behind its back would corrupt."""


def require_whole_table(spark: SparkSession, address: str) -> None:
    """Refuses to read a catalog table whose files are being replaced."""
    table = CatalogTable.find_input(spark, address)
    if table and table.is_in_metastore and not table.is_view and table.provider not in ("delta", "iceberg"):
        for place in table.find_places():
            require_whole(place)


def refuse_existing(job: Job, exists: bool) -> None:
    if exists and not job.overwrite:
        raise ImbalError(f"The output {job.output} already exists. Pass --overwrite to replace it.")


def refuse_overlap(
    spark: SparkSession, job: Job, targets: list[Place], sources: Sequence[str], table: CatalogTable | None = None
) -> None:
    """Refuses an output that is, holds or lies in something that the job reads."""
    for source in sources:
        if source_table := CatalogTable.find_input(spark, source):
            if str(source_table).lower() == str(table).lower():
                raise ImbalError(f"The output {job.output} is the input. Write to another table.")
            overlaps = _overlap(source_table.find_places(), targets)
        elif source.startswith(TABLE_PREFIX):
            continue
        else:
            place = Place(spark, source)
            overlaps = _overlap([place], targets) or _overlap(place.matches(), targets)
        if overlaps:
            raise ImbalError(f"The output {job.output} overlaps {source}, which this job reads. Write somewhere else.")


def _overlap(places: list[Place], others: list[Place]) -> bool:
    return any(place.contains(other) or other.contains(place) for place in places for other in others)


def refuse_logged(job: Job, folder: Place) -> None:
    """Refuses to change files in this folder if it is, or lies in, a table that keeps a log of its files."""
    folder = folder.real()
    for sign, kind in _LOGS.items():
        with suppress(Py4JJavaError):  # a writer may have no right to look above its output
            if folder.glob(sign):
                raise ImbalError(
                    f"The output {job.output} is inside {kind}, {folder}, and would corrupt it. Write somewhere else, "
                    "or to the whole table. --option write.partitionOverwriteMode=dynamic replaces single partitions."
                )
    if folder.name:
        refuse_logged(job, folder.parent)


def list_replaceable(folder: Place, may_be_model: bool = False, is_in_catalog: bool = False) -> list[str]:
    """A folder's files. It is refused unless each is part of one table or one saved model."""
    is_model = may_be_model and bool({"metadata", "stages"} & set(folder.names()))
    files = list(folder.files(skipped=STAGING))
    for path in files:
        *folders, name = path.split("/")
        is_in_place = is_model or all("=" in each for each in folders)
        is_known = _JOB_FILE.fullmatch(name) or (is_in_catalog and _HIVE_FILE.fullmatch(name))
        if not (is_in_place and is_known) and folders[:1] != ["_temporary"]:
            raise make_foreign_error(folder, path)
    return files


def make_foreign_error(folder: Place, name: str) -> ImbalError:
    return ImbalError(
        f"{folder} holds files that are not a table written by Spark or a saved model, such as {name!r}. "
        "--overwrite would delete them: choose another output."
    )
