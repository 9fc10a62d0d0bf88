"""A catalog table whose rows are the files in a folder: Hive's, or Spark's own. Its definition is never touched."""

import json
from dataclasses import replace
from posixpath import dirname
from typing import Any
from urllib.parse import unquote

from pyspark.errors import ParseException
from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.schema import quote_name, require_columns
from spark_imbal.engine.frames import with_setting
from spark_imbal.io.catalog import CatalogTable, quote_properties, quote_text, read_scala_items, read_scala_map, run_sql
from spark_imbal.io.columns import fit_columns
from spark_imbal.io.formats import select_replaced
from spark_imbal.io.guards import list_replaceable, refuse_existing, refuse_logged
from spark_imbal.io.options import WritingTable
from spark_imbal.io.places import Place
from spark_imbal.io.record import RECORD, Describe, Record, add_earlier_samplers, read_samplers, store_record
from spark_imbal.io.staging import STAGING, Moves, Staging, Work
from spark_imbal.io.versioned import vectors_to_arrays
from spark_imbal.io.writer_options import read_writer_options

_SHAPING = ("parquet.", "orc.", "avro.", "serialization.", "field.delim", "line.delim", "escape.delim", "compression")
"""How the properties begin that decide what a table's files look like."""
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class FileTable:
    """An existing table. Spark's own overwrite would delete its files before it computes the new ones.

    The new files are written through a draft: an external table like this one, whose folder is the job's own.
    """

    format = "table"

    def __init__(self, table: CatalogTable, job: WritingTable) -> None:
        self._table = table
        self._job = job
        self._spark: Any = table.spark
        jvm: Any = table.spark._jvm
        self._name = jvm.org.apache.spark.sql.catalyst.TableIdentifier(table.name, jvm.scala.Some(*table.namespace))
        self._metastore = self._spark._jsparkSession.sessionState().catalog()
        stored = self._metastore.getTableMetadata(self._name)
        self._properties = read_scala_map(stored.properties())
        self._is_managed = stored.tableType().name() == "MANAGED"
        self._lists_partitions = stored.tracksPartitionsInCatalog() and bool(table.partitioning)
        self._place = Place(table.spark, self._to_address(stored.location()))
        options = read_writer_options(table.spark, job, table.provider, read_scala_map(stored.storage().properties()))
        self._is_dynamic = options.is_dynamic and bool(table.partitioning)
        if "storage_handler" in self._properties or self._properties.get("transactional", "").lower() == "true":
            raise ImbalError(f"Spark cannot write {job.output}, which Hive itself manages. Choose another output.")
        refuse_logged(job, self._place)
        self._staging = Staging(self._place, self._finish)
        self._staging.tidy()
        self._list_files()

    def write(self, df: DataFrame, describe: Describe) -> Record:
        log.info("Writing %s (%s)", self._job.output, self._table.provider)
        if self._table.provider == "hive":
            df = vectors_to_arrays(df)
        df = fit_columns(df, self._spark.table(str(self._table)).schema)
        with self._staging.work() as work:
            draft = self._create_draft(work)
            # Otherwise Hive takes rows only for a partition that is named.
            with with_setting(self._spark, "hive.exec.dynamic.partition.mode", "nonstrict"):
                df.write.insertInto(str(draft))
            return self._install(work, describe(self._spark.table(str(draft))))

    def adopt(self, files: Place, record: Record) -> Record:
        """Makes a folder of finished files the table's rows."""
        with self._staging.work() as work:
            files.move_to(work.new)
            return self._install(work, record)

    def _create_draft(self, work: Work) -> CatalogTable:
        draft = self._name_draft(work)
        clauses = f"LOCATION {quote_text(str(work.new))}"
        if shaping := {key: value for key, value in self._properties.items() if key.startswith(_SHAPING)}:
            clauses += f" TBLPROPERTIES ({quote_properties(shaping)})"
        try:
            run_sql(self._spark, f"CREATE TABLE {draft} LIKE {self._table} {clauses}")
        except ParseException:  # older Sparks take no catalog's name here, and mean the metastore
            names = f"{replace(draft, catalog=())} LIKE {replace(self._table, catalog=())}"
            run_sql(self._spark, f"CREATE TABLE {names} {clauses}")
        return draft

    def _install(self, work: Work, record: Record) -> Record:
        self._staging.take_turn(work)
        stale = self._list_files()
        if self._is_dynamic:
            record = add_earlier_samplers(record, read_samplers(self._spark, f"table:{self._table}"))
        (work.new / RECORD).write_json(record)
        arriving = list(work.new.files())
        unlisted = self._find_unlisted(arriving)
        if self._is_dynamic:
            stale = select_replaced(stale, arriving)
        work.move_in(arriving, stale)
        if unlisted:
            self._table.alter(f"ADD IF NOT EXISTS {' '.join(unlisted)}")
        work.commit()
        return record

    def _find_unlisted(self, arriving: list[str]) -> list[str]:
        """The new partitions that the metastore lacks, as SQL. Refuses an old one whose files would stay."""
        if not self._lists_partitions:
            return []
        folders = set(map(dirname, arriving)) - {""}
        new = {tuple(unquote(part.partition("=")[2]) for part in folder.split("/")): folder for folder in folders}
        old = self._read_partitions()
        for values, address in old.items():
            if values in new:
                is_in_reach = address == str(self._place / new[values])
            else:
                is_in_reach = self._is_dynamic or address.startswith(f"{self._place}/")
            if not is_in_reach:
                raise ImbalError(
                    f"A partition of {self._job.output} has a location of its own, {address}, where an overwrite "
                    "would not replace it. Drop that partition, or choose another output."
                )
        return [
            f"{self._quote_partition(values)} LOCATION {quote_text(str(self._place / folder))}"
            for values, folder in new.items()
            if values not in old
        ]

    def _finish(self, work: Work, moves: Moves | None) -> None:
        """Brings the metastore in line with the folder, whichever rows stand. It can be cut off and repeated."""
        run_sql(self._spark, f"DROP TABLE IF EXISTS {self._name_draft(work)}")
        if moves is None:
            return
        touched = [self._place / folder for folder in set(map(dirname, moves.arriving + moves.stale))]
        gone = {str(folder) for folder in touched if not folder.exists()}
        if gone and self._lists_partitions:
            empty = [self._quote_partition(values) for values, at in self._read_partitions().items() if at in gone]
            if empty:
                self._table.alter(f"DROP IF EXISTS {', '.join(empty)}")
        if (self._place / RECORD).exists():
            store_record(self._table, json.loads((self._place / RECORD).read_text()))
        self._spark.catalog.refreshTable(str(self._table))
        if "Statistics" in self._table.details:  # planners would go on believing the old size
            run_sql(self._spark, f"ANALYZE TABLE {self._table} COMPUTE STATISTICS NOSCAN")

    def _list_files(self) -> list[str]:
        if self._is_managed:  # its folder holds nothing but its rows, whichever program named the files
            return list(self._place.files(skipped=STAGING))
        return list_replaceable(self._place, is_in_catalog=True)

    def _read_partitions(self) -> dict[tuple[str, ...], str]:
        """The address of each partition, by its values."""
        partitions = {}
        everything = self._spark._jvm.scala.Option.empty()
        for partition in read_scala_items(self._metastore.listPartitions(self._name, everything)):
            spec = {name.lower(): value for name, value in read_scala_map(partition.spec()).items()}
            values = tuple(spec[name.lower()] for name in self._table.partitioning)
            partitions[values] = self._to_address(partition.location())
        return partitions

    def _quote_partition(self, values: tuple[str, ...]) -> str:
        pairs = []
        for name, value in zip(self._table.partitioning, values):
            text = "null" if value == _NULL_PARTITION else quote_text(value)
            pairs.append(f"{quote_name(name)} = {text}")
        return f"PARTITION ({', '.join(pairs)})"

    def _name_draft(self, work: Work) -> CatalogTable:
        return replace(self._table, name=f"{self._table.name}_imbal_{work.id}")

    def _to_address(self, uri: Any) -> str:
        return self._spark._jvm.org.apache.hadoop.fs.Path(uri).toString()


