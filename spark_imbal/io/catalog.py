"""A catalog table, under the one name that all its spellings resolve to."""

from dataclasses import dataclass
from urllib.parse import unquote

from pyspark.sql import SparkSession

from spark_imbal.core.schema import quoted
from spark_imbal.io.places import Place


@dataclass(frozen=True)
class CatalogTable:
    spark: SparkSession
    catalog: tuple[str, ...]
    """Empty for a temporary view."""
    namespace: tuple[str, ...]
    name: str
    is_view: bool = False

    @classmethod
    def find(cls, spark: SparkSession, name: str) -> "CatalogTable | None":
        if not spark.catalog.tableExists(name):
            return None
        table = spark.catalog.getTable(name)
        catalog = (table.catalog,) if table.catalog else ()
        return cls(spark, catalog, tuple(table.namespace or ()), table.name, table.tableType in ("VIEW", "TEMPORARY"))

    def __str__(self) -> str:
        return ".".join(map(quoted, [*self.catalog, *self.namespace, self.name]))

    def is_same(self, other: "CatalogTable") -> bool:
        return str(self).lower() == str(other).lower()

    def detail(self, name: str) -> str | None:
        """A line of the table's description. Its columns come first, and may have the same names."""
        rows = [(row[0], row[1]) for row in self.spark.sql(f"DESCRIBE EXTENDED {self}").collect()]
        start = next((at for at, row in enumerate(rows) if row[0].startswith("# Detailed")), len(rows))
        return dict(rows[start:]).get(name)

    def places(self) -> list[Place]:
        """Where its rows are stored. For a view, the folders that it reads."""
        if not self.is_view and (location := self.detail("Location")):
            return [Place(self.spark, each) for each in {location, unquote(location)}]
        folders = {unquote(file).rpartition("/")[0] for file in self.spark.table(str(self)).inputFiles()}
        return [Place(self.spark, folder) for folder in folders]

    def rename_to(self, target: "CatalogTable") -> None:
        # RENAME TO takes a name within the catalog, and refuses one that starts with the catalog's own.
        within = ".".join(map(quoted, [*target.namespace, target.name]))
        self.spark.sql(f"ALTER TABLE {self} RENAME TO {within}")

    def drop(self) -> None:
        self.spark.sql(f"DROP TABLE IF EXISTS {self}")
