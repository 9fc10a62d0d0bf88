"""A folder on any file system that Spark knows. It uses Spark's readers and writers, so that Connect can too."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyspark.errors import AnalysisException
from pyspark.ml.util import MLWriter
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_imbal.core.folders import Chunk, Folder
from spark_imbal.core.platform import is_connect

_CHUNK_COLUMNS = "start long, bytes binary"


@dataclass(frozen=True)
class SparkFolder(Folder):
    spark: SparkSession

    def list_files(self) -> list[str]:
        try:
            return self._read("binaryFile").inputFiles()
        except AnalysisException as error:
            if "PATH_NOT_FOUND" in str(error):
                return []
            raise

    def read_texts(self) -> dict[str, str]:
        # A file that fails Hadoop's own checksum is left out, and so counts as damaged.
        files = self._read("text", wholetext=True, ignoreCorruptFiles=True)
        return {row["file_name"]: row["value"] for row in files.select("_metadata.file_name", "value").collect()}

    def read_chunks(self) -> list[Chunk]:
        # With the columns given, Spark needs no job to find them.
        rows = self._read("parquet", schema=_CHUNK_COLUMNS).collect()
        return [(start, piece) for start, piece in rows]

    def add_text(self, text: str) -> None:
        line = self.spark.range(1, numPartitions=1).select(F.lit(text))
        line.write.mode("append").text(self.path, compression="none")

    def write_chunks(self, chunks: list[Chunk]) -> None:
        # A session that uses Arrow takes a pandas table at once, while a list starts a Python worker for each core.
        rows = pd.DataFrame(chunks, columns=["start", "bytes"])
        self.spark.createDataFrame(rows, _CHUNK_COLUMNS).coalesce(1).write.parquet(self.path)

    def delete(self) -> None:
        # Deleting a path before a model is written there is the one way to delete that both kinds of session have.
        if is_connect(self.spark):
            from pyspark.ml.connect.readwrite import RemoteMLWriter

            RemoteMLWriter.handleOverwrite(self.path, True)
        else:
            MLWriter().session(self.spark)._handleOverwrite(self.path)

    def compute_checksum(self) -> str:
        """One SHA-256 for the contents of all the files, whatever their names."""
        rows = self._read("binaryFile").where("length > 0").select(F.sha2("content", 256)).collect()
        return hashlib.sha256("".join(sorted(row[0] for row in rows)).encode()).hexdigest()

    def _read(self, file_format: str, **options: Any) -> DataFrame:
        """The files at any depth."""
        pattern = re.sub(r"[][{}*?\\]", r"\\\g<0>", self.path)  # Spark would take brackets and stars for a pattern.
        # Given one path, Spark first looks there for a stream's log, and logs a stack trace if the path is missing.
        # Given two it does not, and a recursive listing holds each file once.
        return self.spark.read.load([pattern, pattern], file_format, recursiveFileLookup=True, **options)
