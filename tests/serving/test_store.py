"""The contract of a history store, on SQLite and on a real Redis, against a count of one row at a time."""

import json
import math
import multiprocessing
import os
import pickle
import shutil
import signal
import sqlite3
import stat
import struct
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import date, datetime, timedelta, timezone
from itertools import count
from pathlib import Path
from threading import Event as Flag

import numpy as np
import pandas as pd
import pytest
from history_oracle import Event, look_back
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from stores import PASSWORD, RedisServer, begin_fill, make_history, start_store

import spark_imbal as si
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.stages.history import measure_window
from spark_imbal.kernels.history.tiles import Planter, Tiles, name_tree
from spark_imbal.serving.history.contents import FORMAT_VERSION, HEAD
from spark_imbal.serving.history.database import KeySpace
from spark_imbal.serving.history.events import make_key
from spark_imbal.serving.history.progress import Progress

HISTORY = make_history()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as started:
        yield started


@pytest.fixture(params=["sqlite", "redis"])
def make_address(request, tmp_path):
    """Makes the address of a store that holds nothing."""
    if request.param == "sqlite":
        numbers = count()
        return lambda: str(tmp_path / f"history{next(numbers)}.db")
    server = request.getfixturevalue("server")
    return lambda: server.client.flushall() and server.url


@pytest.fixture
def address(make_address):
    return make_address()


@pytest.fixture(autouse=True)
def small_pages():
    """So that a few events make a deep tree, and a few more move the present."""
    with LIMITS.changed(store_page_tiles=3, store_round=5, store_rows_at_once=20):
        yield


def pay(id, time, card=1, terminal="a", amount=10.0, fraud=None, **more):
    return {"id": id, "time": time, "card": card, "terminal": terminal, "amount": amount, "fraud": fraud, **more}


def count_rows(predictor, time, column="card_count_15", **row):
    return predictor.predict(pay(None, time, **row))[column].item()


def assert_equals_oracle(predictor, rows, log):
    history = predictor._history
    found = predictor.predict(rows)
    delay = None if history.labelTimeCol else history.delay

    def to_event(row, entity):
        return Event(row[entity], row["time"], row["amount"], row["fraud"], row.get("known_at"))

    logs = {entity: [to_event(each, entity) for each in log] for entity in history.entityTypes}
    for place, row in enumerate(rows):
        seen = {}
        for name, (entity,), kind, window, *_ in predictor._past.columns:
            if (entity, window) not in seen:
                event = to_event(row, entity)
                seen[entity, window] = look_back(
                    event, logs[entity], measure_window(window), delay, history.outline.lag
                )
            if kind in seen[entity, window]:
                expected = seen[entity, window][kind]
                expected = math.nan if expected is None else expected
                assert found[name].iat[place] == pytest.approx(expected, rel=1e-12, nan_ok=True), (name, row)


def settle(calls):
    """The log that some calls leave: a row replaces its id, but not with an older label or with none."""

    def rank(row):
        return row["fraud"] is not None, -math.inf if row.get("known_at") is None else row["known_at"]

    log = {}
    for row in (row for rows in calls for row in rows):
        if row["id"] not in log or rank(row) >= rank(log[row["id"]]):
            log[row["id"]] = row
    return list(log.values())


def list_records(address):
    if not address.startswith("redis"):
        with closing(sqlite3.connect(address)) as connection:
            return [key + value for key, value in connection.execute("select key, value from records")]
    import redis

    client = redis.Redis.from_url(address)
    hashes = list(client.scan_iter(_type="hash"))
    assert all(client.hlen(name) == client.zcard(name + b":times") for name in hashes)
    return [key + value for name in hashes for key, value in client.hgetall(name).items()]


