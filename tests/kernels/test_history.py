"""History's arithmetic against a count of one row at a time."""

import math

import numpy as np
import pytest
from history_oracle import Event, look_back
from hypothesis import given, settings
from hypothesis import strategies as st

from spark_imbal.kernels.history.digits import join_digits, split_into_digits
from spark_imbal.kernels.history.measures import KINDS, Measure, Measurer
from spark_imbal.kernels.history.pairs import find_order, pair_up, search_pairs
from spark_imbal.kernels.history.past import Events, Past
from spark_imbal.kernels.history.routes import Routes, Sampled, gather_past, plan_routes

TIMES = st.integers(0, 40).map(float)
VALUES = st.sampled_from([None, 0.0, 0.1, -0.1, 7.25, 1e-9, 1e18, -1e18, 1e150, math.inf, 19.99])
EVENTS = st.builds(
    Event, st.sampled_from([1, 1, 1, -2, 3]), TIMES, VALUES, st.sampled_from([0, 0, 1, None]), st.none() | TIMES
)
WINDOWS = [1.0, 4.0, 15.0, math.inf]


def to_arrays(log, delay):
    def numbers(name):
        return np.array([getattr(each, name) for each in log], dtype=np.float64)

    arrivals = numbers("arrival" if delay is None else "time")
    keys = np.array([each.entity for each in log], np.int64)
    return Events(keys, numbers("time"), numbers("value")[:, None], numbers("label"), arrivals)


def measure_in_tasks(events, measurer, routes, partitions):
    """As Spark does it: each partition sends what each task needs, and each task measures its own rows."""
    received = {task: [] for task in range(routes.tasks)}
    for rows in np.array_split(np.arange(len(events.keys)), partitions):
        for tasks, part in routes.route_events(events.take(rows)):
            for task in tasks:
                received[task].append(part)
    tasks = routes.route_rows(events.keys, events.times, np.arange(len(events.keys)))
    found = np.empty((len(measurer.measures), len(tasks)))
    for task in np.unique(tasks):
        rows = events.take(tasks == task)
        notes = measurer.take_notes(gather_past(received[task], 1), rows.keys, rows.times)
        found[:, tasks == task] = measurer.measure_notes(notes, rows.times, rows.values)
    return found


@settings(max_examples=150)
@given(
    st.lists(EVENTS, min_size=1, max_size=60),
    st.sampled_from([(0.0, 0.0), (3.0, 0.0), (None, 2.0), (None, 40.0)]),
    st.integers(1, 4),
    st.integers(1, 9),
)
def test_every_measure_equals_a_count_by_hand_for_any_tasks(log, waits, partitions, task_rows):
    delay, lag = waits
    events = to_arrays(log, delay)
    measures = [Measure(kind, window) for window in WINDOWS for kind in KINDS]
    measurer = Measurer(measures, delay or 0.0, 1, lag)
    edges = measurer.list_edges()
    first, last = events.times.min(), events.times.max()

    whole = measure_in_tasks(events, measurer, Routes.by_key(1), 1)
    sample = Sampled(events.keys, events.times)
    routes = plan_routes(sample, sample, task_rows, edges, first, last)
    np.testing.assert_array_equal(measure_in_tasks(events, measurer, routes, partitions), whole)

    for row, found in zip(log, whole.T):
        found = dict(zip(measures, found))
        for window in WINDOWS:
            for kind, expected in look_back(row, log, window, delay, lag).items():
                expected = math.nan if expected is None else expected
                assert found[Measure(kind, window)] == pytest.approx(expected, rel=1e-12, abs=0, nan_ok=True), kind


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_digits_hold_a_value_exactly(values):
    values = np.array(values)
    assert join_digits(split_into_digits(values), len(values)).tolist() == values.tolist()


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("size", [0, 30, 500, 3_000, 30_000])
def test_many_pairs_are_found_where_a_binary_search_finds_them(size, side):
    rng = np.random.default_rng(size)
    known = np.sort(pair_up(rng.integers(30, size=size), rng.integers(50, size=size)))
    sought = pair_up(rng.integers(10, 50, 2_000) / 2, rng.choice([-np.inf, *range(60)], 2_000))
    for some in (sought, np.sort(sought)):
        np.testing.assert_array_equal(search_pairs(known, some, side), np.searchsorted(known, some, side))


def test_many_rows_are_put_in_order_of_key_and_time():
    rng = np.random.default_rng(0)
    keys = rng.choice([-(2**63), -1, 0, 2**63 - 2, 2**63 - 1], 3_000)
    times = rng.integers(-200, 200, 3_000) / 7
    expected = sorted(zip(keys, times))
    for given_order in (np.arange(3_000), np.argsort(keys), np.lexsort((times, keys))):
        order = given_order[find_order(keys[given_order], times[given_order])]
        assert list(zip(keys[order], times[order])) == expected


