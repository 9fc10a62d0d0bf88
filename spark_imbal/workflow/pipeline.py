"""A Pipeline that keeps sampled rows out of scoring and calibration."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pyspark import ml
from pyspark.sql import DataFrame

from spark_imbal.core.persistence import Saveable
from spark_imbal.decisions.held_out import HeldOutEstimator
from spark_imbal.engine.holding import hold_if_small
from spark_imbal.engine.steady import fit_steadily
from spark_imbal.sampling.base import Sampler
from spark_imbal.workflow.held_stages import can_take_held
from spark_imbal.workflow.phases import Fit, learns_from_training_rows, open_policies
from spark_imbal.workflow.preparing import Preparer


class Pipeline(Saveable, ml.Pipeline):  # type: ignore[misc]
    """A ``pyspark.ml.Pipeline`` in which samplers and ``ClassWeighter`` run only while fitting.

    ``Calibrator`` and ``ThresholdTuner``, in a ``Policy`` too, learn from rows that are held out before any sampler.
    ``MinimumRisk`` and an ``AlertBudget`` with ``valueCol`` need true probabilities, so a ``Calibrator`` is added
    before them where the scores are not that. ``fit`` returns a ``PipelineModel`` without the train-only stages;
    ``Pipeline.load`` opens that too.

    ``History`` sees every row before any split or sampler does. ``timeCol``, ``groupCol``, ``labelDelay`` and
    ``labelTimeCol`` on one stage hold for all, and a row whose label may still come is not learned from.

    Parameters
    ----------
    stages : list
        Estimators and Transformers, ours or any others, in the order in which they run.

    Returns
    -------
    pyspark.ml.PipelineModel
        From ``fit``.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id as x", "id < 10 as label")
    >>> model = si.Pipeline(stages=[si.RandomUnderSampler(), si.CostSensitiveTreeClassifier(inputCols=["x"])]).fit(df)
    >>> len(model.stages), model.transform(df).count()
    (1, 100)
    """

    _model_type = ml.PipelineModel

    @property
    def _to_java(self) -> Any:  # type: ignore[override]
        raise AttributeError("Spark's savers would turn this into a stock Pipeline.")

    def _fit(self, dataset: DataFrame) -> ml.PipelineModel:
        return fit_steadily(self._fit_once, dataset)

    def _fit_once(self, df: DataFrame) -> ml.PipelineModel:
        with self._fit_in_phases(df) as fit:
            return fit.model

    @contextmanager
    def _fit_in_phases(self, df: DataFrame, profiles: bool = True) -> Iterator[Fit]:
        with Preparer(df) as preparer:
            prepared = preparer.prepare(self)
            rows = prepared.rows
            if _gains_by_holding(prepared.stages):
                rows = hold_if_small(rows)
            with prepared.fit_in_phases(rows, profiles, is_tested=False) as fit:
                yield replace(fit, model=prepared.complete(fit.model))


def _gains_by_holding(stages: list[Any]) -> bool:
    """Without a sampler or a split, a classifier does better by itself: it gathers only the columns that it uses."""
    draws_rows = any(isinstance(stage, (Sampler, HeldOutEstimator)) for stage in open_policies(stages))
    return draws_rows and any(map(learns_from_training_rows, stages)) and can_take_held(stages)
