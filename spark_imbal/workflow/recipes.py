"""A pipeline described in plain values, for ``compare``, the flags of ``train`` and its configuration files alike."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field

from spark_imbal.core import methods
from spark_imbal.core.costs import Costs, _Matrix
from spark_imbal.core.durations import Duration
from spark_imbal.core.errors import ImbalError, hint, warn_of_unused
from spark_imbal.core.facts import TIMING, Facts, get_actions
from spark_imbal.core.labels import Label
from spark_imbal.core.persistence import Stage
from spark_imbal.core.promises import CONSTRAINTS
from spark_imbal.core.settings import FEATURES, OUTPUTS
from spark_imbal.decisions.calibrator import Calibrator
from spark_imbal.decisions.policy import Policy
from spark_imbal.decisions.threshold import Threshold
from spark_imbal.decisions.tuner import ThresholdTuner
from spark_imbal.decisions.weighter import ClassWeighter
from spark_imbal.engine.splitting.splitter import Splitter
from spark_imbal.features.history import History
from spark_imbal.workflow.phases import open_policies
from spark_imbal.workflow.pipeline import Pipeline
from spark_imbal.workflow.probabilities import gives_distorted_scores
from spark_imbal.workflow.recipe_rules import (
    PAIR,
    RISK_AS_TABLE,
    make_action,
    make_minimum_risk,
    make_tuner,
    spell_as_table,
)


def _import_classes(paths: Mapping[str, str]) -> dict[str, type[Stage]]:
    return {name: resolve_name(f"spark_imbal.{path}") for name, path in paths.items()}


def _allow_only(known: Collection[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in known:
            raise ValueError(f"There is no method {name!r}.{hint(name, known)} Choose from {', '.join(known)}.")
        return name

    return AfterValidator(check)


SAMPLERS = _import_classes(methods.SAMPLERS)
CLASSIFIERS = _import_classes(methods.CLASSIFIERS)
SamplerName = Annotated[str, _allow_only(SAMPLERS)]
ClassifierName = Annotated[str, _allow_only(CLASSIFIERS)]

PLAIN = "plain"
"""What a careful user would train without this library: one early-stopped booster, on every row that a task holds."""
_PLAIN_SETTINGS = {"numEstimators": 1, "ratio": 0}
_WEIGHT = "spark_imbal_weight"
_FOR_EVERY_STAGE = (*OUTPUTS, "categoricalCols", "handleInvalid", "holdout", "idCol", "positiveLabel", "seed")


@dataclass(frozen=True)
class Task:
    """The facts about a table that hold whatever the recipe. Each field is named as the stages' setting is."""

    labelCol: str
    inputCols: list[str] | None
    idCol: str | None = None
    positiveLabel: Label | None = None
    costs: Costs | None = None
    seed: int = 0
    groupCol: str | None = None
    timeCol: str | None = None
    categoricalCols: list[str] | None = None
    labelDelay: Duration | None = None
    labelTimeCol: str | None = None
    entityCols: list[str | list[str]] | None = None
    """With these, every recipe begins with a ``History``."""
    valueCols: list[str] | None = None
    windows: list[Duration] | None = None

    @property
    def facts(self) -> Facts:
        return Facts(self.labelCol, self.timeCol, self.groupCol, self.labelDelay, self.labelTimeCol)

    def make_stage(self, kind: type[Stage], **settings: Any) -> Any:
        """A stage with the facts that it takes, and with ``settings`` over them."""
        facts = {name: value for name, value in vars(self).items() if name in kind.settings}
        return kind(**facts | settings)

    def make_splitter(self) -> Splitter:
        return Splitter.of_facts(self.facts, self.idCol, self.seed)

    def list_history_columns(self) -> list[str]:
        """The columns that a row needs for its history to be found."""
        if not self.entityCols or not self.timeCol:
            return []
        entities = [name for entity in self.entityCols for name in _list_parts(entity)]
        return list(dict.fromkeys([self.timeCol, *entities, *(self.valueCols or [])]))

    def list_cost_columns(self) -> list[str]:
        if self.costs is None:
            return []
        return self.costs._columns()


def _list_parts(entity: str | list[str]) -> list[str]:
    if isinstance(entity, str):
        return [entity]
    return entity


def make_sampler(name: str, task: Task, settings: Mapping[str, Any]) -> Any:
    """The named sampler. One that reads no features is not told of any."""
    kind = SAMPLERS[name]
    sampler = task.make_stage(kind)
    if not reads_features(name, settings):
        sampler.setParams(**dict.fromkeys(FEATURES.keys() & kind.settings.keys()))
    return sampler.setParams(**settings)


def reads_features(sampler: str, settings: Mapping[str, Any]) -> bool:
    return SAMPLERS[sampler](**settings)._reads_features()