class NewFileTable:
    """Its files wait in the database's folder, so that a job that fails or is killed as it computes leaves no table."""

    format = "table"

    def __init__(self, table: CatalogTable, job: WritingTable, provider: str) -> None:
        self._table = table
        self._job = job
        self._provider = provider
        self._options = read_writer_options(table.spark, job, provider).passed
        database = table.spark.catalog.getDatabase(".".join(map(quote_name, [*table.catalog, *table.namespace])))
        self._staging = Staging(Place(table.spark, database.locationUri))
        self._staging.tidy()

    def write(self, df: DataFrame, describe: Describe) -> Record:
        require_columns(df, self._job.partition_by, "--partition-by")
        log.info("Writing %s (%s)", self._job.output, self._provider)
        spark = df.sparkSession
        partitions = self._job.partition_by or None
        with self._staging.work() as work:
            df.write.options(**self._options).save(str(work.new), self._provider, partitionBy=partitions)
            record = describe(spark.read.options(**self._options).load(work.new.as_glob(), self._provider, df.schema))
            if spark.catalog.tableExists(str(self._table)):  # another job has made it meanwhile
                refuse_existing(self._job, True)
            empty = df.limit(0).write.options(**self._options)
            empty.saveAsTable(str(self._table), self._provider, partitionBy=partitions)
            return FileTable(self._table, self._job.model_copy(update={"option": {}})).adopt(work.new, record)