TIMES = st.integers(0, 40).map(float)
ROWS = st.builds(
    pay,
    id=st.integers(0, 25),
    time=TIMES,
    card=st.sampled_from([1, 1, 1, -2, None]),
    terminal=st.sampled_from(["a", "a", "b", None]),
    amount=st.sampled_from([None, 0.0, 0.1, -0.1, 7.25, 1e-9, 1e18, -1e18, 1e150, math.inf, 19.99]),
    fraud=st.sampled_from([0, 0, 1, None]),
    known_at=st.none() | TIMES,
)


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(ROWS, min_size=1, max_size=6), min_size=6, max_size=15), st.sampled_from([0, 3, None]))
def test_every_column_equals_a_count_by_hand_however_the_events_come(make_address, calls, delay):
    if delay is not None:
        calls = [[row | {"known_at": None} for row in rows] for rows in calls]
    history = make_history(labelDelay=delay, labelTimeCol="known_at" if delay is None else None)
    predictor = start_store(make_address(), [history])
    for rows in calls:
        predictor.observe(rows)
    log = settle(calls)
    assert_equals_oracle(predictor, [*log, pay(None, 41.0)], log)


def simulate(rows, seed=0):
    random = np.random.default_rng(seed)
    times = np.arange(rows) // 2 + random.integers(0, 4, rows)
    return [
        pay(id, float(time), int(random.integers(3) + time // 50), f"t{id % 2}", random.random(), int(id % 7 == 0))
        for id, time in enumerate(times)
    ]


def test_a_replay_is_exact_while_old_events_expire_and_the_store_stops_growing(address):
    predictor = start_store(address, [HISTORY], span=30)
    log = simulate(400)
    sizes = []
    for start in range(0, len(log), 4):
        predictor.observe([row | {"fraud": None} for row in log[start : start + 4]])
        predictor.observe(log[max(start - 4, 0) : start])
        if start % 40 == 36:
            # The last four rows have no label yet, but the rows that are asked about are too early to know those.
            assert_equals_oracle(predictor, log[start - 8 : start - 6], log[: start + 4])
            sizes.append(len(list_records(address)))
    assert max(sizes[5:]) < 1.25 * sizes[2]
    with pytest.raises(si.ImbalError, match="does not hold the whole past of so old a row"):
        predictor.predict(log[300])


def test_a_label_arrives_is_corrected_and_outlives_a_retry(address):
    predictor = start_store(address, [HISTORY])
    rates = []
    for label in (None, 0, None, "1", None):
        predictor.observe(pay(7, 1, fraud=label))
        assert count_rows(predictor, 9) == 1
        rates.append(count_rows(predictor, 9, "card_rate_15"))
    np.testing.assert_array_equal(rates, [np.nan, 0, 0, 1, 1])


def test_without_ids_each_row_counts_but_a_label_finds_its_row_and_a_key_makes_a_retry_harmless(address):
    predictor = start_store(address, [make_history(idCol=None)])
    predictor.observe([pay(None, 1)] * 5)
    predictor.observe([pay(None, 1, fraud=1)] * 2 + [pay(None, 1, fraud=0)] * 2)
    assert (count_rows(predictor, 9), count_rows(predictor, 9, "card_rate_15")) == (5, 0.5)
    for _ in range(2):
        predictor.observe([pay(None, 2)] * 25, key="batch 1")
    assert count_rows(predictor, 9) == 30
    predictor.observe(pay(None, 3), key="batch 1")
    assert count_rows(predictor, 9) == 31


def test_times_far_in_the_future_expire_nothing(address):
    predictor = start_store(address, [make_history(quiet=1)], span=36)
    predictor.observe([pay(id, id) for id in range(10)])
    for id in range(100, 120):
        predictor.observe(pay(id, 1e9 + id))
    predictor.observe(pay(200, 26))  # Wrong, but not wildly.
    assert count_rows(predictor, 10) == 10


def test_the_present_never_passes_this_machines_clock(address):
    history = make_history(clock="instant", windows=["1h"], labelDelay="1h", quiet=1e18)
    now = datetime.now(timezone.utc)
    predictor = start_store(address, [history], span=4 * 3600e6, now=now.timestamp() * 1e6)
    predictor.observe(pay(0, now))
    predictor.observe([pay(id, now + timedelta(days=365)) for id in range(1, 20)])
    assert count_rows(predictor, now + timedelta(seconds=1), "card_count_1h") == 1


def test_one_long_call_expires_nothing_that_its_own_rows_need(address):
    predictor = start_store(address, [HISTORY], span=19)
    log = simulate(200)
    for _ in range(2):
        predictor.observe(log)
        assert_equals_oracle(predictor, log[10::40], log)


def test_a_store_that_has_fallen_behind_is_not_read_as_no_past(address):
    predictor = start_store(address, [make_history(quiet=2)], span=36)
    predictor.observe(pay(0, 1))
    with pytest.warns(UserWarning, match="may be out of date"):
        assert count_rows(predictor, 9) == 1
    with pytest.raises(si.ImbalError, match="latest event, at 1, that every entity would look new"):
        count_rows(predictor, 500)
    predictor.observe(pay(1, 500))
    assert count_rows(predictor, 501) == 1


def test_a_missing_empty_or_foreign_store_is_refused(address):
    with pytest.raises(si.ImbalError, match="does not hold the past of its 'card', 'terminal'"):
        si.Predictor([HISTORY])
    with pytest.raises(si.StoreError, match="no history store at|has not been filled"):
        si.Predictor([HISTORY], history=address)
    assert not os.path.exists(address)
    with begin_fill(address, [HISTORY]), pytest.raises(si.StoreError, match="has not been filled"):
        si.Predictor([HISTORY], history=address)

    predictor = start_store(address, [HISTORY], span=36)
    with pytest.raises(si.StoreError, match=r"it has \[4, 15\] for windows, and the model has \[4, 16\]"):
        si.Predictor([make_history(windows=[4, 16])], history=address)
    start_store(address, [make_history(valueCols=[])])
    for use in (predictor.predict, predictor.observe):
        with pytest.raises(si.StoreError, match="filled for another history"):
            use(pay(0, 1))

    predictor = start_store(address, [HISTORY])
    start_store(address, [HISTORY], span=36)
    with pytest.raises(si.StoreError, match="looks back for ever"):
        predictor.check()


def test_a_newer_format_and_a_lost_part_are_refused(address):
    predictor = start_store(address, [HISTORY])
    database = predictor._past.store._database
    database.drop(predictor._past.check().spaces.records)
    with pytest.raises(si.StoreError, match="is missing"):
        predictor.predict(pay(0, 1))
    database.transact(lambda each: KeySpace(each, 0).put(HEAD, b'{"format": 2}', 0), writes=True)
    for use in (predictor.check, lambda: start_store(address, [HISTORY])):
        with pytest.raises(si.StoreError, match="format version 2"):
            use()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (pay(1, None), "'time' has no time"),
        (pay(1, "noon"), "'time' must be a number"),
        (pay(1, 1, fraud="maybe"), "'fraud' must be one of 0, 1"),
        (pay(1, 1, terminal=7), "'terminal' was text"),
        (pay(1, 1, card=1e17), "too large to be exact"),
        (pay(1, 1, card=[1]), "'card' must be text, a number or a date"),
        (pay(1, 1, fraud=1), "no column 'known_at'"),
        ({"time": 1, "card": 1, "terminal": "a", "amount": 1}, "no column 'id'"),
    ],
)
def test_a_bad_row_is_named_and_none_of_its_call_is_written(tmp_path, row, message):
    predictor = start_store(tmp_path / "history.db", [make_history(labelDelay=None, labelTimeCol="known_at")])
    with pytest.raises(si.ImbalError, match=message) as raised:
        predictor.observe([*(pay(id, 1) for id in range(2, 30)), row])
    assert not isinstance(raised.value, si.StoreError)
    assert count_rows(predictor, 2) == 0


