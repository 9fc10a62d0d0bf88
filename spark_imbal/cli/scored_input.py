"""What a scored table knows and files may lose: which class a score is of, and whether its rows are real."""

from collections.abc import Iterable
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.cli.settings import Evaluate
from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.label_columns import find_actions, is_tagged, read_tag, write_tag
from spark_imbal.core.labels import Label, same_label
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import column
from spark_imbal.core.tags import Tag
from spark_imbal.engine.scoring import with_tagged
from spark_imbal.io.record import read_records, read_samplers, was_drawn_blindly

_LOST_DIGITS = 1e-6
"""A spreadsheet rounds a number, but not the same number inside a text."""


def list_tags(df: DataFrame) -> dict[str, Any]:
    """The entry of a job's record that says what each of a model's columns holds."""
    return {"tags": {field.name: tag.to_dict() for field in df.schema if (tag := read_tag(field))}}


def require_unsampled_input(spark: SparkSession, address: str) -> None:
    """Refuse rows that have been through ``resample``, unless it drew real ones blindly within each class."""
    samplers = read_samplers(spark, address)
    if samplers and not was_drawn_blindly(spark, address, samplers):
        raise ImbalError(
            f"{address} has been through resample, with {listed(samplers)}. Its rows were copied, blended or chosen by"
            " one another's labels, so they cannot judge a model. Score and evaluate rows that were not resampled."
        )


def restore_tags(df: DataFrame, job: Evaluate, classes: Iterable[Label]) -> DataFrame:
    """The table, with what its model said of the scores and predictions wherever the files have lost that."""
    tags = _read_recorded_tags(df, job)
    if job.score_col not in tags and (tag := _infer_tag(df, job, sorted(classes))):
        tags[job.score_col] = tag
    for name, tag in tags.items():
        df = with_tagged(df, {name: column(name)}, tag.classes, tag.positiveLabel, tag.calibrated)
    return _restore_actions(df, job)


def _restore_actions(df: DataFrame, job: Evaluate) -> DataFrame:
    """The table, with the tag that ``score`` wrote down for a policy's column."""
    if find_actions(df):
        return df
    for record in read_records(df.sparkSession, job.input):
        for name, fields in record.get("tags", {}).items():
            if "otherwise" in fields and df.columns.count(name) == 1:
                df = df.withMetadata(name, write_tag(Tag(**fields)))
    return df


def _is_bare(df: DataFrame, name: str) -> bool:
    return df.columns.count(name) == 1 and not is_tagged(df.schema[name])


def _read_recorded_tags(df: DataFrame, job: Evaluate) -> dict[str, Tag]:
    """The tags that ``score`` wrote down beside its output."""
    names = [name for name in (job.score_col, job.prediction_col) if _is_bare(df, name)]
    if not names:
        return {}
    tags: dict[str, Tag] = {}
    for record in read_records(df.sparkSession, job.input):
        for name in record.get("tags", {}).keys() & set(names):
            tag = Tag(**record["tags"][name])
            first = tags.setdefault(name, tag)
            if tag.positiveLabel != first.positiveLabel:
                raise ImbalError(
                    f"Parts of {job.input} were scored by models whose positive classes differ:"
                    f" {listed([first.positiveLabel, tag.positiveLabel])}. Evaluate each part on its own."
                )
    return tags


def _infer_tag(df: DataFrame, job: Evaluate, classes: list[Label]) -> Tag | None:
    """For a file that has lost its record, as after a review in a spreadsheet.

    ``score`` also writes ``probability``, with an entry for each class in sorted order. The score repeats one of them.
    """
    if len(classes) != 2 or not all(_is_bare(df, name) for name in (job.score_col, job.prediction_col, "probability")):
        return None
    if not isinstance(df.schema[job.score_col].dataType, T.NumericType):
        return None
    kind = df.schema["probability"].dataType
    if isinstance(kind, T.StringType):
        pair = F.from_json("probability", "array<double>")
    elif kind == T.ArrayType(T.DoubleType()):
        pair = F.col("probability")
    else:
        return None
    score = column(job.score_col)
    repeats = [F.every(F.coalesce(F.abs(F.get(pair, slot) - score) < _LOST_DIGITS, F.lit(False))) for slot in (0, 1)]
    by_prediction = df.groupBy(column(job.prediction_col)).agg(F.avg(score).alias("mean"), F.array(*repeats))
    found = by_prediction.orderBy(F.desc("mean")).limit(LIMITS.classes).collect()
    slots = [slot for slot in (0, 1) if all(row[2][slot] for row in found)]
    if len(slots) != 1:
        return None
    scored_class = classes[slots[0]]
    # Other libraries' users take the second entry too, in another order of classes, so the predictions must agree.
    if slots == [1] and not same_label(found[0][0], scored_class):
        return None
    return Tag(classes, scored_class)
