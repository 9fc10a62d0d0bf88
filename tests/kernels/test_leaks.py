"""What an audit says of a column, and the summaries that it judges by."""

from collections import Counter
from decimal import Decimal
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets

from spark_imbal.kernels.metrics.findings import list_findings
from spark_imbal.kernels.metrics.leaks import find_crowded_bins
from spark_imbal.kernels.metrics.summaries import numbers_of, summarise
from spark_imbal.simulated import simulate_payments

ROWS = 20_000
RANDOM = np.random.default_rng(0)
RARE = RANDOM.permutation(ROWS) < 200
NOISE, CHANCE, ROW = RANDOM.normal(size=ROWS), RANDOM.random(ROWS), np.arange(ROWS)
SHOP = RANDOM.integers(50, size=ROWS)


def said(values, labels=RARE, name="x", bins=8192):
    classes, labels = np.unique(labels, return_inverse=True)
    column = pa.array(values, from_pandas=True)
    summary = summarise(column, labels, len(classes), bins)
    if crowded := find_crowded_bins(summary):
        summary = summary.refine(summarise(column, labels, len(classes), bins, crowded))
    return {finding.kind: finding.message for finding in list_findings(name, summary, classes.tolist())}


NUMBERS = st.one_of(st.none(), st.floats(), st.integers(-5, 5).map(float))


@given(st.lists(st.tuples(NUMBERS, st.integers(0, 2)), max_size=60), st.integers(2, 20))
def test_each_bin_counts_exactly_the_rows_between_its_ends(rows, most):
    values = np.array([value for value, _ in rows], dtype=float)
    labels = np.array([label for _, label in rows], dtype=int)
    summary = summarise(pa.array([value for value, _ in rows], pa.float64()), labels, 3, most)
    low, high = numbers_of(summary.bins.low)[:, None], numbers_of(summary.bins.high)[:, None]
    inside = (low <= values) & (values <= high)
    assert len(low) <= most and (inside.sum(axis=0) == ~np.isnan(values)).all()
    assert summary.bins.counts.tolist() == (inside @ np.eye(3)[labels]).tolist()
    assert summary.missing.tolist() == np.bincount(labels[np.isnan(values)], minlength=3).tolist()


@given(st.one_of(st.lists(NUMBERS), st.lists(st.none() | st.text(max_size=2))), st.integers(2, 9), st.randoms())
def test_a_summary_does_not_depend_on_order_or_partitioning(values, most, random):
    kind = pa.string() if any(isinstance(value, str) for value in values) else pa.float64()
    column, labels = pa.array(values, kind), np.arange(len(values)) % 2
    order = np.array(random.sample(range(len(values)), len(values)), dtype=int)
    parts = [summarise(column.take(rows), labels[rows], 2, most) for rows in np.array_split(order, 4)]
    whole, added = summarise(column, labels, 2, most), reduce(add, parts)
    for left, right in zip([*whole.bins, *whole.sample, whole.missing], [*added.bins, *added.sample, added.missing]):
        assert left.tolist() == right.tolist()
    assert (whole.is_whole, whole.spells_dates) == (added.is_whole, added.spells_dates)


def test_distinct_values_are_counted_closely_and_their_rows_exactly():
    values = np.repeat(np.arange(50_000), 3)
    summary = summarise(pa.array(values), values % 2, 2, 8192)
    assert summary.distinct == pytest.approx(50_000, rel=0.08) and Counter(summary.sample.rows.tolist()) == {3: 2048}


