import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from spark_imbal.kernels.random.shards import shard_bounds


@given(st.integers(1, 300) | st.integers(1, 10**9), st.sampled_from([1, 2, 7, 256]))
def test_a_shard_all_but_never_leaves_its_bounds(items, shards):
    fewest, most = shard_bounds(items, shards)
    assert 0 <= fewest * shards <= items <= most * shards
    assert max(binom.cdf(fewest - 1, items, 1 / shards), binom.sf(most, items, 1 / shards)) < 1e-30


@pytest.mark.parametrize(("alerts", "rows"), [(100, 7_000), (10**6, 400_000), (10**8, 4_000_000)])
def test_few_rows_lie_between_the_bounds(alerts, rows):
    fewest, most = shard_bounds(alerts, 256)
    assert (most - fewest) * 256 <= rows