def test_an_entity_and_a_time_are_the_same_however_they_are_written(tmp_path):
    types = {"card": "whole", "terminal": "date"}
    history = make_history(
        clock="instant", zone="Europe/Paris", windows=["1s"], labelDelay=0, entityTypes=types, quiet=1e9
    )
    predictor = start_store(tmp_path / "history.db", [history], now=1719828e9)
    times = [datetime(2024, 7, 1, 12), "2024-07-01T10:00:00Z", pd.Timestamp("2024-07-01 06:00", tz="America/New_York")]
    days = [date(2024, 1, 2), "2024-01-02", pd.Timestamp("2024-01-02")]
    predictor.observe(list(map(pay, range(3), times, [7, 7.0, " 07"], days)))
    predictor.observe(pd.DataFrame([pay("1", times[0], 7, days[0])]))
    asked = [pay(None, f"2024-07-01 12:00:{second}", 7, days[0]) for second in ("00", "01", "01.000001")]
    found = predictor.predict(pd.DataFrame(asked))
    assert found.card_count_1s.tolist() == found.terminal_count_1s.tolist() == [0, 3, 0]
    assert predictor.predict([]).shape == (0, found.shape[1])


def test_threads_write_and_read_one_entity_at_once(address):
    start_store(address, [HISTORY])
    predictor = si.Predictor([HISTORY], history=si.HistoryStore(address, timeout=60))
    log = [row | {"card": 1, "terminal": "a"} for row in simulate(40)]

    def work(row):
        predictor.observe(row)
        return predictor.predict(pay(None, 50)).iloc[0], predictor.predict(pay(None, 15)).iloc[0]

    with ThreadPoolExecutor(6) as threads:
        answers = [answer for both in threads.map(work, log + log[::-3]) for answer in both]
    # Each event is in both entities, so a reader that saw half a write would find them to differ.
    assert all(each.card_amount_sum_15 == each.terminal_amount_sum_15 for each in answers)
    assert_equals_oracle(predictor, log[::4], log)


