"""Several decisions in order, each with its action."""

from collections.abc import Mapping
from typing import Any

from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.facts import gather_facts, give_facts
from spark_imbal.core.label_columns import find_actions
from spark_imbal.core.persistence import Stage
from spark_imbal.core.schema import require_free
from spark_imbal.core.settings import NAME, Rule, Setting
from spark_imbal.core.stages.policy import FirstAction
from spark_imbal.decisions.minimum_risk import MinimumRisk
from spark_imbal.decisions.threshold import Threshold
from spark_imbal.decisions.tuner import ThresholdModel, ThresholdTuner
from spark_imbal.engine.scoring import apply_stage

_READY = (Threshold, MinimumRisk, ThresholdModel)
"""The stages that can decide without being fitted."""


def _is_name(value: Any) -> bool:
    """Spaces around a name would not survive a CSV file."""
    return isinstance(value, str) and value != "" and value == value.strip()


def _list_settings(kinds: tuple[type, ...], wanted: str) -> dict[str, Setting]:
    def are_actions(value: Any) -> bool:
        if not isinstance(value, Mapping) or not value:
            return False
        return all(_is_name(name) and isinstance(stage, kinds) for name, stage in value.items())

    actions = Rule("Mapping[str, Any]", f"a dict from each action's name to {wanted}", are_actions, dict)
    return {
        "actions": Setting(None, "The actions, in the order in which they are tried. Required.", actions),
        "otherwise": Setting(
            None, "The action of a row that gets no other. Required.", Rule("str", "a name", _is_name)
        ),
        "actionCol": Setting("action", "Each row's action, which is added.", NAME),
        "predictionCol": Setting("prediction", "Added or replaced: positive where the action is not otherwise.", NAME),
    }


class _WithActions(Stage):
    """What a policy and its model share."""

    def copy(self, extra: dict | None = None) -> Any:
        # A search's grid may hold the Params of the stages within.
        copied = super().copy(extra)
        if not copied.getActions():
            return copied
        return copied.setActions({name: stage.copy(extra) for name, stage in copied.getActions().items()})

    def _check(self, df: DataFrame) -> None:
        """Refuse what can be seen to be wrong before any row is scored."""
        if not self.getActions() or not self.getOtherwise():
            raise ImbalError(
                "A policy needs its actions, and one for all other rows, such as"
                ' actions={"review": Threshold(threshold=0.02)}, otherwise="approve".'
            )
        if self.getOtherwise() in self.getActions():
            raise ImbalError(f"{self.getOtherwise()!r} is both an action and otherwise.", fix="Rename one of them.")
        for name, stage in self.getActions().items():
            if stage.isSet("predictionCol") and stage.getPredictionCol() != self.getPredictionCol():
                raise ImbalError(
                    f"The action {name!r} writes no column of its own.", fix="Give predictionCol to Policy."
                )
        action = self.getActionCol()
        if action.lower() == self.getPredictionCol().lower():
            raise ImbalError(f"actionCol and predictionCol are both {action!r}.", fix="Rename one of them.")
        # A log may well have a column called "action" of its own. Only an earlier policy's is replaced.
        if not find_actions(df, action):
            require_free(df, {"actionCol": action})


class PolicyModel(_WithActions, Model):
    """A ``Policy`` whose tuners have been fitted. ``getActions()`` gives each action's stage.

    Returns
    -------
    DataFrame
        From ``transform``: the table or stream with ``action`` added, and ``prediction`` added or replaced. Both are
        null where the score is.

    Examples
    --------
    >>> scored = spark.range(100).selectExpr("id / 100 as score", "id in (80, 97, 98, 99) as label")
    >>> model = si.Policy(actions={"block": si.ThresholdTuner()}, otherwise="approve").fit(scored)
    >>> model.getActions()["block"].threshold
    0.97
    """

    settings = _list_settings(_READY, "a Threshold, a MinimumRisk or a fitted ThresholdTuner")

    def _resolve(self, df: DataFrame) -> FirstAction:
        """What it does to the rows of this table."""
        actions = {name: each._resolve(df) for name, each in self.getActions().items()}
        return FirstAction.of(actions, self.getOtherwise())

    def _transform(self, dataset: DataFrame) -> DataFrame:
        self._check(dataset)
        return apply_stage(dataset, self._resolve(dataset), self._read_settings(), "the policy")


class Policy(_WithActions, Estimator):
    """Give each row the first action whose stage predicts the positive class, such as block, review or approve.

    Each ``ThresholdTuner`` is fitted as if it stood alone, so its limits count the rows that an earlier action takes.
    ``prediction`` becomes the positive class where a row gets any action but ``otherwise``.

    Returns
    -------
    PolicyModel
        From ``fit``. A ``Pipeline`` fits its tuners on rows that it holds out; on its own it uses the rows given.

    Examples
    --------
    >>> scored = spark.range(100).selectExpr("id / 100 as score", "id in (80, 97, 98, 99) as label")
    >>> actions = {"block": si.ThresholdTuner(minPrecision=0.9), "review": si.Threshold(threshold=0.8)}
    >>> decided = si.Policy(actions=actions, otherwise="approve").fit(scored).transform(scored)
    >>> sorted(map(tuple, decided.groupBy("action").count().collect()))
    [('approve', 80), ('block', 3), ('review', 17)]
    """

    settings = _list_settings((*_READY, ThresholdTuner), "a Threshold, a ThresholdTuner or a MinimumRisk")
    _model_type = PolicyModel

    def _list_tuners(self) -> dict[str, ThresholdTuner]:
        return {name: stage for name, stage in self.getActions().items() if isinstance(stage, ThresholdTuner)}

    def _fit(self, dataset: DataFrame) -> PolicyModel:
        return self._fit_held_out(dataset, None)

    def _fit_held_out(self, df: DataFrame, pending: int | None) -> PolicyModel:
        """``pending`` is None unless a ``Pipeline`` has held these rows out."""
        self._check(df)
        facts = gather_facts([self])
        fitted = {}
        for name, tuner in self._list_tuners().items():
            try:
                fitted[name] = give_facts(tuner, facts)._fit_held_out(df, pending)
            except ImbalError as error:
                error.args = (f"For the action {name!r}: {error}",)
                error.found = f"For the action {name!r}: {error.found}"
                raise
        model = self._make_model(fitted)
        for sentence in model._resolve(df).describe_idle():
            log.warning("%s", sentence)
        return model

    def _make_model(self, fitted: dict[str, ThresholdModel]) -> PolicyModel:
        """The model, with these in place of the tuners."""
        settings = self._given(self.settings) | {"actions": self.getActions() | fitted}
        return PolicyModel()._resetUid(self.uid).setParams(**settings)
