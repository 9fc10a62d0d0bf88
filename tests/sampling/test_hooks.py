"""The checks on a hook's answer, and shares of any weights. These need no Spark."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_imbal.kernels.blocks import LocalBlocks, join, take
from spark_imbal.kernels.neighbours.hooks import Hook, HookError
from spark_imbal.kernels.random.apportion import Tiers, apportion
from spark_imbal.kernels.random.hashing import mix

SURROUNDINGS = np.zeros(6, dtype=int), np.arange(12).reshape(6, 2) % 2, np.arange(12.0).reshape(6, 2)


@pytest.mark.parametrize(
    ("gives_weights", "answer", "message"),
    [
        (True, lambda distances: distances, r"shape \(6,\), but returned the shape \(6, 2\)"),
        (True, lambda distances: None, "but returned None"),
        (True, lambda distances: distances[:, 0] - 1, "the weight -1.0"),
        (True, lambda distances: distances[:, 0] + np.inf, "the weight inf"),
        (True, lambda distances: distances[:, 0] + np.nan, "the weight nan"),
        (True, lambda distances: ["high"] * len(distances), "Return numbers"),
        (True, lambda distances: distances[:, 0] / distances.sum(), "two different answers"),
        (False, lambda distances: distances[:, 0] > distances[:, 0].mean(), "two different answers"),
        (False, lambda distances: distances.argmin(axis=1), "Return booleans"),
    ],
)
def test_an_unusable_answer_is_refused(gives_weights, answer, message):
    with pytest.raises(HookError, match=f"Mine.hook .*{message}"):
        Hook("Mine.hook", lambda classes, neighbour_classes, distances: answer(distances), gives_weights)(*SURROUNDINGS)


def test_a_hook_may_change_its_arguments_and_return_a_list():
    def weigh(classes, neighbour_classes, distances):
        distances += 1
        return distances[:, 0].tolist()

    assert Hook("Mine.weigh", weigh, True)(*SURROUNDINGS).tolist() == [1, 3, 5, 7, 9, 11]
    assert SURROUNDINGS[2][0, 0] == 0


def times_of(weights, total, parts):
    rows = np.arange(len(weights))
    block = {"row": rows, "cohort": rows * 0, "key": mix(rows, 0), "weight": np.array(weights)}
    blocks = LocalBlocks(take(block, rows[start::parts]) for start in range(parts))
    with_times = apportion(blocks, blocks.total(lambda part: Tiers.of(part, 1000)), np.array([total]))
    parents = join(list(map(with_times, blocks.blocks)))
    return np.bincount(parents["row"], parents["times"], len(weights))


@given(st.lists(st.floats(0, 1), max_size=60), st.sampled_from([1e-290, 1.0, 1.7e308]), st.integers(0, 10**6))
def test_shares_of_any_weights_add_up_and_are_in_proportion(weights, scale, total):
    weights = np.array([*weights, 1.0])
    times, exact = times_of(weights * scale, total, 3), total * weights / weights.sum()
    assert times.sum() == total and not times[weights == 0].any()
    assert (np.abs(times - exact) < 1 + exact / 1000).all()
    assert (times == times_of(weights * scale, total, 1)).all()


def test_whole_weights_are_not_rounded():
    assert times_of([1, 999, 2047], 3047 * 10**6, 2).tolist() == [10**6, 999 * 10**6, 2047 * 10**6]


def test_tiers_stop_growing_past_their_limit():
    parts = [Tiers.of({"cohort": np.zeros(50), "weight": np.arange(50.0) + start}, 60) for start in (1, 51)]
    assert len((parts[0] + parts[1]).codes) == 61