SOME = RARE & (CHANCE < 0.3)
ONE, TOP = "has one particular value", "is at the top of its range"
LEAKS = {
    "a copy": (RARE, RARE, ONE),
    "a noisy copy": ((RARE | (CHANCE < 0.005)).astype(int), RARE | (CHANCE < 0.005), ONE),
    "missing": (np.where(RARE, np.nan, NOISE), RARE, "is missing"),
    "partly missing": (np.where(SOME, np.nan, NOISE), SOME, "is missing"),
    "filled in": (np.where(SOME, NOISE, np.nan), SOME, "has a value"),
    "a refund": (np.where(SOME, 1 + CHANCE, 0), SOME, "has a value other than its usual one"),
    "a sentinel": (np.where(SOME, -999, NOISE), SOME, ONE),
    "a code": (np.where(SOME, 60, 8 * SHOP), SOME, ONE),
    "a category": (np.where(SOME, "closed", SHOP.astype(str)), SOME, ONE),
    "a word among ids": (np.where(RARE, "void", ROW.astype(str)), RARE, ONE),
    "a range": (np.where(RARE, 200 + ROW % 97, ROW % 150), RARE, TOP),
    "a band": (np.where(RARE, 50 + ROW % 2, ROW % 2 * 100 + CHANCE), RARE, "within one band"),
    "both tails": (np.where(RARE, (ROW % 2 - 0.5) * (20 + CHANCE), NOISE), RARE, "one end of its range or the other"),
    "a range with gaps": (np.where(CHANCE < 0.3, NOISE + 20 * RARE, np.nan), SOME, TOP),
    "a date": (np.datetime64("2024-01-01") + np.where(RARE, 366 + ROW % 90, ROW % 300), RARE, TOP),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_planted_leak_is_named_with_its_true_counts(name):
    values, met, condition = LEAKS[name]
    message = said(values)["leak"]
    assert condition in message and f" in {(met & RARE).sum()} of the 200 rows of class True" in message
    assert message.endswith(f"in {(met & ~RARE).sum() or 'none'} of the 19,800 other rows.")


def test_a_very_rare_class_at_the_end_of_a_range_is_not_lost_in_a_wide_bin():
    top = np.sort(CHANCE)[-20] <= CHANCE
    assert "in 20 of the 20 rows of class True, and in none" in said(CHANCE, top, bins=512)["leak"]


def test_ten_positives_are_enough_to_see_a_leak_and_too_few_to_imagine_one():
    labels, random = np.arange(300) < 10, np.random.default_rng(1)
    assert "leak" in said(NOISE[:300] + 9 * labels, labels)
    assert not any(said(random.normal(size=300) + 2.5 * labels, labels) for _ in range(50))
    assert not any(said(random.integers(150, size=300).astype(str), labels) for _ in range(50))


def test_a_leak_of_one_class_among_many():
    labels = SHOP % 5
    assert "of class 3," in said(np.where(labels == 3, np.nan, NOISE), labels)["leak"]
    assert "of class 2," in said(NOISE + 20 * (labels == 2), labels)["leak"]
    assert "leak" in said(labels[:150] + CHANCE[:150] / 2, labels[:150])


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer])
def test_strong_measurements_in_real_tables_are_left_alone(load):
    features, labels = load(return_X_y=True)
    assert [said(column, labels) for column in features.T] == [{}] * features.shape[1]


@pytest.mark.parametrize("labels", [RARE, CHANCE < 0.3])
@pytest.mark.parametrize("digits", [0, 1, 9])
def test_a_feature_with_a_roc_area_of_98_percent_is_merely_strong(labels, digits):
    assert not said((NOISE + 3 * labels).round(digits), labels)


@pytest.mark.parametrize("digits", [0, 1, 9])
def test_a_measurement_that_fades_is_honest_where_one_that_jumps_is_a_leak(digits):
    assert not said((NOISE + 4.3 * RARE).round(digits))
    assert "leak" in said((NOISE + 20 * (RARE & (CHANCE < 0.85))).round(digits))
    assert "leak" in said((NOISE + 7 * RARE).round(digits))


@pytest.mark.parametrize("spell", [lambda number: number, lambda number: np.char.add("ann", number.astype(str))])
@pytest.mark.parametrize("rows_each", [1, 20, 200, ROWS])
def test_a_finding_is_the_same_whoever_the_customers_are(spell, rows_each):
    """So it cannot name one. The first customers have all the rare rows."""
    customer, labels = ROW // rows_each, ROW < 200
    findings = said(spell(customer + 481_516), labels)
    assert findings and findings == said(spell(customer + 234_200), labels)


