"""Classes: checking their counts, naming them, and choosing the positive one."""

import json
import shlex
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NoReturn

from spark_imbal.core.errors import ImbalError, hint, listed, warn_of_unused
from spark_imbal.core.limits import LIMITS

Label = Any
"""A string, a boolean or a number."""


def checked_counts(counts: Mapping[Label, int], name: str, skip_nulls: bool, least: int = 2) -> dict[Label, int]:
    """The counts of real classes in sorted order, or an error that says why they cannot be used."""
    counts = merge_accents(counts)
    classes = {label: counts[label] for label in sorted(label for label in counts if label is not None)}
    is_all_distinct = len(classes) == sum(classes.values())
    # A caller that accepts one class also accepts a table so tiny that each of its rows has its own.
    if is_all_distinct and len(classes) > 2 and least > 1:
        _refuse_many_classes(name, "a distinct value on each row")
    if len(classes) > LIMITS.classes:
        _refuse_many_classes(name, "too many distinct values")
    if None in counts and not skip_nulls:
        is_known = "`" + name.replace("`", "``") + "` is not null"
        raise ImbalError(
            f"Label column {name!r} is null or NaN in {counts[None]:,} of {sum(counts.values()):,} rows.",
            fix="Filter them out, or set handleInvalid='skip'.",
            job_fix=f"Leave them out with --where {shlex.quote(is_known)}.",
        )
    if not classes:
        raise ImbalError("The table is empty: it has no labelled rows. Check the input and its filters.")
    if len(classes) < least:
        raise ImbalError(f"Label column {name!r} has only one class, {listed(classes)}. At least two are needed.")
    if alike := spelled_nearly_alike(classes):
        warnings.warn(
            f"Label column {name!r} has {listed(alike)}, which look like one class but are taken as {len(alike)}."
            " If they are one, spell them alike.",
            stacklevel=2,
        )
    return classes


def list_accent_spellings(label: Label) -> list[Label]:
    """The label, and any other way to store its accents: within their letters, or after them as a Mac does."""
    if not isinstance(label, str):
        return [label]
    return list(dict.fromkeys([label, unicodedata.normalize("NFC", label), unicodedata.normalize("NFD", label)]))


def merge_accents(counts: Mapping[Label, int]) -> dict[Label, int]:
    """A class that is stored in both ways is counted once, with its accents within their letters."""
    merged = dict(counts)
    for label in counts:
        if not isinstance(label, str) or not unicodedata.is_normalized("NFD", label):
            continue
        composed = unicodedata.normalize("NFC", label)
        if composed != label and composed in counts:
            merged[composed] += merged.pop(label)
    return merged


def _refuse_many_classes(name: str, cause: str) -> NoReturn:
    raise ImbalError(
        f"Label column {name!r} has {cause}, so it looks like an id or a measurement. Choose a column of"
        f" classes; the limit is {LIMITS.classes:,}."
    )


def spelled_nearly_alike(labels: Iterable[Label]) -> list[Label]:
    """Some labels that differ only in letter case, width, spaces around them or a full stop."""
    spellings = defaultdict(list)
    for label in labels:
        spellings[unicodedata.normalize("NFKC", str(label)).casefold().strip().rstrip(".")].append(label)
    return next((alike for alike in spellings.values() if len(alike) > 1), [])


def list_predictions(classes: list[Label]) -> list[Label]:
    """Each class as a prediction: numeric labels become doubles, as Spark's evaluators require."""
    if isinstance(classes[0], (str, bool)):
        return classes
    return [float(label) for label in classes]


def require_distinct_doubles(labels: list[Label]) -> None:
    """Refuse numeric labels that a prediction, which is a double, could not tell apart. They must be sorted."""
    for first, second in pairwise(label for label in labels if not isinstance(label, str)):
        if float(first) == float(second):
            raise ImbalError(
                f"The labels {first} and {second} are the same as doubles, which numeric predictions are. Cast the"
                " label column to text."
            )


def same_label(value: Label, label: Label) -> bool:
    """Whether a typed or stored value, such as "1" or "true", means this label."""
    if isinstance(label, str) and isinstance(value, bool):
        return label == str(value).lower()
    if isinstance(label, str):
        return str(value) in list_accent_spellings(label)
    if isinstance(value, str):
        try:
            value = json.loads(value.lower())
        except ValueError:
            return False
    return bool(value == label)


def find_label(value: Label, labels: Iterable[Label], role: str = "positiveLabel") -> Label:
    """The one of ``labels`` that a user's value means. ``role`` names the setting, for the error."""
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
        if given is not None:
            warn_of_unused("positiveLabel", f"there are {len(counts)} classes, and so no positive one")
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
