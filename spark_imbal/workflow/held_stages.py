"""Which stages can work on held rows. They are the same stages, and give the same results, as on a DataFrame."""

from collections.abc import Iterable
from typing import Any

from pyspark.sql import DataFrame

from spark_imbal.classifiers.model import ClassifierModel
from spark_imbal.core.held import Held
from spark_imbal.core.subclasses import is_ours
from spark_imbal.decisions.held_out import HeldOutEstimator, HeldOutModel
from spark_imbal.decisions.minimum_risk import MinimumRisk
from spark_imbal.decisions.threshold import Threshold
from spark_imbal.decisions.weighter import ClassWeighter
from spark_imbal.engine.holding import hold, to_frame
from spark_imbal.kernels.trees.members import SparkMember
from spark_imbal.sampling.base import Sampler
from spark_imbal.workflow.phases import open_policies

_ALWAYS = (Sampler, ClassWeighter, HeldOutEstimator, HeldOutModel, MinimumRisk, Threshold)


def can_take_held(stages: Iterable[Any]) -> bool:
    """Whether all the stages can. A user's own class may ask anything of a DataFrame, and so always gets one."""
    stages = list(stages)
    return all(is_ours(type(stage)) for stage in stages) and all(map(_takes_held, open_policies(stages)))


def _takes_held(stage: Any) -> bool:
    if not is_ours(type(stage)):
        return False
    if isinstance(stage, ClassifierModel):
        return not isinstance(stage._learned.members[0], SparkMember)
    return isinstance(stage, _ALWAYS) or getattr(stage, "_takes_held", False)


def hold_for(stages: Iterable[Any], df: DataFrame, rows: int) -> DataFrame:
    """The table of so many rows: held, if it is small and the stages can take that, and else as it is."""
    return (can_take_held(stages) and hold(df, rows)) or df


def as_frame(rows: DataFrame) -> DataFrame:
    """Rows that may be held, for a query."""
    return to_frame(rows) if isinstance(rows, Held) else rows
