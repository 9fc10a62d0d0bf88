"""Classes: counting them, naming them, and choosing the positive one."""

import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError, hint, listed
from spark_imbal.core.schema import TEXT, column, require_columns

MAX_CLASSES = 1_000

Label = Any
"""A string, a boolean or a number."""

_TAG = "spark_imbal"


def label_value(df: DataFrame, name: str, role: str = "labelCol") -> Column:
    """The label in the form that Python sees: fractional types as doubles, and NaN as null."""
    require_columns(df, [name], role)
    kind = df.schema[name].dataType
    if isinstance(kind, T.FractionalType):
        return F.nanvl(column(name).cast("double"), F.lit(None).cast("double"))
    if not isinstance(kind, (T.IntegralType, T.BooleanType, *TEXT)):
        raise ImbalError(f"Column {name!r} for {role} must be string, boolean or numeric, not {kind.simpleString()}.")
    return column(name)


def class_counts(df: DataFrame, labelCol: str, least: int = 2, skip_nulls: bool = False) -> dict[Label, int]:
    counted = df.groupBy(label_value(df, labelCol).alias("label")).count().limit(MAX_CLASSES + 2).collect()
    return checked_counts({row[0]: row[1] for row in counted}, labelCol, skip_nulls, least)


def checked_counts(counts: Mapping[Label, int], name: str, skip_nulls: bool, least: int = 2) -> dict[Label, int]:
    """The counts of real classes in sorted order, or an error that says why they cannot be used."""
    classes = {label: counts[label] for label in sorted(label for label in counts if label is not None)}
    if len(classes) > MAX_CLASSES or 2 < len(classes) == sum(classes.values()) and least > 1:
        found = "a distinct value on each row" if max(classes.values()) == 1 else "too many distinct values"
        raise ImbalError(
            f"Label column {name!r} has {found}, so it looks like an id or a measurement. Choose a column of"
            f" classes; the limit is {MAX_CLASSES:,}."
        )
    if None in counts and not skip_nulls:
        raise ImbalError(
            f"Label column {name!r} is null or NaN in {counts[None]:,} of {sum(counts.values()):,} rows. Filter them"
            " out, or set handleInvalid to 'skip' or 'keep' on a sampler or classifier."
        )
    if not classes:
        raise ImbalError("The table is empty: it has no labelled rows. Check the input and its filters.")
    if len(classes) < least:
        raise ImbalError(f"Label column {name!r} has only one class, {listed(classes)}. At least two are needed.")
    return classes


def same_label(value: Label, label: Label) -> bool:
    """Whether a typed or stored value, such as "1" or "true", means this label."""
    if isinstance(label, str):
        return label == (str(value).lower() if isinstance(value, bool) else str(value))
    if isinstance(value, str):
        try:
            value = json.loads(value.lower())
        except ValueError:
            return False
    return bool(value == label)


def find_label(value: Label, labels: Iterable[Label], role: str = "positiveLabel") -> Label:
    labels = list(labels)
    for label in labels:
        if same_label(value, label):
            return label
    raise ImbalError(f"{role} names {value!r}, but the labels found are {listed(labels)}.{hint(value, labels)}")


def is_zero_one(labels: Iterable[Label]) -> bool:
    return all(not isinstance(label, str) and label in (0, 1) for label in labels)


def positive_label(counts: Mapping[Label, int], given: Label | None) -> Label | None:
    """The class of interest; None when there are more than two."""
    if given is not None:
        given = find_label(given, counts)
    if len(counts) > 2:
        return None
    if given is not None:
        return given
    if is_zero_one(counts):
        return max(counts)
    rarer = min(counts, key=lambda label: counts[label])
    if len(counts) == 2 and len(set(counts.values())) == 1:
        warnings.warn(
            f"Both classes are equally common, so {rarer!r} is taken as positive. Set positiveLabel.", stacklevel=2
        )
    return rarer


def class_tag(classes: list[Label], positive: Label | None) -> dict[str, str]:
    """Column metadata that tells later stages what a score or a probability is of."""
    return {_TAG: json.dumps({"classes": classes, "positiveLabel": positive})}


def tagged_classes(df: DataFrame, *names: str | None) -> tuple[list[Label] | None, Label | None]:
    for field in df.schema:
        if field.name in names and _TAG in field.metadata:
            tag = json.loads(field.metadata[_TAG])
            return tag["classes"], tag["positiveLabel"]
    return None, None


def class_index(label: Column, classes: Sequence[Label], indices: Iterable[int] | None = None) -> Column:
    """Each label's place among the classes, or its entry in ``indices``; null for any other value."""
    pairs = zip(classes, range(len(classes)) if indices is None else indices)
    return reduce(lambda case, pair: case.when(label == F.lit(pair[0]), pair[1]), pairs, F.when(F.lit(False), 0))


def pick(index: Column, classes: list[Label]) -> Column:
    """The class at each index, as a prediction: numeric labels become doubles, as Spark's evaluators require."""
    values = [F.lit(label if isinstance(label, (str, bool)) else float(label)) for label in classes]
    return F.get(F.array(*values), index)
