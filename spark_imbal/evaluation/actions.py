"""The volume, the precision and the money of each action of a policy."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pyspark.sql import Column
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.limits import LIMITS
from spark_imbal.evaluation.scored import Scored
from spark_imbal.kernels.metrics.clusters import BUCKETS
from spark_imbal.kernels.metrics.shares import Share
from spark_imbal.kernels.privacy import HANDFUL

MONEY = ("amount", "positiveAmount", "cost", "saved")
_NO_ACTION = "(none)"
"""Stands for null, which a policy gives where the score is null."""


@dataclass(frozen=True, eq=False)
class ActionSums:
    """What the rows of each action add up to. Those of several periods can be added."""

    names: list[str]
    sums: pd.DataFrame
    """A row for each action and bucket of clusters that has any rows."""
    is_weighted: bool
    is_clustered: bool

    def __add__(self, other: "ActionSums") -> "ActionSums":
        names = list(dict.fromkeys([*self.names, *other.names]))
        return ActionSums(names, pd.concat([self.sums, other.sums]), self.is_weighted, self.is_clustered)

    def tabulate(self) -> pd.DataFrame:
        """The table ``Evaluation.actions``."""
        totals = self.sums.groupby("action").sum().reindex(self.names, fill_value=0)
        table = totals[["rows"]].assign(share=totals["mass"] / totals["mass"].sum())
        if totals["unlabelled"].any():
            table["unlabelled"] = totals["unlabelled"]
        table["positives"] = totals["hits"] if self.is_weighted else totals["hits"].astype(np.int64)
        shares = [read_share(self.sums[self.sums["action"] == name], self.is_clustered) for name in self.names]
        # Each end of a 95% interval leaves out 2.5%.
        table[["precision", "precisionLow", "precisionHigh"]] = [(each.value, *each.bound(0.025)) for each in shares]
        table["recall"] = totals["hits"] / totals["hits"].sum()
        return table.join(totals.filter(MONEY))


def read_share(sums: pd.DataFrame, is_clustered: bool) -> Share:
    """From rows with a ``bucket``, and the sums that ``list_share_terms`` names."""
    buckets = sums["bucket"].to_numpy(np.intp)
    hits, trials = (np.bincount(buckets, sums[name].to_numpy(float), BUCKETS) for name in ("hits", "trials"))
    return Share(hits, trials, float(sums["squares"].sum()), is_clustered)


def list_share_terms(weight: Column, is_hit: Column, is_trial: Column) -> dict[str, Column]:
    """What each row adds to a ``Share``. A condition that is null does not hold."""
    trial = F.when(is_trial, weight).otherwise(0.0)
    return {"hits": F.when(is_hit, trial).otherwise(0.0), "trials": trial, "squares": trial * trial}


def sum_by_bucket(scored: Scored, keys: list[str], terms: dict[str, Column], most: int) -> pd.DataFrame:
    """The sums for each bucket and value of ``keys``, over every row. It stops once it has over ``most`` values."""
    bucket = F.col("bucket") if scored.columns.cluster else F.lit(0).alias("bucket")
    sums = scored.table.frame.groupBy(*keys, bucket).agg(*[F.sum(term).alias(name) for name, term in terms.items()])
    return pd.DataFrame(sums.limit(most * BUCKETS + 1).collect(), columns=sums.columns)


def sum_actions(scored: Scored) -> ActionSums:
    """One pass. A row without a label counts in its action's volume, and in no figure that needs the label."""
    columns = scored.columns
    if scored.positive_index is None:
        raise ImbalError(f"Actions are measured for one positive class, but there are {listed(scored.classes)}.")
    sums = sum_by_bucket(scored, ["action"], _list_terms(scored), LIMITS.actions)
    sums["action"] = sums["action"].fillna(_NO_ACTION)
    # Actions that no policy has put in order come by their precision, so the sternest is first.
    totals = sums.groupby("action")[["hits", "mass"]].sum()
    seen = (totals["hits"] / totals["mass"]).sort_values(ascending=False, kind="stable").index
    if len(seen) > LIMITS.actions:
        raise ImbalError(
            f"Column {columns.action!r} for actionCol has over {LIMITS.actions} values, which is too many for actions.",
            fix="Name the column of a policy's actions.",
        )
    names = list(dict.fromkeys([*scored.table.actions, *seen]))
    return ActionSums(names, sums, bool(columns.weight), bool(columns.cluster))


def _list_terms(scored: Scored) -> dict[str, Column]:
    assert scored.positive_index is not None
    weight = scored.weight()
    has_label = F.col("label").isNotNull()
    is_positive = scored.actual() == scored.positive_index
    terms = {"rows": F.lit(1), "mass": weight, "unlabelled": (~has_label).cast("int")}
    # As for the precision of all alerts: where labels are missing and not by chance, a row without one is no hit.
    terms |= list_share_terms(weight, is_positive, has_label | F.lit(scored.unlabelled.is_skewed))
    if scored.columns.amount:
        terms["amount"] = weight * F.nanvl("amount", F.lit(0.0))  # A row without a label may have NaN.
        terms["positiveAmount"] = F.when(is_positive, terms["amount"]).otherwise(0.0)
    if scored.grid and scored.columns.prediction:
        costs = scored.decision_costs()
        left_alone = costs[1 - scored.positive_index]
        paid = F.when(scored.is_alert(), costs[scored.positive_index]).otherwise(left_alone)
        terms["cost"] = F.when(has_label, weight * paid).otherwise(0.0)
        terms["saved"] = F.when(has_label, weight * (left_alone - paid)).otherwise(0.0)
    return terms


def select_shown(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that are printed, with the money in whole cents."""
    shown = table.drop(columns=["precisionLow", "precisionHigh"])
    return shown.assign(**{name: shown[name].map("{:,.2f}".format) for name in shown.columns.intersection(MONEY)})


def hide_small_actions(table: pd.DataFrame) -> pd.DataFrame:
    """For a report or a file. The figures of so few rows would give their labels and their amounts away."""
    labelled = table["rows"] - table.get("unlabelled", 0)
    is_small = (table["rows"] > 0) & (labelled < HANDFUL)
    rarer = (labelled * np.minimum(table["precision"], 1 - table["precision"])).round()
    has_small_class = is_small | rarer.between(1, HANDFUL - 1)
    hidden = dict.fromkeys(["positives", "precision", "precisionLow", "precisionHigh", "recall", "amount"], is_small)
    hidden |= dict.fromkeys(["positiveAmount", "cost", "saved"], has_small_class)
    return table.assign(**{name: table[name].mask(is_hidden) for name, is_hidden in hidden.items() if name in table})
