"""The classes of a scored table, which of them is positive, and where each one's score is. It needs no Spark."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.labels import Label, is_zero_one, positive_label, same_label

_ABSENT = "(other)"
"""Stands for the second class of a table that shows only one."""


@dataclass(frozen=True)
class Observed:
    """What a pass over a scored table has shown. ``label`` and ``score`` are the names of its columns."""

    label: str
    score: str | None
    counts: Mapping[Label, int]
    """The rows of each actual class."""
    said: Mapping[Label, tuple[float, float]] = field(default_factory=dict)
    """The predicted classes, each with the least and the greatest score at which it was predicted."""
    widths: frozenset[int] = frozenset()
    """The lengths of the vectors of scores. It is empty where a score is one number."""
    order: list[Label] | None = None
    """The model's classes in the order of a vector, where that is known."""
    scored_class: Label | None = None
    """The model's own positive class, where that is known."""


@dataclass(frozen=True)
class ClassChoice:
    """``classes`` are sorted, and ``positive`` is None with more than two."""

    classes: list[Label]
    positive: Label | None
    slots: list[int | None]
    """Where the positive class's score is, or else each class's; see ``score_at``."""


def choose_classes(seen: Observed, positive: Label | None) -> ClassChoice:
    """The labels, with any class that the model or the caller knows of but no row has."""
    if len(seen.widths) > 1:
        raise ImbalError(f"The vectors in {seen.score!r} differ in length: {sorted(seen.widths)}.")
    order = seen.order
    if order is None and seen.widths and set(seen.counts) <= set(range(*seen.widths)):
        order = list(range(*seen.widths))
    classes = _list_classes(seen, order or [], positive)

    scored_class = None
    if seen.scored_class is not None and len(classes) == 2:
        scored_class = classes[find_place(seen.scored_class, classes)]
    if positive is None:
        positive = scored_class
    if positive is None and is_zero_one(classes):
        positive = 1
    if positive is None and len(classes) == 2 and seen.score and not seen.widths:
        positive = _infer_scored_class(seen, classes)
    positive = positive_label({label: seen.counts.get(label, 0) for label in classes}, positive)

    if not seen.score:
        return ClassChoice(classes, positive, [])
    if not seen.widths and positive is not None:
        # One number is the score of slot 1, and the other class's is what it leaves.
        is_own_score = scored_class is None or scored_class == positive
        slot = 1 if is_own_score else 0
        return ClassChoice(classes, positive, [slot])
    return ClassChoice(classes, positive, _find_slots(seen, classes, order or classes, positive))


def find_place(value: Label, classes: list[Label]) -> int:
    """The place among the classes of a label or a prediction, which may be of another type."""
    return next(index for index, label in enumerate(classes) if mean_the_same(value, label))


def _list_classes(seen: Observed, known: Iterable[Label], positive: Label | None) -> list[Label]:
    classes = list(seen.counts)
    for value in [*known, *sorted(seen.said)]:
        _admit(value, classes, seen)
    if len(classes) == 1 and positive is not None:
        _admit(positive, classes, seen)
    if len(classes) == 1:
        (only,) = classes
        if isinstance(only, str):
            classes.append(_ABSENT)
        else:
            classes.append(type(only)(not only))
    return sorted(classes)


def _admit(value: Label, classes: list[Label], seen: Observed) -> None:
    """Add a class in the labels' own type, unless it is there."""
    if any(mean_the_same(value, label) for label in classes):
        return
    kind = type(classes[0])
    if isinstance(value, str) != (kind is str) or kind(value) != value:
        raise ImbalError(
            f"The model's output has the class {value!r}, but the labels in {seen.label!r} are"
            f" {listed(seen.counts)}. Evaluate against the column that it was trained on."
        )
    classes.append(kind(value))


def _infer_scored_class(seen: Observed, classes: list[Label]) -> Label | None:
    """The class that a bare number scores, as far as the predictions show it.

    The rarer class would be the wrong guess for a table of alerts, most of which are positive.
    """
    ranges = {classes[find_place(value, classes)]: ends for value, ends in seen.said.items()}
    if len(ranges) == 2:
        lower, upper = sorted(ranges, key=lambda label: ranges[label])
        if ranges[lower][1] < ranges[upper][0]:
            return upper
    if len(ranges) == 1 and len(seen.counts) == 2:
        (only,) = ranges
        if 2 * seen.counts[only] > sum(seen.counts.values()):
            raise ImbalError(
                f"Every row is predicted {only!r}, so nothing shows which of {listed(classes)} the column"
                f" {seen.score!r} scores: these rows may all be alerts, or none may be.",
                fix="Name that class in positiveLabel.",
                job_fix="Name that class with --positive.",
            )
    return None


def _find_slots(seen: Observed, classes: list[Label], order: list[Label], positive: Label | None) -> list[int | None]:
    """Each scored class's place in the vector. It is None for a class that the model does not know."""
    if seen.widths != {len(order)}:
        raise ImbalError(
            f"Column {seen.score!r} has {max(seen.widths, default=1)} scores a row, but there are {len(classes)}"
            f" classes: {listed(classes)}. Give a probability Vector with one for each, or scoreCol=None."
        )
    slots = {find_place(value, classes): slot for slot, value in enumerate(order)}
    if positive is None:
        return [slots.get(index) for index in range(len(classes))]
    return [slots.get(classes.index(positive))]


def mean_the_same(value: Label, label: Label) -> bool:
    """Whether a label and a prediction, which may be of two types, name one class."""
    return same_label(value, label) or same_label(label, value)
