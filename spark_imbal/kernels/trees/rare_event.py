"""The steps of a rare-event fit that work on rows: reading them, drawing them, and boosting on one member's draw.

A block here has the matrix ``x`` without its rates, and each row's ``rate_keys``, ``fold``, ``key``, ``label``,
``weight`` and whether a sampler ``made`` it. Its ``label_fold`` is the period in which its label arrived, and is its
own fold unless labels come late.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import Block, take
from spark_imbal.kernels.features.derived import DerivedEncoder, append_columns
from spark_imbal.kernels.features.rates import FOLDS, RateSums, tally
from spark_imbal.kernels.random.hashing import salt_of, uniform
from spark_imbal.kernels.trees.case_control import Chances
from spark_imbal.kernels.trees.early_stopping import Boosting, Run
from spark_imbal.kernels.weights import Census

_FOLD_SALT = 2
_PARENT_SALT = 3
_JUDGING_PERIODS = 3
_LEAST_ARRIVED = 0.25
"""If the delay leaves less than this share of the earlier rows, so few would stop the trees far too soon."""


@dataclass(frozen=True)
class Folds:
    """A row's fold comes from its key or its group's hash, or with ``starts`` from its time."""

    starts: np.ndarray | None = None
    ties_rows: bool = False
    """Whether rows are in groups or periods, and so not independent of each other."""
    counts_groups: bool = False
    """Whether a value must be shared by a handful of groups, and not just of rows, to be saved."""
    judging_periods: tuple[int, ...] = (FOLDS - 1,)
    """The members take these in turn as their held-out rows."""

    @classmethod
    def of_periods(cls, times: np.ndarray) -> "Folds":
        """Periods that each hold as many of these times. Where times repeat, the first folds stay empty."""
        starts = np.quantile(times, np.arange(1, FOLDS) / FOLDS, method="higher")
        later = times[times > times.min()]
        if len(later):  # The first period must hold some rows.
            starts = np.maximum(starts, later.min())
        return cls(starts, ties_rows=True)

    def judge_by_late_periods(self, times: np.ndarray) -> "Folds":
        """Folds whose members stop on different periods, since one period's bursts are a noisy judge.

        Each is one of the last three that has some of these times, and some before it.
        """
        _, *later = np.unique(self.of(times)).tolist()
        return replace(self, judging_periods=tuple(later[::-1][:_JUDGING_PERIODS]) or self.judging_periods)

    def of(self, values: np.ndarray) -> np.ndarray:
        """The fold of each key, hash or time."""
        if self.starts is None:
            return (uniform(values, _FOLD_SALT) * FOLDS).astype(np.intp)
        return np.searchsorted(self.starts, values, side="right")

    @property
    def sees(self) -> np.ndarray:
        """Whether the rows of each fold may learn from each other fold. A period sees only the past."""
        if self.starts is None:
            return 1 - np.eye(FOLDS)
        return np.tri(FOLDS, k=-1)

    def choose_held_out(self, member: int) -> int:
        if self.starts is None:
            return member % FOLDS
        return self.judging_periods[member % len(self.judging_periods)]

    def precede(self, folds: np.ndarray, held_fold: int) -> np.ndarray:
        """Whether a member that is judged on one fold may learn from each of these."""
        return self.sees[held_fold, folds] > 0


@dataclass(frozen=True)
class FoldedFeatures:
    """The features of training rows, in which every rate comes from other folds than the row's own."""

    encoder: DerivedEncoder
    folds: Folds
    rate_classes: np.ndarray
    """Each class's number in the sums."""
    sums: list[RateSums] = field(default_factory=list)
    hidden: list[int] = field(default_factory=list)
    """Columns that training sees as constant, so that no tree splits on them."""

    def tally_rates(self, block: Block) -> Iterator[Block]:
        """For each rated word or pair, the tallies of the block's real rows."""
        real = take({name: values for name, values in block.items() if name != "x"}, ~block["made"])
        for keys in real["rate_keys"].T:
            classes = self.rate_classes[real["label"]]
            yield tally(keys, real["label_fold"], classes, real["weight"], real.get("group"))

    def make_matrix(self, block: Block, hidden_fold: int | None = None) -> Matrix:
        """For training. No rate comes from the hidden fold."""
        sees = self.folds.sees.copy()
        if hidden_fold is not None:
            sees[..., hidden_fold] = 0
        rates = []
        for sums, keys in zip(self.sums, block["rate_keys"].T):
            rates.append(sums.make_features(keys, sees[self._find_folds_of_parents(block, sums, keys)]))
        return append_columns(block["x"], rates)

    def make_matrix_as_if_new(self, block: Block) -> Matrix:
        """For judging a model on real rows, never for training: rates from all rows but the row itself, where safe.

        Rates from fewer folds are noisier than those that new rows get, and would calibrate the scores too high.
        """
        if self.folds.ties_rows:
            return self.make_matrix(block)
        own = np.eye(self.rate_classes.max() + 1)[self.rate_classes[block["label"]]] * block["weight"][:, None]
        sees = np.ones((len(own), FOLDS))
        rates = [sums.make_features(keys, sees, own) for sums, keys in zip(self.sums, block["rate_keys"].T)]
        return append_columns(block["x"], rates)

    def _find_folds_of_parents(self, block: Block, sums: RateSums, keys: np.ndarray) -> np.ndarray:
        """A made row takes the fold of a real row of its value and class, lest its parent's label be in its rate."""
        made = np.flatnonzero(block["made"])
        if not len(made):
            return block["fold"]
        parents = sums.look_up(keys[made])[np.arange(len(made)), :, self.rate_classes[block["label"][made]]]
        ends = parents.cumsum(axis=1)
        drawn = (ends <= uniform(block["key"][made], _PARENT_SALT)[:, None] * ends[:, -1:]).sum(axis=1)
        folds = block["fold"].copy()
        folds[made] = np.where(ends[:, -1] > 0, drawn, folds[made])
        if self.folds.starts is not None:  # It must not see beyond its own period either.
            return np.minimum(folds, block["fold"])
        return folds


