"""What a job can be told about its input and its output."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Format = Literal["parquet", "orc", "json", "csv", "delta", "table"]
ColumnType = Literal["text", "number", "boolean", "date", "timestamp"]
Scalar = str | bool | int | float


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class Job(Settings):
    output: str = Field(min_length=1, description="Where the result goes.")
    overwrite: bool = Field(False, description="Replace an existing output, once the new one is complete.")
    master: str | None = Field(None, description="Spark master. Default: spark-submit's, else local.")
    conf: dict[str, Scalar] = Field({}, description="A Spark property, such as spark.driver.memory=8g.")
    verbose: bool = Field(False, description="Show Spark's log and tracebacks.")


class Reading(Job):
    input: str = Field(min_length=1, description="A file, folder or glob, or table:NAME.")
    format: Format | None = Field(None, description="Format of an input or output whose path does not show it.")
    option: dict[str, Scalar] = Field({}, description="An option of Spark's reader; write.NAME goes to the writer.")
    where: str | None = Field(None, description="Use only the rows that meet this SQL condition.")
    encoding: str | None = Field(None, description="Encoding of a CSV file. Default: UTF-8.")
    decimal: Literal[".", ","] | None = Field(None, description="Decimal mark of a CSV file.")
    type: dict[str, ColumnType] = Field({}, description="A CSV column's type: text, number, boolean, date, timestamp.")


class WritingTable(Reading):
    partition_by: list[str] = Field([], description="Columns to partition the output by.")


class Labelled(Reading):
    label: str = Field(description="The column that holds the class.")


class Featured(Labelled):
    features: list[str] = Field([], description="Feature columns. Default: every column that has no other role.")
    exclude: list[str] = Field([], description="Columns that are not features.")
    id: str | None = Field(None, description="A column of unique keys; never a feature.")
    seed: int = Field(0, description="The same rows and seed give the same result.")


def spark_options(options: dict[str, Any]) -> dict[str, str]:
    return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in options.items()}
