"""What every classifier does before and after it learns."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from spark_imbal.classifiers.census import CountedRows, count_rows
from spark_imbal.classifiers.features import choose_features, encoder_of_schema
from spark_imbal.classifiers.model import ClassifierModel
from spark_imbal.classifiers.timing import drop_short_pasts, find_last_time, read_facts
from spark_imbal.classifiers.training import Training
from spark_imbal.classifiers.training_rows import get_inputs
from spark_imbal.classifiers.twin import TWIN_ROWS, Twin
from spark_imbal.classifiers.vocabularies import learn_vocabularies, name_slots
from spark_imbal.core.cost_columns import require_amounts
from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.facts import Facts
from spark_imbal.core.fitted import FittedClassifier
from spark_imbal.core.held import Held
from spark_imbal.core.history_columns import find_history
from spark_imbal.core.label_columns import has_true_rates
from spark_imbal.core.labels import Label, positive_label, require_distinct_doubles
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.memo import Memo
from spark_imbal.core.persistence import Stage
from spark_imbal.core.scarcity import warn_of_scarce
from spark_imbal.core.schema import FeatureColumns, column, require_free, require_numeric
from spark_imbal.core.settings import FEATURES, OUTPUTS, POSITIVE, ROWS, WEIGHTED
from spark_imbal.core.streams import require_batch
from spark_imbal.core.table_schema import TableSchema
from spark_imbal.engine.frames import is_cached, keep_cached
from spark_imbal.engine.holding import gather, has_room_for, hold_if_small, to_frame
from spark_imbal.engine.keys import Keyed, assign_keys
from spark_imbal.engine.made_rows import MADE, flag_made_rows, is_sampled, note_training_table
from spark_imbal.engine.naming import pick_columns
from spark_imbal.engine.splitting.arrivals import take_known
from spark_imbal.engine.steady import changed_error, fit_steadily
from spark_imbal.engine.table import Table
from spark_imbal.kernels.features.encoding import Encoder
from spark_imbal.kernels.metrics.drift import Optimism, Profile
from spark_imbal.kernels.trees.members import Member, make_mean_scorer, normalise, sum_importances

CLASSIFIER = {**ROWS, **FEATURES, **POSITIVE, **WEIGHTED, **OUTPUTS}


class _LeftOut(NamedTuple):
    pending: int
    """Rows whose label may still come."""
    early: int
    """Rows whose past is short."""


class Classifier(Stage, Estimator):
    """A subclass refuses what it must in ``_check``, and trains its members in ``_learn``."""

    _model_type = ClassifierModel
    _has_profile = True
    _reads_cache = False
    """Set by a pipeline whose training rows are only a filter on its cache of their history."""
    _memo: Memo
    """Set by a pipeline on its own copy, for one fit, which shares its preparation with other fits of those rows."""

    @property
    def _gives_probabilities(self) -> bool | None:
        """Whether its scores are true probabilities. None where that depends on the learner and its settings."""
        return False

    @property
    def _takes_held(self) -> bool:
        """Whether it can be fitted in this process."""
        return True

    def _check(self, table: Table, positive: Label | None) -> None:
        """Refuse what the counts show cannot work."""
        raise NotImplementedError

    def _learn(self, training: Training) -> list[Member]:
        raise NotImplementedError

    def _learn_twin(self, training: Training, sample: pa.Table, twin: Twin) -> list[Member]:
        """As ``_learn``, but in this process and on the twin's rows. Without members, the model has no twin."""
        return []

    def _without_profile(self) -> "Classifier":
        """A copy that gives the same model sooner, because it may leave out the profile that ``drift`` reads."""
        copied = self.copy()
        copied._has_profile = False
        return copied

    @property
    def _memorises(self) -> bool:
        """Whether its trees grow with the table, until they know every row."""
        return False

    def _count_member_rows(self, table: Table) -> np.ndarray:
        """The rows of each class that one tree learns from."""
        return table.sizes

    def _count_row_values(self, table: Table) -> int:
        """The features of a row, as its learner holds them."""
        return table.features.stored

    def _choose_features(self, dataset: DataFrame) -> FeatureColumns:
        return choose_features(dataset, self)

    def _list_rated_columns(self, dataset: DataFrame) -> list[str]:
        """The features of this table for whose values it would learn the label's rate."""
        return []

    def _make_carried_columns(self, rows: Keyed, facts: Facts) -> dict[str, Any]:
        """Further columns of the training frame."""
        return {}

    def _fit(self, dataset: DataFrame) -> Any:
        model = fit_steadily(self._fit_once, dataset)
        note_training_table(dataset)
        return model

    def _fit_once(self, dataset: DataFrame) -> Any:
        require_batch(dataset, "Training")
        # A second try, on a table that turned out to change, must not meet the counts of the first.
        memo = vars(self).pop("_memo", None) or Memo()
        facts = read_facts(dataset, self)
        schema = TableSchema.for_stage(dataset, self, self._choose_features(dataset))
        with self._open_table(dataset, schema, facts, memo) as (table, left_out):
            positive = positive_label(table.counts, self.getPositiveLabel())
            require_distinct_doubles(table.classes)
            self._check(table, positive)
            warn_of_scarce(table.counts, "A model cannot learn a class from so few. Train on more of them.")
            log.info("%s: training on %s", type(self).__name__, table.counts)
            if isinstance(table.source, Held) != self._fits_one_process(table):
                table = memo.take(partial(self._move, table), "moved", table)
            last_time = memo.call(find_last_time, table, facts)
            state = self._train_on_table(table, positive, facts, memo)
        calibrated = self._gives_probabilities
        if is_sampled(dataset) or not has_true_rates(dataset, self.getLabelCol(), self.getWeightCol()):
            calibrated = False
        history = find_history(dataset)
        if history:
            history = {name: history[name] for name in state.feature_names if name in history}
        state = replace(
            state,
            calibrated=calibrated,
            trainingRows=table.rows,
            pendingRows=left_out.pending,
            earlyRows=left_out.early,
            lastTime=last_time,
            labelCol=self.getLabelCol(),
            history=history,
            **facts.to_settings(),
        )
        return self._model_type._fitted_by(self, state)

    @contextmanager
    def _open_table(
        self, dataset: DataFrame, schema: TableSchema, facts: Facts, memo: Memo
    ) -> Iterator[tuple[Table, _LeftOut]]:
        """The rows that have a label and a past, and how many others there are.

        The table has only the columns in use, so that the others cannot change a row's key and with it the model.
        """
        features = get_features(schema)
        if facts.label_time in features.order:
            raise ImbalError(
                f"Column {facts.label_time!r} is known only once the label is, so it would give the label away.",
                fix="Take it out of inputCols.",
                job_fix="Take it out of --features.",
            )
        weight = self.getWeightCol()
        require_free(dataset, {setting: self._get(setting) for setting in OUTPUTS})
        require_numeric(dataset, [weight, *self._list_amounts()], "weights or costs")
        names = [schema.label, schema.id, *features.order, *self._list_amounts()]
        names += [facts.time, facts.group, facts.label_time]
        identity = list(dict.fromkeys(name for name in names if name))

        flagged = self._flag_made_rows(dataset, features)
        beside = [name for name in (weight, MADE) if name in flagged.columns and name not in identity]
        rows = pick_columns(flagged, identity + beside)
        invalid = "error" if self.getHandleInvalid() == "error" else "skip"
        # The flag lies beneath any cache of the user's, so each pass would otherwise run the sampler again. History
        # costs several shuffles each time.
        is_costly = MADE in beside or (bool(find_history(rows)) and not self._reads_cache and not is_cached(dataset))
        count = partial(self._count_table, rows, schema, facts, invalid, beside)
        roles = (schema.id, repr(features), weight, self.getPositiveLabel(), facts, invalid, self._takes_held)
        cache = keep_cached(rows) if is_costly else nullcontext()
        with cache:
            yield memo.take(count, "table", dataset, tuple(identity), tuple(beside), roles)

    def _count_table(
        self, rows: DataFrame, schema: TableSchema, facts: Facts, invalid: str, beside: list[str]
    ) -> tuple[Table, _LeftOut]:
        if self._takes_held:
            rows = hold_if_small(rows)
        known = take_known(rows, facts)
        rows = known.rows
        if weight := self.getWeightCol():
            rows = _drop_weightless(rows, weight)
        rows, early = drop_short_pasts(rows, facts)
        return Table(rows, schema, invalid=invalid, weights=beside), _LeftOut(known.pending, early)

    def _move(self, table: Table) -> Table:
        """From Spark to this process, or back. To hold a small table takes one pass, and spares all the others."""
        rows: DataFrame | None
        if isinstance(table.source, Held):
            rows = to_frame(table.source.alias(""))  # Which rows were made is in a column by now.
        else:
            rows = gather(table.source, table.rows + table.invalid_rows)
        if rows is None:
            return table
        schema = TableSchema.for_stage(rows, self, table.schema.features)
        moved = Table(rows, schema, invalid="skip", weights=table.outer(table.weights))
        if moved.counts != table.counts:
            raise changed_error()
        return moved

    def _fits_one_process(self, table: Table) -> bool:
        # A learner keeps a few numbers for each class beside a row's features.
        values = self._count_row_values(table) + len(table.classes)
        work = self._get("numEstimators", 1) * int(self._count_member_rows(table).sum()) * values
        return self._takes_held and has_room_for(table.rows * values) and work <= LIMITS.held_work

    def _flag_made_rows(self, dataset: DataFrame, features: FeatureColumns) -> DataFrame:
        """The table with a flag on the rows that a sampler made, so that copies do not count as people."""
        try:
            return flag_made_rows(dataset, type(self).__name__)
        except ImbalError as error:
            if not features.categorical:
                return dataset
            raise ImbalError(
                f"{type(self).__name__} saves only the categories that several real rows share, but a join, a union, a"
                " checkpoint or a query after the sampler has hidden which rows it made. Do that step first."
            ) from error

    def _train_on_table(self, table: Table, positive: Label | None, facts: Facts, memo: Memo) -> FittedClassifier:
        amounts = self._list_amounts()
        require_amounts(table.originals(), amounts, "weights or costs")
        counted = memo.call(count_rows, table, self.getWeightCol())
        encoder = memo.call(self._make_encoder, table, counted)
        rows = memo.call(_key_rows, table, self.getSeed())
        carried = self._make_carried_columns(rows, facts)
        training = Training(rows, encoder, counted, positive, amounts, carried, facts, memo)
        state = self._train(training)
        return name_slots(state, get_features(table.schema), get_inputs(training.take_sample().rows, encoder))

    @staticmethod
    def _make_encoder(table: Table, counted: CountedRows) -> Encoder:
        return learn_vocabularies(encoder_of_schema(table, get_features(table.schema)), table, counted.is_made)

    def _train(self, training: Training) -> FittedClassifier:
        members = self._learn(training)
        if training.choose_units():  # A learner that took no sample first has saved a pass, unless a unit was unfit.
            members = self._learn(training)

        sample = training.take_sample()
        evidence = sample.weigh_evidence(training.census, self._count_member_rows(training.table))
        encoder = training.encoder.with_stand_ins(get_inputs(sample.rows, training.encoder), evidence)
        owners, _ = encoder.outputs()
        state = self._model_type._state_type(
            classes=training.table.classes,
            positiveLabel=training.positive,
            encoder=encoder,
            slotNames={},
            commonest=int(training.census.real_rows.argmax()),
            members=[replace(member, importances=None) for member in members],
            importances=normalise(np.bincount(owners, sum_importances(members))),
        )
        if not self._has_profile:
            return state
        return replace(state, profile=self._make_profile(training, state))

    def _make_profile(self, training: Training, state: FittedClassifier) -> Profile:
        sample = training.take_sample().thin_to_share(LIMITS.profile_rows)
        scores = state.score_for_profile(get_inputs(sample.rows, state.encoder))
        optimism = self._measure_optimism(training, state, sample.thin_to_share(TWIN_ROWS).rows)
        return sample.make_profile(state, training.take_profile_rows(), training.census, scores, optimism)

    def _measure_optimism(self, training: Training, state: FittedClassifier, sample: pa.Table) -> Optimism | None:
        twin = Twin.plan(sample["cohort"].to_numpy(), self._count_member_rows(training.table))
        if twin is None:
            return None
        members = self._learn_twin(training, sample, twin)
        if not members:
            return None
        probabilities = make_mean_scorer(members, len(state.classes))(training.reader()(sample)["x"])
        scores = state.score_for_profile(get_inputs(sample, state.encoder))
        return twin.measure_optimism(state.headline(probabilities), scores, training.census, self._memorises)

    def _list_amounts(self) -> list[str]:
        """The columns of its costs."""
        costs = self._get("costs")
        if not costs:
            return []
        return costs._columns()


def _key_rows(table: Table, seed: int) -> Keyed:
    """A learner reads only the keyed frame, so the counts of the keys need not stay cached."""
    with assign_keys(table, seed, "train") as rows:
        return rows


def _drop_weightless(rows: DataFrame, weight: str) -> DataFrame:
    if isinstance(rows, Held):
        return rows.where(rows.read_numbers(weight) != 0)
    return rows.where(~column(weight).eqNullSafe(0))


def get_features(schema: TableSchema) -> FeatureColumns:
    """A classifier's table always has features."""
    assert schema.features is not None
    return schema.features
