"""Trees scored as strings of bits, against XGBoost itself."""

import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from spark_imbal.kernels.trees.members import XGBoostMember, mean_scorer
from spark_imbal.kernels.trees.sliced import Margins


def table(rng, rows, gaps):
    x = np.column_stack([rng.normal(size=(rows, 2)).round(1), rng.integers(0, 6, rows), np.ones(rows)])
    return np.where(rng.random(x.shape) < gaps, np.nan, x).astype(np.float32)


def booster(rng, gaps=0.1, **given):
    x = table(rng, 300, gaps)
    y = np.nan_to_num(x[:, 0] + (x[:, 2] % 2), nan=1) + rng.normal(size=300) > 1
    data = xgboost.DMatrix(x, y, feature_types=["q", "q", "c", "q"], enable_categorical=True)
    return xgboost.train({"objective": "binary:logistic", "max_cat_to_onehot": 9, "nthread": 1} | given, data, 30)


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(1, 7), st.sampled_from([0, 0.2]), st.sampled_from([0, 3, 1e9]))
def test_the_margins_are_xgboosts_to_the_last_bit(seed, depth, gaps, gamma):
    rng = np.random.default_rng(seed)
    boosters, rows = [booster(rng, gaps, max_depth=depth, gamma=gamma), booster(rng)], table(rng, 5200 + seed, gaps)
    rows[-3:] = [[1e38, -1e38, 200, 0], [0, -0.0, 6, np.nan], [np.nan] * 4]
    margins = Margins(boosters)
    for found, each in zip(margins(rows), boosters, strict=True):
        assert (found[:, 1] == each.inplace_predict(rows, predict_type="margin")).all()
    assert margins._sliced


@pytest.mark.parametrize("given", [{"max_depth": 12, "min_child_weight": 0}, {"max_cat_to_onehot": 1}])
def test_other_trees_are_left_to_xgboost(given):
    rng = np.random.default_rng(0)
    rows, margins = table(rng, 2000, 0.1), Margins([fitted := booster(rng, **given)])
    assert (margins(rows)[0][:, 1] == fitted.inplace_predict(rows, predict_type="margin")).all() and not margins._sliced


def test_a_score_does_not_depend_on_the_size_of_its_batch():
    rng = np.random.default_rng(0)
    boosters, rows = [booster(rng), booster(rng)], table(rng, 3000, 0.1)
    score = mean_scorer([XGBoostMember(bytes(each.save_raw("ubj"))) for each in boosters], 2)
    assert (score(rows) == np.vstack([score(part) for part in np.array_split(rows, 7)])).all()
    assert score(rows)[:, 1] == pytest.approx(np.mean([each.inplace_predict(rows) for each in boosters], 0), abs=2e-7)
