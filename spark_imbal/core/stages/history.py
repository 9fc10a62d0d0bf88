"""What ``History`` learns: its recipe, and the outline of the log. It holds nothing about any entity."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from spark_imbal.core import durations
from spark_imbal.core.durations import Duration
from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.inputs import Category, Input, Number, Time
from spark_imbal.core.labels import Label
from spark_imbal.core.servable import Description, Output, Servable, Settings
from spark_imbal.kernels.history.measures import Measure, Measurer

ALL_TIME = "all"
"""The window that reaches back to the start of the log."""

_OF_EVENTS = ("count",)
_OF_VALUES = ("sum", "mean", "ratio")
_OF_LABELS = ("positives", "rate")
_SINCE_EVENTS = ("since_last", "since_first")
_SINCE_LABELS = ("since_positive", "since_first_positive", "since_negative", "positive_lead")


class HistoryColumn(NamedTuple):
    name: str
    entity: list[str]
    kind: str
    window: Duration
    value: str | None = None
    is_offered: bool = True
    """Whether a classifier takes it without being told. It does not take one that needs more than the windows do."""


@dataclass(frozen=True)
class Outline:
    """When the events of the log that was fitted on happened, by which a table that lacks some is known."""

    start: float
    quiet: float
    """The longest that the log went without an event."""
    lag: float
    """The longest that a label took to arrive, where a column says when."""
    times: list[float]
    rows: list[int]
    """How many events had happened by each of the ``times``."""


@dataclass(frozen=True)
class FittedHistory(Servable):
    """It adds each entity's past to every row."""

    entities: list[list[str]]
    timeCol: str
    valueCols: list[str]
    windows: list[Duration]
    """From the shortest to the longest."""
    labelCol: str | None
    classes: list[Label]
    positiveLabel: Label | None
    labelDelay: Duration | None
    labelTimeCol: str | None
    idCol: str | None
    clock: Any
    """One of ``clocks.Clock``, by which the times are numbers."""
    zone: str
    """Of the times that come without one."""
    entityTypes: dict[str, str]
    """The type of each entity's column, as ``values.find_type`` names it."""
    outline: Outline

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "FittedHistory":
        return replace(cls(**saved), outline=Outline(**saved["outline"]))

    @property
    def delay(self) -> float:
        return durations.measure_as_given(self.labelDelay or 0)

    @property
    def reach(self) -> float:
        """How long before a row an event can have happened, and still count in one of that row's windows."""
        return measure_window(self.windows[-1]) + self.delay + self.outline.lag

    @cached_property
    def columns(self) -> list[HistoryColumn]:
        return [column for entity in self.entities for column in self._list_columns(entity)]

    def _list_columns(self, entity: list[str]) -> list[HistoryColumn]:
        stem = "_".join(entity)

        def name_column(kind: str, window: Duration, value: str | None = None) -> HistoryColumn:
            # A dot in a column's name would have to be quoted wherever it is used.
            parts = [stem, value, kind, str(window).replace(".", "_")]
            return HistoryColumn("_".join(filter(None, parts)), entity, kind, window, value)

        columns = []
        for window in self.windows:
            columns += [name_column(kind, window) for kind in _OF_EVENTS]
            columns += [name_column(kind, window, value) for value in self.valueCols for kind in _OF_VALUES]
            if self.labelCol:
                columns += [name_column(kind, window) for kind in _OF_LABELS]

        longest = self.windows[-1]
        since_ever = list(_SINCE_EVENTS)
        since_in_window = list(_SINCE_EVENTS)
        if self.labelCol:
            columns += [name_column("ratio_to_negatives", longest, value) for value in self.valueCols]
            since_ever.append("since_positive")
            since_in_window += _SINCE_LABELS
        columns += [name_column(kind, longest) for kind in since_in_window]
        columns += [HistoryColumn(f"{stem}_{kind}", entity, kind, ALL_TIME, is_offered=False) for kind in since_ever]
        return columns

    def make_measurer(self, columns: list[HistoryColumn]) -> Measurer:
        """What works out these columns, which are all of one entity."""
        numbers = {name: number for number, name in enumerate(self.valueCols)}
        measures = [
            Measure(each.kind, measure_window(each.window), numbers.get(each.value or "", 0)) for each in columns
        ]
        second = 1 if self.clock == "number" else durations.SECOND
        return Measurer(measures, self.delay, second, self.outline.lag)

    def inputs(self) -> list[Input]:
        time = Number(self.timeCol) if self.clock == "number" else Time(self.timeCol, self.zone)
        entities = [Category(name, kind, self.zone) for name, kind in self.entityTypes.items()]
        return [time, *entities, *map(Number, self.valueCols)]

    def outputs(self, settings: Settings) -> list[Output]:
        return [Output(each.name, "number", number) for number, each in enumerate(self.columns)]

    def apply(self, values: list[Any]) -> list[Any]:
        raise ImbalError(
            f"This model needs the past of each {listed(self.entityTypes)}, which a row alone does not have.",
            fix="Score it in Spark with spark_imbal.score(model, rows, events=log), or give a Predictor its"
            " HistoryStore.",
        )

    def describe(self) -> Description:
        entities = ", ".join(" and ".join(entity) for entity in self.entities)
        windows = ", ".join(map(describe_window, self.windows))
        words = f"Each row is given the past of its {entities}, over these windows: {windows}."
        if self.labelTimeCol:
            words += f" A label counts from the time in {self.labelTimeCol!r}."
        elif self.labelCol:
            words += f" A label counts from {durations.describe(self.labelDelay or 0)} after its row."
        return Description(words)


def measure_window(window: Duration) -> float:
    if window == ALL_TIME:
        return math.inf
    return durations.measure_as_given(window)


def describe_window(window: Duration) -> str:
    if window == ALL_TIME:
        return "all time"
    return durations.describe(window)
