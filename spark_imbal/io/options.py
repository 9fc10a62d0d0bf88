"""What a job can be told about its input and its output."""

import re
from typing import Any, Literal, NoReturn

from pydantic import BaseModel, ConfigDict, Field

_COLUMN_KEYS = """label features exclude id group time per per_day value amount cost_fp cost_fn score_col prediction_col
    action_col weight_col partition_by type threshold_by label_time cluster values"""
WRITER_PREFIX = "write."
Format = Literal["parquet", "orc", "json", "csv", "delta", "iceberg", "table"]
ColumnType = Literal["text", "number", "boolean", "date", "timestamp"]
Scalar = str | bool | int | float


class _Absent:
    def __get__(self, *_: object) -> NoReturn:
        raise AttributeError


class _WithoutSchemaMethod:
    """Before 2.12, Pydantic takes its own deprecated method for the default of an inherited field of that name."""

    schema = _Absent()


class Settings(_WithoutSchemaMethod, BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class Job(Settings):
    output: str = Field(min_length=1, description="Where the result goes.")
    overwrite: bool = Field(False, description="Replace an existing output, once the new one is complete.")
    master: str | None = Field(None, description="Spark master. Default: spark-submit's, else local.")
    conf: dict[str, Scalar] = Field({}, description="A Spark property, such as spark.driver.memory=8g.")
    verbose: bool = Field(False, description="Show Spark's log and tracebacks.")

    @classmethod
    def get_command(cls) -> str:
        """The command that runs the job. A class whose plain name the library uses ends in "Job"."""
        return cls.__name__.removesuffix("Job").lower()


class Reading(Job):
    input: str = Field(min_length=1, description="A file, folder or glob, or table:NAME.")
    format: Format | None = Field(None, description="Format of an input or output whose path does not show it.")
    option: dict[str, Scalar] = Field({}, description="An option of Spark's reader; write.NAME goes to the writer.")
    where: str | None = Field(None, description="Use only the rows that meet this SQL condition.")
    encoding: str | None = Field(None, description="Encoding of a CSV file. Default: UTF-8.")
    decimal: Literal[".", ","] | None = Field(None, description="Decimal mark of a CSV file.")
    type: dict[str, ColumnType] = Field({}, description="A CSV column's type: text, number, boolean, date, timestamp.")
    schema: str | None = Field(  # type: ignore[assignment]
        None, description="Spark's types for columns of CSV or JSON, such as 'id string, amount decimal(19,2)'."
    )

    def list_named_columns(self) -> list[str]:
        values = [getattr(self, key, None) for key in _COLUMN_KEYS.split()]
        names = [name for each in values if isinstance(each, list | dict) for name in each]
        return names + [each for each in values if isinstance(each, str)]

    def respell(self, names: list[str], known: list[str]) -> list[str]:
        """A file's names of columns, in the letter case of the job's flags or of the ``known`` names."""
        spelled = {name.lower(): name for name in [*self.list_named_columns(), *known]}
        return [spelled.get(name.lower(), name) for name in names]

    def lower_case_options(self) -> dict[str, str]:
        """The reader's options by their names in lower case, with the encoding among them however it was given."""
        options = {name.lower(): value for name, value in self.reader_options().items()}
        if encoding := self.encoding or options.get("encoding") or options.get("charset"):
            options["encoding"] = encoding
        return options

    def filters_by(self, name: str) -> bool:
        return bool(self.where and re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", self.where))

    def reader_options(self) -> dict[str, str]:
        return spark_options({name: value for name, value in self.option.items() if not name.startswith(WRITER_PREFIX)})


class WritingTable(Reading):
    partition_by: list[str] = Field([], description="Columns to partition the output by.")

    def writer_options(self) -> dict[str, str]:
        names = [name for name in self.option if name.startswith(WRITER_PREFIX)]
        return spark_options({name.removeprefix(WRITER_PREFIX): self.option[name] for name in names})


class Labelled(Reading):
    label: str = Field(description="The column that holds the class.")


class Featured(Labelled):
    features: list[str] = Field([], description="Feature columns. Default: every column that has no other role.")
    exclude: list[str] = Field([], description="Columns that are not features.")
    id: str | None = Field(None, description="A column of unique keys; never a feature.")
    seed: int = Field(0, description="The same rows and seed give the same result.")


def spark_options(options: dict[str, Any]) -> dict[str, str]:
    return {name: _spell_option(value) for name, value in options.items()}


def _spell_option(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
