"""What comes before any split: checking a recipe's stages, and giving every row its history, once."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from pyspark import ml
from pyspark.sql import DataFrame

from spark_imbal.classifiers.timing import read_history_facts
from spark_imbal.core.configured import Configured
from spark_imbal.core.cost_columns import require_amounts
from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.facts import Facts, find_label_column, gather_facts, give_facts, open_stages
from spark_imbal.core.label_columns import class_counts
from spark_imbal.core.memo import Memo
from spark_imbal.core.persistence import PipelineModel
from spark_imbal.core.schema import require_columns
from spark_imbal.core.stages.threshold import read_threshold
from spark_imbal.core.train_only import TrainOnly
from spark_imbal.decisions.calibrator import Calibrator
from spark_imbal.decisions.minimum_risk import MinimumRisk
from spark_imbal.decisions.policy import Policy, PolicyModel
from spark_imbal.decisions.threshold import Threshold
from spark_imbal.decisions.tuner import ThresholdTuner
from spark_imbal.engine.frames import keep_cached
from spark_imbal.engine.steady import fit_steadily
from spark_imbal.features.history import History, HistoryModel
from spark_imbal.workflow.phases import TUNERS, Fit, fit_in_phases, give_positive, open_policies, read_positive_labels
from spark_imbal.workflow.probabilities import add_calibrators, require_true_rates


@dataclass(frozen=True, eq=False)
class Prepared:
    """A recipe whose ``History`` has seen every row. The rest of it can be fitted on any part of ``rows``."""

    models: list[ml.Transformer]
    """The fitted ``History`` and the stages before it. Empty for a recipe that has none."""
    rows: DataFrame
    """The whole table, as those stages leave it."""
    stages: list[Any]
    """The rest."""
    facts: Facts

    def fit(self, rows: DataFrame, memo: Memo) -> PipelineModel:
        """Fit the rest, for a test on other rows. The model scores parts of ``self.rows``."""
        return fit_steadily(partial(self._fit_once, memo), rows)

    def _fit_once(self, memo: Memo, rows: DataFrame) -> PipelineModel:
        with self.fit_in_phases(rows, memo=memo) as fit:
            return fit.model

    def fit_in_phases(
        self, rows: DataFrame, profiles: bool = True, is_tested: bool = True, memo: Memo | None = None
    ) -> AbstractContextManager[Fit]:
        return fit_in_phases(self.stages, rows, self.facts, profiles, is_tested, bool(self.models), memo or Memo())

    def complete(self, model: ml.PipelineModel) -> PipelineModel:
        """A model of the rest as a whole one, which scores the user's own table."""
        return PipelineModel([*self.models, *model.stages])


class Preparer:
    """Prepares recipes for one table, and keeps their rows cached for the length of a ``with`` block.

    Recipes that begin with the same history share it. Several threads may use one preparer.
    """

    def __init__(self, df: DataFrame) -> None:
        self._df = df
        self._caches = ExitStack()
        self._lock = threading.Lock()
        self._done: dict[Hashable, tuple[list[ml.Transformer], DataFrame]] = {}

    def __enter__(self) -> "Preparer":
        return self

    def __exit__(self, *_: object) -> None:
        self._caches.close()

    def prepare(self, recipe: Any, facts: Facts | None = None) -> Prepared:
        """``recipe`` is a pipeline or one stage. ``facts`` are the caller's, with which its stages must agree."""
        given = list(_flatten([recipe]))
        facts = gather_table_facts(self._df, [*given, facts or Facts()])
        stages = [give_facts(stage, facts) for stage in add_calibrators(given)]
        require_true_rates(stages, self._df)
        _check_decisions(stages, self._df)
        _check_costs(open_policies(stages), self._df)
        if len(stages) > len(given):
            log.info("The scores are not true probabilities, so a Calibrator will correct them on held-out rows")

        first, rest = part_at_history(stages)
        if not first:
            return Prepared([], self._df, rest, facts)
        key = tuple(map(_identify, first))
        with self._lock:
            if key not in self._done:
                will_learn = any(isinstance(stage, ml.Estimator) for stage in rest)
                self._done[key] = self._run_on_every_row(first, will_learn)
        return Prepared(*self._done[key], rest, facts)

    def _run_on_every_row(self, stages: list[Any], will_learn: bool) -> tuple[list[ml.Transformer], DataFrame]:
        log.info("Working out the history of every row")
        models = []
        rows = self._df
        for stage in stages:
            model = stage.fit(rows) if isinstance(stage, ml.Estimator) else stage
            models.append(model)
            rows = model.transform(rows)
        self._caches.enter_context(keep_cached(rows))
        if will_learn:
            rows.count()  # This fills the cache, which fits that run side by side would each set out to do.
        return models, rows


