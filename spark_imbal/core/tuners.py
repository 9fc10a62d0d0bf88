"""Lets Spark's CrossValidator and TrainValidationSplit save a grid over our stages.

Their writer knows only JSON values, and only the Params of stages in its own pipelines. It has no hook for either, so
two of its helpers are wrapped. They behave as before for every stage that is not ours.
"""

import copy
import json
from collections.abc import Callable
from typing import Any

from pyspark.ml import Estimator, Transformer, tuning
from pyspark.ml.util import MetaAlgorithmReadWrite

from spark_imbal.core.configured import Configured


class _GridValue(Transformer):
    """Spark saves a Transformer in a grid through its own ``save``. What this saves loads as the value alone."""

    def __init__(self, owner: Any, name: str, value: Any) -> None:
        super().__init__()
        self.stage, self.name = owner.copy().setParams(**{name: value}), name

    def _transform(self, dataset: Any) -> Any:
        return dataset

    def save(self, path: str) -> None:
        self.stage.write().save(path, loads_as=self.name)


def _survives_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value)) == value)
    except TypeError:
        return False


def _with_learners(stages_by_uid: Callable[[Any], dict[str, Any]]) -> Any:
    def wrapped(instance: Any) -> dict[str, Any]:
        stages = stages_by_uid(instance)
        learners = [stage._get("learner") for stage in stages.values() if isinstance(stage, Configured)]
        return {learner.uid: learner for learner in learners if isinstance(learner, Estimator)} | stages

    return staticmethod(wrapped)


def _with_any_values(save: Callable[..., None]) -> Any:
    def wrapped(path: str, tuner: Any, *others: Any, **named: Any) -> None:
        stages = MetaAlgorithmReadWrite.getUidMap(tuner.getEstimator())

        def saved(param: Any, value: Any) -> Any:
            owner = stages.get(param.parent)
            is_plain = not isinstance(owner, Configured) or _survives_json(value)
            return value if is_plain else _GridValue(owner, param.name, value)

        grid = [{param: saved(param, value) for param, value in each.items()} for each in tuner.getEstimatorParamMaps()]
        tuner = copy.copy(tuner)
        tuner._paramMap = tuner._paramMap | {tuner.estimatorParamMaps: grid}
        save(path, tuner, *others, **named)

    return staticmethod(wrapped)


def extend_sparks_tuners() -> None:
    shared: Any = tuning._ValidatorSharedReadWrite
    MetaAlgorithmReadWrite.getUidMap = _with_learners(MetaAlgorithmReadWrite.getUidMap)  # type: ignore[method-assign]
    shared.saveImpl = _with_any_values(shared.saveImpl)
