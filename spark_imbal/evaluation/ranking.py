"""Exact ROC and PR areas of any number of rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.limits import LIMITS
from spark_imbal.engine import frames
from spark_imbal.engine.blocks import view_blocks
from spark_imbal.evaluation.scored import Scored
from spark_imbal.kernels.blocks import Block, add
from spark_imbal.kernels.metrics.curves import Levels, TermBounds, areas, count_levels, level_sums, thresholds_for
from spark_imbal.kernels.metrics.outcomes import ratio
from spark_imbal.kernels.metrics.terms import RowTerms

_SIDES = ("positives", "negatives")
_BOUNDARY_ERROR = 1e-3
"""The boundaries between ranges of scores only spread the work, so the result does not depend on where they fall."""


@dataclass(frozen=True)
class Ranking:
    """What the scores give."""

    levels: list[Levels]
    """For each scored class."""
    areas: np.ndarray
    """For each scored class, the ROC area and the average precision."""
    losses: np.ndarray | None
    """For the log loss and the Brier score, the weighted sum and the sum of squares. It needs probabilities."""


def rank(scored: Scored) -> Ranking:
    """Measure the scores. Unless the positives are very many, nothing is sorted or shuffled."""
    levels, is_exact, losses = _sum_scores(scored)
    if is_exact:
        return Ranking(levels, np.array([areas(each.positives, each.negatives) for each in levels]), losses)
    sums = sum_ranked(pair_with_classes(scored), ["class"], scored.rows * len(levels)).orderBy("class").collect()
    positives, negatives, ordered, precise = np.array([row[1:] for row in sums]).T
    return Ranking(levels, np.column_stack([ratio(ordered, positives * negatives), ratio(precise, positives)]), losses)


def score_levels(scored: Scored) -> list[Levels]:
    """Each scored class's levels."""
    return _sum_scores(scored)[0]


def _sum_scores(scored: Scored) -> tuple[list[Levels], bool, np.ndarray | None]:
    """The levels; whether every positive score has a level to itself, which makes areas exact; and the losses."""
    classes = scored.scored_classes
    bounds = {index: _bound_terms(scored, index) for index in classes}
    if scored.fits_driver:
        thresholds = {index: np.unique(scored.block[f"score{index}"]) for index in classes}
        levels, losses = _sum_block(scored.terms, thresholds, bounds, scored.block)
        return list(map(Levels.of, thresholds.values(), levels)), True, losses

    # The positives' scores come to the driver as thresholds, and each block counts its rows between them.
    rows = scored.select_numbered(is_whole=False)
    is_exact = sum(scored.counts.get(scored.classes[index], 0) for index in classes) <= LIMITS.driver_scores
    gathered = classes if is_exact else []
    positives = rows.where(frames.is_among("actual", gathered))
    if len(classes) > 1:
        own_score = F.array(*[f"score{index}" for index in classes])[F.col("actual")]
        positives = positives.select("actual", own_score)
    known = frames.collect(positives)
    actual = known[0].to_numpy()
    own_scores = known[1].to_numpy()
    least, most = _bound_scores(scored)
    thresholds = {index: thresholds_for(least, most, own_scores[actual == index]) for index in classes}

    measure = partial(_sum_block, scored.terms, thresholds, bounds)
    sums = None
    if len(classes) == 1 and is_exact:
        # The rest are all negatives, and one column less crosses into Python much faster.
        sums = measure(frames.as_block(known))
        rows = rows.where(~frames.is_among("actual", classes)).drop("actual")
    sums_in_level = 8 if any(bounds.values()) else 4  # With bounds, each of a level's four sums has two parts.
    state_bytes = sums_in_level * sum(edges.nbytes for edges in thresholds.values())
    others = view_blocks(rows, frames.as_block, scored.rows * len(classes)).total(measure, state_bytes)
    levels, losses = add(others, sums)
    return list(map(Levels.of, thresholds.values(), levels)), is_exact, losses


def weigh_classes(scored: Scored, levels: list[Levels]) -> np.ndarray:
    """Each class's weight. Unlike the sums in ``Scored.confusion``, it has the same last bits for any partitioning."""
    if scored.positive_index is None:
        return np.array([each.positives.sum() for each in levels])
    weights = np.full(2, levels[0].negatives.sum())
    weights[scored.positive_index] = levels[0].positives.sum()
    return weights


def _bound_scores(scored: Scored) -> tuple[float, float]:
    """Bounds on what ``Scored.scores`` gives, which need not be the values in the user's column."""
    ends = list(scored.score_range)
    if None in scored.slots:
        ends.append(0.0)  # The score of a class that the model does not know.
    if not scored.table.is_vector and scored.slots == [0]:
        ends = [1 - end for end in ends]
    return min(ends), max(ends)


def _bound_terms(scored: Scored, index: int) -> TermBounds | None:
    """For one class against the rest. Without weights or costs every term is a whole number, and needs no bound."""
    if not scored.columns.weight and not scored.grid:
        return None
    others = dict(scored.heaviest)
    own = others.pop(scored.classes[index], 0.0)
    return TermBounds(scored.rows, own, max(others.values(), default=0.0), scored.dearest)


