"""``Predictor`` beside XGBoost's own calls, which get the same trees, one thread and an encoded matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from pyspark.ml import Model
from xgboost import Booster

import spark_imbal as si
from benchmarks import ours
from benchmarks.data import Data
from benchmarks.harness import Bench
from benchmarks.races import OURS, Entrants, Race
from benchmarks.workflows import LOANS, fit_loans
from spark_imbal.kernels.trees.attribution import tree_shap
from spark_imbal.serving.rows import Request

_ROWS = Data(100_000, parts=1)
_REQUESTS = 1_000
_PREDICT = "XGBoost's `inplace_predict`"

Fit = Callable[[Bench, str], Model]


@dataclass(frozen=True)
class _Served:
    """A model and a table, as each side takes them."""

    predictor: si.Predictor
    table: pd.DataFrame
    boosters: list[Booster]
    matrix: np.ndarray

    @classmethod
    def of(cls, model: Model, table: pd.DataFrame) -> "_Served":
        state = model._learned
        columns = state.to_arrow([Request(table).read(each) for each in state.inputs()])
        matrix = np.ascontiguousarray(state.encoder.matrix(columns))
        return cls(si.Predictor.of(model), table, state.boosters(), matrix)

    def predict_with_xgboost(self, matrix: np.ndarray) -> list[np.ndarray]:
        return [booster.inplace_predict(matrix) for booster in self.boosters]


def _serve(fit: Fit, bench: Bench, path: str) -> _Served:
    return _Served.of(fit(bench, path), pd.read_parquet(path))


def _enter_requests(fit: Fit, bench: Bench, path: str) -> Entrants:
    served = _serve(fit, bench, path)
    requests = served.table.head(_REQUESTS).to_dict("records")
    rows = np.split(served.matrix[:_REQUESTS], _REQUESTS)
    return {
        OURS: lambda _: [served.predictor.predict(request) for request in requests],
        _PREDICT: lambda _: [served.predict_with_xgboost(row) for row in rows],
    }


def _enter_table(bench: Bench, path: str) -> Entrants:
    served = _serve(fit_loans, bench, path)
    return {
        OURS: lambda _: served.predictor.predict(served.table),
        _PREDICT: lambda _: served.predict_with_xgboost(served.matrix),
    }


def _enter_reasons(bench: Bench, path: str) -> Entrants:
    served = _serve(fit_loans, bench, path)
    return {
        OURS: lambda _: served.predictor.explain(served.table.head(_REQUESTS)),
        "XGBoost's `pred_contribs`": lambda _: [tree_shap(each, served.matrix[:_REQUESTS]) for each in served.boosters],
    }


RACES = [
    Race(
        "predict-requests", "`Predictor`, 1,000 requests of numbers", _ROWS, partial(_enter_requests, ours.rare_event)
    ),
    Race("predict-loans", "`Predictor`, 1,000 requests of a loan", LOANS, partial(_enter_requests, fit_loans)),
    Race("predict-table", "`Predictor`, a pandas table of loans", LOANS, _enter_table),
    Race("predict-reasons", "Reasons for 1,000 loans", LOANS, _enter_reasons),
]
JOBS = [race.job for race in RACES]
