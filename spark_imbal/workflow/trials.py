"""Running recipes on the same leak-free folds."""

import re
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import count
from typing import Any

import numpy as np
from pyspark import ml
from pyspark.ml import Estimator, PipelineModel
from pyspark.sql import DataFrame

from spark_imbal.classifiers.model import ClassifierModel
from spark_imbal.core.errors import ImbalError, TooLarge, listed, log
from spark_imbal.core.facts import give_facts, open_stages
from spark_imbal.core.held import Held
from spark_imbal.core.labels import Label
from spark_imbal.core.memo import Memo
from spark_imbal.engine.frames import keep_cached
from spark_imbal.engine.queries import put_column
from spark_imbal.engine.scoring import free_name
from spark_imbal.evaluation.evaluate import evaluate
from spark_imbal.evaluation.narrow import select_narrow
from spark_imbal.evaluation.ranking import rank
from spark_imbal.evaluation.result import Evaluation, compute_metrics
from spark_imbal.evaluation.scored import count_scores
from spark_imbal.evaluation.segments import evaluate_by
from spark_imbal.features.history import History
from spark_imbal.workflow.phases import give_positive, read_positive_labels
from spark_imbal.workflow.pipeline import Pipeline
from spark_imbal.workflow.preparing import Prepared, Preparer, has_history
from spark_imbal.workflow.recipes import Recipe, Task
from spark_imbal.workflow.scoring import list_stages
from spark_imbal.workflow.side_by_side import run_side_by_side
from spark_imbal.workflow.trial_folds import Fold, TrialFolds

LEFT_OUT = "Left out at this size."
_QUOTED = re.compile(r"""(?<!\w)['"].*['"]""")
"""From the first quotation mark to the last, since a cell may hold one too."""


@dataclass(frozen=True)
class Trial:
    """One recipe's run: its metric on each fold and on the pooled test rows, or why it failed."""

    recipe: Recipe | Estimator
    values: np.ndarray = field(default_factory=lambda: np.array([np.nan]))
    evaluation: Evaluation | None = None
    models: Sequence[PipelineModel] = ()
    """One for each fold."""
    seconds: float = 0.0
    error: str = ""

    @property
    def beats_chance(self) -> bool:
        if self.evaluation is None or self.evaluation.intervals is None:
            return False
        lows = self.evaluation.intervals.low
        return bool(lows.get("areaUnderROC", lows.get("balancedAccuracy", 0)) > 0.5)


def summarise_failure(error: Exception) -> str:
    """One line for a report. What another library quotes may be a cell of the table, so it is left out."""
    line = str(error).strip().partition("\n")[0]
    if not isinstance(error, ImbalError):
        line = _QUOTED.sub("'...'", line)
    return line or type(error).__name__


def make_pipeline(recipe: Recipe | Estimator, task: Task) -> Pipeline:
    """The recipe with the task's facts, and with the task's history and positive class unless it has its own."""
    if isinstance(recipe, Recipe):
        return recipe.make_pipeline(task)
    pipeline = recipe if isinstance(recipe, Pipeline) else Pipeline(stages=[recipe])
    if task.entityCols and not has_history(pipeline):
        pipeline = Pipeline(stages=[task.make_stage(History), *pipeline.getStages()])
    if task.positiveLabel is not None:
        # Each fold's model would otherwise take the class that is the rarer in its own rows.
        named = read_positive_labels(list(open_stages([pipeline])))
        pipeline = _spread_positives(pipeline, {task.labelCol: task.positiveLabel} | named)
    if not task.facts.to_settings():
        return pipeline
    return give_facts(pipeline, task.facts)


def _spread_positives(stage: Any, positives: dict[str, Label]) -> Any:
    if isinstance(stage, ml.Pipeline):
        return stage.copy().setStages([_spread_positives(each, positives) for each in stage.getStages()])
    return give_positive(stage, positives)


