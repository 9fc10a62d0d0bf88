"""Maps from a score to a probability, learned from levels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from spark_imbal.kernels.metrics.curves import Levels

_NEARLY_CERTAIN = (1e-7, 1 - 1e-7)
_PAST_EVERY_DOUBLE = (-746.0, 38.0)
"""Log odds for 0 and 1, just past those of the nearest doubles."""

Span = tuple[float, float]


def _log_odds(probabilities: np.ndarray, span: Span | None) -> np.ndarray:
    """Past the span they grow only slowly, so that scores of 0 and 1 keep their rank but do not dominate a fit."""
    if span is None:
        return logit(np.clip(probabilities, *_NEARLY_CERTAIN))
    odds = np.clip(logit(np.clip(probabilities, 0, 1)), *_PAST_EVERY_DOUBLE)
    inside = np.clip(odds, *span)
    return inside + np.sign(odds - inside) * np.log1p(np.abs(odds - inside))


def _span(probabilities: np.ndarray) -> Span:
    odds = logit(np.append(probabilities[(probabilities > 0) & (probabilities < 1)], _NEARLY_CERTAIN))
    return float(odds.min()), float(odds.max())


@dataclass(frozen=True)
class IsotonicMap:
    knots: np.ndarray
    values: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, self.knots, self.values)


@dataclass(frozen=True)
class SigmoidMap:
    slope: float
    shift: float
    logit: bool
    """Whether the scores are probabilities, and not already log odds or margins."""
    span: Span | None = None
    """The log odds that it was fitted on. A model that was saved without them clips its scores."""

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return expit(self.slope * (_log_odds(scores, self.span) if self.logit else scores) + self.shift)


def fit_map(levels: Levels, method: str, are_probabilities: bool, unit: float = 1.0) -> IsotonicMap | SigmoidMap:
    """``unit`` is the weight that counts as one row."""
    positives, negatives = levels.positives[1:] / unit, levels.negatives[1:] / unit
    weights = positives + negatives
    scores = levels.score_sums[1:] / unit / weights
    if method == "isotonic":
        from sklearn.isotonic import IsotonicRegression

        fitted = IsotonicRegression().fit(scores, positives / weights, sample_weight=weights)
        return IsotonicMap(fitted.X_thresholds_, fitted.y_thresholds_)
    span = _span(scores) if are_probabilities else None
    odds = _log_odds(scores, span) if are_probabilities else scores
    # Platt's targets keep the slope finite when the classes do not overlap; his prior is then taken back out.
    softened = positives * (1 - 1 / (positives.sum() + 2)) + negatives / (negatives.sum() + 2)
    slope = 1.0 if method == "prior" else _slope(odds, softened, weights)
    return SigmoidMap(slope, _shift(slope * odds, positives.sum(), weights), are_probabilities, span)


def _slope(odds: np.ndarray, positives: np.ndarray, weights: np.ndarray) -> float:
    from sklearn.linear_model import LogisticRegression

    if np.ptp(odds) == 0:
        return 1.0
    scaled, labels = np.tile((odds - odds.mean()) / odds.std(), 2)[:, None], np.repeat([1, 0], len(odds))
    fitted = LogisticRegression(C=1e6, tol=1e-10, solver="newton-cholesky")
    fitted.fit(scaled, labels, sample_weight=np.append(positives, weights - positives))
    # A negative slope, which few rows can give by chance, would turn the ranking upside down.
    return max(float(fitted.coef_[0, 0]), 1e-3) / float(odds.std())


def _shift(odds: np.ndarray, positives: float, weights: np.ndarray) -> float:
    """The intercept at which the probabilities add up to the positives."""
    from scipy.optimize import brentq

    wanted = np.clip(positives, 1e-12 * weights.sum(), (1 - 1e-12) * weights.sum())
    return float(brentq(lambda shift: weights @ expit(odds + shift) - wanted, -odds.max() - 40, -odds.min() + 40))
