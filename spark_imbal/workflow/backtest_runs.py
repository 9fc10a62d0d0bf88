"""Fitting, scoring and measuring each model of a backtest in each period."""

import logging
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import count
from typing import Any

from pyspark import ml
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError, listed, log
from spark_imbal.core.facts import Facts
from spark_imbal.core.held import Held
from spark_imbal.core.history_columns import find_history
from spark_imbal.core.label_columns import (
    class_index,
    class_tag,
    find_actions,
    is_tagged,
    label_value,
    labelled_rows,
    pick,
    read_tag,
)
from spark_imbal.core.labels import Label
from spark_imbal.core.memo import Memo
from spark_imbal.core.schema import column, is_plain_type, is_vector_type
from spark_imbal.engine.frames import persist, unpersist
from spark_imbal.engine.holding import to_frame
from spark_imbal.engine.scoring import free_name, score_at, score_values
from spark_imbal.engine.selection import Cooldown
from spark_imbal.evaluation.evaluate import evaluate
from spark_imbal.evaluation.narrow import ScoreColumns, select_narrow
from spark_imbal.evaluation.promises import Measured, list_tuned, measure_promises
from spark_imbal.evaluation.result import Evaluation
from spark_imbal.evaluation.scored import count_scores
from spark_imbal.kernels.cooldown import NO_RESTS, Rests
from spark_imbal.workflow.backtest_entrants import Entrant
from spark_imbal.workflow.backtest_rows import PeriodCounts, has_label, is_between, take_training_rows
from spark_imbal.workflow.backtest_schedule import Period
from spark_imbal.workflow.held_stages import as_frame
from spark_imbal.workflow.scoring import list_stages
from spark_imbal.workflow.side_by_side import run_side_by_side

