import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from spark_imbal.core.memo import Memo


def test_threads_that_ask_at_once_get_one_result():
    memo = Memo()
    together = threading.Barrier(4)

    def ask(name):
        together.wait()
        return memo.take(object, name)

    with ThreadPoolExecutor(4) as pool:
        first, second, third, other = pool.map(ask, "aaab")
    assert first is second is third is not other


def test_what_cannot_be_hashed_is_the_same_only_as_itself():
    memo = Memo()
    rows = np.arange(3)
    assert memo.call(np.negative, rows) is memo.call(np.negative, rows)
    # Each of these arrays would take the address of the last, were that one let go.
    assert [memo.call(np.sum, np.full(3, value)) for value in range(5)] == [0, 3, 6, 9, 12]


def test_a_failure_is_not_remembered():
    memo = Memo()
    with pytest.raises(ZeroDivisionError):
        memo.take(lambda: 1 / 0, "share")
    assert memo.take(lambda: 0.5, "share") == 0.5
