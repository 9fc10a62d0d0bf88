"""The facts about a table that are said once, and hold for every stage: its time, its groups, and when labels come."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark import ml
from pyspark.ml import tuning
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType

from spark_imbal.core import durations
from spark_imbal.core.clocks import choose_clock, read_times
from spark_imbal.core.configured import Configured
from spark_imbal.core.durations import DELAY, Duration
from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.held import Held
from spark_imbal.core.persistence import FittedStage
from spark_imbal.core.platform import read_session_zone
from spark_imbal.core.schema import require_columns
from spark_imbal.core.settings import NAME, Setting
from spark_imbal.kernels.arrays import numbers

TIMING = {
    "labelDelay": Setting(None, "How long after its row's time a label is known. 0 is allowed.", DELAY),
    "labelTimeCol": Setting(None, "When each label became known, in place of labelDelay. Null means not yet.", NAME),
}
_RULES = {"timeCol": NAME, "groupCol": NAME, "labelDelay": DELAY, "labelTimeCol": NAME}
_SEARCHES = (tuning.CrossValidator, tuning.TrainValidationSplit)


@dataclass(frozen=True)
class Facts:
    """The times that its methods take and give are doubles on the time column's clock, as ``read_time`` has them.

    Of a held table, what would be a Column is an array, with NaN for null.
    """

    label: str | None = None
    time: str | None = None
    group: str | None = None
    delay: Duration | None = None
    label_time: str | None = None

    def __post_init__(self) -> None:
        if self.delay is not None and self.label_time:
            raise ImbalError(
                "Both a delay and a column say when a label is known.",
                fix="Give labelDelay or labelTimeCol, not both.",
                job_fix="Give --label-delay or --label-time, not both.",
            )
        if self.has_delay and not self.time:
            raise ImbalError(
                "To tell which labels had arrived, each row needs a time.",
                fix="Give timeCol too.",
                job_fix="Give --time too.",
            )

    @property
    def has_delay(self) -> bool:
        """Whether the user has said when labels arrive, even if that is at once."""
        return self.delay is not None or self.label_time is not None

    def to_settings(self) -> dict[str, Any]:
        """The facts that were said, but for the label, under the names of the stages' settings."""
        said = {"timeCol": self.time, "groupCol": self.group, "labelDelay": self.delay, "labelTimeCol": self.label_time}
        return {name: value for name, value in said.items() if value is not None}

    def read_time(self, df: DataFrame) -> Any:
        """When each row happened. Null where that is unreadable."""
        assert self.time is not None
        return self._read_times(df, self.time, "timeCol")

    def _read_times(self, df: DataFrame, name: str, role: str) -> Any:
        assert self.time is not None
        clock = choose_clock(df, self.time)
        zone = read_session_zone(df.sparkSession)
        if not isinstance(df, Held):
            return read_times(df, name, clock, zone, role)
        require_columns(df, [name], role)
        if clock == "number" and isinstance(df.schema[name].dataType, NumericType):
            times = df.read_numbers(name)
            return np.where(np.isfinite(times), times, np.nan)
        return numbers(df.compute(name, ("times", clock, zone), lambda rows: read_times(rows, name, clock, zone, role)))

    def measure_delay(self, df: DataFrame) -> float:
        """``delay`` in the units of the table's times; 0 without one."""
        assert self.time is not None
        return durations.measure(self.delay or 0, "labelDelay", self.time, choose_clock(df, self.time) == "number")

    def read_arrival(self, df: DataFrame) -> Any:
        """When each row's label became known. Null where it has not."""
        assert self.time is not None
        if not self.label_time:
            return self.read_time(df) + self.measure_delay(df)
        return self._read_times(df, self.label_time, "labelTimeCol")

    def is_known_by(self, df: DataFrame, time: float | Column) -> Any:
        """Whether a row's label can be used to score a row at ``time``, by the rule of ``History``. Never null."""
        own_time = self.read_time(df)
        if self.label_time:
            has_arrived = self.read_arrival(df) < time
        else:
            has_arrived = own_time <= time - self.measure_delay(df)
        is_known = (own_time < time) & has_arrived
        if isinstance(df, Held):
            return is_known
        return F.coalesce(is_known, F.lit(False))

    def describe_delay(self) -> str:
        """When a label is known, as the end of a sentence that starts "A label is known"."""
        if self.label_time:
            return f"at the time in {self.label_time!r}"
        if not durations.measure_as_given(self.delay or 0):
            return "at once"
        return f"{durations.describe(self.delay or 0)} after its row"

    def require_delay(self, reason: str) -> None:
        """Refuse a test by time that does not say when labels arrive. ``reason`` says what is learned from them."""
        if self.time and not self.has_delay:
            raise ImbalError(
                f"{reason}, so rows that are judged by time must be judged without the labels that would not have"
                " arrived yet. Otherwise the model looks far better than it will be in use.",
                fix="Give labelDelay, such as '7d', or labelTimeCol. If labels are known at once, give labelDelay=0.",
                job_fix="Give --label-delay, such as 7d, or --label-time. If labels are known at once, give"
                " --label-delay 0.",
            )


