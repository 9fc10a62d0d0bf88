"""Fitting a pipeline's stages, phase by phase, once any ``History`` has been prepared.

1. The first stages see every row: Transformers, which may look from one row to others, and whatever makes the label.
2. The rows whose label may still come are left out.
3. The split holds rows out, if any stage is to learn from rows that the classifier never saw.
4. The training rows go through the train-only stages, and the learners are fitted on what comes out.
5. The held-out stages are fitted on the held-out rows, as the earlier stages scored them.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pyspark import ml
from pyspark.ml.tuning import CrossValidator, TrainValidationSplit
from pyspark.sql import DataFrame

from spark_imbal.classifiers.base import Classifier
from spark_imbal.classifiers.model import ClassifierModel
from spark_imbal.classifiers.profiling import with_profile_of
from spark_imbal.core.configured import Configured
from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.facts import Facts, get_actions, open_stages
from spark_imbal.core.label_columns import class_counts, labelled_rows
from spark_imbal.core.labels import Label, positive_label
from spark_imbal.core.memo import Memo
from spark_imbal.core.persistence import PipelineModel
from spark_imbal.core.train_only import TrainOnly
from spark_imbal.decisions.held_out import HeldOutEstimator
from spark_imbal.decisions.policy import Policy
from spark_imbal.decisions.weighter import ClassWeighter
from spark_imbal.engine import made_rows
from spark_imbal.engine.splitting.arrivals import survey_times, take_known
from spark_imbal.engine.splitting.splitter import Splitter
from spark_imbal.sampling.base import Sampler
from spark_imbal.sampling.random import RandomUnderSampler

TUNERS = (CrossValidator, TrainValidationSplit)
_HELD_OUT = (HeldOutEstimator, Policy)


@dataclass(frozen=True)
class Fit:
    """A fitted pipeline, and the rows that it learned from."""

    model: PipelineModel
    training: DataFrame
    """The real rows that were left for the learners."""
    held_out: DataFrame | None
    resampled: DataFrame | None
    """What the samplers made of the training rows."""
    pending: int
    """How many rows were left out because their labels may still come."""


@contextmanager
def fit_in_phases(
    stages: list[Any], df: DataFrame, facts: Facts, profiles: bool, is_tested: bool, reads_cache: bool, memo: Memo
) -> Iterator[Fit]:
    """Fit the stages. Their tables stay cached for the length of the block. ``df`` may be held.

    Without ``profiles``, a classifier may keep no profile, or that of its resampled rows. That saves time, for a model
    that is never checked for drift. ``is_tested`` says that the caller has held rows out to test it on, and
    ``reads_cache`` that ``df`` is a filter on a cached table. ``memo`` serves all the fits of this same ``df``.
    """
    with ExitStack() as caches:
        run = _Run(stages, df, facts, caches, profiles, is_tested, reads_cache, memo)
        run.prepare_every_row()
        run.leave_out_pending()
        held_out = run.hold_out()
        training = run.train
        run.learn()
        run.decide()
        yield Fit(PipelineModel(run.models), training, held_out, run.resampled, run.pending)


class _Run:
    """A fit under way. Each phase takes its stages from the front of ``waiting``."""

    def __init__(
        self,
        stages: list[Any],
        df: DataFrame,
        facts: Facts,
        caches: ExitStack,
        profiles: bool,
        is_tested: bool,
        reads_cache: bool,
        memo: Memo,
    ) -> None:
        self.waiting = list(map(_settle, stages))
        self.models: list[ml.Transformer] = []
        self.samplers: list[Sampler] = []
        self.facts = facts
        self.caches = caches
        self.profiles = profiles
        self.reads_cache = reads_cache
        self.memo = memo
        self.judges = [stage for stage in open_policies(stages) if isinstance(stage, HeldOutEstimator)]
        self.is_judged = is_tested or bool(self.judges)
        self.positives = read_positive_labels(stages)
        self.unlabelled = _choose_handling_of_unlabelled(stages)

        self.train = df
        self.pending = 0
        self.last_time: float | None = None
        self.held: DataFrame | None = None
        self.resampled: DataFrame | None = None
        # The training rows as they would be without samplers, until a classifier has taken its profile from them.
        self.unsampled: DataFrame | None = None

    def prepare_every_row(self) -> None:
        """Run the stages that come before the split."""
        will_lose_rows = bool(self.judges) or self.facts.has_delay
        while will_lose_rows and self.waiting and self._needs_every_row(self.waiting[0]):
            self._fit_next()

    def _needs_every_row(self, stage: Any) -> bool:
        if isinstance(stage, (TrainOnly, *_HELD_OUT)):
            return False
        awaits_label = bool(self.judges) and self.judges[0].getLabelCol() not in self.train.columns
        return isinstance(stage, ml.Transformer) or awaits_label

    def leave_out_pending(self) -> None:
        """Drop the rows whose label may still come, before a sampler can blend them or a split can hold them out."""
        if any(isinstance(stage, ml.Estimator) for stage in self.waiting):
            known = self.memo.call(take_known, self.train, self.facts)
            self.train = known.rows
            self.pending = known.pending

    def hold_out(self) -> DataFrame | None:
        """Set rows aside, and return them. All held-out stages share one split, the largest that any asks for."""
        if not self.judges:
            return None
        splitter = choose_splitter(self.judges, self.facts)
        if splitter.label not in self.train.columns and self.waiting[0].hasParam("labelCol"):
            # A sampler comes before the label is made, so the split goes by the sampler's own.
            splitter = replace(splitter, label=self.waiting[0].getLabelCol())
        share = max(judge.getHoldout() for judge in self.judges)
        self.train, self.held = self.memo.call(_split_off, self.train, splitter, share, self.unlabelled)
        if self.facts.time:
            _, self.last_time = self.memo.call(survey_times, self.held, self.facts)
        return self.held

    def learn(self) -> None:
        """Run the train-only stages, and fit the learners on what comes out."""
        while self.waiting and not isinstance(self.waiting[0], _HELD_OUT):
            self._fit_next()

    def decide(self) -> None:
        """Fit the held-out stages, and whatever stands among them."""
        while self.waiting:
            self._fit_next()

    def _fit_next(self) -> None:
        stage = self.waiting.pop(0)
        if isinstance(stage, TrainOnly):
            self._change_training_rows(stage)
        elif isinstance(stage, _HELD_OUT):
            assert self.held is not None
            self._add(stage._fit_held_out(self.held, self.pending))
        elif isinstance(stage, ml.Transformer):
            self._add(stage)
        else:
            self._add(self._fit_learner(stage))
        self.memo = Memo()  # From here on the rows are this recipe's own, and need not outlast its fit.

    def _fit_learner(self, stage: ml.Estimator) -> ml.Transformer:
        if self.is_judged:
            require_delay_for_rates(stage, self.train, self.facts)
        if isinstance(stage, TUNERS):
            return stage.fit(self._require_rows_to_validate_on(type(stage).__name__))
        if isinstance(stage, Classifier):
            stage = stage.copy() if self.profiles else stage._without_profile()
            stage._reads_cache = self.reads_cache and not self.models
            stage._memo = self.memo
        model = give_positive(stage, self.positives).fit(self.train)
        if isinstance(model, ClassifierModel):
            self._record_other_rows(model)
        return model

    def _record_other_rows(self, model: ClassifierModel) -> None:
        """Have the classifier speak for the pipeline: of the rows that were left out, and the last that were used."""
        if self.pending:
            model._learned = replace(model._learned, pendingRows=self.pending)
        if self.last_time is not None:
            model._learned = replace(model._learned, lastTime=self.last_time, **self.facts.to_settings())

    def _require_rows_to_validate_on(self, tuner: str) -> DataFrame:
        """The training rows for a tuner, unless a sampler has made some rows give the labels of others away."""
        is_blind = all(isinstance(sampler, RandomUnderSampler) for sampler in self.samplers)
        if not is_blind or made_rows.holds_made_rows(self.train):
            raise ImbalError(
                f"{tuner} comes after a sampler, so it would validate on rows that are copies or blends of those that"
                " it trains on, or that were chosen by their labels. Put the sampler inside it:"
                f" {tuner}(estimator=spark_imbal.Pipeline(stages=[sampler, classifier]), ...)."
            )
        return made_rows.require_real_rows(self.train, tuner)

    def _change_training_rows(self, stage: TrainOnly) -> None:
        if not any(map(learns_from_training_rows, self.waiting)):
            return
        if isinstance(stage, Sampler):
            self._resample(stage)
            return
        if isinstance(stage, ClassWeighter):
            self.train = labelled_rows(self.train, stage.getLabelCol(), self.unlabelled)
        self.train = made_rows.transform_training_rows(give_positive(stage, self.positives).transform, self.train)

    def _resample(self, stage: Sampler) -> None:
        if stage.getLabelCol() not in self.positives:
            # After balancing, which class was the rare one can no longer be seen.
            counts = class_counts(self.train, stage.getLabelCol(), skip_nulls=stage.getHandleInvalid() != "error")
            self.positives[stage.getLabelCol()] = positive_label(counts, None)
        if self.profiles and self.unsampled is None:
            self.unsampled = self.train
        self.train = self.caches.enter_context(made_rows.cache_sample(stage.transform(self.train)))
        self.resampled = self.train
        self.samplers.append(stage)

    def _add(self, model: ml.Transformer) -> None:
        """Keep a fitted stage, and pass through it the rows that later stages will learn from."""
        if self.unsampled is not None and isinstance(model, ClassifierModel):
            # New rows are to be compared with real ones, not with a balanced sample.
            model = with_profile_of(model, self.unsampled)
            self.unsampled = None
        self.models.append(model)
        will_judge = any(isinstance(stage, _HELD_OUT) for stage in self.waiting)
        awaits_split = will_judge and self.held is None
        if awaits_split or any(map(learns_from_training_rows, self.waiting)):
            self.train = made_rows.transform_training_rows(model.transform, self.train)
            if self.unsampled is not None:
                self.unsampled = made_rows.transform_training_rows(model.transform, self.unsampled)
        if will_judge and self.held is not None:
            self.held = model.transform(self.held)


def _split_off(df: DataFrame, splitter: Splitter, share: float, unlabelled: str) -> list[DataFrame]:
    """The rows to learn from, and the held-out share."""
    return splitter.split(labelled_rows(df, splitter.label, unlabelled), [1 - share, share]).take_each()


def _settle(stage: Any) -> Any:
    """A policy without a tuner has nothing to learn, so no rows are held out for it."""
    if isinstance(stage, Policy) and not stage._list_tuners():
        return stage._make_model({})
    return stage


def open_policies(stages: list[Any]) -> list[Any]:
    """The stages, with each policy, fitted or not, replaced by the stages of its actions."""
    return [each for stage in stages for each in get_actions(stage).values() or [stage]]


def give_positive(stage: Any, positives: dict[str, Label]) -> Any:
    """The stage with the pipeline's positive class for its label, unless it has its own."""
    if not isinstance(stage, Configured) or "positiveLabel" not in stage.settings or stage.isSet("positiveLabel"):
        return stage
    positive = positives.get(stage._get("labelCol", ""))
    if positive is None:
        return stage
    return stage.copy().setPositiveLabel(positive)


