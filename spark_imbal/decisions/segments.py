"""A threshold for each segment. It takes two passes, however many the segments."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.inputs import Category
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.platform import read_session_zone
from spark_imbal.core.schema import is_plain_type, require_columns
from spark_imbal.decisions.goal import Goal, Unreachable
from spark_imbal.engine import frames
from spark_imbal.engine.blocks import view_blocks
from spark_imbal.engine.delivery import name_type, to_words
from spark_imbal.evaluation.scored import Scored
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.metrics.curves import Levels, TermBounds, level_sums

FEWEST_ROWS = 20
"""Of each class, for a threshold of a segment's own. With fewer, one row moves its recall by over a twentieth."""

Words = tuple[str, ...]


@dataclass
class _Segment:
    """The rows whose values are read as the same words."""

    keys: list[str] = field(default_factory=list)
    """Each of their spellings in the table."""
    positives: int = 0
    negatives: int = 0

    def is_large(self, goal: Goal) -> bool:
        return self.negatives >= FEWEST_ROWS and (goal.fills_caps or self.positives >= FEWEST_ROWS)


@dataclass(frozen=True)
class Segmenter:
    """The columns whose values make a segment, read as the fitted model will read them."""

    columns: list[Category]
    key: Column
    """The values of a row as one text."""

    @classmethod
    def of(cls, df: DataFrame, names: Sequence[str]) -> "Segmenter":
        require_columns(df, names, "byCols")
        zone = read_session_zone(df.sparkSession)
        fields = [df.schema[name] for name in names]
        for each in fields:
            if not is_plain_type(each.dataType):
                raise ImbalError(
                    f"Column {each.name!r} for byCols must hold text, numbers, booleans or dates, but is"
                    f" {each.dataType.simpleString()}."
                )
        columns = [Category(each.name, name_type(each.dataType), zone) for each in fields]
        return cls(columns, F.to_json(F.array(*[to_words(each, zone) for each in fields])))

    def tune(self, scored: Scored, goal: Goal, pooled: Levels, common: float) -> tuple[float, dict[Words, float]]:
        """The threshold for all other rows, and that of each segment that can have its own.

        ``pooled`` has the levels of all rows, and ``common`` the threshold for them.
        """
        large = {words: each for words, each in sorted(self._count(scored).items()) if each.is_large(goal)}
        if not large:
            return common, {}
        rows = _number_segments(scored, list(large.values()))
        is_exact = scored.rows <= LIMITS.driver_scores
        whole = None if is_exact else (pooled, common)
        *levels, small = _sum_segments(scored, rows, len(large) + 1, whole)
        return choose_by_segment(goal, dict(zip(large, levels)), small, common, is_exact)

    def _count(self, scored: Scored) -> dict[Words, _Segment]:
        """The segments that have a value in every column."""
        is_positive = scored.actual() == F.lit(scored.positive_index)
        counted = scored.narrow.groupBy("by0").agg(F.count_if(is_positive), F.count_if(~is_positive))
        found = counted.limit(LIMITS.tuned_segments + 1).collect()
        if len(found) > LIMITS.tuned_segments:
            raise ImbalError(
                f"The values of {listed(each.column for each in self.columns)} make over {LIMITS.tuned_segments:,}"
                " segments. So many are too small to tune, and may each be one person, whom the model would name.",
                fix="Use columns with fewer values, such as a country or a channel.",
            )
        spelled = zip(*[json.loads(row[0]) for row in found])
        read = [
            wanted.read(pa.array(values, pa.string()), wanted.type or "text").to_pylist()
            for wanted, values in zip(self.columns, spelled)
        ]
        segments: dict[Words, _Segment] = defaultdict(_Segment)
        for words, (key, positives, negatives) in zip(zip(*read), found):
            if None not in words:
                segments[words].keys.append(key)
                segments[words].positives += positives
                segments[words].negatives += negatives
        return segments