def gather_facts(stages: Iterable[Any], **given: Any) -> Facts:
    """What the stages and the caller say. ``given`` are by the names of settings, and None says nothing.

    Other ``Facts`` may be among the stages. Stages may differ in their label: the caller's holds, or else the last.
    """
    stages = list(open_stages(stages))
    said = {name: rule.check(name, given[name]) for name, rule in _RULES.items() if given.get(name) is not None}
    sources = [said, *map(_read_facts, stages)]
    agreed = {name: _agree_on(name, [each[name] for each in sources if each.get(name) is not None]) for name in _RULES}
    return Facts(
        label=given.get("labelCol") or find_label_column(stages),
        time=agreed["timeCol"],
        group=agreed["groupCol"],
        delay=agreed["labelDelay"],
        label_time=agreed["labelTimeCol"],
    )


def find_label_column(stages: Iterable[Any]) -> str | None:
    """The label of the last stage that has one."""
    labels = [_read_facts(stage).get("labelCol") for stage in open_stages(stages)]
    return next(filter(None, reversed(labels)), None)


def open_stages(stages: Iterable[Any]) -> Iterator[Any]:
    """The stages, with each pipeline and search, fitted or not, replaced by what it holds.

    A policy comes after the stages of its actions.
    """
    for stage in stages:
        if isinstance(stage, ml.Pipeline):
            yield from open_stages(stage.getStages())
        elif isinstance(stage, ml.PipelineModel):
            yield from open_stages(stage.stages)
        elif isinstance(stage, _SEARCHES):
            yield from open_stages([stage.getEstimator()])
        elif isinstance(stage, (tuning.CrossValidatorModel, tuning.TrainValidationSplitModel)):
            yield from open_stages([stage.bestModel])
        else:
            yield from get_actions(stage).values()
            yield stage


def get_actions(stage: Any) -> dict[str, Any]:
    """A policy's stages by their actions. No other stage has any."""
    if not isinstance(stage, Configured):
        return {}
    return stage._get("actions") or {}


def _read_facts(stage: Any) -> dict[str, Any]:
    if isinstance(stage, Facts):
        return stage.to_settings()
    if isinstance(stage, FittedStage):
        return {name: getattr(stage._learned, name, None) for name in ("labelCol", *_RULES)}
    if not isinstance(stage, Configured):
        return {}
    return {name: stage._get(name) for name in ("labelCol", *_list_shared(stage))}


def _list_shared(stage: Any) -> list[str]:
    """The settings of a stage that are facts about the table."""
    if not isinstance(stage, Configured) or "timeCol" not in stage.settings:
        return []
    if "cooldown" not in stage.settings:
        return [name for name in _RULES if name in stage.settings]
    # The groupCol of a budget says what an alert is about, and only its cooldown reads the time.
    return ["timeCol"] if stage._get("cooldown") else []


def _agree_on(setting: str, values: list[Any]) -> Any:
    """The one value that all give, or None. "1w" and "7d" are one delay."""
    distinct = {}
    for value in reversed(values):
        meaning = durations.measure_as_given(value) if setting == "labelDelay" else value
        distinct[meaning] = value
    if len(distinct) > 1:
        raise ImbalError(
            f"There are {listed(sorted(distinct.values(), key=str))} as {setting}, but it is a fact about the table,"
            " which holds for every stage.",
            fix="Give it once.",
        )
    return next(iter(distinct.values()), None)


def give_facts(stage: Any, facts: Facts) -> Any:
    """A copy of the stage with the facts that it takes, or the stage itself if it takes none."""
    if isinstance(stage, ml.Pipeline):
        return stage.copy().setStages([give_facts(each, facts) for each in stage.getStages()])
    if isinstance(stage, _SEARCHES):
        return stage.copy().setEstimator(give_facts(stage.getEstimator(), facts))
    if actions := get_actions(stage):
        return stage.copy().setActions({name: give_facts(each, facts) for name, each in actions.items()})
    taken = {name: value for name, value in facts.to_settings().items() if name in _list_shared(stage)}
    if taken and not stage._get("labelCol"):
        taken = {name: value for name, value in taken.items() if name not in TIMING}
    if not taken:
        return stage
    return stage.copy().setParams(**taken)
