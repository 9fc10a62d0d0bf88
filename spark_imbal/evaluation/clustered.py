"""The pass that sums a scored table by bucket of clusters."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from spark_imbal.engine import frames
from spark_imbal.engine.blocks import view_blocks
from spark_imbal.evaluation.ranking import Ranking
from spark_imbal.evaluation.scored import Scored
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.metrics.clusters import BucketPlan, Jackknife
from spark_imbal.kernels.metrics.outcomes import LOSS_METRICS
from spark_imbal.kernels.metrics.terms import RowTerms, compute_costs


def measure_clusters(
    scored: Scored, ranking: Ranking | None, beta: float, caught: Mapping[str, np.ndarray]
) -> Jackknife:
    """``caught`` has further metrics, each on all the buckets and then without each one."""
    plan = _make_plan(scored, ranking)
    sums = _add_up(scored, plan.sum_block, plan.state_bytes)
    metrics = plan.compute_metrics(sums, beta) | dict(caught)
    return Jackknife.of(metrics, sums["actual"].sum(axis=1) > 0, plan.find_rare_buckets(sums))


def measure_segment_ends(
    scored: Scored, ranking: Ranking | None, values: pd.DataFrame, scale: float
) -> dict[str, np.ndarray]:
    """The ends of each metric's interval in each segment, for two classes, in one pass.

    ``values`` has the metrics, with a row for each of a few numbered segments. ``ranking`` is of the whole table.
    """
    plan = _make_plan(scored, ranking)
    by_segment = _add_up(scored, plan.sum_segments, plan.state_bytes * len(values))
    ends: dict[str, list[np.ndarray]] = {name: [] for name in values}
    for segment, own in values.iterrows():
        sums = by_segment[segment]
        by_rows = plan.find_row_intervals(sums, scale)
        jackknife = Jackknife.of(
            plan.compute_metrics(sums, 1.0), sums["actual"].sum(axis=1) > 0, plan.find_rare_buckets(sums)
        )
        for name in values:
            low, high = by_rows[name]
            if scored.columns.cluster:
                low, high = jackknife.find_interval(name, own[name], by_rows[name])
            ends[name].append(np.array([np.minimum(low, own[name]), np.maximum(high, own[name])]))
    return {name: np.array(each) for name, each in ends.items()}


def _make_plan(scored: Scored, ranking: Ranking | None) -> BucketPlan:
    levels = {}
    if ranking:
        levels = dict(zip(scored.scored_classes, ranking.levels, strict=True))
    return BucketPlan.of(len(scored.classes), scored.positive_index, levels)


def _add_up(scored: Scored, measure: Callable[[Block], dict], state_bytes: int) -> dict:
    """Sum the rows on the driver if they are few, and else block by block on the executors."""
    terms = scored.terms

    def measure_rows(block: Block) -> dict:
        return measure(_add_terms(terms, block))

    if scored.fits_driver:
        return measure_rows(scored.block)
    values = scored.rows * len(scored.scored_classes)
    return view_blocks(scored.select_numbered(is_whole=True), frames.as_block, values).total(measure_rows, state_bytes)


def _add_terms(terms: RowTerms, block: Block) -> Block:
    """All that ``BucketPlan.sum_block`` reads."""
    size = len(block["actual"])
    block = {"bucket": np.zeros(size, dtype=np.intp), "weight": np.ones(size)} | block
    if "said" in block and terms.grid:
        costs = compute_costs(terms.grid, block["actual"], block)
        block |= {f"cost{index}": cost for index, cost in enumerate(costs)}
    if terms.are_probabilities:
        block |= zip(LOSS_METRICS, terms.compute_losses(block), strict=True)
    return block
