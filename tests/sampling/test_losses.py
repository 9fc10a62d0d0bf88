"""The warning that a class is all but gone."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from tables import resample

import spark_imbal as si
from spark_imbal.sampling.losses import count_distinct_by_class, find_lost_classes


@pytest.mark.parametrize(
    ("removed", "lost"), [([490, 25, 0], []), ([491, 26, 0], [0, 1]), ([0, 35, 4], [1]), ([0, 0, 5], [2])]
)
def test_a_class_is_lost_when_most_of_it_goes_and_under_ten_rows_stay(removed, lost):
    assert list(find_lost_classes(np.array([500, 35, 8]), np.array(removed))) == lost


@pytest.fixture(scope="module")
def buried():
    """Each row of "lost" lies just beside a row of "common", and "rare" lies apart."""
    common = np.arange(500) + np.arange(500) ** 2 / 1e4
    places = [common, common[:490:14] + 0.01, np.arange(535, 560) * 9]
    return pd.DataFrame({"x": np.concatenate(places), "label": np.repeat(["common", "lost", "rare"], [500, 35, 25])})


@pytest.mark.parametrize(
    "sampler", [si.EditedNearestNeighbours, si.AllKNN, si.NeighbourhoodCleaningRule, si.TomekLinks]
)
def test_a_class_that_vanishes_is_named(buried, sampler):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sample = resample(sampler(inputCols=["x"]), buried)
    messages = [str(each.message) for each in caught if "Sampling" in str(each.message)]
    assert [message.split(",")[0] for message in messages] == ["Sampling leaves none of the 35 rows of class 'lost'"]
    assert set(sample.label) == {"common", "rare"}


def test_a_row_that_several_tasks_name_is_counted_once(spark):
    named = spark.range(0, 30, numPartitions=2).selectExpr("id % 10 as key", "bigint(id % 10 < 3) * 2 as cohort")
    table = SimpleNamespace(class_of=np.array([0, 0, 1, 2]), classes=["a", "b", "c"])
    assert count_distinct_by_class(table, named).tolist() == [7, 3, 0]
