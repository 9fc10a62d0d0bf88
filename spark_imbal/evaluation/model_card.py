"""What a report says of a fitted model: its features, its decision and its stages. It runs no Spark job."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from pyspark import ml
from pyspark.ml.param import Params

from spark_imbal.core.configured import Configured
from spark_imbal.core.costs import Costs
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.facts import Facts, gather_facts, open_stages
from spark_imbal.core.fitted import FittedClassifier
from spark_imbal.core.history_words import describe_column
from spark_imbal.core.persistence import FittedStage
from spark_imbal.core.servable import Description
from spark_imbal.core.stages.history import FittedHistory
from spark_imbal.serving.description import describe_decision
from spark_imbal.serving.stages import flatten_stages

_HIDDEN = "..."
_MOST_ITEMS = 30
"""Of a list in a setting."""


@dataclass(frozen=True)
class ModelCard:
    """A field that the model does not record is empty, or None."""

    facts: Facts
    decision: Description
    stages: list[str]
    importances: dict[str, float] = field(default_factory=dict)
    """Each feature's share of the gain."""
    history: dict[str, str] = field(default_factory=dict)
    """What each feature that comes from ``History`` holds, in words."""
    training_rows: int | None = None
    pending_rows: int = 0
    early_rows: int = 0
    direct: frozenset[str] | None = None
    """The columns that the classifier reads. None where another library's stage may have made those out of others."""
    indirect: frozenset[str] = frozenset()
    """The columns of which ``History`` makes features."""

    def list_left_out(self, columns: Iterable[str]) -> dict[str, list[str]]:
        """Those of a table's columns that are not features, by the reason."""
        if self.direct is None:
            return {}
        roles = {
            self.facts.group: "The group",
            self.facts.time: "The time",
            self.facts.label_time: "When the label arrived",
        }
        left_out: dict[str, list[str]] = {}
        for name in columns:
            if name in self.direct or name == self.facts.label:
                continue
            reason = "Read only for its history" if name in self.indirect else roles.get(name, "Not used")
            left_out.setdefault(reason, []).append(name)
        return left_out


def read_model(model: Any) -> ModelCard:
    """The card of a fitted stage or pipeline."""
    if not isinstance(model, ml.Transformer):
        raise ImbalError(
            f"model must be the fitted model that scored the rows, but is a {type(model).__name__}.",
            fix="Give what fit returned.",
        )
    stages = list(open_stages([model]))
    facts = gather_facts(stages)
    decision = describe_decision(ml.PipelineModel(stages))
    names = [_name_stage(stage) for stage in flatten_stages(model)]
    states = [stage._learned for stage in stages if isinstance(stage, FittedStage)]
    classifier = next((state for state in reversed(states) if isinstance(state, FittedClassifier)), None)
    if classifier is None:
        return ModelCard(facts, decision, names)

    indirect = set()
    for history in states:
        if isinstance(history, FittedHistory):
            indirect |= {*history.valueCols, *(name for entity in history.entities for name in entity)}
    is_all_ours = all(isinstance(stage, Configured) for stage in stages) and not classifier.encoder.is_vector
    direct = frozenset(classifier.encoder.columns) if is_all_ours else None
    return ModelCard(
        facts=facts,
        decision=decision,
        stages=names,
        importances=dict(zip(classifier.feature_names, classifier.importances.tolist())),
        history={name: describe_column(tag) for name, tag in classifier.history.items()},
        training_rows=classifier.trainingRows,
        pending_rows=classifier.pendingRows,
        early_rows=classifier.earlyRows,
        direct=direct,
        indirect=frozenset(indirect),
    )


def _name_stage(stage: Any) -> str:
    if isinstance(stage, FittedStage):
        return stage._public_name()
    return type(stage).__name__


def spell_recipe(recipe: Params) -> str:
    """An estimator or a model much as it was typed, with the settings that were given."""
    if isinstance(recipe, ml.Pipeline):
        return f"Pipeline([{', '.join(map(spell_recipe, recipe.getStages()))}])"
    if isinstance(recipe, ml.PipelineModel):
        return f"PipelineModel([{', '.join(map(spell_recipe, recipe.stages))}])"
    if isinstance(recipe, FittedStage):
        return f"a fitted {_name_stage(recipe)}"
    settings = []
    for param in filter(recipe.isSet, recipe.params):
        # Our stages check their text. Another library's may be a query that names someone, or a password.
        shows_text = isinstance(recipe, Configured) or param.name.endswith(("Col", "Cols"))
        settings.append(f"{param.name}={_spell_value(recipe.getOrDefault(param), shows_text)}")
    return f"{_name_stage(recipe)}({', '.join(settings)})"


def spell_call(function: str, arguments: Mapping[str, Any]) -> str:
    """A call of one of our functions, with the arguments that are not None."""
    given = [f"{name}={_spell_value(value, True)}" for name, value in arguments.items() if value is not None]
    return f"{function}({', '.join([_HIDDEN, *given])})"


def _spell_value(value: Any, shows_text: bool) -> str:
    if isinstance(value, Params):
        return spell_recipe(value)
    if isinstance(value, str):
        return repr(value) if shows_text else _HIDDEN
    if isinstance(value, Mapping):
        # A table of settings goes on to another library.
        pairs = [f"{_spell_value(key, shows_text)}: {_spell_value(item, False)}" for key, item in value.items()]
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, Sequence):
        items = [_spell_value(item, shows_text) for item in value[:_MOST_ITEMS]]
        if len(value) > _MOST_ITEMS:
            items.append(_HIDDEN)
        return f"[{', '.join(items)}]"
    if value is None or isinstance(value, (int, float, Costs, timedelta)):
        return repr(value)
    if hasattr(value, "isoformat"):
        return repr(value.isoformat())
    return f"{type(value).__name__}({_HIDDEN})"