class MethodSettings(BaseModel):
    """The settings of a method that is chosen by name."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    ratio: float | None = Field(default=None, description="Smallest class / largest class after sampling. Default: 1.")
    set: dict[str, Any] = Field(default={}, description="Any Param of the method, such as k=3.")

    def params(self) -> dict[str, Any]:
        if self.ratio is None:
            return self.set
        return self.set | {"ratio": self.ratio}


class Recipe(MethodSettings):
    """How a model is made. Each field is a flag of ``train``, a key of its file, and a key of a recipe in ``compare``.

    A setting in ``set`` goes to the first stage that has it; ``sampler.NAME`` or ``method.NAME`` says which.
    """

    method: ClassifierName = Field(default="rare-event", description=f"The classifier: {', '.join(CLASSIFIERS)}.")
    sampler: SamplerName | None = Field(
        default=None, description="Resample the training rows first, with a method of resample."
    )
    class_weights: bool = Field(
        default=False,
        validation_alias=AliasChoices("class_weights", "weighted"),
        description="Weigh the classes: by the costs if given, else equally.",
    )
    calibrate: Literal["sigmoid", "isotonic", "prior"] | None = Field(
        default=None, description="Calibrate the scores: sigmoid, isotonic or prior."
    )
    tune: str | dict[str, Any] | None = Field(
        default=None,
        description="Choose the threshold: fMeasure, gMean, mcc, balancedAccuracy, cost, or limits with commas between:"
        " minPrecision=0.9, minRecall=0.8, maxAlertRate=0.01 or maxFalsePositiveRate=0.001.",
    )
    threshold: float | None = Field(default=None, description="Predict the positive class from this score up.")
    minimum_risk: bool = Field(default=False, description="Decide each row by its least expected cost.")
    actions: dict[str, float | str | dict[str, Any]] = Field(
        default={},
        description="A policy's actions, in order. Each has a threshold, a goal as for --tune, or minimum-risk:"
        " block=maxFalsePositiveRate=0.001, review=0.02.",
    )
    otherwise: str = Field(default="approve", description="The action of a row that gets none of --actions.")
    confidence: float | None = Field(
        default=None, description="The probability, such as 0.95, that tuned limits hold on new rows."
    )
    threshold_by: list[str] = Field(default=[], description="Tune a threshold for each segment of these columns.")

    def make_pipeline(self, task: Task) -> Pipeline:
        stages = {}
        if self.sampler:
            stages["sampler"] = self._make_sampler(self.sampler, task)
        if self.class_weights:
            stages["weights"] = task.make_stage(ClassWeighter, weightCol=_WEIGHT, costs=self._weigh_by(task))
        stages["method"] = self._make_classifier(task)
        decisions = self._make_decisions(task)
        # Pipeline would add a calibrator for the costs by itself, but one that knows nothing of the task's split.
        if self.calibrate or (self._decides_by_risk and gives_distorted_scores(list(stages.values()))):
            stages["calibrate"] = task.make_stage(Calibrator, method=self.calibrate)
        stages |= decisions
        # An action's stage takes settings under a role of its own, but runs within the policy.
        actions = get_actions(stages.get("policy"))
        roles = stages | {f"actions.{name}": stage for name, stage in actions.items()}
        for name, value in self.params().items():
            _set_on_stages(roles, name, value)
        if not task.entityCols:
            return Pipeline(stages=list(stages.values()))
        return Pipeline(stages=[task.make_stage(History), *stages.values()])

    def make_config(self, task: Task) -> dict[str, Any] | None:
        """The keys of a ``train`` configuration that builds this pipeline; None for costs that it cannot express."""
        values = (task.valueCols or []) if task.entityCols else None
        config: dict[str, Any] = {
            "label": task.labelCol,
            "features": task.inputCols,
            "id": task.idCol,
            "positive": task.positiveLabel,
            "seed": task.seed,
            "group": task.groupCol,
            "time": task.timeCol,
            "label_delay": task.labelDelay,
            "label_time": task.labelTimeCol,
            "entities": task.entityCols and [PAIR.join(_list_parts(entity)) for entity in task.entityCols],
            "values": values,
            "windows": task.windows,
            "method": self.method,
        }
        if costs := task.costs:
            if isinstance(costs, _Matrix) or costs.truePositive or costs.trueNegative:
                return None
            config |= {"cost_fp": costs.falsePositive, "cost_fn": costs.falseNegative}
        config |= self.model_dump(exclude_defaults=True)
        if any(isinstance(rule, dict) for rule in self.actions.values()):
            # TOML's writer puts tables after plain values, which would change the order of the actions.
            config["actions"] = {name: spell_as_table(rule) for name, rule in self.actions.items()}
        if task.categoricalCols:
            config["set"] = {"categoricalCols": task.categoricalCols} | self.set
        return {key: value for key, value in config.items() if value is not None}

    @property
    def _decides_by_risk(self) -> bool:
        return self.minimum_risk or RISK_AS_TABLE in map(spell_as_table, self.actions.values())

    def _make_decisions(self, task: Task) -> dict[str, Stage]:
        """The stages that turn scores into decisions, by role."""
        stages = {}
        if self.tune is not None:
            stages["tune"] = make_tuner(self.tune, task)
        if self.minimum_risk:
            stages["risk"] = make_minimum_risk(task)
        if self.threshold is not None:
            stages["threshold"] = Threshold(threshold=self.threshold)
        if self.actions:
            actions = {name: make_action(rule, task) for name, rule in self.actions.items()}
            stages["policy"] = Policy(actions=actions, otherwise=self.otherwise)
        elif self.otherwise != Recipe.model_fields["otherwise"].default:
            raise ImbalError("otherwise is a policy's last action.", fix="Give actions.", job_fix="Give --actions.")
        if stages.keys() == {"tune", "risk"}:
            warn_of_unused("tune", "each row is decided by its least expected cost")
        elif len(stages) > 1:
            raise ImbalError(
                "A model decides in one way.",
                fix="Give only one of tune, threshold, minimum_risk and actions.",
                job_fix="Give only one of --tune, --threshold, --minimum-risk and --actions.",
            )
        deciders = open_policies(list(stages.values()))
        self._instruct_tuners([each for each in deciders if isinstance(each, ThresholdTuner)])
        return stages

    def _instruct_tuners(self, tuners: list[ThresholdTuner]) -> None:
        """Give ``confidence`` and ``threshold_by`` to each tuner that can use them, and has none of its own."""
        limited = [tuner for tuner in tuners if tuner._given(CONSTRAINTS)]
        if self.confidence is not None and not limited:
            raise ImbalError(
                "A confidence is that with which a limit holds, but there is no limit.",
                fix='Give one, as in tune="minRecall=0.8".',
                job_fix="Give one, as in --tune minRecall=0.8.",
            )
        if self.threshold_by and not tuners:
            raise ImbalError(
                "Only a tuned threshold can differ by segment.",
                fix="Give tune, or an action with a goal.",
                job_fix="Give --tune, or one of --actions with a goal.",
            )
        for tuner in limited:
            tuner.setParams(**{"confidence": self.confidence} | tuner._given(["confidence"]))
        for tuner in tuners:
            tuner.setParams(**{"byCols": self.threshold_by or None} | tuner._given(["byCols"]))

    def list_decision_columns(self, task: Task) -> list[str]:
        """The columns that its thresholds name: those of their segments, and any that stands for a score."""
        names = []
        for stage in open_policies(self.make_pipeline(task).getStages()):
            if isinstance(stage, (Threshold, ThresholdTuner)):
                names += [*(stage._get("byCols") or []), *stage._given(["scoreCol"]).values()]
        return names

    def _make_sampler(self, name: str, task: Task) -> Any:
        # Shrinkage decides whether a random sampler reads features, and so which stage their settings go to.
        shrinkage = self.set.get("sampler.shrinkage", self.set.get("shrinkage"))
        if shrinkage is None:
            return make_sampler(name, task, {})
        return make_sampler(name, task, {"shrinkage": shrinkage})

    def _weigh_by(self, task: Task) -> Costs | None:
        """The costs for the class weights. Where the decision is by least risk, that alone counts them."""
        if self._decides_by_risk:
            return None
        return task.costs

    def _make_classifier(self, task: Task) -> Any:
        classifier = task.make_stage(CLASSIFIERS[self.method])
        if self.method == PLAIN:
            classifier.setParams(**_PLAIN_SETTINGS)
        if self.class_weights:
            classifier.setParams(weightCol=_WEIGHT)
            if classifier.hasParam("threshold") and self._weigh_by(task):
                # Under weights that are costs, the likeliest class is the cheapest.
                classifier.setParams(threshold="likeliest")
        return classifier


def _set_on_stages(stages: dict[str, Stage], name: str, value: Any) -> None:
    """Give one entry of a recipe's ``set`` to the stages that it is for. ``stages`` are by role."""
    role, _, setting = name.rpartition(".")
    if setting in TIMING:
        raise ImbalError(
            f"A recipe cannot set {setting!r}, because the rows that test it must wait for their labels too.",
            fix="Give it to compare itself.",
            job_fix="Give --label-delay or --label-time.",
        )
    owners = [stage for own, stage in stages.items() if role in ("", own) and setting in stage.settings]
    if setting in FEATURES and not role:
        owners = [stage for stage in owners if stage._reads_features()]
    if setting == "scoreCol" and not role:
        # A rule on a column of its own does not follow the classifier's score to another name.
        owners = [stage for stage in owners if not (isinstance(stage, Threshold) and stage.isSet(setting))]
    if not owners:
        raise _explain_unknown_setting(stages, name)
    if setting not in _FOR_EVERY_STAGE:
        owners = owners[:1]
    for stage in owners:
        # Only samplers and classifiers, which are the stages with an idCol, take "keep".
        if setting == "handleInvalid" and value == "keep" and not stage.hasParam("idCol"):
            stage.setParams(handleInvalid="skip")
        else:
            stage.setParams(**{setting: value})


def _explain_unknown_setting(stages: dict[str, Stage], name: str) -> ImbalError:
    if "." in name:
        known = [f"{role}.{setting}" for role, stage in stages.items() for setting in stage.settings]
    else:
        known = [setting for stage in stages.values() for setting in stage.settings]
    kinds = " or ".join(type(stage).__name__ for stage in stages.values())
    return ImbalError(f"There is no setting {name!r} in {kinds}.{hint(name, known)}")
