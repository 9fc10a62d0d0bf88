"""What each kind of classifier learns, and how that scores rows. It needs no Spark."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from spark_imbal.core.durations import Duration
from spark_imbal.core.history_tags import HistoryTag
from spark_imbal.core.inputs import Category, Input, Number, Time, Vector
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.servable import Description, Fitted, Output, Settings
from spark_imbal.core.stages import rules
from spark_imbal.core.tags import Tag
from spark_imbal.kernels import arrays
from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.features.derived import DerivedEncoder
from spark_imbal.kernels.features.encoding import Encoder
from spark_imbal.kernels.metrics.drift import Profile
from spark_imbal.kernels.privacy import HANDFUL
from spark_imbal.kernels.trees.margins import average_margins, join_boosters, load_booster
from spark_imbal.kernels.trees.members import Member, SparkMember, TreeMember, XGBoostMember, make_mean_scorer

AnyClassifier = TypeVar("AnyClassifier", bound="FittedClassifier")

_WORD_BINS = 256
_WORD_BINS_OF_FORMAT_2 = 16
"""In a profile, the many words of a rated column share so many bins."""
_VIEW_BINS = 64
_FEWEST_UNSEEN = HANDFUL * _VIEW_BINS
"""Among so many rows of unseen words, a new common one could hide. And no bin of their hashes is then one person's."""
_HOUR = 3600


def list_inputs(encoder: Encoder) -> list[Input]:
    """How to read each of an encoder's columns, by the type and in the time zone of training."""
    if encoder.is_vector:
        return [Vector(encoder.columns[0], encoder.width)]
    inputs: list[Input] = []
    for index, name in enumerate(encoder.columns):
        if index in encoder.vocabularies:
            trained_type = encoder.types[index] if encoder.types else None
            inputs.append(Category(name, trained_type, encoder.zone, partial(encoder.knows, index)))
        elif index in encoder.times:
            inputs.append(Time(name, encoder.zone))
        else:
            inputs.append(Number(name, single=encoder.scales is None))
    return inputs


