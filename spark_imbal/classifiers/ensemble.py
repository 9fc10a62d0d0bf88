"""Ensembles whose members are trained on balanced subsets."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml import Estimator

from spark_imbal.classifiers.base import CLASSIFIER, Classifier, get_features
from spark_imbal.classifiers.learner_params import read_learner_settings, require_few_classes, try_on_toy_rows
from spark_imbal.classifiers.learners import LEARNER, SparkTrainer
from spark_imbal.classifiers.training import Training
from spark_imbal.classifiers.training_rows import ClassSample, read_made
from spark_imbal.classifiers.twin import Twin
from spark_imbal.core.errors import TooLarge, log
from spark_imbal.core.held import Held
from spark_imbal.core.labels import Label
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.settings import FLAG, Rule, Setting, number, whole
from spark_imbal.core.targets import final_counts
from spark_imbal.engine.blocks import solve, solve_apart
from spark_imbal.engine.draws import sql_for_shortlist
from spark_imbal.engine.exchange import partitions_for
from spark_imbal.engine.keys import SAMPLE_SALT, sql_for_sample
from spark_imbal.engine.steady import changed_error
from spark_imbal.engine.table import Table
from spark_imbal.kernels.blocks import Blocks, LocalBlocks, join
from spark_imbal.kernels.random.draws import draw_from_shortlist, shortlist
from spark_imbal.kernels.random.hashing import uniform
from spark_imbal.kernels.trees.cascades import Rounds, TaskTrainer, Trainer
from spark_imbal.kernels.trees.learners import MOST_GBT_TREES, Learner
from spark_imbal.kernels.trees.members import Member, TreeMember

SUBSETS = {
    "ratio": Setting(1.0, "Smallest class / largest class in a subset. 0 keeps every row.", number(0, 1)),
    "replacement": Setting(False, "Whether a subset can hold a row twice.", FLAG),
}
LEARNER_PARAMS = Rule(
    "dict[str, Any]",
    "a dict from names to values",
    lambda value: isinstance(value, dict) and all(isinstance(key, str) for key in value),
)
MEMBERS = whole(1, 1_000)
ENSEMBLE = {
    **CLASSIFIER,
    **SUBSETS,
    "numEstimators": Setting(20, "The number of members.", MEMBERS),
    "learner": Setting(
        "gbt", "'gbt' (XGBoost), 'adaboost', 'tree', or a scikit-learn or Spark ML classifier.", LEARNER
    ),
    "learnerParams": Setting(None, "The learner's settings, under its own library's names.", LEARNER_PARAMS),
}


_SAMPLE_TASK = -1
_TWIN_MEMBERS = 5
_TWIN_TREE_ROWS = 250_000
"""A few boosters score much as many do, but a few trees do not. A twin has as many trees as learn from so many rows."""
_NARROWEST_ROW = 8
"""A row's label, key, weight and state take as much room as this many values."""


def choose_subset_sizes(table: Table, ratio: float) -> np.ndarray:
    """The rows of each class in one subset."""
    if ratio == 0:
        return table.sizes
    return np.array(list(final_counts(table.counts, False, ratio).values()))


