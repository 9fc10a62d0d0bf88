"""The outputs that a job refuses to replace."""

import re
from collections.abc import Sequence

from pyspark.sql import SparkSession

from spark_imbal.core.errors import ImbalError
from spark_imbal.io.catalog import CatalogTable
from spark_imbal.io.formats import TABLE_PREFIX, format_in_name
from spark_imbal.io.options import Job
from spark_imbal.io.places import Place

_JOB_FILE = re.compile(
    r"part-\d{5,}(-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}.*|-tid-\d+-.*)?"
    r"|_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|_(job|columns)\.json|\..+\.crc|\.DS_Store"
)
"""The names that Spark, a job of ours or the file system gives to files."""
_HIVE_FILE = re.compile(r"\d{6}_\d+(_copy_\d+)?(\.\w+)?")


def refuse_existing(job: Job, exists: bool) -> None:
    if exists and not job.overwrite:
        raise ImbalError(f"The output {job.output} already exists. Pass --overwrite to replace it.")


def refuse_table(spark: SparkSession, job: Job, table: CatalogTable, sources: Sequence[str]) -> None:
    if any((read := _source_table(spark, job, source)) and read.is_same(table) for source in sources):
        raise ImbalError(f"The output {job.output} is the input. Write to another table.")
    if table.is_view:
        raise ImbalError(f"The output {job.output} is a view. Write to a table.")
    refuse_overlap(spark, job, table.places(), sources)
    refuse_existing(job, True)


def refuse_overlap(spark: SparkSession, job: Job, targets: list[Place], sources: Sequence[str]) -> None:
    for source in sources:
        if table := _source_table(spark, job, source):
            read = table.places()
        else:
            read = [] if source.startswith(TABLE_PREFIX) else Place(spark, source).matches()
        if any(target.contains(place) or place.contains(target) for place in read for target in targets):
            raise ImbalError(f"The output {job.output} overlaps {source}, which this job reads. Write somewhere else.")


def refuse_foreign(folder: Place, may_be_model: bool = False, is_in_catalog: bool = False) -> None:
    """Refuse to replace a folder unless every file in it is part of one table or one saved model."""
    is_model = may_be_model and bool({"metadata", "stages"} & set(folder.names()))
    for path in folder.files():
        *folders, name = path.split("/")
        in_place = is_model or all("=" in each for each in folders)
        is_known = _JOB_FILE.fullmatch(name) or is_in_catalog and _HIVE_FILE.fullmatch(name)
        if not (in_place and is_known or folders[:1] == ["_temporary"]):
            raise foreign_error(folder, path)


def foreign_error(folder: Place, name: str) -> ImbalError:
    return ImbalError(
        f"{folder} holds files that are not a table written by Spark or a saved model, such as {name!r}. "
        "--overwrite would delete them: choose another output."
    )


def _source_table(spark: SparkSession, job: Job, source: str) -> CatalogTable | None:
    is_named = getattr(job, "format", None) == "table" and not format_in_name(source) and "/" not in source
    if source.startswith(TABLE_PREFIX) or is_named and not Place(spark, source).matches():
        return CatalogTable.find(spark, source.removeprefix(TABLE_PREFIX))
    return None