_QUIET_SECONDS = 30
"""A run that has lasted this long shows its progress, although the user has not turned logging on."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of one model in one period."""

    model: ml.Transformer | None = None
    scored: DataFrame | None = None
    """In the columns of ``Backtest.scored``."""
    evaluation: Evaluation | None = None
    error: ImbalError | None = None
    """Why the model could not be fitted."""
    promises: Measured = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Trials:
    """The table, and how every model is measured on it. ``measures`` are arguments of ``evaluate``."""

    df: DataFrame
    facts: Facts
    present: float
    classes: list[Label]
    positive: Label | None
    metric: str
    measures: Mapping[str, Any]
    cooldown: Cooldown | None
    caches: ExitStack
    """Holds each outcome's scored rows."""
    _started: float = field(default_factory=time.monotonic)
    _finished: count = field(default_factory=lambda: count(1))

    def run(self, wanted: Sequence[tuple[Entrant, Period, PeriodCounts]]) -> list[Outcome]:
        """The outcomes of these runs, which are in order of time."""
        chains: dict[str, list[int]] = {}
        for place, (entrant, period, _) in enumerate(wanted):
            # A cooldown carries over, so a model's periods must then run one after another.
            name = entrant.name if self.cooldown else f"{entrant.name} in period {period.number}"
            chains.setdefault(name, []).append(place)
        outcomes = [Outcome()] * len(wanted)
        memos = self._deal_memos([period for _, period, _ in wanted])

        def run_chain(places: list[int]) -> None:
            rests = NO_RESTS
            for place in places:
                entrant, period, counts = wanted[place]
                outcomes[place] = self._run_one(entrant, period, counts, rests, memos.pop(place))
                self._tell(f"{entrant.name} in period {period.number}", len(wanted))
                if evaluation := outcomes[place].evaluation:
                    rests = evaluation._rests or NO_RESTS

        with warnings.catch_warnings():
            # The backtest's notes say these once, with the periods that they concern.
            warnings.filterwarnings("ignore", ".*undefined, so NaN")
            warnings.filterwarnings("ignore", "(?s).*The metrics of so few rows")
            run_side_by_side({name: partial(run_chain, places) for name, places in chains.items()})
        return outcomes

    def _deal_memos(self, periods: list[Period]) -> dict[int, Memo]:
        """A memo for each run to take away. The runs of a period share one, which so ends with the last of them."""
        if self.cooldown:  # One model may then be any number of periods ahead, and would leave a memo in each.
            return {place: Memo() for place in range(len(periods))}
        shared = {period: Memo() for period in periods}
        return {place: shared[period] for place, period in enumerate(periods)}

    def _tell(self, name: str, runs: int) -> None:
        finished = next(self._finished)
        is_unheard = log.level == logging.NOTSET and not log.isEnabledFor(logging.INFO)
        if is_unheard and time.monotonic() - self._started > _QUIET_SECONDS:
            print(f"Finished {name} ({finished} of {runs})", file=sys.stderr)

    def _run_one(self, entrant: Entrant, period: Period, counts: PeriodCounts, rests: Rests, memo: Memo) -> Outcome:
        try:
            model = entrant.fit(memo.call(self._take_training_rows, entrant.rows, period), memo)
        except ImbalError as error:
            # One window may hold too few positives, and must not cost the other periods their results.
            log.warning("%s could not be fitted: %s", entrant.name, error)
            return Outcome(error=error)
        test = entrant.rows.where(is_between(entrant.rows, self.facts, period.start, period.end))
        if isinstance(test, Held) and not test.count():
            test = to_frame(test)  # No stage is made to score an empty batch.
        scored = model.transform(test)
        outputs = _find_outputs(model, scored, test, entrant.name)
        scored = persist(as_frame(scored.drop(*self._list_unread(model, scored, outputs))))
        self.caches.callback(unpersist, scored)
        measured = self._hide_unarrived(scored)
        evaluation = None
        promises: Measured = {}
        if counts.tested:
            evaluation = self._evaluate(measured, outputs, entrant.name, rests)
            columns = ScoreColumns(
                evaluation._columns.label, cluster=self.measures["clusterCol"], allows_unlabelled=True
            )
            promises = measure_promises(list_stages(model), measured, columns, self.positive)
        values = {"period": F.lit(period.number), "model": F.lit(entrant.name)}
        values |= self._read_outputs(measured, outputs, can_count=bool(counts.tested))
        if policy := find_actions(scored):
            # Without its tag, since the models may differ in their actions.
            values["action"] = F.concat(column(policy[0]), F.lit(""))
        added = [value.alias(free_name(self.df, name)) for name, value in values.items()]
        kept = scored.select(*self._list_own_columns(scored), *added)
        return Outcome(entrant.complete(model), kept, evaluation, promises=promises)

    def _list_unread(self, model: ml.Transformer, scored: DataFrame, outputs: ScoreColumns) -> list[str]:
        """The model's vectors and history, which would take most of the time of caching its test rows."""
        if any(list_tuned(list_stages(model))):  # It is run again, on whatever it reads.
            return []
        names = [each.name for each in scored.schema if is_tagged(each) and is_vector_type(each.dataType)]
        # All the other columns break a budget's ties, and stand in for a missing cluster.
        if not self.measures["alerts"] and not self.measures["clusterCol"]:
            names += find_history(scored)
        return [name for name in names if name not in (outputs.score, *self.df.columns)]

    def _take_training_rows(self, rows: DataFrame, period: Period) -> DataFrame:
        assert self.facts.label is not None
        training = take_training_rows(rows, self.facts, period)
        return labelled_rows(training, self.facts.label, self.measures["handleInvalid"])

    def _list_own_columns(self, scored: DataFrame) -> list[Column]:
        """The table's columns, but for any that a stage has dropped."""
        return [column(name) for name in self.df.columns if name in scored.columns]

    def _hide_unarrived(self, scored: DataFrame) -> DataFrame:
        assert self.facts.label is not None
        if not self.facts.label_time:
            return scored
        has_arrived = has_label(scored, self.facts, self.present)
        return scored.withColumn(self.facts.label, F.when(has_arrived, column(self.facts.label)))

    def _evaluate(self, scored: DataFrame, outputs: ScoreColumns, name: str, rests: Rests) -> Evaluation:
        measures = dict(self.measures)
        if self.cooldown:
            measures["cooldown"] = replace(self.cooldown, earlier=rests)
        if self.facts.label_time:
            measures["handleInvalid"] = "skip"
        if not measures["clusterCol"]:
            measures["clusterCol"] = free_name(scored, "row")
            scored = scored.withColumn(measures["clusterCol"], self._identify_rows(scored))
        assert self.facts.label is not None
        evaluation = evaluate(scored, self.facts.label, outputs.score, outputs.prediction, self.positive, **measures)
        if self.metric not in evaluation.metrics:
            raise ImbalError(
                f"The output of {name} does not give {self.metric}.",
                fix=f"Set metric to one that it gives: {listed(evaluation.metrics, 20)}.",
                job_fix=f"Set --metric to one that it gives: {listed(evaluation.metrics, 20)}.",
            )
        return evaluation

    def _identify_rows(self, scored: DataFrame) -> Column:
        """A number that is the same for a row under every model, so that their intervals can be paired."""
        plain = [each.name for each in self.df.schema if is_plain_type(each.dataType) and each.name in scored.columns]
        # The tag makes it a model's output, which has no say in how a budget's ties are broken.
        return F.xxhash64(*map(column, plain)).alias("row", metadata=class_tag(self.classes, self.positive))

    def _read_outputs(self, scored: DataFrame, outputs: ScoreColumns, can_count: bool) -> dict[str, Column]:
        """The positive class's score and the predicted label, in one form whatever library the model is from."""
        tag = read_tag(scored.schema[outputs.score or outputs.prediction or ""])
        names = {"score": outputs.score, "prediction": outputs.prediction}
        values = {role: column(name) for role, name in names.items() if name}
        if tag and tag.positiveLabel == self.positive:
            return values
        if not can_count:
            return {}
        assert self.facts.label is not None
        labelled = labelled_rows(scored, self.facts.label, "skip")
        seen = count_scores(select_narrow(labelled, replace(outputs, label=self.facts.label)), self.positive)
        if outputs.score and seen.positive is not None:
            is_vector = is_vector_type(scored.schema[outputs.score].dataType)
            values["score"] = score_at(score_values(scored, outputs.score), is_vector, seen.slots[0])
        if outputs.prediction:
            said = label_value(scored, outputs.prediction, "predictionCol")
            values["prediction"] = pick(class_index(said, list(seen.predicted), seen.predicted.values()), seen.classes)
        return values

    def unite(self, outcomes: Sequence[Outcome]) -> DataFrame:
        """Every outcome's scored rows as one table, in a cache of its own, so that no model need run again."""
        parts = [outcome.scored for outcome in outcomes if outcome.scored is not None]
        united = reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), parts)
        # A union has the tags of its first part, whose scores may be true probabilities where another's are not.
        for name in (free_name(self.df, "score"), free_name(self.df, "prediction")):
            tags = [read_tag(part.schema[name]) for part in parts if name in part.columns]
            if any(tag is None or tag != tags[0] for tag in tags):
                united = united.withMetadata(name, class_tag(self.classes, self.positive))
        persist(united).count()
        return united


def _find_outputs(model: ml.Transformer, scored: DataFrame, test: DataFrame, name: str) -> ScoreColumns:
    """The columns in which the model has left its scores and its predictions."""
    stages = list(list_stages(model))[::-1]

    def find(*settings: str) -> str | None:
        candidates = []
        for setting in settings:
            candidates += [stage.getOrDefault(setting) for stage in stages if _has_value(stage, setting)]
        candidates += [setting.removesuffix("Col") for setting in settings]
        return next((each for each in candidates if each in scored.columns and each not in test.columns), None)

    outputs = ScoreColumns("", find("scoreCol", "probabilityCol", "rawPredictionCol"), find("predictionCol"))
    if not outputs.score and not outputs.prediction:
        raise ImbalError(
            f"{name} adds neither a score nor a prediction to the rows.", fix="End its pipeline with a classifier."
        )
    return outputs


def _has_value(stage: ml.Transformer, setting: str) -> bool:
    return stage.hasParam(setting) and stage.isDefined(setting)