class Ensemble(Classifier):
    """A subclass says how its members follow one another, and may fix their learner."""

    def _choose_sequence(self, rounds: Rounds) -> Callable[[Blocks], list[Member]] | None:
        """How the members follow one another; None when they are independent."""
        return None

    def _get_learner(self) -> tuple[Any, dict[str, Any]]:
        """The kind of learner, and its settings as the user gave them."""
        return self.getLearner(), self.getLearnerParams() or {}

    @property
    def _takes_held(self) -> bool:
        # A user's learner may need any memory, and some share one random generator among threads, as libsvm does.
        kind, _ = self._get_learner()
        return isinstance(kind, str)

    def _choose_replacement(self, is_cut: np.ndarray) -> np.ndarray:
        """Whether each class is drawn with replacement, given whether a subset has only some of its rows."""
        return is_cut & self.getReplacement()

    def copy(self, extra: dict | None = None) -> Any:
        """A grid may name the Params of a Spark ML learner."""
        copied = super().copy(extra)
        learner = copied._get("learner")
        if isinstance(learner, Estimator):
            copied.setLearner(learner.copy(extra))
        return copied

    def _count_member_rows(self, table: Table) -> np.ndarray:
        return choose_subset_sizes(table, self.getRatio())

    def _check(self, table: Table, positive: Label | None) -> None:
        learner = self._make_learner(table, positive, [])
        if learner.kind == "gbt":
            require_few_classes(learner.classes, MOST_GBT_TREES, learner.settings)
        try_on_toy_rows(learner, table.features.width or table.features.stored)
        self._require_room(table, table.features.stored)

    def _make_learner(self, table: Table, positive: Label | None, categories: list[int]) -> Learner:
        kind, given = self._get_learner()
        weighted = self.getWeightCol() is not None
        settings = read_learner_settings(kind, given, weighted, get_features(table.schema), table.classes, positive)
        most_bytes = LIMITS.forest_bytes // self.getNumEstimators()
        return Learner(kind, settings, len(table.classes), categories, weighted, most_bytes)

    def _require_room(self, table: Table, width: int) -> None:
        kind, _ = self._get_learner()
        rows = int(self._count_member_rows(table).sum())
        if rows * width > LIMITS.member_values and not isinstance(kind, Estimator):
            raise TooLarge(
                f"Each member would train on {rows:,} rows of {width:,} values in one task; the limit is"
                f" {LIMITS.member_values:,} values.",
                fix="Use RareEventClassifier, or give EasyEnsembleClassifier a Spark ML learner, such as"
                " learner=GBTClassifier(), which trains each member across the cluster.",
                job_fix="Use --method rare-event.",
            )

    def _learn(self, training: Training) -> list[Member]:
        learner = self._make_learner(training.table, training.positive, list(training.encoder.vocabularies))
        if not isinstance(learner.kind, str):
            sample = training.take_sample_matrix()
            training.encoder = training.encoder.with_fills(sample)
        members = self._train_members(training, learner)
        if any(isinstance(member, TreeMember) and learner.is_full(member.tree) for member in members):
            log.warning(
                "Each tree stops at %s leaves, to keep the model within %s MB. Set max_leaf_nodes in learnerParams to"
                " choose another size.",
                f"{learner.most_leaves:,}",
                LIMITS.forest_bytes // 10**6,
            )
        return members

    def _train_members(self, training: Training, learner: Learner) -> list[Member]:
        table = training.table
        encoder = training.encoder
        columns = len(encoder.outputs()[0])
        width = table.features.stored if encoder.sparse else columns
        self._require_room(table, width)

        is_distributed = isinstance(learner.kind, Estimator)
        trainer: Trainer = TaskTrainer(learner)
        if is_distributed:
            trainer = SparkTrainer(learner.kind, learner.settings, columns, encoder.sparse, learner.weighted)
        wanted = self._count_member_rows(table)
        replacement = self._choose_replacement(wanted < table.sizes)
        rounds = Rounds(trainer, self.getNumEstimators(), table.sizes, wanted, replacement, training.rows.salt)

        sequence = self._choose_sequence(rounds)
        if sequence or encoder.times:  # The sample costs a sequence nothing more, and times are often moved.
            training.take_sample(training.least_sample_rates)
            training.choose_units()
        if sequence is None and not is_distributed:
            return _train_in_parallel(training, learner, rounds, width)
        fits_a_task = not is_distributed and table.rows * max(width, _NARROWEST_ROW) <= LIMITS.cascade_values_in_task
        return solve(training.frame, training.reader(), sequence or rounds.fit_independent, fits_a_task)

    @property
    def _memorises(self) -> bool:
        kind, _ = self._get_learner()
        return kind not in ("gbt", "adaboost")

    def _learn_twin(self, training: Training, sample: pa.Table, twin: Twin) -> list[Member]:
        learner = self._make_learner(training.table, training.positive, list(training.encoder.vocabularies))
        if isinstance(learner.kind, Estimator):
            return []
        members = _TWIN_MEMBERS
        if learner.kind == "tree":
            members = max(members, _TWIN_TREE_ROWS // int(twin.wanted.sum()))
        members = min(members, self.getNumEstimators())
        replacement = self._choose_replacement(twin.member_rows < training.table.sizes)
        # Of a class that is mostly copies, every bootstrap holds every real row.
        replacement &= training.census.rows < 2 * training.census.real_rows
        rounds = Rounds(TaskTrainer(learner), members, twin.sizes, twin.wanted, replacement, training.rows.salt)
        fit = self._choose_sequence(rounds) or rounds.fit_independent
        rows = twin.take_rows(training.reader()(sample))
        try:
            trained = fit(LocalBlocks([rows]))
            trained[0].scorer(learner.classes)(rows["x"][:1])
        except ValueError:
            if isinstance(learner.kind, str):
                raise
            return []  # A user's learner may need more rows than the twin has, and say so only when it scores.
        return trained


def _train_in_parallel(training: Training, learner: Learner, rounds: Rounds, width: int) -> list[Member]:
    """Every subset is drawn in one pass over the table, and goes to a task of its own. So does the driver's sample."""
    read = training.reader()
    salts = [rounds.make_salt(number) for number in range(rounds.members)]
    allocations = [rounds.allocate(rounds.sizes, salt) for salt in salts]
    rates = training.least_sample_rates

    def send(rows: pa.Table) -> Iterator[tuple[int, Any]]:
        block = read(rows)
        is_sampled = uniform(block["key"], SAMPLE_SALT) < rates[block["label"]]
        yield _SAMPLE_TASK, rows.filter(is_sampled & ~read_made(rows))
        for member, salt in enumerate(salts):
            yield member, shortlist(block, allocations[member], salt)

    def fit(number: int, parts: list[Any]) -> Any:
        if number == _SAMPLE_TASK:
            return pa.concat_tables(parts)
        subset = draw_from_shortlist(join(parts), allocations[number], salts[number])
        parts.clear()  # So that the task does not hold the rows twice.
        return learner.fit(subset, salts[number])

    # A task is worth starting for about seven tiny members, or for half a million values.
    work = rounds.members * (0.15 + rounds.wanted.sum() * width / 500_000)
    rows = training.frame
    if not isinstance(rows, Held):
        rows = rows.where(f"{sql_for_shortlist(allocations, salts)} or {sql_for_sample(rates)}")
    results = solve_apart(rows, send, partitions_for(work, rounds.members), fit)
    if len(results) <= rounds.members:
        raise changed_error()
    if training.sample is None:
        training.sample = ClassSample(results[_SAMPLE_TASK].sort_by("key"), rates)
    return [results[number] for number in range(rounds.members)]
