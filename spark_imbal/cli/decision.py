"""How a job's predictions were made, in words that someone who did not run it can check."""

from collections.abc import Sequence

from pyspark.ml import PipelineModel

from spark_imbal.core.servable import Description, Formula
from spark_imbal.serving.description import describe_decision, plan_own_steps


def describe_model(model: PipelineModel) -> Description:
    described = describe_decision(model)
    return described._replace(rule=described.rule or "given")


def list_decision_inputs(model: PipelineModel) -> list[str]:
    """The columns that the model's decisions read and that it does not write, such as costs and segments."""
    steps = plan_own_steps(model)
    written = {output.column for step in steps for output in step.outputs}
    read = [each.column for step in steps if isinstance(step.stage, Formula) for each in step.inputs]
    return [name for name in read if name not in written]


def describe_fold_models(models: Sequence[PipelineModel]) -> Description:
    """For the models of one recipe in cross-validation, which may each have learned another threshold."""
    first, *others = map(describe_model, models)
    if all(other == first for other in others):
        return first
    return Description(f"Each fold has a model of its own, and this is the first. {first.description}", first.rule)


def describe_given_decision(column: str, has_predictions: bool) -> Description:
    """For a table that was scored elsewhere, and may have predictions in this column."""
    if not has_predictions:
        return Description("The table has no predictions, so only its scores are measured.", "none")
    words = f"The predictions were given in the column {column!r}. The rule or threshold that made them is not known."
    return Description(words, "given")