def test_a_long_write_on_redis_is_not_starved_by_short_ones(server):
    server.client.flushall()
    rival = si.HistoryStore(server.url, timeout=0.01)._database
    attempts = []

    def add_one(transaction):
        (number,) = KeySpace(transaction, 5).get([b"n"])
        KeySpace(transaction, 5).put(b"n", b"%d" % (int(number or 0) + 1), 0)

    def add_slowly(transaction):
        add_one(transaction)
        attempts.append(transaction)
        with suppress(si.StoreError):
            rival.transact(add_one)

    si.HistoryStore(server.url)._database.transact(add_slowly)
    rival.transact(add_one)
    # The rival won three times, was then held off, and could write again afterwards.
    assert (len(attempts), server.client.hget("spark_imbal:5", "n")) == (4, b"5")


def observe_and_report(predictor, rows, acknowledged):
    for row in rows:
        predictor.observe(row)
        acknowledged.send(row["id"])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_share_a_store_and_a_kill_loses_nothing_that_was_acknowledged(address):
    start_store(address, [HISTORY])
    predictor = pickle.loads(pickle.dumps(si.Predictor([HISTORY], history=si.HistoryStore(address, timeout=60))))
    processes = multiprocessing.get_context("fork")
    pipes = [processes.Pipe(duplex=False) for _ in range(3)]
    logs = [[pay(f"{card} {id}", id / 1000, card) for id in range(5000)] for card in range(3)]
    writers = [
        processes.Process(target=observe_and_report, args=(predictor, log, end)) for log, (_, end) in zip(logs, pipes)
    ]
    for writer in writers:
        writer.start()
    try:
        acknowledged = [len([pipe.poll(60) and pipe.recv() for _ in range(15)]) for pipe, _ in pipes]
    finally:
        for writer in writers:
            writer.kill()
            writer.join()
    kept = []
    for card, (pipe, _) in enumerate(pipes):
        while pipe.poll():
            pipe.recv()
            acknowledged[card] += 1
        found = count_rows(predictor, 10, card=card)
        assert found - acknowledged[card] in (0, 1)
        kept += logs[card][:found]
    assert_equals_oracle(predictor, [pay(None, 4.005), pay(None, 0.01)], kept)


