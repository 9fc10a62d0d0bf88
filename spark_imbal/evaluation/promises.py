"""Whether the limits that a model's thresholds were tuned to keep have held on later rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.facts import get_actions
from spark_imbal.core.labels import Label
from spark_imbal.core.promises import Promise
from spark_imbal.core.stages.threshold import FittedThreshold
from spark_imbal.evaluation.actions import list_share_terms, read_share, sum_by_bucket
from spark_imbal.evaluation.narrow import ScoreColumns
from spark_imbal.evaluation.scored import Scored, read_scores
from spark_imbal.evaluation.wording import format_rate, name_periods
from spark_imbal.kernels.metrics.shares import Share

_ERROR_RATE = 0.05
"""The chance that any of a model's promises is called broken, in any period or overall, although all are true."""
HELD = "held"
WITHIN_NOISE = "within noise"
BROKEN = "broken"
UNTESTED = "untested"
_COLUMNS = ["model", "action", "setting", "limit", "confidence", "value", "low", "high", "status"]

Measured = Mapping[Promise, Share]
"""What one period showed of each promise."""
OverallAndByPeriod = tuple[pd.DataFrame | None, pd.DataFrame | None]


def measure_promises(
    stages: Sequence[Any], scored: DataFrame, columns: ScoreColumns, positive: Label | None
) -> Measured:
    """``stages`` have scored the rows. ``columns`` name the label and the clusters.

    A promise is about all the rows that its own threshold flags, whatever an earlier action or a later budget does.
    """
    measured: dict[Promise, Share] = {}
    for action, stage in list_tuned(stages):
        learned: FittedThreshold = stage._learned
        promises = [replace(promise, action=action) for promise in learned.describe().promises]
        measured |= dict.fromkeys(promises, Share.of_nothing())
        # Weights that only the training rows had leave nothing to measure by.
        if learned.weightCol and learned.weightCol not in scored.columns:
            continue
        own = replace(columns, prediction=stage.getPredictionCol(), weight=learned.weightCol)
        with read_scores(stage.transform(scored), own, positive) as flagged:
            measured |= {promise: _measure_share(flagged, promise.metric) for promise in promises}
    return measured


def list_tuned(stages: Sequence[Any]) -> Iterator[tuple[str | None, Any]]:
    """Each threshold that has limits, with its action if it is a policy's."""
    for outer in stages:
        for action, stage in [*get_actions(outer).items(), (None, outer)]:
            learned = getattr(stage, "_learned", None)
            if isinstance(learned, FittedThreshold) and learned.limits:
                yield action, stage


def _measure_share(flagged: Scored, metric: str) -> Share:
    if flagged.unlabelled.is_skewed and metric != "alertRate":
        return Share.of_nothing()  # The rows that have a label are no fair sample.
    assert flagged.positive_index is not None
    is_alert = flagged.is_alert()
    is_positive = flagged.actual() == flagged.positive_index
    conditions: dict[str, tuple[Column, Column]] = {
        "precision": (is_positive, is_alert & F.col("label").isNotNull()),
        "recall": (is_alert, is_positive),
        "falsePositiveRate": (is_alert, ~is_positive),
        "alertRate": (is_alert, F.lit(True)),
    }
    is_hit, is_trial = conditions[metric]
    sums = sum_by_bucket(flagged, [], list_share_terms(flagged.weight(), is_hit, is_trial), most=1)
    return read_share(sums, bool(flagged.columns.cluster))


def judge_promises(models: Mapping[str, Sequence[Measured]]) -> OverallAndByPeriod:
    """From each model's periods to the tables ``Backtest.promises`` and ``promisesByPeriod``. None without promises."""
    overall = []
    by_period = []
    for model, periods in models.items():
        promises = list(dict.fromkeys(promise for measured in periods for promise in measured))
        for promise in promises:
            shares = {number: measured[promise] for number, measured in enumerate(periods, 1) if promise in measured}
            # Of so many checks one would tend to fail by luck, so they share the error (Bonferroni).
            error = _ERROR_RATE / len(promises) / (len(shares) + 1)
            described = [model, promise.action, promise.setting, promise.limit, promise.confidence or np.nan]
            overall.append([*described, *_judge(promise, sum(shares.values(), Share.of_nothing()), error)])
            by_period += [[number, *described, *_judge(promise, share, error)] for number, share in shares.items()]
    if not overall:
        return None, None
    in_order = pd.DataFrame(by_period, columns=["period", *_COLUMNS]).sort_values("period", kind="stable")
    return pd.DataFrame(overall, columns=_COLUMNS), in_order.reset_index(drop=True)


def _judge(promise: Promise, share: Share, error: float) -> tuple[float, float, float, str]:
    """The share, the ends of what chance allows it to be in truth, and the status."""
    low, high = share.bound(error)
    kindest = high if promise.sign > 0 else low
    if np.isnan(share.value):
        status = UNTESTED
    elif promise.sign * (share.value - promise.limit) >= 0:
        status = HELD
    elif promise.sign * (kindest - promise.limit) >= 0:
        status = WITHIN_NOISE
    else:
        status = BROKEN
    return share.value, low, high, status


def pair_with_periods(overall: pd.DataFrame, by_period: pd.DataFrame) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Each row of the first table of ``judge_promises``, with its rows of the second."""
    keys = ["model", "action", "setting", "limit"]
    for row in overall.itertuples():
        yield row, by_period.merge(overall.loc[[row.Index], keys], on=keys)


def name_promise(row: Any) -> str:
    """A row of those tables in words, such as "a recall of at least 0.9 for 'review'"."""
    words = Promise(row.setting, row.limit).describe()
    return f"{words} for {row.action!r}" if pd.notna(row.action) else words


def describe_promise(row: Any, periods: pd.DataFrame) -> str:
    """What became of one promise, from a pair of ``pair_with_periods``."""
    opening = f"{row.model} promised {name_promise(row)}"
    if row.status == UNTESTED:
        return f"{opening}, which these rows cannot test."
    fates = {HELD: "that held", WITHIN_NOISE: "it missed that by no more than chance", BROKEN: "it broke that"}
    sentence = f"{opening}. Over all periods {fates[row.status]}, with {format_rate(row.value)}."
    broken = periods["period"][periods["status"] == BROKEN].tolist()
    if broken:
        sentence += f" It was broken in {name_periods(broken)}."
    if (broken or row.status == BROKEN) and np.isnan(row.confidence):
        sentence += " It was tuned without confidence, and such a limit is missed about half the time."
    return sentence
