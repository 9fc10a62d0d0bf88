"""One table of settings for each stage drives its constructor, accessors, validation and reference page."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pyspark.ml.param import Param, Params

from spark_imbal.core.errors import ImbalError, hint, listed


@dataclass(frozen=True)
class Rule:
    """The values that a setting takes, in words and as a test, and the plain form in which they are kept."""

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

    def check(self, name: str, value: Any) -> Any:
        return None if value is None and self.default is None else self.rule.check(name, value)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def whole(least: int, most: int | None = None) -> Rule:
    return Rule(
        f"a whole number from {least:,} " + (f"to {most:,}" if most else "up"),
        lambda value: is_number(value) and value == int(value) and least <= value <= (most or math.inf),
        int,
    )


def number(least: float, most: float = math.inf, *, inclusive: bool = True) -> Rule:
    return Rule(
        f"a number {'of at least' if inclusive else 'above'} {least:g}"
        + (f" and at most {most:g}" if most < math.inf else ""),
        lambda value: is_number(value) and least <= value <= most and (inclusive or value > least),
        float,
    )


def one_of(*choices: object) -> Rule:
    return Rule(f"one of {listed(choices, 20)}", lambda value: not isinstance(value, bool) and value in choices)


def plain_label(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else float(value) if isinstance(value, Decimal) else value


def _is_names(value: Any) -> bool:
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str)
        and all(isinstance(name, str) for name in value)
        and len(set(value)) == len(list(value))
    )


FLAG = Rule("True or False", lambda value: isinstance(value, bool))
NAME = Rule("a column name", lambda value: isinstance(value, str) and value != "")
NAMES = Rule("a list of distinct column names", _is_names, list)
LABEL = Rule("a label", lambda value: isinstance(value, (str, Real, Decimal)), plain_label)
SEED = Rule("a whole number", lambda value: isinstance(value, Integral) and not isinstance(value, bool), int)
COUNTS = Rule(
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


class Configured(Params):
    """A stage whose Params are made from ``settings``."""

    settings: ClassVar[dict[str, Setting]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, setting in cls.settings.items():
            setattr(cls, name, Param(Params._dummy(), name, setting.doc, partial(setting.check, name)))
            title = name[0].upper() + name[1:]
            for verb, accessor in zip(("get", "set"), _accessors(name, setting), strict=True):
                setattr(cls, verb + title, accessor)
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=setting.default)
            for name, setting in cls.settings.items()
        ]
        cls.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]

    def __init__(self, **values: Any) -> None:
        super().__init__()
        self._setDefault(**{name: setting.default for name, setting in self.settings.items()})
        self.setParams(**values)

    def setParams(self, **values: Any) -> Any:
        """Set several Params by name. None restores a default."""
        for name, value in values.items():
            if name not in self.settings:
                raise ImbalError(
                    f"{type(self).__name__} has no setting {name!r}.{hint(name, self.settings)}"
                    f" Its settings are {listed(self.settings, 40)}."
                )
            if value is None:
                self.clear(self.getParam(name))
            else:
                self._set(**{name: value})
        for first, second in (("ratio", "counts"), ("inputCols", "featuresCol")):
            if values.get(first) is not None and values.get(second) is not None:
                raise ImbalError(f"Give {first} or {second}, not both.")
        return self

    def _get(self, name: str, otherwise: Any = None) -> Any:
        return self.getOrDefault(name) if name in self.settings else otherwise

    def _given(self, names: Iterable[str]) -> dict[str, Any]:
        """The named settings that the user has set, to hand to another stage."""
        return {name: self._get(name) for name in names if name in self.settings and self.isSet(name)}

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def _accessors(name: str, setting: Setting) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def getter(self: Configured) -> Any:
        return self.getOrDefault(name)

    def setter(self: Configured, value: Any) -> Any:
        return self.setParams(**{name: value})

    getter.__doc__ = setter.__doc__ = setting.doc
    return getter, setter
