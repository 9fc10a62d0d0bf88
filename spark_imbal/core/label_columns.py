"""Classes as columns of a DataFrame: reading, counting, numbering and tagging them."""

import json
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.collations import spell_alike
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.held import Held
from spark_imbal.core.labels import (
    Label,
    checked_counts,
    list_accent_spellings,
    list_predictions,
    merge_accents,
    require_distinct_doubles,
)
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import TEXT, column, require_columns
from spark_imbal.core.settings import UNLABELLED
from spark_imbal.core.tags import Tag

REBALANCED_KEY = "spark_imbal_rebalanced"
"""In the metadata of a label column whose rows were resampled, or of a column of weights that rebalance the classes."""

_TAG = "spark_imbal"
_DIGITS_OF_A_DOUBLE = 15


def label_value(df: DataFrame, name: str, role: str = "labelCol", known: Iterable[Label] = ()) -> Column:
    """The label in the form that Python sees: fractional types as doubles, NaN as null, and one spelling a class."""
    if isinstance(df, Held):
        return read_labels(df, name, role)
    if isinstance(_check_label(df, name, role), T.FractionalType):
        return F.nanvl(column(name).cast("double"), F.lit(None).cast("double"))
    return spell_alike(df, [name], known).get(name, column(name))


def read_labels(held: Held, name: str, role: str = "labelCol") -> pa.Array:
    """``label_value`` of held rows. A class whose accents are stored in two ways gets the spelling of its count."""
    if isinstance(_check_label(held, name, role), T.FractionalType):
        return pa.array(held.read_numbers(name) + 0.0, from_pandas=True)  # Adding 0 turns -0.0 into 0.0.
    labels = held.read(name)
    if not isinstance(held.schema[name].dataType, TEXT):
        return labels
    encoded = labels.dictionary_encode()
    stored = encoded.dictionary.to_pylist()
    kept = merge_accents(dict.fromkeys(stored, 0))
    merged = {each: unicodedata.normalize("NFC", each) for each in stored if each not in kept}
    spellings = [merged.get(each, each) for each in stored]
    return pa.array(spellings, pa.string()).take(encoded.indices)


def number_labels(held: Held, name: str, classes: Sequence[Label]) -> np.ndarray:
    """``class_index`` of held rows, with -1 for null."""
    places = {spelling: place for place, each in enumerate(classes) for spelling in list_accent_spellings(each)}
    places |= {each: place for place, each in enumerate(classes)}
    encoded = read_labels(held, name).dictionary_encode(null_encoding="encode")
    numbers = np.array([places.get(each, -1) for each in encoded.dictionary.to_pylist()], dtype=np.int32)
    return numbers[encoded.indices.to_numpy()]


def _check_label(df: DataFrame, name: str, role: str) -> T.DataType:
    require_columns(df, [name], role)
    kind = df.schema[name].dataType
    if isinstance(kind, T.DecimalType) and kind.precision > _DIGITS_OF_A_DOUBLE:
        _require_distinct_doubles(df, name)
    if not isinstance(kind, (T.NumericType, T.BooleanType, *TEXT)):
        raise ImbalError(f"Column {name!r} for {role} must be string, boolean or numeric, not {kind.simpleString()}.")
    return kind


def _require_distinct_doubles(df: DataFrame, name: str) -> None:
    if isinstance(df, Held):
        require_distinct_doubles(sorted(df.read(name).drop_null().unique().to_pylist()))
        return
    labels = df.select(column(name)).dropna().distinct().limit(LIMITS.classes + 1).collect()
    require_distinct_doubles(sorted(row[0] for row in labels))


