"""AdaBoost and AdaCost."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from spark_imbal.classifiers.histograms import WITH_COSTS, HistogramClassifier, tree_settings
from spark_imbal.classifiers.training import Training
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.settings import Setting, one_of, whole
from spark_imbal.kernels.blocks import Blocks
from spark_imbal.kernels.trees.boosting import Booster, fit_adacost
from spark_imbal.kernels.trees.growth import Grower
from spark_imbal.kernels.trees.members import BoostedMember, Member

BOOSTING = {**tree_settings(depth=3), "numEstimators": Setting(50, "The most rounds of boosting.", whole(1, 1_000))}


class AdaBoostClassifier(HistogramClassifier):
    """Trees in turn, each weighted toward the rows that the last got wrong. It knows nothing of costs.

    References
    ----------
    Freund and Schapire (1997), "A Decision-Theoretic Generalization of On-Line Learning"; Zhu, Zou, Rosset and
    Hastie (2009), "Multi-class AdaBoost".

    Examples
    --------
    >>> AdaBoostClassifier(labelCol="status", inputCols=["amount", "rate"]).fit(loans)  # doctest: +SKIP
    """

    settings = BOOSTING

    def _algorithm(self, training: Training, grower: Grower) -> Callable[[Blocks], Member]:
        return Booster(grower, self.getNumEstimators(), training.table.rows).fit


class AdaCostClassifier(HistogramClassifier):
    """AdaBoost in which costly rows start heavier, gain more weight when wrong and lose less when right.

    References
    ----------
    Fan, Stolfo, Zhang and Chan (1999), "AdaCost: Misclassification Cost-sensitive Boosting".

    Examples
    --------
    >>> costs = Costs(falsePositive=1, falseNegative=10)  # doctest: +SKIP
    >>> AdaCostClassifier(labelCol="status", inputCols=["amount", "rate"], costs=costs).fit(loans)  # doctest: +SKIP
    """

    settings = {
        **BOOSTING,
        **WITH_COSTS,
        "alphaRule": Setting(
            "error",
            "A tree's vote comes from its weighted error, or from the paper's rule, which often turns negative.",
            one_of("error", "paper"),
        ),
    }

    def _algorithm(self, training: Training, grower: Grower) -> Callable[[Blocks], Member]:
        booster = Booster(grower, self.getNumEstimators(), training.table.rows)
        return partial(fit_adacost, replace(booster, papers_alpha=self.getAlphaRule() == "paper"))

    def _learn(self, training: Training) -> list[Member]:
        (member,) = super()._learn(training)
        assert isinstance(member, BoostedMember) and member.lastAlpha is not None
        if self.getAlphaRule() == "paper" and member.lastAlpha <= 0:
            message = (
                f"The paper's rule gives round {len(member.trees) + 1} a vote of {member.lastAlpha:.3g}, which"
                " would invert its tree, so boosting stopped there. Use alphaRule='error'."
            )
            if not member.trees:
                raise ImbalError(message)
            warnings.warn(message, stacklevel=2)
        return [member]