def _require_same_classes(models: list[PipelineModel]) -> None:
    """The folds' scores are pooled, so they must all be of the same classes."""
    by_fold = [[stage for stage in list_stages(model) if isinstance(stage, ClassifierModel)] for model in models]
    for same_stage in zip(*by_fold):
        known = list(dict.fromkeys(label for stage in same_stage for label in stage.classes))
        for number, stage in enumerate(same_stage, 1):
            if absent := [label for label in known if label not in stage.classes]:
                raise ImbalError(
                    f"Fold {number} has no row of class {listed(absent)} to train on.",
                    fix="Use fewer folds, or merge that class with another.",
                )
        if len({stage.positiveLabel for stage in same_stage}) > 1:
            raise ImbalError("The rarer class is not the same in every fold.", fix="Give the classifier positiveLabel.")


def _unite(parts: list[DataFrame]) -> DataFrame:
    return reduce(lambda left, right: left.union(right), parts)


@dataclass(eq=False)
class _Attempt:
    """A trial under way, whose folds run in several threads."""

    name: str
    trial: Trial
    models: dict[int, PipelineModel] = field(default_factory=dict)
    fitted: Iterator[int] = field(default_factory=lambda: count(1))
    seconds: list[float] = field(default_factory=list)
    turn: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def timed(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.seconds.append(time.monotonic() - started)


@dataclass(frozen=True)
class Contest:
    """The folds and the metric by which every recipe is judged."""

    preparer: Preparer
    folds: TrialFolds
    task: Task
    metric: str
    beta: float
    cores: threading.Semaphore
    """One for each fit in this process. More fits than cores lose time in waiting for Python's lock."""
    _is_over: threading.Event = field(default_factory=threading.Event)
    _setups: Memo = field(default_factory=Memo)

    def run(self, recipes: Mapping[str, Recipe | Estimator]) -> dict[str, Trial]:
        """All the recipes take a fold before any takes the next, so that only a few folds are prepared at a time."""
        log.info("Comparing %s on %d folds", listed(recipes), self.folds.count)
        attempts = [_Attempt(name, Trial(recipe)) for name, recipe in recipes.items()]
        runs = {}
        for number in range(self.folds.count):
            memos = [Memo()] * len(attempts)  # Each fit takes one away, so the fold's memo ends with the last.
            for attempt in attempts:
                runs[f"{attempt.name} in fold {number + 1}"] = partial(self._try_fold, attempt, number, memos.pop)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*undefined, so NaN")
            try:
                run_side_by_side(runs)
            finally:
                self._is_over.set()  # After an interrupt, a fit that is still waiting does not start.
        return {attempt.name: replace(attempt.trial, seconds=sum(attempt.seconds)) for attempt in attempts}

    def _try_fold(self, attempt: _Attempt, number: int, take_memo: Callable[[], Memo]) -> None:
        try:
            self._run_fold(attempt, number, take_memo())
        except TooLarge as error:
            limit = str(error).partition(". ")[0]
            attempt.trial = replace(attempt.trial, error=f"{LEFT_OUT} {limit}.")
            log.warning("Recipe %s: %s", attempt.name, attempt.trial.error)
        except Exception as error:  # A user's own estimator can fail in any way, and must not stop the rest.
            attempt.trial = replace(attempt.trial, error=summarise_failure(error))
            if not self._is_over.is_set():
                log.warning("Recipe %s failed: %s", attempt.name, attempt.trial.error)

    def _run_fold(self, attempt: _Attempt, number: int, memo: Memo) -> None:
        """Fit the recipe on one fold. The last of its fits to end measures them all."""
        if attempt.trial.error:
            return
        recipe = attempt.trial.recipe
        prepared, folds = self._setups.take(partial(self._set_up, recipe), attempt)
        train, _ = folds[number]
        # A fit in Spark is spread over the cluster already, and a user's estimator may not bear two at once.
        turn = self.cores if isinstance(train, Held) else attempt.turn
        with turn:
            if attempt.trial.error or self._is_over.is_set():
                return
            with attempt.timed(), prepared.fit_in_phases(train, profiles=False, memo=memo) as fit:
                attempt.models[number] = fit.model
        if next(attempt.fitted) == len(folds):
            with attempt.timed():
                models = [model for _, model in sorted(attempt.models.items())]
                attempt.trial = self._judge(recipe, prepared, models, [test for _, test in folds])

    def _set_up(self, recipe: Recipe | Estimator) -> tuple[Prepared, list[Fold]]:
        prepared = self.preparer.prepare(make_pipeline(recipe, self.task), self.task.facts)
        return prepared, self.folds.take(prepared)

    def _judge(
        self, recipe: Recipe | Estimator, prepared: Prepared, models: list[PipelineModel], tests: list[DataFrame]
    ) -> Trial:
        _require_same_classes(models)
        measure = self._measure_held if isinstance(tests[0], Held) else self._measure_in_spark
        evaluation, by_fold = measure(self._score_tests(models, tests), self._choose_arguments(recipe))
        values = np.array(by_fold, dtype=float)
        if self.metric in ("precision", "mcc"):
            values = np.nan_to_num(values)  # A fold with no alerts has neither, and has earned none.
        return Trial(recipe, values, evaluation, [prepared.complete(model) for model in models])

    def _measure_held(self, parts: list[DataFrame], arguments: dict[str, Any]) -> tuple[Evaluation, list[float]]:
        """The evaluation of all the test rows, and the metric in each fold."""
        evaluation = self._evaluate(_unite(parts), arguments)
        columns = replace(evaluation._columns, cluster=None, action=None)
        by_fold = []
        for part in parts:
            scored = count_scores(select_narrow(part, columns), evaluation.positiveLabel)
            ranking = rank(scored) if scored.score else None
            by_fold.append(compute_metrics(scored, ranking, self.beta)[self.metric])
        return evaluation, by_fold

    def _measure_in_spark(self, parts: list[DataFrame], arguments: dict[str, Any]) -> tuple[Evaluation, list[float]]:
        """The same, in passes that do not grow in number with the folds."""
        with keep_cached(_unite(parts)) as scored:
            name = scored.columns[-1]
            evaluation = self._evaluate(scored, arguments)
            by_fold = sorted(evaluate_by(scored, name, **arguments).collect(), key=lambda row: row[name])
        return evaluation, [row[self.metric] for row in by_fold]

    def _evaluate(self, scored: DataFrame, arguments: dict[str, Any]) -> Evaluation:
        evaluation = evaluate(scored, clusterCol=self.task.groupCol, **arguments)
        if self.metric not in evaluation.metrics:
            raise ImbalError(f"Its output does not give {self.metric}.")
        return evaluation

    def _score_tests(self, models: Sequence[PipelineModel], tests: list[DataFrame]) -> list[DataFrame]:
        """Each fold's test rows as its model scores them, without the features, and with the fold's number last."""
        measured = {*self.task.list_cost_columns(), self.task.groupCol, "score", "prediction"}
        unread = [name for name in self.task.inputCols or () if name not in measured]
        parts = [model.transform(test).drop(*unread) for model, test in zip(models, tests, strict=True)]
        name = free_name(parts[0], "fold")
        # A row without a group is clustered by a hash of all its columns, so this one has one type on either side.
        return [put_column(part, name, np.int32(number)) for number, part in enumerate(parts)]

    def _choose_arguments(self, recipe: Recipe | Estimator) -> dict[str, Any]:
        """What ``evaluate`` needs to be told of the recipe's output."""
        task = self.task
        arguments = {"labelCol": task.labelCol, "positiveLabel": task.positiveLabel, "costs": task.costs}
        if isinstance(recipe, Recipe):
            arguments |= {name: recipe.set[name] for name in ("scoreCol", "predictionCol") if name in recipe.set}
            if task.positiveLabel is None:  # With more than two classes there is no one score.
                arguments["scoreCol"] = recipe.set.get("probabilityCol", "probability")
        return {**arguments, "beta": self.beta}
