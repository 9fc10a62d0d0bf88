"""What a threshold is tuned for, and the choice of one from the sums of the scores. It needs no Spark."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.promises import CONSTRAINTS, Promise
from spark_imbal.kernels.metrics.curves import Levels
from spark_imbal.kernels.metrics.outcomes import ratio

_UNDEFINED_MERIT = -2
"""Below every value that a metric can take where it is defined. The least is that of mcc, -1."""
_ROUNDING = 1e-12
_GROWTH = 2
"""Each fresh start of the tests of precision has this many times the alerts of the one before."""


class Unreachable(ImbalError):
    """No threshold keeps the limits on these rows."""


class FlaggedRows(NamedTuple):
    """The rows that one threshold flags, or that each of several does, and all the rows."""

    caught: np.ndarray
    alarms: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray

    @classmethod
    def of(cls, levels: Levels) -> "FlaggedRows":
        caught = levels.caught
        alarms = levels.negatives.cumsum()
        return cls(caught, alarms, np.full_like(caught, caught[-1]), np.full_like(alarms, alarms[-1]))

    def count_errors(self, setting: str) -> tuple[np.ndarray, np.ndarray]:
        """Every limit caps a share of errors. These are the errors, and the rows of which they are a share."""
        alerts = self.caught + self.alarms
        match setting:
            case "minPrecision":
                return self.alarms, alerts
            case "minRecall":
                return self.positives - self.caught, self.positives
            case "maxAlertRate":
                return alerts, self.positives + self.negatives
        return self.alarms, self.negatives

    def measure_clump(self, setting: str) -> float:
        """For a tally of independent clusters: the variance of the errors, over what independent rows would give.

        Counts that are divided by this design effect can be tested as binomial ones (Korn and Graubard 1998).
        """
        errors, trials = self.count_errors(setting)
        clusters = np.count_nonzero(trials)
        if clusters < 2:
            return max(float(trials.sum()), 1.0)
        share = errors.sum() / trials.sum()
        if share in (0, 1):
            # Nothing shows how alike the rows are, so those of a cluster are taken to be one.
            return float((trials**2).sum() / trials.sum())
        variance = ((errors - share * trials) ** 2).sum() * clusters / (clusters - 1)
        return max(float(variance / (trials.sum() * share * (1 - share))), 1.0)


def find_level(levels: Levels, threshold: float) -> int:
    """The level down to which a threshold flags the rows."""
    return int(np.count_nonzero(levels.thresholds >= threshold)) - 1


def _count_needed(allowed: float, risk: float) -> int:
    """The fewest rows that, without one error, show at this risk that the share of errors is at most ``allowed``."""
    if allowed >= 1:
        return 1
    return math.ceil(math.log(risk) / math.log1p(-allowed))


@dataclass(frozen=True)
class Goal:
    """The best ``metric`` among the thresholds that keep ``limits``, which are by the names of their settings."""

    metric: str
    beta: float = 1.0
    limits: Mapping[str, float] = field(default_factory=dict)
    confidence: float | None = None
    clumps: Mapping[str, float] = field(default_factory=dict)
    """For a limit whose errors come in groups, how many rows tell as much as one independent row would."""

    @property
    def fills_caps(self) -> bool:
        """Whether the answer is the lowest threshold that can be promised, wherever the positives lie."""
        are_caps = all(CONSTRAINTS[setting].sign < 0 for setting in self.limits)
        return self.confidence is not None and self.metric == "recall" and are_caps

    def describe(self) -> str:
        """Such as "the best recall with a precision of at least 0.8"."""
        goal = "the least cost" if self.metric == "cost" else f"the best {self.metric}"
        if self.metric == "fMeasure" and self.beta != 1:
            goal += f" (beta {self.beta:g})"
        if self.limits:
            goal += f" with {' and '.join(Promise(*each).describe() for each in self.limits.items())}"
        return goal

    def choose(self, levels: Levels, is_exact: bool) -> float:
        """The threshold. ``is_exact`` says that each level holds one score, and not a range of them."""
        tally = FlaggedRows.of(levels)
        # Never alerting meets a limit on alerts, but is not what a user who sets one wants.
        allowed = tally.caught + tally.alarms > 0
        if not self.limits:
            allowed[0] = True
        elif self.fills_caps and is_exact and levels.alerts[1] == 1:
            allowed[0] = True  # Unless the best scores are tied, new rows will pass the best of them.
        allowed = self._keep_limits(tally, allowed)

        if self.fills_caps:
            lowest = int(np.flatnonzero(allowed)[-1])
            if is_exact and lowest + 1 < len(allowed):
                # The promise holds all the way down to the next score.
                return float(np.nextafter(levels.thresholds[lowest + 1], np.inf))
            return float(levels.thresholds[lowest])
        if self.metric == "cost":
            merits = -levels.gains.cumsum()
        else:
            merits = levels.table(self.beta)[self.metric]
        merits = np.nan_to_num(merits, nan=_UNDEFINED_MERIT)
        return float(levels.thresholds[np.where(allowed, merits, -np.inf).argmax()])

    def choose_for_rest(self, common: float, rest: Levels, own: Sequence[tuple[Levels, float]]) -> float:
        """``common``, or else the threshold nearest to it for the ``rest`` with which all rows keep the limits.

        ``own`` has the segments that have thresholds of their own. They use all the room that the limits give them,
        and so leave none for a rest that is harder than they are, as they did under the common threshold.
        """
        flagged = [np.array(FlaggedRows.of(levels))[:, find_level(levels, threshold)] for levels, threshold in own]
        whole = FlaggedRows(*np.array(FlaggedRows.of(rest)) + np.sum(flagged, axis=0)[:, None])
        # Each threshold stops just short of one more error, and a test allows for that only once. A rest that is too
        # small to make up for its own is too small to matter.
        holds = self._test_whole(whole, spare_errors=len(own))
        if not holds.any():
            holds = self._test_whole(whole, spare_errors=len(own) - 1)
        current = find_level(rest, common)
        if holds[current]:
            return common
        if not holds.any():
            raise Unreachable(
                "With a threshold for each large segment, none for the other rows keeps all the limits.",
                fix="Relax a limit, or use fewer and larger segments.",
            )
        places = np.flatnonzero(holds)
        return float(rest.thresholds[places[np.abs(places - current).argmin()]])

    def _test_whole(self, whole: FlaggedRows, spare_errors: int) -> np.ndarray:
        """Where all the limits are kept. Under a confidence, that must be so with some more errors than were seen."""
        holds = np.ones(len(whole.caught), dtype=bool)
        for setting in self.limits:
            errors, trials = whole.count_errors(setting)
            if self.confidence is None:
                holds &= self._find_met(setting, errors, trials)
            else:
                holds &= self._find_chances(setting, errors + spare_errors, trials) <= self._risk
        return holds

    def find_edge(self, setting: str, levels: Levels) -> float:
        """A threshold at which this limit binds, with errors enough to show how they clump."""
        errors, trials = FlaggedRows.of(levels).count_errors(setting)
        is_past = ~self._find_met(setting, errors, trials)
        if setting == "minRecall":
            return float(levels.thresholds[np.flatnonzero(is_past)[-1]])
        last_met = np.flatnonzero(~is_past)[-1]
        return float(levels.thresholds[min(last_met + 1, len(is_past) - 1)])

    @property
    def _risk(self) -> float:
        """The chance of a broken promise that each limit may take, so that all hold together."""
        assert self.confidence is not None
        return (1 - self.confidence) / len(self.limits)

    def _allow(self, setting: str) -> float:
        """The greatest share of errors under a limit."""
        if CONSTRAINTS[setting].sign < 0:
            return self.limits[setting]
        return 1 - self.limits[setting]

    def _keep_limits(self, tally: FlaggedRows, allowed: np.ndarray) -> np.ndarray:
        """Those of the allowed thresholds that keep every limit. There is at least one."""
        if self.confidence is not None:
            self._require_enough_rows(tally)
        settings_met: list[str] = []
        for setting in self.limits:
            errors, trials = tally.count_errors(setting)
            if self.confidence is None:
                holds = self._find_met(setting, errors, trials)
            elif setting == "minPrecision":
                holds = self._test_in_order(tally)
            else:
                # These errors only grow as the threshold moves one way, so one wrong test means that the first was.
                holds = self._find_chances(setting, errors, trials) <= self._risk
            if not (allowed & holds).any():
                raise self._explain_failure(setting, ratio(errors, trials)[allowed & (trials > 0)].min(), settings_met)
            allowed = allowed & holds
            settings_met.append(setting)
        return allowed

    def _find_met(self, setting: str, errors: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return errors <= (self._allow(setting) + _ROUNDING) * trials

    def _find_chances(self, setting: str, errors: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """The exact binomial chance of so few errors, if their true share were at the limit."""
        allowed = self._allow(setting)
        if allowed >= 1:
            return np.zeros(len(errors))
        clump = self.clumps.get(setting, 1.0)
        chances = np.ones(len(errors))
        # The others have a chance of over a half, and no confidence is that low.
        few = errors < allowed * trials
        chances[few] = betainc((trials - errors)[few] / clump, errors[few] / clump + 1, 1 - allowed)
        return chances

    def _test_in_order(self, tally: FlaggedRows) -> np.ndarray:
        """Which thresholds are shown to keep the precision, which may rise or fall as the threshold drops.

        The tests go down from a start, and stop at the first that fails (Angelopoulos et al. 2021). A few early
        alarms would end that at once, so there are several starts, which share the risk. A run of tests that reaches
        the next start hands its share on (Wiens 2003).
        """
        errors, alerts = tally.count_errors("minPrecision")
        chances = self._find_chances("minPrecision", errors, alerts)
        # Past this many alerts there are not enough positives for the precision.
        most = min(tally.positives[0] / self.limits["minPrecision"], alerts[-1])
        starts = 1
        while self._count_needed("minPrecision", self._risk / (starts + 1)) * _GROWTH**starts <= most:
            starts += 1
        share = self._risk / starts
        sizes = self._count_needed("minPrecision", share) * _GROWTH ** np.arange(starts)
        firsts = np.searchsorted(alerts, sizes)

        holds = np.zeros(len(alerts), dtype=bool)
        risk = 0.0
        for first, end in zip(firsts, [*firsts[1:], len(alerts)]):
            risk += share
            holds[first:end] = np.logical_and.accumulate(chances[first:end] <= risk)
            if not holds[first:end].all():
                risk = 0.0
        return holds

    def _count_needed(self, setting: str, risk: float) -> int:
        return math.ceil(_count_needed(self._allow(setting), risk) * self.clumps.get(setting, 1.0))

    def _require_enough_rows(self, tally: FlaggedRows) -> None:
        for setting, limit in self.limits.items():
            # A precision is a share of the alerts, which at best are all the positives.
            trials = tally.positives if setting == "minPrecision" else tally.count_errors(setting)[1]
            needed = self._count_needed(setting, self._risk)
            if trials[0] >= needed:
                continue
            beside = ", beside the other limits," if len(self.limits) > 1 else ""
            alike = ", since those of one group are alike" if self.clumps.get(setting, 1.0) > 1 else ""
            raise Unreachable(
                f"To promise {setting}={limit:g}{beside} with confidence={self.confidence:g} takes at least"
                f" {needed:,} held-out {CONSTRAINTS[setting].trials}{alike}, but there are {trials[0]:,.0f}.",
                fix="Raise holdout, give more rows, or relax the limit or the confidence.",
                job_fix="Raise the held-out share, as in --set holdout=0.4, give more rows, or relax the limit or the"
                " confidence.",
            )

    def _explain_failure(self, setting: str, least_errors: float, settings_met: list[str]) -> Unreachable:
        constraint = CONSTRAINTS[setting]
        best = least_errors if constraint.sign < 0 else 1 - least_errors
        limit = f"{setting}={self.limits[setting]:g}"
        given = f" with {' and '.join(settings_met)} met" if settings_met else ""
        if self.confidence is None:
            return Unreachable(
                f"No threshold meets {limit}: the best reachable {constraint.metric}{given} is {best:.4g}. Relax it,"
                " or improve the model."
            )
        return Unreachable(
            f"No threshold can be shown to keep {limit} with confidence={self.confidence:g}. On the held-out rows, the"
            f" best {constraint.metric}{given} is {best:.4g}, and a promise needs a margin over many rows. Relax the"
            " limit or the confidence, hold out more rows, or improve the model."
        )
