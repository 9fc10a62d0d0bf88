"""A tree in which costs choose the splits, the pruning and each leaf's decision."""

from functools import partial
from typing import NamedTuple

import numpy as np

from spark_imbal.kernels.blocks import Block, Blocks
from spark_imbal.kernels.trees.growth import Grower, Node, Router, as_tree, fixed_point, largest
from spark_imbal.kernels.trees.members import TreeMember
from spark_imbal.kernels.trees.tree import LEAF


def regret(block: Block) -> np.ndarray:
    """What the worst decision costs on each row, over the right one."""
    costs = block["costs"]
    return costs.max(axis=1) - costs[np.arange(len(costs)), block["label"]]


def fit_cost_tree(
    blocks: Blocks,
    grower: Grower,
    rows: int,
    weighs_splits: bool,
    decides_by_cost: bool,
    prunes: bool,
    weight_of_a_row: float = 1.0,
) -> TreeMember:
    """Blocks hold ``bins``, ``label``, ``weight`` and the ``costs`` of predicting each class."""
    cost_unit = fixed_point(largest(blocks, lambda block: block["weight"][:, None] * block["costs"]), rows)
    unit = fixed_point(largest(blocks, lambda block: block["weight"]), rows)

    def scaled(block: Block) -> Block:
        costs = np.rint(block["weight"][:, None] * block["costs"] * cost_unit)
        return block | {"weight": np.rint(block["weight"] * unit), "costs": costs}

    def for_splits(block: Block) -> Block:
        whole = scaled(block)
        return whole | {"weight": regret(whole)} if weighs_splits else whole

    nodes = grower.grow(blocks, for_splits)
    measure = partial(_leaf_sums, Router.of(nodes), len(nodes), grower.classes)
    weights, costs, by_class = blocks.total(lambda block: measure(scaled(block)))
    for index in reversed(range(len(nodes))):
        for sums in (weights, costs) if nodes[index].feature != LEAF else ():
            sums[index] = sums[list(nodes[index].children)].sum(axis=0)
    decisions = costs.argmin(axis=1) if decides_by_cost else weights.argmax(axis=1)
    if prunes:
        counts = weights / (unit * weight_of_a_row)
        one_of_each = (by_class / np.maximum(counts[0], 1e-9)[:, None]).sum(axis=0)
        _prune(nodes, costs, counts.sum(axis=1), one_of_each, decisions)
    return TreeMember(as_tree(nodes, weights, decisions), importances=grower.importances(nodes))


class _LeafSums(NamedTuple):
    weights: np.ndarray
    costs: np.ndarray
    costs_by_class: np.ndarray


def _leaf_sums(route: Router, nodes: int, classes: int, block: Block) -> _LeafSums:
    leaf, label = route(block["bins"]), block["label"]
    weights = np.bincount(leaf * classes + label, block["weight"], nodes * classes).reshape(nodes, classes)
    costs, by_class = (
        np.column_stack([np.bincount(index, column, size) for column in block["costs"].T])
        for index, size in ((leaf, nodes), (label, classes))
    )
    return _LeafSums(weights, costs, by_class)


def _prune(
    nodes: list[Node], costs: np.ndarray, rows: np.ndarray, one_of_each: np.ndarray, decisions: np.ndarray
) -> None:
    """Collapse each subtree whose leaves cost no less than one leaf would.

    Training costs favour small leaves, so each is smoothed with one average row of every class (Laplace).
    """
    smoothed = (costs + one_of_each) * (rows / (rows + len(one_of_each)))[:, None]
    best = smoothed[np.arange(len(nodes)), decisions]
    agreed = decisions.copy()
    for index in reversed(range(len(nodes))):
        if nodes[index].feature != LEAF:
            children = list(nodes[index].children)
            changes_nothing = (agreed[children] == decisions[index]).all()
            if changes_nothing or best[children].sum() >= best[index]:
                nodes[index].feature = LEAF
            else:
                best[index], agreed[index] = best[children].sum(), -1
