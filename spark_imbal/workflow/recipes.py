"""Methods by name, and pipelines described as plain values, which ``compare`` and the command line share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from spark_imbal.core import methods
from spark_imbal.core.costs import Costs, _Matrix
from spark_imbal.core.errors import ImbalError, hint, listed
from spark_imbal.core.labels import Label
from spark_imbal.core.persistence import Stage
from spark_imbal.core.settings import FEATURES, OUTPUTS
from spark_imbal.decisions.calibrator import Calibrator
from spark_imbal.decisions.minimum_risk import MinimumRisk
from spark_imbal.decisions.tuner import CONSTRAINTS, ThresholdTuner
from spark_imbal.decisions.weighter import ClassWeighter
from spark_imbal.workflow.pipeline import Pipeline


def _classes(paths: Mapping[str, str]) -> dict[str, type[Stage]]:
    return {name: resolve_name(f"spark_imbal.{path}") for name, path in paths.items()}


SAMPLERS, CLASSIFIERS = _classes(methods.SAMPLERS), _classes(methods.CLASSIFIERS)

_PLAIN = {"numEstimators": 1, "ratio": 0}
_WEIGHT = "spark_imbal_weight"
_FOR_EVERY_STAGE = (*OUTPUTS, "categoricalCols", "handleInvalid", "holdout", "idCol", "positiveLabel", "seed")


@dataclass(frozen=True)
class Task:
    """What is to be learned, whatever the method."""

    labelCol: str
    inputCols: list[str] | None
    idCol: str | None = None
    positiveLabel: Label | None = None
    costs: Costs | None = None
    seed: int = 0
    groupCol: str | None = None
    timeCol: str | None = None

    def stage(self, kind: type[Stage], **settings: Any) -> Any:
        return kind(**{name: value for name, value in vars(self).items() if name in kind.settings} | settings)


def _named(name: str, known: Mapping[str, type[Stage]], role: str) -> type[Stage]:
    if name not in known:
        raise ImbalError(f"There is no {role} {name!r}.{hint(name, known)} Choose from {listed(known)}.")
    return known[name]


def make_sampler(name: str, task: Task, settings: Mapping[str, Any]) -> Any:
    kind = _named(name, SAMPLERS, "sampler")
    return task.stage(kind, **{} if reads_features(name, settings) else _no_features(kind)).setParams(**settings)


def reads_features(sampler: str, settings: Mapping[str, Any]) -> bool:
    return _named(sampler, SAMPLERS, "sampler")(**settings)._reads_features()


def _no_features(kind: type[Stage]) -> dict[str, None]:
    return dict.fromkeys(FEATURES.keys() & kind.settings.keys())


@dataclass(frozen=True)
class Recipe:
    method: str = "easy-ensemble"
    sampler: str | None = None
    weighted: bool = False
    calibrate: str | None = None
    tune: Mapping[str, Any] | None = None
    minimum_risk: bool = False
    set: Mapping[str, Any] = field(default_factory=dict)
    """Each goes to the first stage that has it; ``sampler.NAME`` or ``method.NAME`` says which."""

    def pipeline(self, task: Task) -> Pipeline:
        # Shrinkage decides whether a random sampler reads features, and so which stage their settings go to.
        shrinkage = self.set.get("sampler.shrinkage", self.set.get("shrinkage"))
        first = {} if shrinkage is None else {"shrinkage": shrinkage}
        stages = {"sampler": make_sampler(self.sampler, task, first)} if self.sampler else {}
        stages |= {"weights": task.stage(ClassWeighter, weightCol=_WEIGHT)} if self.weighted else {}
        own = (_PLAIN if self.method == "plain" else {}) | ({"weightCol": _WEIGHT} if self.weighted else {})
        stages["method"] = task.stage(_named(self.method, CLASSIFIERS, "method"), **own)
        stages |= {"calibrate": task.stage(Calibrator, method=self.calibrate)} if self.calibrate else {}
        if self.tune is not None:
            # A task's costs only measure the result, unless the threshold is to be tuned for them.
            heeds_costs = self.tune.get("metric", None if set(self.tune) & set(CONSTRAINTS) else "cost") == "cost"
            stages["tune"] = task.stage(ThresholdTuner, **({} if heeds_costs else {"costs": None}) | dict(self.tune))
        if self.minimum_risk:
            if task.costs is None:
                raise ImbalError("The decision of least risk needs costs.")
            stages["risk"] = task.stage(MinimumRisk)
        for name, value in self.set.items():
            _apply(stages, name, value)
        return Pipeline(stages=list(stages.values()))


BOOSTER = Recipe("rare-event", set={"method.numEstimators": 1, "method.ratio": 0, "method.threshold": "likeliest"})
"""What a careful user would train without this library: one early-stopped booster, on every row that a task holds."""


def _apply(stages: dict[str, Stage], name: str, value: Any) -> None:
    role, _, setting = name.rpartition(".")
    owners = [stage for own, stage in stages.items() if role in ("", own) and setting in stage.settings]
    if setting in FEATURES and not role:
        owners = [stage for stage in owners if stage._reads_features()]
    if not owners:
        known = [f"{own}.{each}" if role else each for own, stage in stages.items() for each in stage.settings]
        kinds = " or ".join(type(stage).__name__ for stage in stages.values())
        raise ImbalError(f"There is no setting {name!r} in {kinds}.{hint(name, known)}")
    for stage in owners if setting in _FOR_EVERY_STAGE else owners[:1]:
        is_kept = setting == "handleInvalid" and value == "keep" and not stage.hasParam("idCol")
        stage.setParams(**{setting: "skip" if is_kept else value})


def train_config(recipe: Recipe, task: Task) -> dict[str, Any] | None:
    """The keys of a ``train`` configuration that builds this pipeline; None for costs that it cannot express."""
    costs = task.costs
    if costs and (isinstance(costs, _Matrix) or costs.truePositive or costs.trueNegative):
        return None
    config = {
        "label": task.labelCol,
        "features": task.inputCols,
        "id": task.idCol,
        "positive": task.positiveLabel,
        "cost_fp": costs and costs.falsePositive,
        "cost_fn": costs and costs.falseNegative,
        "seed": task.seed,
        "group": task.groupCol,
        "time": task.timeCol,
        "method": recipe.method,
        "sampler": recipe.sampler,
        "class_weights": recipe.weighted or None,
        "calibrate": recipe.calibrate,
        "tune": recipe.tune,
        "minimum_risk": recipe.minimum_risk or None,
        "set": dict(recipe.set) or None,
    }
    return {key: value for key, value in config.items() if value is not None}
