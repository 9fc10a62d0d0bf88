"""Scoring shallow XGBoost trees 64 rows to a machine word, with the same margins to the last bit.

Each split's answers for all the rows are a string of bits, so a level of a tree costs a few operations on words, where
XGBoost walks each row down each tree.
"""

import json
from typing import Any, NamedTuple

import numpy as np

from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.blocks import by_value
from spark_imbal.kernels.trees.margins import margins_of

_DEEPEST = 7
_FEWEST_ROWS = 2_000
"""Fewer would not repay reading the trees."""
_TABLE_WORDS = 2**21
_TREES_AT_ONCE = 25
_RUN = 64


class _Trees(NamedTuple):
    """One booster's trees, made complete. A split's arrays are nodes by trees, one level after another."""

    feature: np.ndarray
    """-1 below a leaf, where every row goes left."""
    value: np.ndarray
    is_category: np.ndarray
    missing_right: np.ndarray
    leaves: np.ndarray
    """Trees by paths, whose lowest bit is the root's turn. The first tree's include the intercept."""


def _read(booster: Any) -> _Trees | None:
    """None for a booster of another shape."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    trees = learner["gradient_booster"].get("model", {}).get("trees")
    if learner["objective"]["name"] != "binary:logistic" or not trees:
        return None
    if any(size != 1 for tree in trees for size in tree["categories_sizes"]):
        return None
    for tree in trees:
        for node, category in zip(tree["categories_nodes"], tree["categories"]):
            tree["split_conditions"][node] = category
    names = "left_children", "right_children", "split_indices", "split_conditions", "split_type", "default_left"
    left, right, feature, value, kind, default_left = (np.concatenate([tree[name] for tree in trees]) for name in names)
    roots = np.cumsum([0] + [len(tree["left_children"]) for tree in trees[:-1]])
    nodes = roots[None]
    levels: list[np.ndarray] = []
    while (splits := left[nodes] >= 0).any() or not levels:
        if len(levels) == _DEEPEST:
            return None
        levels.append(nodes)
        nodes = np.vstack([np.where(splits, side[nodes] + roots, nodes) for side in (left, right)])
    inner, value = np.vstack(levels), value.astype(np.float32)
    leaves, rate = value[nodes].T.copy(), np.float32(learner["learner_model_param"]["base_score"].strip("[]"))
    leaves[0] += np.float32(-np.log(np.float64(np.float32(1) / rate - np.float32(1))))
    return _Trees(
        np.where(left[inner] >= 0, feature[inner], -1), value[inner], kind[inner] == 1, default_left[inner] == 0, leaves
    )


class _Sliced:
    """The table has a line for each distinct split, with a bit for each row that goes right. Line 0 is empty."""

    def __init__(self, boosters: list[_Trees]) -> None:
        feature, value, is_category, missing_right = (
            np.concatenate([trees[part].ravel() for trees in boosters]) for part in range(4)
        )
        line, self.columns, self.lines = np.zeros(len(feature), dtype=np.intp), [], 1
        for index, nodes in list(by_value(feature + 1))[int(feature.min() < 0) :]:
            values, place = np.unique(value[nodes], return_inverse=True)
            self.columns.append((index - 1, values, bool(is_category[nodes[0]]), self.lines))
            line[nodes], self.lines = self.lines + place, self.lines + len(values) + 1
        gap_line = np.where(
            missing_right & (feature >= 0), 1 + np.searchsorted([each[0] for each in self.columns], feature), 0
        )
        ends = np.cumsum([trees.feature.size for trees in boosters])[:-1]
        self.boosters = [
            (lines.reshape(trees.feature.shape), gaps.reshape(trees.feature.shape), trees.leaves)
            for trees, lines, gaps in zip(boosters, np.split(line, ends), np.split(gap_line, ends))
        ]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Margins, boosters by rows."""
        parts = np.array_split(rows, -(-len(rows) // (64 * int(np.clip(_TABLE_WORDS // self.lines, 1, 80)))))
        return np.hstack([self._margins(part)[:, : len(part)] for part in parts])

    def _table(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """And, if any value is missing, a line of such rows for each column."""
        words = -(-len(rows) // 64)
        # A row goes right at a run of its column's lines. Its bit is flipped at both ends, and carried between.
        ends = np.zeros((2, len(self.columns), words * 64), dtype=np.intp)
        missing = np.zeros((len(self.columns) + 1, words * 64), dtype=bool)
        for place, (index, values, is_category, first) in enumerate(self.columns):
            column = rows[:, index].astype(np.float32)
            missing[place + 1, : len(rows)] = absent = np.isnan(column)
            column[absent] = -np.inf
            ends[:, place] = first
            ends[0, place, : len(rows)] += np.searchsorted(values, column, "left") if is_category else 0
            ends[1, place, : len(rows)] += np.searchsorted(values, column, "right")
        table, places = (
            np.zeros(-(-self.lines // _RUN) * _RUN * words, dtype="<u8"),
            ends * words + np.arange(words * 64) // 64,
        )
        for bit in range(64):
            for end in places[:, :, bit::64]:
                table[end] ^= np.uint64(1 << bit)
        gaps = np.packbits(missing, axis=1, bitorder="little").view("<u8") if missing.any() else None
        return _carried(table.reshape(-1, _RUN, words)), gaps

    def _margins(self, rows: np.ndarray) -> np.ndarray:
        table, gaps = self._table(rows)
        margins = np.zeros((len(self.boosters), table.shape[1] * 64), dtype=np.float32)
        for total, (lines, gap_lines, leaves) in zip(margins, self.boosters):
            for start in range(0, len(leaves), _TREES_AT_ONCE):
                some = slice(start, start + _TREES_AT_ONCE)
                right = table.take(lines[:, some], axis=0)
                if gaps is not None:
                    right |= gaps.take(gap_lines[:, some], axis=0)
                for values, paths in zip(leaves[some], _paths(right)):
                    total += values.take(paths)  # In XGBoost's order, as sums of floats depend on it.
        return margins


def _carried(runs: np.ndarray) -> np.ndarray:
    """Each line's exclusive or with all those before it. NumPy's ``accumulate`` goes a word at a time."""
    totals = np.bitwise_xor.reduce(runs, axis=1)
    runs[:, 0] ^= np.bitwise_xor.accumulate(totals) ^ totals
    for line in range(1, _RUN):
        runs[:, line] ^= runs[:, line - 1]
    return runs.reshape(-1, runs.shape[2])


def _paths(right: np.ndarray) -> np.ndarray:
    """From every node's answers to each row's turns, trees by rows."""
    reached = np.empty((len(right) + 1, *right.shape[1:]), dtype=right.dtype)
    reached[0], paths = ~np.uint64(0), np.zeros((right.shape[1], right.shape[2] * 8), dtype=np.uint64)
    for level in range(len(right).bit_length()):
        nodes = 2**level
        turned = np.bitwise_and(reached[:nodes], right[nodes - 1 : 2 * nodes - 1], out=reached[nodes : 2 * nodes])
        reached[:nodes] ^= turned
        turns = np.unpackbits(np.bitwise_or.reduce(turned).view(np.uint8), axis=1, bitorder="little")
        paths |= turns.view(np.uint64) << np.uint64(level)
    return paths.view(np.uint8)


class Margins:
    """Each booster's margins. Large batches are sliced, if that gives XGBoost's own answers on the first rows."""

    def __init__(self, boosters: list[Any]) -> None:
        self.boosters, self._is_tried = boosters, False
        self._sliced: _Sliced | None = None

    def __call__(self, rows: Matrix) -> list[np.ndarray]:
        if isinstance(rows, np.ndarray) and len(rows) >= _FEWEST_ROWS:
            if not self._is_tried:
                self._sliced, self._is_tried = self._checked(rows[:256]), True
            if self._sliced:
                return [np.column_stack([np.zeros(len(rows)), each]) for each in self._sliced(rows)]
        return [margins_of(booster, rows) for booster in self.boosters]

    def _checked(self, rows: np.ndarray) -> _Sliced | None:
        read = [trees for trees in map(_read, self.boosters) if trees]
        if len(read) < len(self.boosters):
            return None
        sliced = _Sliced(read)
        return sliced if np.array_equal(sliced(rows), [each[:, 1] for each in self(rows)]) else None