@dataclass(frozen=True)
class CaseControlDraw:
    """Each member's own draw, from candidates that were kept with the chance ``thinning`` for each class."""

    features: FoldedFeatures
    chances: Chances
    thinning: np.ndarray
    census: Census
    members: int

    def draw_subsets(self, block: Block) -> Iterator[tuple[int, Block]]:
        """Each member's number, and its rows of the block with their offsets."""
        chances = self.chances.of(self.features.make_matrix(block), block["fold"])
        own = chances[np.arange(len(chances)), block["label"]]
        # Each class's weights were divided by their mean, which is one more draw for the offset to undo.
        offsets = np.log(self.census.shares * chances * self.thinning / self.census.mean_weights)
        block = block | {"offset": offsets.astype(np.float32)}
        for member in range(self.members):
            yield member, take(block, np.flatnonzero(uniform(block["key"], salt_of("member", member)) < own))

    def boost(self, subset: Block, member: int, boosting: Boosting) -> Run:
        """No rate comes from the member's held-out fold, which could otherwise not judge it."""
        subset = take(subset, np.argsort(subset["key"]))
        folds = self.features.folds
        held_fold = folds.choose_held_out(member)
        is_held = (subset["fold"] == held_fold) & ~subset["made"]
        held_rows = self.features.make_matrix_as_if_new(take(subset, np.flatnonzero(is_held)))
        # The periods that a member stops with come before its held-out one, and see no rate from it anyway.
        hidden_fold = held_fold if folds.starts is None else None
        subset["x"] = self.features.make_matrix(subset, hidden_fold)
        return boosting.run(subset, _find_learners(subset, folds, held_fold), is_held, held_rows, member)


def _find_learners(subset: Block, folds: Folds, held_fold: int) -> np.ndarray:
    """The real rows that the held-out fold judges a member on: those whose label had arrived when that fold began."""
    is_earlier = folds.precede(subset["fold"], held_fold) & ~subset["made"]
    had_arrived = is_earlier & folds.precede(subset["label_fold"], held_fold)
    if had_arrived.sum() < _LEAST_ARRIVED * is_earlier.sum():
        return is_earlier
    return had_arrived
