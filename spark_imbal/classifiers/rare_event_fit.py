"""A rare-event fit, step by step. It sees the table only through a sample and two passes, so it needs no Spark."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from spark_imbal.classifiers.task_memory import PythonMemory, choose_most_rows
from spark_imbal.classifiers.training_rows import ARRIVAL, GROUP, TIME, ClassSample, get_inputs, read_made, read_weights
from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.fitted import FittedRareEvent
from spark_imbal.core.history_tags import HistoryTag
from spark_imbal.core.labels import Label
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.memo import Memo
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.features import choice
from spark_imbal.kernels.features.derived import DerivedEncoder
from spark_imbal.kernels.features.rates import RateSums, number_rated_classes
from spark_imbal.kernels.features.trends import find_directions, find_growing
from spark_imbal.kernels.metrics.drift import Optimism, Scores, match_scores
from spark_imbal.kernels.trees.case_control import Chances, Pilot, choose_draw_sizes
from spark_imbal.kernels.trees.early_stopping import (
    MOST_TREES,
    Boosting,
    Pool,
    Run,
    choose_settings,
    pool_runs,
    shorten_booster,
)
from spark_imbal.kernels.trees.margins import Problem, bound_rounds
from spark_imbal.kernels.trees.members import normalise, sum_importances
from spark_imbal.kernels.trees.rare_event import CaseControlDraw, FoldedFeatures, Folds
from spark_imbal.kernels.weights import Census

FEWEST_ROWS_OF_A_CLASS = 10
"""The cap on a member's rows leaves room for these."""

_KINDS_OF_RATE = ("rate", "positives")
_CANDIDATES_FOR_EACH_DRAWN = 20
_FEWEST_PRIVATE_GROUPS = 100
"""Fewer groups than this are regions or hospitals, and not people."""


@dataclass(frozen=True)
class FoldedReader:
    """From rows of a training frame to a block of the rare-event kernels."""

    features: FoldedFeatures
    census: Census

    def read(self, rows: pa.Table) -> Block:
        encoder = self.features.encoder
        folds = self.features.folds
        columns = get_inputs(rows, encoder)
        matrix = encoder.matrix(columns)
        if self.features.hidden:
            matrix[:, self.features.hidden] = 0
        labels = rows["cohort"].to_numpy()
        fold_by = next(name for name in (TIME, GROUP, "key") if name in rows.column_names)
        own_folds = folds.of(rows[fold_by].to_numpy())
        block = {
            "x": matrix,
            "rate_keys": encoder.make_keys(columns, matrix),
            "fold": own_folds,
            "label_fold": own_folds,
            "key": rows["key"].to_numpy(),
            "label": labels,
            # The trees' penalties are set in rows, so each class's mean weight is 1 however light the class is.
            "weight": read_weights(rows) / self.census.mean_weights[labels],
            "made": read_made(rows),
        }
        if ARRIVAL in rows.column_names:
            block["label_fold"] = np.maximum(own_folds, folds.of(rows[ARRIVAL].to_numpy()))
        if folds.counts_groups:
            block["group"] = rows[GROUP].to_numpy()
        return block