def gather_table_facts(df: DataFrame, stages: list[Any], **given: Any) -> Facts:
    """What the stages and the caller say, and what the table's own columns from ``History`` do."""
    require_columns(df, [], "a table")
    label = given.get("labelCol") or find_label_column(stages)
    return gather_facts([*stages, gather_facts([], **read_history_facts(df, label or ""))], **given)


def _is_history(stage: Any) -> bool:
    return isinstance(stage, (History, HistoryModel))


def part_at_history(stages: list[Any]) -> tuple[list[Any], list[Any]]:
    """The stages up to the last ``History``, which see every row, and the rest. Train-only stages go to the rest."""
    places = [place for place, stage in enumerate(stages) if _is_history(stage)]
    if not places:
        return [], stages
    positives = read_positive_labels(stages)
    stages = [give_positive(stage, positives) for stage in stages]
    end = places[-1] + 1
    first = [stage for stage in stages[:end] if not isinstance(stage, TrainOnly)]
    for stage in first:
        if _learns_from_label(stage):
            raise ImbalError(
                f"{type(stage).__name__} learns from the label, and comes before History, which must see every row."
                " It would learn from the rows that are to judge it.",
                fix="Put it after History.",
            )
    return first, [stage for stage in stages[:end] if isinstance(stage, TrainOnly)] + stages[end:]


def _learns_from_label(stage: Any) -> bool:
    if isinstance(stage, (*TUNERS, Policy)):
        return True
    return isinstance(stage, ml.Estimator) and not _is_history(stage) and stage.hasParam("labelCol")


def _identify(stage: Any) -> Hashable:
    """What is equal for two stages that do the same to a table."""
    if isinstance(stage, History):
        return repr(stage._read_settings())
    return stage


def has_history(recipe: Any) -> bool:
    return any(map(_is_history, open_stages([recipe])))


def _flatten(stages: list[Any]) -> Iterator[Any]:
    """The stages, with each nested pipeline replaced by its own. So is a fitted one that holds a history."""
    for stage in stages:
        if isinstance(stage, ml.Pipeline):
            yield from _flatten(stage.getStages())
        elif isinstance(stage, ml.PipelineModel) and has_history(stage):
            yield from _flatten(stage.stages)
        elif isinstance(stage, TUNERS) and has_history(stage):
            raise ImbalError(
                f"History is inside a {type(stage).__name__}, where it would see only the rows of one fold.",
                fix="Put it before the search.",
            )
        elif isinstance(stage, (ml.Estimator, ml.Transformer)):
            yield stage
        else:
            raise ImbalError(f"A stage must be an Estimator or a Transformer, but one is {stage!r}.")


def _check_decisions(stages: list[Any], df: DataFrame) -> None:
    """Refuse bad thresholds and policies before any training."""
    for stage in stages:
        if isinstance(stage, (Policy, PolicyModel)):
            stage._check(df)
    may_add_columns = any(_is_history(stage) or not isinstance(stage, Configured) for stage in stages)
    is_isotonic = False
    for stage in open_policies(stages):
        if isinstance(stage, Threshold):
            read_threshold(stage._read_settings())
        elif isinstance(stage, Calibrator):
            is_isotonic |= stage.getMethod() == "isotonic"
        elif isinstance(stage, ThresholdTuner):
            goal = stage._make_goal()
            if not may_add_columns:
                require_columns(df, stage.getByCols() or [], "byCols")
            # The other limits hold for whichever threshold passes their test, however it was picked.
            if is_isotonic and goal.confidence and "minPrecision" in goal.limits:
                raise ImbalError(
                    "An isotonic calibrator ends its steps where the precision on the held-out rows is at its best, so"
                    " the same rows cannot then promise minPrecision with confidence.",
                    fix='Use method="sigmoid", which keeps the ranking.',
                    job_fix="Use --calibrate sigmoid, which keeps the ranking.",
                )


def _check_costs(stages: list[Any], df: DataFrame) -> None:
    """Refuse bad costs before any training."""
    priced = [stage for stage in stages if isinstance(stage, Configured) and stage._get("costs")]
    deciders = [stage for stage in priced if isinstance(stage, (MinimumRisk, ThresholdTuner))]
    labels = [stage.getLabelCol() for stage in stages if stage.hasParam("labelCol")]
    for stage in deciders:
        require_amounts(df, [name for name in stage.getCosts()._columns() if name in df.columns], "costs")
        if labels and labels[-1] in df.columns:
            classes = list(class_counts(df, labels[-1], skip_nulls=True))
            stage.getCosts()._grid(classes, classes[1])