def plant(card, times):
    """The records of a log in which one card paid 0.5 at these times."""
    records = []

    class Collector:
        def put(self, *record):
            records.append(record)

    ids = np.stack([np.arange(len(times))] * 2, axis=1)
    tiles = Tiles.of_events(times, times, ids, np.full((len(times), 1), 0.5))
    Planter(Collector(), LIMITS.store_page_tiles).plant(name_tree(0, 0, make_key([str(card)])), tiles)
    return records


def fill(address, records, end, stages=(HISTORY,)):
    with begin_fill(address, stages) as loading:
        loading.load(records, Progress(end, end), math.inf, -math.inf)


def test_a_request_reads_a_few_pages_however_many_events_its_entity_has(tmp_path, monkeypatch):
    address = tmp_path / "history.db"
    sizes = {1: 10, 2: 30_000, 3: 1_000_000}
    with LIMITS.changed(store_page_tiles=64):
        logs = {card: np.linspace(0, 20, size, endpoint=False) for card, size in sizes.items()}
        fill(address, [record for card, times in logs.items() for record in plant(card, times)], 20.0)
        predictor = si.Predictor([HISTORY], history=address)
        touched = []
        get, put = KeySpace.get, KeySpace.put
        monkeypatch.setattr(KeySpace, "get", lambda space, keys: touched.extend(keys) or get(space, keys))
        monkeypatch.setattr(KeySpace, "put", lambda space, key, *more: touched.append(key) or put(space, key, *more))
        for card, times in logs.items():
            assert count_rows(predictor, 19, card=card) == np.count_nonzero((times >= 4) & (times < 19))
            # The head and six roots, and for each of three edges a page on each of at most three lower levels.
            assert len(touched) <= 7 + 3 * 3
            touched.clear()
            predictor.observe(pay(card, 5, card, terminal=None))
            assert len(set(touched)) <= 10
            touched.clear()


def test_readers_see_the_old_store_or_the_new_and_no_observed_event_is_lost(address):
    fill(address, plant(1, np.full(100, 1.0)), 1.0)
    predictor = si.Predictor([HISTORY], history=si.HistoryStore(address, timeout=60))
    stop = Flag()

    def serve():
        seen = []
        while not stop.is_set():
            # Older than the log's end, so only its having come during the fill can save it.
            predictor.observe(pay(len(seen), 0, card=3))
            seen.append(count_rows(predictor, 5))
        return seen

    with ThreadPoolExecutor(1) as threads:
        with begin_fill(address, [HISTORY]) as loading:
            serving = threads.submit(serve)
            try:
                loading.load(plant(1, np.full(4000, 2.0)), Progress(3.0, 3.0), math.inf, -math.inf)
            finally:
                stop.set()
        seen = serving.result()
    assert seen == sorted(seen) and set(seen) <= {100, 4000} and seen[0] == 100
    assert [count_rows(predictor, 5, card=card) for card in (1, 3)] == [4000, len(seen)]


def test_a_fill_keeps_what_was_observed_after_its_log_ends_and_at_each_of_its_steps(address, monkeypatch):
    predictor = start_store(address, [HISTORY])
    predictor.observe(pay("left to the log", 1, card=9))
    predictor.observe(pay("too new for the log", 3, card=2))
    ids = count()
    with begin_fill(address, [HISTORY]) as loading:
        transact = loading._store._transact

        def observe_first(work, writes=False):
            predictor.observe(pay(next(ids), 0))
            return transact(work, writes)

        monkeypatch.setattr(loading._store, "_transact", observe_first)
        loading.load(plant(4, np.ones(5)), Progress(2.0, 2.0), math.inf, -math.inf)
    assert [count_rows(predictor, 5, card=card) for card in (9, 2, 4, 1)] == [0, 1, 5, next(ids)]