class Passes(Protocol):
    """The two steps that read every row, and the cores of this process."""

    def run_each(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """The result for each item, side by side."""

    def sum_rates(self, reader: FoldedReader) -> list[RateSums]:
        """The sums of each rated word, and then of each rated pair."""

    def boost_draws(self, reader: FoldedReader, draw: CaseControlDraw, boosting: Boosting) -> list[Run]:
        """Each member's run on its own draw."""


@dataclass(frozen=True)
class RareEventFit:
    """The facts of a table, and the settings of a ``RareEventClassifier``."""

    classes: list[Label]
    positive: Label | None
    census: Census
    stored_values: int
    """In a row. For a sparse vector, this is far less than its width."""
    seed: int = 0
    members: int = 5
    ratio: float | None = None
    most_rows: int | None = None
    tree_settings: dict[str, Any] = field(default_factory=dict)
    directions: dict[int, int] = field(default_factory=dict)
    """For each feature that has a monotone constraint, 1 or -1."""
    threshold: float | str | None = None
    group: str | None = None
    time: str | None = None
    history: dict[int, HistoryTag] = field(default_factory=dict)
    """For each feature that came from ``History``, what it holds."""
    unrated: Collection[int] = ()
    """Entities whose history has the rates of their labels, which a learned rate would only fight as it goes stale."""
    memory: PythonMemory | None = None
    memo: Memo = field(default_factory=Memo)

    def run(
        self, encoder: DerivedEncoder, sample: ClassSample, profiled: pa.Table | None, passes: Passes
    ) -> FittedRareEvent:
        """``encoder`` knows only each feature's kind. ``profiled`` is a uniform sample of real rows, for a profile."""
        problem = Problem(len(self.classes), list(encoder.vocabularies), self.seed)
        # The sample stands for its table, facts and seed. Of the other settings, only the constraints bear on this.
        prepare = partial(self._fit_reader, encoder, sample, problem, passes)
        reader, block = self.memo.take(prepare, "reader", sample, frozenset(self.directions))
        features = reader.features
        width = self.stored_values if encoder.sparse else block["x"].shape[1]
        wanted = self._choose_draw_sizes(width)
        draw = self._plan_draw(features, block, wanted, problem)
        boosting = self._plan_boosting(problem, block, width)
        runs = passes.boost_draws(reader, draw, boosting)
        pool = pool_runs(runs, boosting)

        encoder = replace(features.encoder, rates=[sums.make_table() for sums in features.sums])
        encoder = encoder.with_stand_ins(get_inputs(sample.rows, encoder), sample.weigh_evidence(self.census, wanted))
        state = self._make_state(encoder, pool)
        if profiled is None:
            return state

        sample = sample.thin_to_share(LIMITS.profile_rows)
        scores = state.score_for_profile(get_inputs(sample.rows, encoder))
        optimism = self._measure_optimism(state, reader, sample.rows, scores, runs, passes)
        return replace(state, profile=sample.make_profile(state, profiled, self.census, scores, optimism))

    def _fit_reader(
        self, encoder: DerivedEncoder, sample: ClassSample, problem: Problem, passes: Passes
    ) -> tuple[FoldedReader, Block]:
        """The reader of the chosen features, and some of the sample as members see it, with the rates in ``x``."""
        few_rows = sample.thin(LIMITS.sample_rows).rows
        features = self._choose_features(encoder, few_rows, problem)
        features = replace(features, sums=passes.sum_rates(FoldedReader(features, self.census)))
        reader = FoldedReader(features, self.census)
        block = reader.read(few_rows)
        return reader, block | {"x": features.make_matrix(block)}

    def _measure_optimism(
        self,
        state: FittedRareEvent,
        reader: FoldedReader,
        sample: pa.Table,
        scores: np.ndarray,
        runs: list[Run],
        passes: Passes,
    ) -> Optimism | None:
        """A member that held a fold out is the model's twin for that fold, whose rates lack each row's own label."""
        rounds = max(booster.num_boosted_rounds() for booster in state.boosters())
        block = reader.read(sample)
        as_fitted = state.encoder.matrix(get_inputs(sample, state.encoder))
        as_new = reader.features.make_matrix_as_if_new(block)
        twins = {reader.features.folds.choose_held_out(number): run for number, run in enumerate(runs) if run.losses}
        held = np.full(len(scores), np.nan)

        def score_fold(fold: int) -> None:
            in_fold = block["fold"] == fold
            if in_fold.all() or not in_fold.any():
                return
            booster = [shorten_booster(twins[fold].model, rounds)]
            margins = np.empty((len(scores), len(self.classes)))
            margins[in_fold] = state.margins(booster, as_new[in_fold])
            margins[~in_fold] = state.margins(booster, as_fitted[~in_fold])
            held[in_fold] = match_scores(state.headline(softmax(margins, axis=1)), scores, in_fold)[in_fold]

        passes.run_each(score_fold, twins)
        labels = block["label"]
        is_held = ~np.isnan(held)
        if not is_held.any():
            return None
        is_fitted = np.isin(labels, labels[is_held])
        return Optimism(
            Scores.of_classes(scores[is_fitted], labels[is_fitted], self.census.real_rows),
            Scores.of_classes(held[is_held], labels[is_held], self.census.real_rows),
        )

    def _choose_features(self, encoder: DerivedEncoder, rows: pa.Table, problem: Problem) -> FoldedFeatures:
        """The folds, and an encoder with its vocabularies, scales and derived columns. The rates are still to come."""
        folds = self._choose_folds(rows)
        shared_by = GROUP if folds.counts_groups else "key"
        sharers = rows[shared_by].to_numpy()
        encoder = choice.choose_vocabularies_and_scales(encoder, get_inputs(rows, encoder), sharers)
        encoder = replace(encoder, rated_words=[index for index in encoder.rated_words if index not in self.unrated])
        features = FoldedFeatures(encoder, folds, number_rated_classes(self.census.real_rows))
        block = FoldedReader(features, self.census).read(rows)
        if folds.ties_rows and not np.ptp(block["fold"]):
            name = self.time or self.group
            raise ImbalError(f"Column {name!r} has too few distinct values to hold any out for validation.")
        if encoder.sparse:
            return features
        hidden = self._choose_hidden(encoder, block, rows)
        block["x"][:, hidden] = 0
        return replace(features, encoder=self._add_derived_columns(encoder, block, folds, problem), hidden=hidden)

    def _choose_hidden(self, encoder: DerivedEncoder, block: Block, rows: pa.Table) -> list[int]:
        """Beside a history, the features that only tell how late a row is. A time keeps its hour and weekday."""
        if not self.history or not self.time:
            return []
        is_common = block["label"] == self.census.real_rows.argmax()
        times = rows[TIME].to_numpy()
        return find_growing(block["x"][is_common], times[is_common], [*encoder.times, *self.history])

    def _choose_folds(self, rows: pa.Table) -> Folds:
        """By time if there is one. A group then says only which rows are one person's."""
        counts_groups = bool(self.group) and len(np.unique(rows[GROUP].to_numpy())) >= _FEWEST_PRIVATE_GROUPS
        if not self.time:
            return Folds(ties_rows=bool(self.group), counts_groups=counts_groups)
        times = rows[TIME].to_numpy()
        rare_times = times[rows["cohort"].to_numpy() != self.census.real_rows.argmax()]
        if np.ptp(rare_times):  # So that each period has as many rare rows to learn from, or to judge by.
            times = rare_times
        folds = replace(Folds.of_periods(times), counts_groups=counts_groups)
        if self.history:
            return folds.judge_by_late_periods(times)
        return folds

    def _add_derived_columns(
        self, encoder: DerivedEncoder, block: Block, folds: Folds, problem: Problem
    ) -> DerivedEncoder:
        """The encoder with the differences and the pairs that explain what a pilot gets wrong."""
        rows = block["x"]
        residuals = choice.Residuals(Pilot.fit(block, problem).find_margins(rows, block["fold"]), block)
        # A column made from a constrained one would let the score turn the other way.
        free = [index for index in range(rows.shape[1]) if index not in self.directions]
        # A history compares its own columns, and the rate of a pair would be one more that goes stale.
        free = [index for index in free if index not in self.history and index not in self.unrated]
        numeric = [index for index in free if index < encoder.width and index not in encoder.vocabularies]
        differences = choice.choose_differences(rows, numeric, residuals)
        pairs = choice.choose_pairs(rows, free, residuals, folds.sees)
        return replace(encoder, differences=differences, rated_pairs=pairs)

    def _choose_draw_sizes(self, width: int) -> np.ndarray:
        """The rows of each class that one member draws."""
        classes = len(self.classes)
        sizes = self.census.rows
        room = self.most_rows or max(choose_most_rows(width, classes), FEWEST_ROWS_OF_A_CLASS * classes)
        wanted = choose_draw_sizes(sizes, self.ratio, room)
        if self.memory is not None:
            self.memory.require_room(round(wanted.sum()), width, classes)
        uncapped = choose_draw_sizes(sizes, self.ratio, int(sizes.sum())).sum()
        if uncapped > room and self.most_rows is None:
            log.warning(
                "Each member of RareEventClassifier draws %s of the %s rows that it could use, to fit a task's memory."
                " Raise maxRows or numEstimators to learn from more.",
                f"{room:,}",
                f"{uncapped:,.0f}",
            )
        return wanted

    def _plan_draw(
        self, features: FoldedFeatures, sample: Block, wanted: np.ndarray, problem: Problem
    ) -> CaseControlDraw:
        """A very large class is thinned at random, and the pilot chooses among the candidates that are left."""
        candidates = np.maximum(max(_CANDIDATES_FOR_EACH_DRAWN, self.members) * wanted, LIMITS.candidate_rows)
        thinning = np.minimum(candidates / self.census.rows, 1)
        chances = Chances.fit(sample, wanted / (thinning * self.census.rows), problem)
        return CaseControlDraw(features, chances, thinning, self.census, self.members)

    def _plan_boosting(self, problem: Problem, sample: Block, width: int) -> Boosting:
        defaults = choose_settings(self.census.real_rows)
        given = dict(self.tree_settings)
        directions = self._find_directions_of_rates(sample) | self.directions
        if directions:
            given["monotone_constraints"] = tuple(directions.get(index, 0) for index in range(sample["x"].shape[1]))
        return Boosting(
            problem,
            bound_rounds(defaults, given, problem.classes, MOST_TREES),
            given,
            # In these cases some rows would otherwise teach no member.
            refits=self.members == 1 or bool(self.time) or self.census.has_made_rows,
            returned_rows=LIMITS.sample_values // (self.members * width) + 1,
            real_shares=self.census.real_weights / self.census.weights,
            is_timed=bool(self.time),
            has_history=bool(self.history),
        )

    def _find_directions_of_rates(self, sample: Block) -> dict[int, int]:
        """A score may only follow a history's rate one way. A dip at some rate would be the memory of one bad day."""
        if self.positive is None:
            return {}
        rates = [index for index, tag in self.history.items() if tag.kind in _KINDS_OF_RATE]
        return find_directions(sample["x"], sample["label"], rates)

    def _make_state(self, encoder: DerivedEncoder, pool: Pool) -> FittedRareEvent:
        return FittedRareEvent(
            classes=self.classes,
            positiveLabel=self.positive,
            encoder=encoder,
            slotNames={},
            commonest=int(self.census.real_rows.argmax()),
            members=[replace(member, importances=None) for member in pool.members],
            importances=normalise(encoder.owners().T @ sum_importances(pool.members)),
            slope=pool.slope,
            intercepts=np.log(self.census.shares) + pool.shifts,
            shares=self.census.shares,
            threshold=self._choose_threshold(),
            balances=self.threshold is None,
        )

    def _choose_threshold(self) -> float | None:
        if self.positive is None:
            return None
        if self.threshold is None:
            return float(self.census.shares[self.classes.index(self.positive)])
        if self.threshold == "likeliest":
            return 0.5
        return float(self.threshold)