def class_counts(
    df: DataFrame, labelCol: str, least: int = 2, skip_nulls: bool = False, known: Iterable[Label] = ()
) -> dict[Label, int]:
    """The rows of each class, in sorted order. Fewer than ``least`` classes are refused."""
    labels = label_value(df, labelCol, known=known)
    if isinstance(df, Held):
        tallies = pc.value_counts(labels).to_pylist()
        return checked_counts({each["values"]: each["counts"] for each in tallies}, labelCol, skip_nulls, least)
    # One more for null, and one more to tell that there are too many.
    counted = df.groupBy(labels.alias("label")).count().limit(LIMITS.classes + 2).collect()
    return checked_counts({row[0]: row[1] for row in counted}, labelCol, skip_nulls, least)


def labelled_rows(df: DataFrame, labelCol: str, handleInvalid: str) -> DataFrame:
    """Without the rows whose label is not known yet, if those are to be skipped."""
    if UNLABELLED["handleInvalid"].check("handleInvalid", handleInvalid) == "error":
        return df
    require_columns(df, [labelCol], "labelCol")
    if isinstance(df, Held):
        return df.where(pc.invert(df.read(labelCol).is_null(nan_is_null=True)))
    label = column(labelCol)
    if isinstance(df.schema[labelCol].dataType, T.FractionalType):
        return df.where(label.isNotNull() & ~F.isnan(label))
    return df.where(label.isNotNull())


def class_tag(classes: list[Label], positive: Label | None, calibrated: bool | None = None) -> dict[str, str]:
    """Column metadata that tells later stages what a score is of, and whether it is a true probability."""
    return write_tag(Tag(classes, positive, calibrated))


def write_tag(tag: Tag) -> dict[str, str]:
    """The tag as a column's metadata."""
    return {_TAG: json.dumps(tag.to_dict())}


def is_tagged(field: T.StructField) -> bool:
    return _TAG in field.metadata


def read_tag(field: T.StructField) -> Tag | None:
    """What a stage of ours has said of the column that it wrote."""
    if not is_tagged(field):
        return None
    return Tag(**json.loads(field.metadata[_TAG]))


def find_actions(df: DataFrame, name: str | None = None) -> tuple[str, Tag] | None:
    """The name and the tag of the last column that a policy wrote, or of the column ``name`` if a policy wrote it."""
    for field in reversed(df.schema.fields):
        tag = read_tag(field)
        if tag and tag.otherwise is not None and name in (None, field.name):
            return field.name, tag
    return None


def tagged_classes(df: DataFrame, *names: str | None) -> tuple[list[Label] | None, Label | None]:
    """The classes and the positive one, from the first of these columns that a stage of ours wrote."""
    for field in df.schema:
        if field.name in names and (tag := read_tag(field)):
            return tag.classes, tag.positiveLabel
    return None, None


def require_calibrated(df: DataFrame, name: str, user: str) -> None:
    """Refuse scores that are known not to be true probabilities. ``user`` is the stage or setting that needs them."""
    if tag := read_tag(df.schema[name]):
        tag.require_calibrated(name, user)


def has_true_rates(df: DataFrame, label: str, weight: str | None) -> bool:
    """Whether the classes are as common as in real life, as far as samplers and ``ClassWeighter`` have left word."""
    return not any(REBALANCED_KEY in field.metadata for field in df.schema if field.name in (label, weight))


def class_index(label: Column, classes: Sequence[Label], indices: Iterable[int] | None = None) -> Column:
    """Each label's place among the classes, or its entry in ``indices``; null for any other value."""
    if indices is None:
        indices = range(len(classes))
    case = F.when(F.lit(False), 0)
    for each, index in zip(classes, indices):
        for spelling in list_accent_spellings(each):
            case = case.when(label == F.lit(spelling), index)
    return case


def respell_accents(label: Column, classes: Sequence[str]) -> Column:
    """Labels of text, with their accents stored as those of ``classes`` are."""
    case = F.when(label.isin(list(classes)), label)
    for each in classes:
        for other in list_accent_spellings(each)[1:]:
            case = case.when(label == other, each)
    return case.otherwise(label)


def pick(index: Column, classes: list[Label]) -> Column:
    """The class at each index, as a prediction."""
    require_distinct_doubles(classes)
    return F.get(F.array(*map(F.lit, list_predictions(classes))), index)