def test_a_fill_that_would_lose_events_is_refused(address):
    predictor = start_store(address, [HISTORY], now=10.0)
    predictor.observe(pay(0, 11))
    with pytest.raises(si.ImbalError, match="those in between would be missing"):
        fill(address, [], 5.0)
    with begin_fill(address, [make_history(valueCols=[])]) as loading:
        predictor.observe(pay(1, 11))
        with pytest.raises(si.ImbalError, match="its events would be lost"):
            loading.load([], Progress(12.0, 12.0), math.inf, -math.inf)
    with begin_fill(address, [HISTORY]) as overtaken:
        fill(address, [], 10.0)
        with pytest.raises(si.ImbalError, match="another one began"):
            overtaken.load(plant(1, np.ones(5)), Progress(12.0, 12.0), math.inf, -math.inf)
    assert count_rows(predictor, 12) == 2


def fill_until_killed(address):
    def records():
        yield from plant(1, np.full(2500, 2.0))
        os.kill(os.getpid(), signal.SIGKILL)

    fill(address, records(), 2.0)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_fill_changes_nothing_and_the_next_clears_up(address, monkeypatch):
    monkeypatch.setattr("spark_imbal.serving.history.loading._SORTED_AT_ONCE", 1200)
    fill(address, plant(1, np.ones(10)), 1.0)
    before = len(list_records(address))
    killed = multiprocessing.get_context("fork").Process(target=fill_until_killed, args=(address,))
    killed.start()
    killed.join()
    assert killed.exitcode == -signal.SIGKILL and len(list_records(address)) > 1000
    assert count_rows(si.Predictor([HISTORY], history=address), 5) == 10
    fill(address, plant(1, np.ones(10)), 1.0)
    assert len(list_records(address)) == before