def require_delay_for_rates(learner: Any, df: DataFrame, facts: Facts) -> None:
    """For a learner that will be judged by time: refuse to learn rates from labels of which nobody said the delay."""
    if not facts.time or facts.has_delay:
        return
    for stage in open_stages([learner]):
        if type(stage).__name__ == "TargetEncoder":  # Spark has it from 4.0 on.
            facts.require_delay("TargetEncoder learns each category's rate from the label")
        if not isinstance(stage, Classifier):
            continue
        # Inside a search, the features may be made by a stage that has not run yet.
        if stage is not learner and not _has_features(stage, df):
            continue
        if rated := stage._list_rated_columns(df):
            facts.require_delay(f"The model learns a rate from the label for each category of {listed(rated)}")


def _has_features(classifier: Classifier, df: DataFrame) -> bool:
    return set(classifier.getInputCols() or [classifier.getFeaturesCol()]) <= set(df.columns)


def learns_from_training_rows(stage: Any) -> bool:
    """Whether the stage is a learner: a classifier, or an estimator of features such as a scaler."""
    return isinstance(stage, ml.Estimator) and not isinstance(stage, (TrainOnly, *_HELD_OUT))


def read_positive_labels(stages: list[Any]) -> dict[str, Label]:
    """For each label column, the positive class that a stage names."""
    labelled = [each for each in open_policies(stages) if isinstance(each, Configured) and each.hasParam("labelCol")]
    naming = [stage for stage in labelled if stage._get("positiveLabel") is not None]
    return {stage.getLabelCol(): stage.getPositiveLabel() for stage in naming}


def _choose_handling_of_unlabelled(stages: list[Any]) -> str:
    """Where one stage lets rows without a label through, the split and the weights that serve it skip them."""
    for stage in open_policies(stages):
        if isinstance(stage, Configured) and stage._get("handleInvalid", "error") != "error":
            return "skip"
    return "error"


def choose_splitter(judges: list[HeldOutEstimator], facts: Facts) -> Splitter:
    """How rows are held out for these stages."""
    seed = next((judge.getSeed() for judge in judges if judge.isSet("seed")), judges[0].getSeed())
    return Splitter.of_facts(replace(facts, label=judges[0].getLabelCol()), seed=seed)
