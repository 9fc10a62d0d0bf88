"""What ``ThresholdTuner`` learns, and what ``Threshold`` is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.inputs import Category, Input, Score
from spark_imbal.core.promises import Promise
from spark_imbal.core.servable import Arithmetic, Description, Fitted, Formula, Output, Settings
from spark_imbal.core.stages.rules import choose_scores, decide_at, describe_threshold
from spark_imbal.core.tags import Tag

_JOINT = "\0"
"""Stands between the values of a segment's columns, to make them one word."""
_SEGMENTS_DESCRIBED = 12


@dataclass(frozen=True)
class FittedThreshold(Fitted, Formula):
    """A row is positive where ``score >= threshold``."""

    input: str
    """The column of scores."""
    slots: list[int | None]
    """One item: the slot of that column that holds the positive class's score."""
    threshold: float
    """With segments, that of the rows that are in none of them."""
    goal: str = ""
    """What it was tuned for, in words. Formats 1 and 2 do not say."""
    pendingRows: int = 0
    """How many rows were left out because their labels may still come."""
    limits: dict[str, float] = field(default_factory=dict)
    """By their settings. Formats 1 and 2 do not say."""
    confidence: float | None = None
    weightCol: str | None = None
    """The weights by which the limits were met."""
    byCols: dict[str, str] = field(default_factory=dict)
    """Each column whose values make a segment, with its type in training."""
    zone: str | None = None
    """On whose clocks a time in those columns is told."""
    segments: dict[tuple[str, ...], float] = field(default_factory=dict)
    """The threshold of each segment that has its own, by the words for its values."""

    @property
    def runs_in_jvm(self) -> bool:
        # A segment's values are read as any category's are, which takes Python.
        return not self.byCols

    def inputs(self) -> list[Input]:
        inputs: list[Input] = [Score(self.input, self.slots[0], len(self.classes))]
        for place, (name, kind) in enumerate(self.byCols.items()):
            known = pa.array([segment[place] for segment in self.segments], pa.string())
            inputs.append(Category(name, kind, self.zone, partial(_find_known, known)))
        return inputs

    def outputs(self, settings: Settings) -> list[Output]:
        return [Output(settings["predictionCol"], "decision", tag=Tag(self.classes, self.positiveLabel))]

    def compute(self, values: list[Any], arithmetic: Arithmetic) -> list[Any]:
        score, *words = values
        threshold = self._look_up(words) if words else self.threshold
        return [decide_at(score, threshold, self.classes.index(self.positiveLabel), arithmetic)]

    def describe(self) -> Description:
        goal = f" for {self.goal}," if self.goal else ""
        reason = f"It was tuned{goal} on training rows that were held out from the classifier."
        if self.confidence:
            reason += (
                f" With {self.confidence * 100:g}% confidence, that holds on new rows too, if they are like the"
                " held-out ones."
            )
        promises = tuple(Promise(setting, limit, self.confidence) for setting, limit in self.limits.items())
        if not self.segments:
            return describe_threshold("tuned", self.threshold, self.positiveLabel, reason)._replace(promises=promises)
        words = f"The model predicts {self.positiveLabel!r} where the score is at least {self._describe_segments()}."
        return Description(f"{words} {reason}", "tuned", promises=promises)

    def _describe_segments(self) -> str:
        each = [f"{threshold:.4g} for {listed(segment)}" for segment, threshold in self.segments.items()]
        if len(each) > _SEGMENTS_DESCRIBED:
            each[_SEGMENTS_DESCRIBED:] = [f"their own for {len(each) - _SEGMENTS_DESCRIBED:,} more"]
        return f"the threshold for the row's {listed(self.byCols)}: {'; '.join(each)}; else {self.threshold:.4g}"

    @cached_property
    def _table(self) -> tuple[pa.Array, np.ndarray]:
        """Each segment as one word, and the thresholds, of which the last is the common one."""
        keys = pa.array([_JOINT.join(segment) for segment in self.segments], pa.string())
        return keys, np.array([*self.segments.values(), self.threshold])

    def _look_up(self, words: list[pa.Array]) -> np.ndarray:
        """Each row's threshold. A null in any column makes a null key, which is no segment's."""
        keys, thresholds = self._table
        places = pc.index_in(pc.binary_join_element_wise(*words, _JOINT), keys)
        return thresholds[places.fill_null(len(keys)).to_numpy()]


def _find_known(known: pa.Array, words: pa.Array) -> np.ndarray:
    return pc.is_in(words, known).to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class GivenThreshold(FittedThreshold):
    """The user's own threshold."""

    learns = False

    isForeign: bool = False
    """Whether no model of ours wrote the column. The classes are then 0 and 1 for want of better names."""

    @classmethod
    def from_settings(cls, settings: Settings, given: set[str], written: Mapping[str, Output]) -> "GivenThreshold":
        return cls.on_column(settings, *choose_scores(settings, given, written))

    @classmethod
    def on_column(cls, settings: Settings, name: str, tag: Tag | None, is_vector: bool) -> "GivenThreshold":
        """The stage that reads the column ``name``."""
        threshold = read_threshold(settings)
        if tag is None:
            # After a classifier that is not ours, the classes are 0 and 1, as in Spark ML.
            return cls([0, 1], 1, name, [1], threshold, isForeign=True)
        if tag.positive is None:
            raise ImbalError(
                f"A threshold parts two classes, but there are {listed(tag.classes)}.",
                fix="Use MinimumRisk with Costs.matrix.",
            )
        if not 0 <= threshold <= 1:
            raise ImbalError(
                f"The scores in {name!r} are from 0 to 1, so a threshold of {threshold:g} would treat all rows alike.",
                fix="Give one in that range.",
            )
        slot = tag.positive if is_vector else 1
        return cls(tag.classes, tag.positiveLabel, name, [slot], threshold)

    @property
    def is_plain_rule(self) -> bool:
        """Whether it reads one of the table's own columns, such as an amount, and no classifier's score."""
        return self.isForeign and self.input not in ("score", "probability", "rawPrediction")

    def describe(self) -> Description:
        if self.is_plain_rule:
            words = (
                f"The model predicts {self.positiveLabel!r} where {self.input!r} is at least {self.threshold:,.10g}."
            )
            return Description(words, "set", self.threshold)
        return describe_threshold("set", self.threshold, self.positiveLabel, "That threshold was given as a setting.")


def read_threshold(settings: Settings) -> float:
    if settings["threshold"] is None:
        raise ImbalError("Threshold needs the score from which a row is positive, such as threshold=0.02.")
    return settings["threshold"]
