"""Scoring without Spark."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.fitted import FittedClassifier
from spark_imbal.core.labels import Label
from spark_imbal.core.saved_format import StageRecord
from spark_imbal.serving.reasons import BASE_SUFFIX, FIELDS, Reasoner, checked_top, require_explainable
from spark_imbal.serving.rows import Records, Rows
from spark_imbal.serving.stages import saved_stages, stages_of
from spark_imbal.serving.steps import NO_DECISION, Columns, Layout, step

_REASONS = "reasons"


class Predictor:
    """A fitted model that scores rows in one Python process, with no Spark and no Java.

    It runs any of our classifiers with the ``Calibrator``, ``ThresholdTuner`` and ``MinimumRisk`` after it, and gives
    the scores and predictions that the model's ``transform`` gives. Make one with ``Predictor.load(path)`` or
    ``Predictor.of(model)``, and call ``predict(rows)`` or ``explain(rows, top=3)`` from as many threads as you like.

    Examples
    --------
    >>> payments = spark.range(100).selectExpr("id * 10 as amount", "if(id < 90, 'ok', 'fraud') as label")
    >>> model = si.CostSensitiveTreeClassifier(inputCols=["amount"]).fit(payments)
    >>> si.Predictor.of(model).predict([{"amount": 12.5}, {"amount": 950}])
       score prediction
    0    0.0         ok
    1    1.0      fraud
    """

    def __init__(self, stages: Iterable[StageRecord]) -> None:
        if isinstance(stages, (str, os.PathLike)) or hasattr(stages, "uid"):
            raise ImbalError("Make a Predictor with Predictor.load(path) or Predictor.of(model).")
        self._stages, self._layout = list(stages), Layout()
        if not self._stages:
            raise ImbalError("The model has no stages. Give Predictor a fitted classifier, or a pipeline with one.")
        self._steps = [step(stage, self._layout) for stage in self._stages]
        self._labels = {
            name: _predictions(output.classes)
            for name, output in self._layout.outputs.items()
            if output.setting == "predictionCol"
        }

    @classmethod
    def load(cls, path: str | os.PathLike[str], trusted: bool = False) -> "Predictor":
        """Open a saved model or PipelineModel.

        Parameters
        ----------
        path : str or path
            The model's folder: a local path, or a URI that ``pyarrow.fs`` opens, such as ``s3://bucket/model``.
        trusted : bool
            Allow unpickling a scikit-learn learner, which can run any code.

        Returns
        -------
        Predictor
            It holds the whole model in memory, and never reads the folder again.
        """
        if not isinstance(path, (str, os.PathLike)):
            raise ImbalError(f"Expected a path, but got {type(path).__name__}. For a model, use Predictor.of.")
        return cls(saved_stages(path, trusted))

    @classmethod
    def of(cls, model: Any) -> "Predictor":
        """Take a model that is in memory.

        Parameters
        ----------
        model : Model or PipelineModel
            The result of ``fit``.

        Returns
        -------
        Predictor
            It keeps no link to the Spark session, and can be pickled.
        """
        return cls(stages_of(model))

    def predict(self, rows: Records) -> pd.DataFrame:
        """Score rows and decide on them.

        Parameters
        ----------
        rows : pandas.DataFrame, dict or list of dict
            The model's features and cost columns, by name. A dict is one row. Other columns are ignored.

        Returns
        -------
        pandas.DataFrame
            ``score`` and ``prediction`` for each row, with the index of ``rows``. With more than two classes, a column
            ``probability_<class>`` for each takes the place of ``score``.
        """
        given = Rows(rows)
        return _table(self._results(self._run(given)), given)

    def explain(self, rows: Records, top: int | None = 3) -> pd.DataFrame:
        """Score rows, and give the reasons that ``spark_imbal.explain`` gives.

        Parameters
        ----------
        rows : pandas.DataFrame, dict or list of dict
            As for ``predict``.
        top : int or None
            How many reasons each row gets. None gives one for every feature.

        Returns
        -------
        pandas.DataFrame
            What ``predict`` returns, and ``reasons``: a list of dicts of ``feature``, ``value`` and ``contribution``,
            the largest contribution first. With ``top=None``, ``reasonsBase`` holds the base value.
        """
        top = checked_top(top)
        stage, state, reasoner = self._explained
        given = Rows(rows)
        columns, encoder = self._run(given), state.encoder
        inputs = given.inputs(encoder)
        shown = [
            given.words(name, None) if index in encoder.times else inputs[index]
            for index, name in enumerate(encoder.columns)
        ]
        toward = columns[stage.setting("predictionCol")] if state.positive is None else state.positive
        reasons = reasoner(inputs, shown, np.broadcast_to(toward, len(given)), top)
        fields = [part.to_numpy(zero_copy_only=False).tolist() for part in reasons.fields]
        flat = [dict(zip(FIELDS, reason)) for reason in zip(*fields)]
        lists = (flat[start : start + reasons.each] for start in range(0, len(flat), reasons.each))
        added = {_REASONS: np.fromiter(lists, dtype=object, count=len(given))}
        if top is None:
            added[_REASONS + BASE_SUFFIX] = reasons.base
        return _table(self._results(columns) | added, given)

    def __repr__(self) -> str:
        return f"Predictor({', '.join(stage.name for stage in self._stages)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._stages,)

    @cached_property
    def _explained(self) -> tuple[StageRecord, FittedClassifier, Reasoner]:
        stage = self._stages[require_explainable([stage.state for stage in self._stages])]
        assert isinstance(stage.state, FittedClassifier)
        return stage, stage.state, Reasoner(stage.state)

    def _run(self, rows: Rows) -> Columns:
        columns: Columns = {}
        for run in self._steps:
            run(rows, columns)
        return columns

    def _results(self, columns: Columns) -> Columns:
        results = {}
        for name, output in self._layout.outputs.items():
            values = columns[name]
            if output.setting == "scoreCol":
                results[name] = values
            elif output.setting == "probabilityCol" and len(output.classes) > 2:
                results |= {f"{name}_{label}": values[:, place] for place, label in enumerate(output.classes)}
            elif output.setting == "predictionCol":
                results[name] = self._labels[name][values]
                if NO_DECISION in values:
                    results[name] = np.where(values == NO_DECISION, np.array(None), results[name])
        return results


def _predictions(classes: list[Label]) -> np.ndarray:
    """Numeric labels are predicted as doubles, as in Spark."""
    return np.array(classes, dtype={str: object, bool: bool}.get(type(classes[0]), np.float64))


def _table(columns: Columns, rows: Rows) -> pd.DataFrame:
    return pd.DataFrame(columns, index=None if rows.table is None else rows.table.index, copy=False)