def test_whole_numbers_that_repeat_are_a_code_by_name():
    codes = ["zip", "billing_zip", "ZipCode", "customer_id", "terminal", "account number", "mcc", "id_shop"]
    amounts = ["age", "payments_per_card", "number_of_cards", "paid", "id_01", "unzipped"]
    assert [name for name in codes + amounts if "code" in said(10_000 + SHOP, name=name)] == codes
    assert said(10_000 + SHOP, name="zip") == {
        "code": "It has about 50 whole numbers, and by its name they are no amounts."
    }
    assert not said(SHOP / 7, name="zip") and not said(SHOP % 2, name="zip") and not said(SHOP.astype(str), name="zip")


@pytest.mark.parametrize("name", ["TERMINAL_ID", "cust", "cc_num", "src_account", "payee", "customerNo"])
def test_a_customer_or_a_terminal_is_a_code_by_name(name):
    assert "code" in said(SHOP, name=name)


@pytest.mark.parametrize(("cards", "stride"), [(1_000, 1), (1_000, 7_919), (5_000, 1)])
def test_a_terminal_is_a_code_under_any_name_and_a_quantity_is_not(cards, stride):
    log = simulate_payments(days=61, cards=cards)
    assert "a class gathers in" in said(log.terminal * stride + 10**6, log.fraud, name="v7")["code"]
    seconds = (log.paid_at - log.paid_at.min()).dt.total_seconds()
    shuffled = np.random.default_rng(0).permutation(log.terminal)
    for quantity in (log.amount.round(), (100 * log.amount).round(), seconds // 3_600, seconds % 86_400, shuffled):
        assert "code" not in said(quantity, log.fraud, name="v7")


def test_an_even_quantity_is_no_code():
    values = ROW % 500
    assert not said(values, (values / 500) ** 8 > CHANCE)
    assert not said(values, (values // 20 == 7) & (CHANCE < 0.4) | RARE)
    assert not said(values, (values == 0) & (CHANCE < 0.4) | RARE)
    is_round = (values % 50 == 0) & (CHANCE < 0.4) | RARE
    assert not said(values, is_round, name="amountInEuros") and "code" in said(values, is_round)


def test_a_value_that_only_the_large_class_has_is_ordinary():
    assert not said(np.where(~RARE & (CHANCE < 0.5), "chip and pin", "online"))


@pytest.mark.parametrize(
    ("values", "is_id"),
    [
        (ROW, True),
        (ROW.astype(float), True),
        (1_700_000_000 + ROW, True),
        (np.sort(RANDOM.permutation(20 * ROWS)[:ROWS]), True),
        (2**62 + ROW, True),
        ([Decimal(10**17 + 3 * row) for row in range(ROWS)], True),
        (RANDOM.integers(-(2**63), 2**63 - 1, ROWS), True),
        (np.char.add("tx", ROW.astype(str)), True),
        (NOISE, False),
        (ROW / 7, False),
        ((np.exp(NOISE) * 1e7).astype(int), False),
        (RANDOM.integers(20 * ROWS, size=ROWS), False),
        (1_700_000_000 + 60 * ROW, False),
        (1_700_000_000 * 10**9 + RANDOM.integers(10**16, size=ROWS), False),
        (pd.date_range("2024", periods=ROWS, freq="s"), False),
        (pd.date_range("2024", periods=ROWS, freq="s").astype(str), False),
        (np.where(CHANCE < 0.5, "unknown", ROW.astype(str)), False),
        (ROW // 2, False),
    ],
)
def test_ids_are_told_from_measurements_and_times(values, is_id):
    assert set(said(values)) == ({"id"} if is_id else set())


def test_scattered_unique_numbers_are_an_id_only_by_name():
    values = RANDOM.integers(10**11, size=ROWS)
    names = ["account_id", "accountId", "ID", "paid", "grid", "turkey"]
    assert ["id" in said(values, name=name) for name in names] == [True] * 3 + [False] * 3


def test_a_constant_has_one_value_or_none():
    assert said(np.where(RARE, 0.0, -0.0)) == {"constant": "It has the same value in every row."}
    assert said(np.full(ROWS, np.nan)) == {"constant": "It is missing in every row."}
    assert not said(np.where(CHANCE < 0.5, 1, np.nan))
    assert not said(2**62 + ROW % 2)