@dataclass(frozen=True)
class FittedClassifier(Fitted):
    """Members that vote with their probabilities."""

    encoder: Encoder
    slotNames: dict[int, str]
    members: list[Member]
    importances: np.ndarray
    profile: Profile | None = field(default=None, kw_only=True)
    """Of the training rows. Format 1 has none."""
    commonest: int | None = field(default=None, kw_only=True)
    """The number of the class with the most real rows. Formats 1 and 2 do not say."""
    calibrated: bool | None = field(default=None, kw_only=True)
    """Whether its scores are true probabilities. Formats 1 and 2 do not say."""
    trainingRows: int | None = field(default=None, kw_only=True)
    """The rows that it was fitted on. Formats 1 and 2 do not say."""
    pendingRows: int = field(default=0, kw_only=True)
    """The rows that were left out because their label might still come."""
    earlyRows: int = field(default=0, kw_only=True)
    """The first rows of a log, which were left out because their past was short."""
    lastTime: float | None = field(default=None, kw_only=True)
    """Of the latest row that it was fitted on, as ``Facts.read_time`` gives it. None without a time."""
    labelCol: str | None = field(default=None, kw_only=True)
    """Formats 1 and 2 do not say."""
    timeCol: str | None = field(default=None, kw_only=True)
    groupCol: str | None = field(default=None, kw_only=True)
    labelDelay: Duration | None = field(default=None, kw_only=True)
    labelTimeCol: str | None = field(default=None, kw_only=True)
    """These four are the facts about the training table, which hold for whatever judges the model."""
    history: dict[str, HistoryTag] = field(default_factory=dict, kw_only=True)
    """What each feature that came from ``History`` holds, by the feature's name."""

    @classmethod
    def from_saved(cls: type[AnyClassifier], saved: dict[str, Any]) -> AnyClassifier:
        parts: dict[str, Any] = {"members": [Member.from_saved(member) for member in saved["members"]]}
        if "rates" in saved["encoder"]:
            parts["encoder"] = DerivedEncoder.from_saved(saved["encoder"])
        else:
            parts["encoder"] = Encoder(**saved["encoder"])
        if profile := saved.get("profile"):
            parts["profile"] = Profile(**profile) if "fresh" in profile else Profile.of_format_2(**profile)
        parts["history"] = {name: HistoryTag(**tag) for name, tag in saved.get("history", {}).items()}
        return cls(**saved | parts)

    @property
    def feature_names(self) -> list[str]:
        encoder = self.encoder
        if not encoder.is_vector:
            return list(encoder.columns)
        return [self.slotNames.get(slot, f"{encoder.columns[0]}[{slot}]") for slot in range(encoder.width)]

    def inputs(self) -> list[Input]:
        return list_inputs(self.encoder)

    def outputs(self, settings: Settings) -> list[Output]:
        tag = Tag(self.classes, self.positiveLabel, self.calibrated)
        return [Output(settings["rawPredictionCol"], "raw", 0, tag), *rules.list_verdict_outputs(settings, tag)]

    def apply(self, values: list[Any]) -> list[Any]:
        probabilities = self._average(values, self.score_matrix)
        return [probabilities, self._decide(probabilities)]

    def describe(self) -> Description:
        return rules.describe_likeliest(self.positiveLabel, "classifier")

    def prepare(self) -> None:
        _ = self.score_matrix

    @cached_property
    def score_matrix(self) -> Callable[[Matrix], np.ndarray]:
        """The function from rows of the encoder's matrix to each class's probability. Making it loads the trees."""
        return make_mean_scorer(self.members, len(self.classes))

    def to_arrow(self, values: list[Any]) -> list[pa.Array]:
        """From the values of ``inputs`` to the arrays that the encoder takes."""
        if self.encoder.is_vector:
            return list(values[0])
        return [pa.array(column) if isinstance(column, np.ndarray) else column for column in values]

    def _average(self, values: list[Any], score: Callable[[Matrix], np.ndarray]) -> np.ndarray:
        """The encoder reads NumPy's numbers as well as Arrow's, and converting them costs a request dearly."""
        columns = values[0] if self.encoder.is_vector else values
        return self.encoder.average(columns, score)

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        return rules.decide_likeliest(list(probabilities.T), self.positive)

    def observe(self, columns: list[pa.Array]) -> np.ndarray:
        """From the encoder's arrays to what its profile counts."""
        return np.column_stack([self.observe_features(columns), self.score_for_profile(columns)])

    def observe_features(self, columns: list[pa.Array]) -> np.ndarray:
        """The profile's features, and then its second views of some."""
        profile = self.profile
        assert profile is not None
        word_bins = _WORD_BINS_OF_FORMAT_2 if profile.scoreRows is None else _WORD_BINS
        return self._add_views(self.encoder.observe(columns, profile.features, word_bins), columns, profile.views)

    def headline(self, probabilities: np.ndarray) -> np.ndarray:
        """The score or, with more than two classes, the probability of any but the commonest."""
        if self.positive is not None:
            return probabilities[:, self.positive]
        if self.commonest is None:  # This is what format 2 profiled.
            return probabilities.max(axis=1)
        return np.delete(probabilities, self.commonest, axis=1).sum(axis=1)

    def profile_features(self, columns: list[pa.Array], share: float | None) -> Profile:
        """A profile of these rows, but not yet of their scores. They are that ``share`` of those that it learned."""
        most_important = np.argsort(-self.importances, kind="stable")[: LIMITS.profiled_features]
        features = np.sort(most_important)
        values = self.encoder.observe(columns, features, _WORD_BINS)
        is_crowded = (np.isinf(values).sum(axis=0) >= _FEWEST_UNSEEN) & (not self.encoder.is_vector)
        views = features[np.isin(features, self.encoder.times) | is_crowded]
        values = self._add_views(values, columns, views)
        is_category = np.append(np.isin(features, list(self.encoder.vocabularies)), np.ones(len(views), dtype=bool))
        barely_known = np.zeros(values.shape[1])
        if share is not None:
            for place in np.flatnonzero(is_category[: len(features)]):
                barely_known[place] = self.encoder.measure_barely_known(columns, features[place], share)
        return Profile.of(features, views, values, is_category, barely_known)

    def _add_views(self, values: np.ndarray, columns: list[pa.Array], views: np.ndarray) -> np.ndarray:
        added = []
        for index in views:
            if index in self.encoder.times:
                added.append(arrays.numbers(columns[index]) // _HOUR % 24)
                continue
            keys = arrays.codes(self.encoder.to_words(columns[index]))
            added.append(np.where(keys == arrays.MISSING, np.nan, (keys >> 1) % _VIEW_BINS))
        return np.column_stack([values, *added])

    def score_for_profile(self, columns: list[pa.Array]) -> np.ndarray:
        """NaN for a Spark ML learner, which cannot score arrays."""
        if isinstance(self.members[0], SparkMember):
            return np.full(len(columns[0]), np.nan)
        return self.headline(self.encoder.average(columns, self.score_matrix))


@dataclass(frozen=True)
class FittedRareEvent(FittedClassifier):
    """Each class's margin is ``intercepts`` plus ``slope`` times the mean of the members' margins."""

    encoder: DerivedEncoder
    slope: float
    intercepts: np.ndarray
    shares: np.ndarray
    """Of each class in training."""
    threshold: float | None
    """For two classes."""
    balances: bool
    """Whether the decision goes by each probability over its class's share, as it does unless a threshold was set."""

    def boosters(self) -> list[Any]:
        return [load_booster(member.model) for member in self.members if isinstance(member, XGBoostMember)]

    def margins(self, boosters: list[Any], rows: Matrix) -> np.ndarray:
        """Of rows of the encoder's matrix. The probabilities are their softmax."""
        return self.intercepts + self.slope * average_margins(boosters, rows, len(self.classes))

    def prepare(self) -> None:
        """Joining the boosters pays for a ``Predictor``'s small requests, and would only delay a task of Spark's."""
        if len(self._loaded) > 1:
            vars(self)["_loaded"] = [join_boosters(self._loaded)]

    @cached_property
    def _loaded(self) -> list[Any]:
        return self.boosters()

    @cached_property
    def score_matrix(self) -> Callable[[Matrix], np.ndarray]:
        def score(rows: Matrix) -> np.ndarray:
            # SciPy's softmax spends longer on its checks than a single row takes.
            margins = self.margins(self._loaded, rows)
            odds = np.exp(margins - margins.max(axis=1, keepdims=True))
            return odds / odds.sum(axis=1, keepdims=True)

        return score

    def describe(self) -> Description:
        if self.threshold is None and self.balances:
            return rules.describe_balanced(Tag(self.classes, None), list(self.shares))
        if self.threshold is None or (self.threshold == rules.EVEN_ODDS and not self.balances):
            return super().describe()
        if self.balances:
            return rules.describe_training_rate(self.threshold, self.positiveLabel)
        reason = "That threshold was given as a setting."
        return rules.describe_threshold("set", self.threshold, self.positiveLabel, reason)

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        positive = self.positive
        if self.threshold is not None and positive is not None:
            return rules.decide_at(probabilities[:, positive], self.threshold, positive)
        if self.balances:
            return rules.decide_balanced(list(probabilities.T), list(self.shares), None)
        return super()._decide(probabilities)


@dataclass(frozen=True)
class FittedTree(FittedClassifier):
    """One tree, whose leaves make the decision."""

    @property
    def member(self) -> TreeMember:
        (member,) = self.members
        assert isinstance(member, TreeMember)
        return member

    def apply(self, values: list[Any]) -> list[Any]:
        """A row with an unknown category reaches several leaves, and takes the decision of most of their weight."""
        tree = self.member.tree
        classes = len(self.classes)

        def read_leaves(rows: Matrix) -> np.ndarray:
            leaves = tree.leaves(rows)
            votes = tree.decision[leaves, None] == np.arange(classes)
            return np.column_stack([tree.shares[leaves], votes]).astype(np.float64)

        shares_and_votes = self._average(values, read_leaves)
        decisions = shares_and_votes[:, classes:].argmax(axis=1)
        return [shares_and_votes[:, :classes], decisions.astype(np.float64)]

    def describe(self) -> Description:
        return Description("There is no threshold. Each leaf of the tree has its own prediction.", "leaves")