def test_forgetting_leaves_nothing_of_one_entity_and_all_of_the_others(address):
    history = make_history(entities=[["card"], ["terminal"], ["card", "terminal"]])
    predictor = start_store(address, [history])
    predictor.observe([pay(f"p{id}", id / 10, card=id % 2, fraud=id % 3 // 2) for id in range(30)])
    predictor.observe(pay("nowhere", 1, terminal=None))
    before = predictor.predict(pay(None, 9, card=0))
    traces = [struct.pack("<q", make_key(words)) for words in (["1"], ["1", "a"])]

    def find_traces():
        held = b"".join(list_records(address))
        if os.path.exists(address):
            # Another process reads the files, because to close one here would drop this process's locks on it.
            held = subprocess.check_output(["cat", *Path(address).parent.iterdir()])
        return [trace for trace in traces if trace in held]

    assert find_traces() == traces
    assert si.HistoryStore(address).forget(card="01") == 16
    assert not find_traces()
    pd.testing.assert_frame_equal(predictor.predict(pay(None, 9, card=0)), before)
    fill(address, [], 0.0, [history])
    assert [count_rows(predictor, 9, f"{each}_count_15") for each in ("card", "card_terminal", "terminal")] == [
        0,
        0,
        30,
    ]
    with pytest.raises(si.ImbalError, match="entities are 'card', 'terminal', 'card and terminal', but 'shop'"):
        si.HistoryStore(address).forget(shop=1)


def test_the_files_are_private_and_no_other_file_is_overwritten(tmp_path):
    predictor = start_store(tmp_path / "new" / "history.db", [HISTORY])
    predictor.observe(pay(0, 1))
    modes = {each.name: stat.S_IMODE(each.stat().st_mode) for each in (tmp_path / "new").iterdir()}
    assert modes == dict.fromkeys(["history.db", "history.db-wal", "history.db-shm"], 0o600)

    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("create table records (name)")
    (tmp_path / "notes.txt").write_text("notes " * 100)
    for path in (tmp_path / "other.db", tmp_path / "notes.txt"):
        before = path.read_bytes()
        with pytest.raises(si.StoreError, match="is not a history store"):
            start_store(path, [HISTORY])
        assert path.read_bytes() == before


def test_a_locked_or_deleted_file_gives_an_error_and_never_a_false_acknowledgement(tmp_path):
    path = tmp_path / "history.db"
    start_store(path, [HISTORY])
    predictor = si.Predictor([HISTORY], history=si.HistoryStore(path, timeout=0.05))
    with closing(sqlite3.connect(path)) as other:
        other.execute("begin immediate")
        with pytest.raises(si.StoreError, match="locked by another writer for 0.05 s"):
            predictor.observe(pay(0, 1))
        assert count_rows(predictor, 2) == 0
    path.unlink()
    with pytest.raises(si.StoreError, match="no history store at"):
        predictor.observe(pay(0, 1))
    start_store(path, [HISTORY]).observe(pay(1, 1))
    assert count_rows(predictor, 2) == 1


def test_a_redis_that_hangs_or_dies_gives_an_error_and_comes_back_whole(tmp_path):
    with RedisServer(tmp_path) as server:
        predictor = start_store(server.url, [HISTORY])
        predictor.observe(pay(0, 1))
        hasty = si.HistoryStore(server.url, timeout=0.1)
        server.process.send_signal(signal.SIGSTOP)
        with pytest.raises(si.StoreError, match="Timeout"):
            si.Predictor([HISTORY], history=hasty)
        server.kill()
        with pytest.raises(si.StoreError, match=f"redis://127.0.0.1:{server.port}/0 cannot be used"):
            predictor.observe(pay(1, 1))
        server.start()
        assert count_rows(predictor, 2) == 1
        server.client.config_set("appendonly", "no")
        with pytest.warns(UserWarning, match="keeps no append-only file"):
            start_store(server.url, [HISTORY])


def test_no_password_is_shown(server):
    host = f"127.0.0.1:{server.port}"
    assert repr(si.HistoryStore(server.url)) == f"HistoryStore('redis://{host}/0')"
    forms = ["redis://:{0}x@{1}", "redis://{1}?password={0}x", "redis://{1}/?x={0}", "redis://{1}/{0}@{1}"]
    for form in [*forms, "redis:/:{0}@{1}", "sqlite://me:{0}@{1}", "redis://{1}?password=a@{0}", "redis://:{0}#@{1}"]:
        with pytest.raises(si.ImbalError) as raised:
            si.Predictor([HISTORY], history=form.format(PASSWORD, host))
        assert PASSWORD not in "".join(traceback.format_exception(raised.value)), form


def test_a_store_needs_no_spark(tmp_path):
    start_store(tmp_path / "history.db", [HISTORY]).observe(pay(0, 1))
    program = (
        "import sys, spark_imbal as si; print(si.HistoryStore('history.db').forget(card=1), 'pyspark' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout == "1 False\n"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_store_of_every_format_still_opens(tmp_path, version):
    shutil.unpack_archive(Path(__file__).parents[1] / "compatibility" / f"store{version}.zip", tmp_path)
    log = json.loads((tmp_path / "events.json").read_text())
    predictor = si.Predictor([HISTORY], history=tmp_path / "history.db")
    corrected = [row | {"fraud": 1 - row["fraud"]} for row in log[::7]]
    predictor.observe(corrected)
    assert_equals_oracle(predictor, log[::5], settle([log, corrected]))
    fill(tmp_path / "history.db", [], 26.0)
    assert count_rows(predictor, 30, "terminal_count_4") == sum(row["terminal"] == "a" for row in log[80:])