@pytest.mark.parametrize("rows", [200, 256, 257, 400, 70_000])
def test_narrow_counts_lose_nothing_even_when_they_are_added(rows):
    keys = np.zeros(rows, np.int64)
    times = np.arange(rows, dtype=float)
    values = np.ones((rows, 1))
    past = Past.of_events(Events(keys, times, values, times % 2, times))
    for kind, expected in (("count", rows - 1), ("rate", (rows - 1) // 2 / (rows - 1))):
        measurer = Measurer([Measure(kind, math.inf)], 0.0, 1)
        (found,) = measurer.measure_notes(measurer.take_notes(past, keys, times), times, values)
        assert found[-1] == expected


def test_no_task_gets_much_of_an_entity_that_has_half_the_rows():
    rng = np.random.default_rng(0)
    keys = np.where(rng.random(200_000) < 0.5, 7, rng.integers(100, 5_000, 200_000))
    # A burst, which every window's edge must pass over.
    times = np.where(rng.random(200_000) < 0.3, rng.uniform(100, 101, 200_000), rng.uniform(0, 1_000, 200_000))
    rows, held = weigh_tasks(make_events(keys, times), keys, times)
    assert rows.max() < 6_000
    assert held.max() < 12_000


def weigh_tasks(events, keys, times):
    """The rows and the entries that each task gets, where it should have 4,000 and a twentieth is sampled."""
    edges = Measurer([Measure("count", 10.0), Measure("count", 300.0)], 70.0, 1).list_edges()
    sample = Sampled(events.keys[::20], events.times[::20])
    routes = plan_routes(sample, Sampled(keys[::20], times[::20]), 200, edges, times.min(), times.max())
    rows = np.bincount(routes.route_rows(keys, times, np.arange(len(keys))))
    return rows, np.array([len(gather_past([part], 1).events.slots) for _, part in routes.route_events(events)])


def make_events(keys, times):
    return Events(keys, times, np.ones((len(keys), 1)), np.zeros(len(keys)), times)


def test_a_busy_entity_on_a_few_instants_is_spread_and_sends_one_entry_for_each():
    times = np.random.default_rng(0).integers(4, size=100_000) * 100.0
    keys = np.full(100_000, -7)
    rows, held = weigh_tasks(make_events(keys, times), keys, times)
    assert rows.max() < 8_000
    assert held.max() <= 4


def test_many_rows_are_spread_though_their_events_are_few():
    rng = np.random.default_rng(0)
    events = make_events(rng.integers(500, size=2_000), rng.uniform(0, 1_000, 2_000))
    keys = np.where(rng.random(200_000) < 0.5, 7, rng.integers(500, size=200_000))
    rows, _ = weigh_tasks(events, keys, np.full(200_000, 1_000.0))
    assert rows.max() < 8_000


def test_rows_without_an_entity_get_tasks():
    nothing = Sampled(np.empty(0, np.int64), np.empty(0), without_entity=1_000)
    assert plan_routes(nothing, nothing, 200, [(0.0, 0.0)], 0.0, 1.0).tasks == 5


@pytest.mark.parametrize("lag", [0.0, 20.0])
def test_labels_that_are_later_than_any_in_training_need_no_older_past_than_the_others(lag):
    rng = np.random.default_rng(0)
    times = rng.integers(100, size=600).astype(float)
    arrivals = times + rng.integers(25, 120, 600)
    log = list(map(Event, rng.integers(2, size=600), times, np.ones(600), rng.integers(2, size=600), arrivals))
    rows = [Event(0, time, 1.0, None) for time in range(100, 220, 4)]
    measurer = Measurer(
        [Measure(kind, 8.0) for kind in ("since_positive", "since_negative", "positive_lead")], 0, 1, lag
    )
    events = to_arrays(log + rows, None)
    sample = Sampled(events.keys, events.times)
    routes = plan_routes(sample, sample, 40, measurer.list_edges(), 0.0, 220.0)
    batch = measure_in_tasks(events, measurer, routes, 3)[:, len(log) :]

    for row, found in zip(rows, batch.T):
        # What a store still holds, and what is read of a log.
        held = to_arrays([each for each in log if each.arrival >= row.time - 8 - lag], None)
        own = to_arrays([row], None)
        live = measurer.measure(Past.of_events(held), own.keys, own.times, own.values)
        np.testing.assert_array_equal(live[:, 0], found)
        expected = look_back(row, log, 8.0, None, lag)
        np.testing.assert_array_equal(
            found[:2], np.array([expected[each.kind] for each in measurer.measures[:2]], float)
        )


def test_many_busy_entities_give_the_bits_of_one_task():
    rng = np.random.default_rng(0)
    keys = rng.integers(-(2**63), 2**63 - 1, 40)[rng.integers(40, size=8_000)]
    times = rng.integers(300, size=8_000).astype(float)
    values = rng.lognormal(0, 20, (8_000, 1))
    events = Events(keys, times, values, rng.choice([0, 1, np.nan], 8_000), times + rng.integers(50, size=8_000))
    measurer = Measurer([Measure(kind, window) for window in (3.0, 60.0, math.inf) for kind in KINDS], 0.0, 1)
    sample = Sampled(keys[::4], times[::4])
    routes = plan_routes(sample, sample, 25, measurer.list_edges(), 0.0, 299.0)
    assert len(set(routes.ranges.keys)) == 40
    whole = measure_in_tasks(events, measurer, Routes.by_key(1), 1)
    np.testing.assert_array_equal(measure_in_tasks(events, measurer, routes, 3), whole)
