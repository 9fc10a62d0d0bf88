"""Classes: checking their counts, naming them, and choosing the positive one."""

import json
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from spark_imbal.core.errors import ImbalError, hint, listed
from spark_imbal.core.limits import LIMITS

Label = Any
"""A string, a boolean or a number."""


def checked_counts(counts: Mapping[Label, int], name: str, skip_nulls: bool, least: int = 2) -> dict[Label, int]:
    """The counts of real classes in sorted order, or an error that says why they cannot be used."""
    classes = {label: counts[label] for label in sorted(label for label in counts if label is not None)}
    if len(classes) > LIMITS.classes or 2 < len(classes) == sum(classes.values()) and least > 1:
        cause = "a distinct value on each row" if max(classes.values()) == 1 else "too many distinct values"
        raise ImbalError(
            f"Label column {name!r} has {cause}, so it looks like an id or a measurement. Choose a column of"
            f" classes; the limit is {LIMITS.classes:,}."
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
