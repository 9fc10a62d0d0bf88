"""The settings that stages share. A stage's table of them drives its constructor, types, checks and help."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from spark_imbal.core.errors import ImbalError, listed


@dataclass(frozen=True)
class Rule:
    """The values that a setting takes, as a type, in words and as a test, and the plain form in which they are kept."""

    annotation: str
    wanted: str
    accepts: Callable[[Any], bool]
    plain: Callable[[Any], Any] = lambda value: value

    def check(self, name: str, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if not self.accepts(value):
            raise ImbalError(f"{name} must be {self.wanted}, but is {value!r}.")
        return self.plain(value)


@dataclass(frozen=True)
class Setting:
    default: Any
    doc: str
    rule: Rule

    @property
    def annotation(self) -> str:
        return self.rule.annotation + " | None" * (self.default is None)

    def check(self, name: str, value: Any) -> Any:
        return None if value is None and self.default is None else self.rule.check(name, value)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def whole(least: int, most: int | None = None) -> Rule:
    return Rule(
        "int",
        f"a whole number from {least:,} " + (f"to {most:,}" if most else "up"),
        lambda value: is_number(value) and value == int(value) and least <= value <= (most or math.inf),
        int,
    )


def number(least: float, most: float = math.inf, *, inclusive: bool = True) -> Rule:
    return Rule(
        "float",
        f"a number {'of at least' if inclusive else 'above'} {least:g}"
        + (f" and at most {most:g}" if most < math.inf else ""),
        lambda value: is_number(value) and least <= value <= most and (inclusive or value > least),
        float,
    )


def one_of(*choices: object) -> Rule:
    return Rule(
        f"Literal{list(choices)}",
        f"one of {listed(choices, 20)}",
        lambda value: not isinstance(value, bool) and value in choices,
    )


def plain_label(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else float(value) if isinstance(value, Decimal) else value


def _is_names(value: Any) -> bool:
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str)
        and all(isinstance(name, str) for name in value)
        and len(set(value)) == len(list(value))
    )


FLAG = Rule("bool", "True or False", lambda value: isinstance(value, bool))
NAME = Rule("str", "a column name", lambda value: isinstance(value, str) and value != "")
NAMES = Rule("Sequence[str]", "a list of distinct column names", _is_names, list)
LABEL = Rule("str | float", "a label", lambda value: isinstance(value, (str, Real, Decimal)), plain_label)
SEED = Rule("int", "a whole number", lambda value: isinstance(value, Integral) and not isinstance(value, bool), int)
COUNTS = Rule(
    "Mapping[Any, int]",
    "a dict from labels to row counts",
    lambda value: isinstance(value, Mapping) and all(map(whole(0).accepts, value.values())),
    lambda value: {plain_label(label): int(count) for label, count in value.items()},
)

LABEL_COL = {"labelCol": Setting("label", "The class column: string, boolean or numeric.", NAME)}
SEEDED = {"seed": Setting(0, "The same rows and seed give the same result.", SEED)}
POSITIVE = {
    "positiveLabel": Setting(
        None, "The class of interest. Default: 1 or true for 0/1 and boolean labels, else the rarer class.", LABEL
    )
}
BETA = {
    "beta": Setting(1.0, "How many times more recall counts than precision in fMeasure.", number(0, inclusive=False))
}
WEIGHTED = {"weightCol": Setting(None, "A column of non-negative row weights.", NAME)}
UNLABELLED = {
    "handleInvalid": Setting(
        "error", "Whether rows whose label is null or NaN stop the work, or are left out.", one_of("error", "skip")
    )
}
ROWS = {
    **LABEL_COL,
    "idCol": Setting(None, "A unique key: a faster row identity, never a feature.", NAME),
    "handleInvalid": Setting(
        "error", "What to do with rows whose label is null or NaN.", one_of("error", "skip", "keep")
    ),
    **SEEDED,
}
FEATURES = {
    "inputCols": Setting(None, "Plain feature columns. Strings and booleans are categories.", NAMES),
    "featuresCol": Setting("features", "One Vector or array column, used when inputCols is not set.", NAME),
    "categoricalCols": Setting(None, "Numeric features that are category codes.", NAMES),
}
OUTPUTS = {
    "predictionCol": Setting("prediction", "The predicted label; a double for numeric labels.", NAME),
    "probabilityCol": Setting("probability", "A Vector of probabilities, in the order of the sorted classes.", NAME),
    "rawPredictionCol": Setting("rawPrediction", "The classifier's own probabilities, before any calibration.", NAME),
    "scoreCol": Setting("score", "For two classes, the probability of the positive one.", NAME),
}
DECISIONS = {
    "scoreCol": Setting("score", "The positive class's score.", NAME),
    "probabilityCol": Setting("probability", "The Vector of probabilities, read when there is no score.", NAME),
    "predictionCol": Setting("prediction", "The decision, which is added or replaced.", NAME),
}
