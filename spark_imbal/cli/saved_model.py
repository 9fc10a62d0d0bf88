"""The model that one job saves and another loads."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pyspark.ml import PipelineModel, Transformer
from pyspark.sql import DataFrame, SparkSession

from spark_imbal.cli.settings import WithModel
from spark_imbal.core import persistence
from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.facts import open_stages
from spark_imbal.core.persistence import Stage, load_any
from spark_imbal.core.train_only import TrainOnly
from spark_imbal.io.csv_types import word_for
from spark_imbal.io.places import Place
from spark_imbal.io.staging import require_whole
from spark_imbal.serving.stages import flatten_stages

MODEL = "model"
_COLUMNS = "_columns.json"
"""Where formats 1 and 2 keep the types of a model's inputs."""
_FROM_A_JOB = "TrainedByJob_"
"""Starts the uid of a model that has that file."""
_FOR_TRAINING = {"labelCol", "idCol", "timeCol", "weightCol"}
"""The settings whose columns a fitted model does not read."""


def get_output_column(model: PipelineModel, default: str) -> str:
    """The name under which the model writes its "score", its "probability" or its "prediction"."""
    getter = f"get{default.title()}Col"
    for stage in reversed(model.stages):
        if hasattr(stage, getter):
            return str(getattr(stage, getter)())
    return default


def save_model(model: PipelineModel, folder: Place, df: DataFrame, inputs: Iterable[str]) -> None:
    """Save the model with the types of its inputs, so that score reads a CSV file as train did."""
    log.info("Saving the model")
    types = {name: word_for(df.schema[name].dataType) for name in inputs}
    persistence.PipelineModel(model.stages, types).save(str(folder / MODEL))


def find_model_folder(spark: SparkSession, job: WithModel) -> Place:
    """The folder of the job's model. The one that train wrote, which holds it, will also do."""
    saved = Place(spark, job.model)
    require_whole(saved)
    if MODEL in saved.names():
        saved = saved / MODEL
    if not saved.exists():
        raise ImbalError(f"The model {job.model} does not exist. Give the model/ folder that train wrote.")
    return saved


def load_model(saved: Place, job: WithModel) -> PipelineModel:
    """A fitted pipeline, or one fitted stage as a pipeline."""
    log.info("Loading %s", job.model)
    model = load_any(str(saved), job.trusted)
    if samplers := [type(stage).__name__ for stage in flatten_stages(model) if isinstance(stage, TrainOnly)]:
        raise ImbalError(
            f"{job.model} holds a {samplers[0]}, which is for the training rows alone. Save what"
            " spark_imbal.Pipeline's fit returns, which leaves it out."
        )
    if not isinstance(model, Transformer):
        raise ImbalError(f"{job.model} holds a pipeline that has not been fitted. Save what fit returns.")
    if isinstance(model, PipelineModel):
        return model
    return PipelineModel([model])


def names_column(settings: Mapping[str, Any], name: str) -> bool:
    """Whether one of these Params names the column."""
    for key, value in settings.items():
        names = value if isinstance(value, list) else [value]
        if key.endswith(("Col", "Cols")) and name in names:
            return True
    return False


def may_read(model: PipelineModel, name: str) -> bool:
    """Whether scoring needs the column. A stage of another library may need any."""
    return any(not isinstance(stage, Stage) or _reads_column(stage, name) for stage in open_stages([model]))


def _reads_column(stage: Stage, name: str) -> bool:
    settings = stage._given(stage.settings.keys() - _FOR_TRAINING)
    if names_column(settings, name) or ("cooldown" in settings and name == stage._get("timeCol")):
        return True
    if "costs" in settings and name in settings["costs"]._columns():
        return True
    encoder = getattr(stage._state(), "encoder", None)
    if encoder is None:
        # A stage without features follows a classifier.
        return name in ("score", "probability", *getattr(stage._state(), "byCols", ()))
    return name in encoder.columns


def read_saved_inputs(saved: Place, model: PipelineModel) -> dict[str, str]:
    """The columns that a model needs, with their types. One saved from Python does not say."""
    if not isinstance(model, persistence.PipelineModel):
        return {}
    if model._input_types is not None:
        return model._input_types
    if not (saved / _COLUMNS).exists():
        if model.uid.startswith(_FROM_A_JOB):
            raise ImbalError(f"{saved} is not a whole model: it lacks {_COLUMNS}. Copy or train the model again.")
        return {}
    try:
        return json.loads((saved / _COLUMNS).read_text())
    except ValueError:
        raise ImbalError(f"{saved / _COLUMNS} is truncated or damaged. Copy or train the model again.") from None
