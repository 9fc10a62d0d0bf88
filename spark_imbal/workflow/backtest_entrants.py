"""The models of a backtest, recipes and fitted ones alike, each with the rows that it reads."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from pyspark import ml
from pyspark.sql import DataFrame

from spark_imbal.classifiers.model import ClassifierModel
from spark_imbal.core.configured import Configured
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.facts import TIMING, Facts, open_stages
from spark_imbal.core.memo import Memo
from spark_imbal.core.persistence import PipelineModel
from spark_imbal.engine.frames import keep_cached
from spark_imbal.engine.holding import hold
from spark_imbal.features.history import HistoryModel
from spark_imbal.workflow.backtest_rows import is_between
from spark_imbal.workflow.backtest_schedule import Period
from spark_imbal.workflow.held_stages import can_take_held
from spark_imbal.workflow.phases import require_delay_for_rates
from spark_imbal.workflow.preparing import Preparer, has_history
from spark_imbal.workflow.scoring import list_stages, score

Models = Mapping[str, ml.Estimator | ml.Transformer]
_TIMED = ("timeCol", *TIMING)


@dataclass(frozen=True, eq=False)
class Entrant:
    """One model under test."""

    name: str
    rows: DataFrame
    """The table, with the model's history if it has any. It is held if it is small, and the model can take that."""
    fit: Callable[[DataFrame, Memo], ml.Transformer]
    """From some of ``rows`` to the stages that score others. A fitted model gives its own, and reads no row."""
    complete: Callable[[Any], ml.Transformer]
    """From those stages to the whole model, which scores the user's table."""


def name_models(models: Any) -> Models:
    """The argument of ``backtest`` as a dict."""
    if not isinstance(models, Mapping):
        models = {"model": models}
    if not models:
        raise ImbalError("There is no model to test.", fix="Give an estimator, or a dict of them by name.")
    for name, model in models.items():
        if not isinstance(name, str) or not name:
            raise ImbalError(f"A model's name must be text, but one is {name!r}.")
        if not isinstance(model, (ml.Estimator, ml.Transformer)):
            raise ImbalError(
                f"Model {name!r} must be an Estimator or a fitted model, but is a {type(model).__name__}.",
                fix="Give the models first and the table second. Several go in a dict, by name.",
            )
    return dict(models)


def is_fitted(model: Any) -> bool:
    return not isinstance(model, ml.Estimator)


def enter_models(
    models: Models, df: DataFrame, facts: Facts, periods: Sequence[Period], caches: ExitStack
) -> list[Entrant]:
    """Compute each history once, for all periods. It stays cached as long as ``caches`` is open."""
    preparer = caches.enter_context(Preparer(df))
    tested = df.where(is_between(df, facts, periods[0].start, periods[-1].end))
    hold_once = cache(lambda rows: hold(rows, rows.count()))

    def hold_if_possible(stages: list[Any], rows: DataFrame) -> DataFrame:
        return (can_take_held(stages) and hold_once(rows)) or rows

    entrants = []
    for name, model in models.items():
        if is_fitted(model):
            rows, rest = _prepare_fitted(model, tested, df, caches)
            entrants.append(_enter_fitted(name, model, hold_if_possible(rest.stages, rows), rest))
        else:
            prepared = preparer.prepare(model, _choose_facts(model, facts))
            require_delay_for_rates(ml.Pipeline(stages=prepared.stages), prepared.rows, facts)
            rows = hold_if_possible(prepared.stages, prepared.rows)
            entrants.append(Entrant(name, rows, prepared.fit, prepared.complete))
    return entrants


def _choose_facts(recipe: Any, facts: Facts) -> Facts:
    """What a recipe is told. One that knows no time is fitted as it is, for that is how it will be fitted in use."""
    ours = [stage for stage in open_stages([recipe]) if isinstance(stage, Configured)]
    if has_history(recipe) or any(stage._get(name) is not None for stage in ours for name in _TIMED):
        # The backtest's group says what an alert is about. A recipe that has a group of its own keeps it.
        return replace(facts, group=None)
    return Facts()


def _prepare_fitted(
    model: Any, tested: DataFrame, log: DataFrame, caches: ExitStack
) -> tuple[DataFrame, PipelineModel]:
    """The test rows with any history, and the stages after that."""
    stages = list(list_stages(model))
    after_history = max((place for place, each in enumerate(stages, 1) if isinstance(each, HistoryModel)), default=0)
    if after_history:
        tested = caches.enter_context(keep_cached(score(PipelineModel(stages[:after_history]), tested, events=log)))
    return tested, PipelineModel(stages[after_history:])


def _enter_fitted(name: str, model: Any, tested: DataFrame, rest: PipelineModel) -> Entrant:
    return Entrant(name, tested, lambda *_: rest, lambda _: model)


def find_last_training_time(model: ml.Transformer) -> float | None:
    """Of the rows that a fitted model learned from. None if it does not say, and minus infinity if it learned none."""
    learners = [stage for stage in list_stages(model) if isinstance(stage, ml.Model)]
    if not learners:
        return -float("inf")
    times = [stage._learned.lastTime for stage in learners if isinstance(stage, ClassifierModel)]
    known = [time for time in times if time is not None]
    if not known or len(known) < len(times):
        return None
    return max(known)