def _sum_block(
    terms: RowTerms, thresholds: dict[int, np.ndarray], bounds: dict[int, TermBounds | None], block: Block
) -> tuple[tuple[np.ndarray, ...], np.ndarray | None]:
    """One block's sums between each class's thresholds, and its losses. One without ``actual`` has only negatives."""
    size = len(next(iter(block.values())))
    if "actual" not in block:
        block = block | {"actual": np.full(size, terms.positive == 0, dtype=np.int8)}
    gains = terms.compute_gains(block)
    levels = []
    for index, edges in thresholds.items():
        scores = block[f"score{index}"]
        is_own = block["actual"] == index
        if bounds[index] is None:
            levels.append(count_levels(edges, scores, is_own))
        else:
            levels.append(level_sums(edges, scores, is_own, block.get("weight", np.ones(size)), gains, bounds[index]))
    return tuple(levels), terms.sum_losses(block)


def pair_with_classes(scored: Scored, every_class: bool = False) -> DataFrame:
    """A row for each row and scored class, with the ``class``, its score ``value``, ``positives`` and ``negatives``."""
    scores = dict(zip(scored.scored_classes, scored.scores()))
    classes = range(len(scored.classes)) if every_class else scores
    pairs = [F.struct(F.lit(index).alias("class"), scores.get(index, F.lit(0.0)).alias("value")) for index in classes]
    rows = scored.narrow.select("*", F.inline(F.array(*pairs)))
    is_own = scored.actual() == F.col("class")
    positives = F.when(is_own, scored.weight()).otherwise(0.0)
    negatives = F.when(is_own, 0.0).otherwise(scored.weight())
    return rows.withColumns({"positives": positives, "negatives": negatives})


def sum_ranked(rows: DataFrame, keys: list[str], size: int, *summed: str) -> DataFrame:
    """For each key: ``positives``, ``negatives``, the numerators of both areas, and the sums of other columns.

    A large table's scores are cut into ranges, so that no task sorts more than a range of one key.
    """
    sides = [F.sum(side).alias(side) for side in _SIDES]
    others = [F.sum(name).alias(name) for name in summed]
    levels = rows.groupBy(*keys, "value").agg(*sides, *others)
    if size > LIMITS.rows_in_window:
        levels = _cut_into_ranges(levels, keys, _find_boundaries(rows, size))
        within = [*keys, "span"]
    else:
        levels = levels.withColumns({f"{side}_before": F.lit(0.0) for side in _SIDES})
        within = keys
    running = f"over (partition by {', '.join(within)} order by value desc rows unbounded preceding)"
    levels = levels.selectExpr("*", *[f"{side}_before + sum({side}) {running} as all_{side}" for side in _SIDES])
    # A positive that ties with a negative counts as half above it.
    ordered = F.expr("sum(negatives * (all_positives - positives / 2)) as ordered")
    precise = F.expr(
        "sum(if(positives > 0, positives * all_positives / (all_positives + all_negatives), 0d)) as precise"
    )
    return levels.groupBy(keys).agg(*sides, ordered, precise, *others)


def _find_boundaries(rows: DataFrame, size: int) -> list[float]:
    """Scores that cut the rows into ranges of about one task each. Zero, the score of unscored classes, is left out."""
    ranges = min(size // LIMITS.rows_in_window + 1, LIMITS.windows)
    shares = np.linspace(0, 1, ranges + 1)[1:-1].tolist()
    return sorted(set(rows.where("value != 0").approxQuantile("value", shares, _BOUNDARY_ERROR)))


def _cut_into_ranges(levels: DataFrame, keys: list[str], boundaries: list[float]) -> DataFrame:
    """Add each level's range as ``span``, and what the higher ranges of its key hold of either side."""
    levels = levels.selectExpr("*", f"{_sql_for_range(boundaries)} as span")
    within = [*keys, "span"]
    higher = (
        f"over (partition by {', '.join(keys)} order by span desc rows between unbounded preceding and 1 preceding)"
    )
    totals = levels.groupBy(within).agg(*[F.sum(side).alias(side) for side in _SIDES])
    offsets = totals.selectExpr(
        *[f"{key} as own_{key}" for key in within],
        *[f"coalesce(sum({side}) {higher}, 0d) as {side}_before" for side in _SIDES],
    )
    return levels.join(offsets, F.expr(" and ".join(f"{key} <=> own_{key}" for key in within)))


def _sql_for_range(boundaries: list[float], first: int = 0) -> str:
    """A binary search for the number of the range that ``value`` lies in. The lowest range is number ``first``."""
    if not boundaries:
        return str(first)
    half = len(boundaries) // 2
    below = _sql_for_range(boundaries[:half], first)
    above = _sql_for_range(boundaries[half + 1 :], first + half + 1)
    return f"if(value < {boundaries[half]!r}d, {below}, {above})"