def choose_by_segment(
    goal: Goal, large: dict[Words, Levels], small: Levels, common: float, is_exact: bool
) -> tuple[float, dict[Words, float]]:
    """The threshold for all other rows, and that of each large segment in which one keeps the limits."""
    thresholds = {}
    for words, levels in large.items():
        with suppress(Unreachable):
            thresholds[words] = goal.choose(levels, is_exact)
    rest = pool_levels([small, *[levels for words, levels in large.items() if words not in thresholds]])
    if thresholds and rest.alerts[-1] > 0:
        common = goal.choose_for_rest(common, rest, [(large[words], each) for words, each in thresholds.items()])
    return common, thresholds


def pool_levels(parts: list[Levels]) -> Levels:
    """The levels of all their rows together. Levels that are ranges of scores must have the same edges."""
    falling, places = np.unique(-np.concatenate([part.thresholds for part in parts]), return_inverse=True)
    sums = np.hstack([[part.positives, part.negatives, part.score_sums, part.gains] for part in parts])
    return Levels(-falling, *[np.bincount(places, each) for each in sums])


def _number_segments(scored: Scored, large: list[_Segment]) -> DataFrame:
    """What ``level_sums`` needs of each row, and the place of its ``segment``. All other rows come after the last."""
    keys = [key for each in large for key in each.keys]
    places = [place for place, each in enumerate(large) for _ in each.keys]
    table = pa.table({"by0": keys, "segment": pa.array(places, pa.int32())})
    lookup = frames.local_frame(scored.narrow.sparkSession, table, "by0 string, segment int")
    assert scored.positive_index is not None
    columns = {
        "segment": F.coalesce("segment", F.lit(len(large))),
        "score": scored.scores()[0],
        "positive": scored.actual() == scored.positive_index,
        "weight": scored.weight(),
    }
    if scored.grid:
        costs = scored.decision_costs()
        columns["gain"] = costs[scored.positive_index] - costs[1 - scored.positive_index]
    joined = scored.narrow.join(F.broadcast(lookup), "by0", "left")
    return joined.select(*[value.alias(name) for name, value in columns.items()])


def _sum_segments(scored: Scored, rows: DataFrame, count: int, whole: tuple[Levels, float] | None) -> list[Levels]:
    """Each segment's levels. With the ``whole`` table's levels and threshold, they are ranges with the same edges."""
    bounds = None
    if scored.columns.weight or scored.grid:
        heaviest = max(scored.heaviest.values())
        bounds = TermBounds(scored.rows, heaviest, heaviest, scored.dearest)
    if whole is None:
        block = frames.as_block(frames.collect(rows))
        edges = [np.unique(part["score"]) for part in _part_by_segment(block, count)]
        return list(map(Levels.of, edges, _sum_block(edges, bounds, block)))

    edges = [_choose_edges(*whole, most=LIMITS.driver_scores // count)] * count
    sums_in_level = 8 if bounds else 4  # With bounds, each of a level's four sums has two parts.
    state_bytes = sums_in_level * count * edges[0].nbytes
    sums = view_blocks(rows, frames.as_block, scored.rows).total(partial(_sum_block, edges, bounds), state_bytes)
    return list(map(Levels.of, edges, sums))


def _choose_edges(pooled: Levels, common: float, most: int) -> np.ndarray:
    """About ``most`` rising thresholds, which lie close together wherever the recall or the alerts change fast."""
    landmarks = pooled.thresholds[pooled.landmarks()]
    step = len(landmarks) // max(most, 1) + 1
    edges = np.unique([*landmarks[::step], pooled.thresholds[-1], common])
    return edges[np.isfinite(edges)]


def _part_by_segment(block: Block, count: int) -> list[Block]:
    order = np.argsort(block["segment"], kind="stable")
    ends = np.searchsorted(block["segment"][order], np.arange(1, count))
    return [{name: values[rows] for name, values in block.items()} for rows in np.split(order, ends)]


def _sum_block(edges: list[np.ndarray], bounds: TermBounds | None, block: Block) -> tuple[np.ndarray, ...]:
    return tuple(
        level_sums(own, part["score"], part["positive"], part["weight"], part.get("gain"), bounds).astype(np.float64)
        for own, part in zip(edges, _part_by_segment(block, len(edges)))
    )
