"""Logging a model to MLflow, as a ``pyfunc`` that needs no Spark. It needs the ``mlflow`` extra."""

import json
import shutil
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.fitted import FittedClassifier
from spark_imbal.core.saved_format import StageRecord, stage_folder
from spark_imbal.kernels.trees.members import SklearnMember
from spark_imbal.serving.predictor import Predictor

__all__ = ["log_model"]

_LIBRARIES = ("numpy", "pandas", "pyarrow", "scipy", "xgboost")
_OUTPUT_TYPES = {"f": "double", "b": "boolean", "O": "string"}


def log_model(model: Any, name: str) -> Any:
    """Log a fitted model to the active MLflow run, with a signature. Its ``pyfunc`` form is a ``Predictor``.

    The model carries this library's code, and its requirements leave out PySpark.

    Parameters
    ----------
    model : Model, PipelineModel or Predictor
        Anything that a ``Predictor`` can run.
    name : str
        The model's name within the run.

    Returns
    -------
    mlflow.models.model.ModelInfo
        Its ``model_uri`` is what ``mlflow.pyfunc.load_model`` and ``mlflow models serve`` take.

    Examples
    --------
    >>> import mlflow
    >>> import spark_imbal.mlflow
    >>> payments = spark.range(100).selectExpr("id * 10 as amount", "if(id < 90, 'ok', 'fraud') as label")
    >>> model = si.CostSensitiveTreeClassifier(inputCols=["amount"]).fit(payments)
    >>> with mlflow.start_run():
    ...     logged = si.mlflow.log_model(model, "fraud")
    >>> mlflow.pyfunc.load_model(logged.model_uri).predict({"amount": 950})
       score prediction
    0    1.0      fraud
    """
    try:
        import mlflow.pyfunc
    except ImportError as error:
        raise ImbalError('log_model needs MLflow. Install it with pip install "spark-imbal[mlflow]".') from error
    predictor = model if isinstance(model, Predictor) else Predictor.of(model)
    with tempfile.TemporaryDirectory() as scratch:
        saved, code = Path(scratch, "model"), Path(scratch, "spark_imbal")
        _save(predictor._stages, saved)
        shutil.copytree(Path(__file__).parent, code, ignore=shutil.ignore_patterns("__pycache__"))
        return mlflow.pyfunc.log_model(
            name=name,
            loader_module=__name__,
            data_path=str(saved),
            code_paths=[str(code)],
            signature=_signature(predictor),
            pip_requirements=_requirements(predictor),
        )


@dataclass(frozen=True)
class _Pyfunc:
    predictor: Predictor

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        from mlflow.exceptions import MlflowException

        try:
            return self.predictor.predict(model_input)
        except ImbalError as error:  # MLflow's server passes on the message of no other error
            raise MlflowException.invalid_parameter_value(str(error)) from error

    def get_raw_model(self) -> Predictor:
        return self.predictor


def _load_pyfunc(path: str) -> _Pyfunc:
    """MLflow's entry point. It has already run the code that the model carries, so a pickle adds no risk."""
    return _Pyfunc(Predictor.load(path, trusted=True))


def _signature(predictor: Predictor) -> Any:
    """MLflow's scalar types would refuse a long as a number, a code as a category and any time with a zone.

    So the inputs are named there, and the Predictor checks their types.
    """
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, Schema

    features = [name for state in _classifiers(predictor) for name in state.encoder.columns]
    inputs = [ColSpec(AnyType(), name) for name in dict.fromkeys([*features, *predictor._layout.numbers])]
    outputs = [ColSpec(_OUTPUT_TYPES[kind.kind], name) for name, kind in predictor.predict([]).dtypes.items()]
    return ModelSignature(Schema(list(inputs)), Schema(list(outputs)))


def _classifiers(predictor: Predictor) -> list[FittedClassifier]:
    return [stage.state for stage in predictor._stages if isinstance(stage.state, FittedClassifier)]


def _requirements(predictor: Predictor) -> list[str]:
    from importlib import import_module
    from importlib.metadata import packages_distributions

    pins = {name: import_module(name).__version__ for name in _LIBRARIES}
    members = [member for state in _classifiers(predictor) for member in state.members]
    if learners := {type(member.model) for member in members if isinstance(member, SklearnMember)}:
        owners = packages_distributions()
        modules = {"sklearn", *(learner.__module__.partition(".")[0] for learner in learners)} - set(pins)
        pins |= {name: version(name) for module in sorted(modules) for name in owners.get(module, ())}
    return [f"{name}=={number}" for name, number in pins.items()]


def _save(stages: list[StageRecord], folder: Path) -> None:
    """As a PipelineModel, but from this process: on a cluster, Spark's writers cannot reach the driver's disk."""
    import pyspark

    from spark_imbal.core.archive import Archive

    common = {"timestamp": round(time.time() * 1000), "sparkVersion": pyspark.__version__, "defaultParamMap": {}}
    settings = {"stageUids": [stage.uid for stage in stages], "language": "Python"}
    pipeline = {"class": "pyspark.ml.pipeline.PipelineModel", "uid": "PipelineModel_mlflow", "paramMap": settings}
    _write_metadata(folder, common | pipeline)
    for index, stage in enumerate(stages):
        place = folder / stage_folder(stage.uid, index, len(stages))
        metadata, data = Archive().of_stage(stage, pyspark.__version__)
        _write_metadata(place, metadata)
        if data:
            (place / "data").mkdir()
            pq.write_table(pa.table({"start": [0], "bytes": [data]}), place / "data" / "part-0.parquet")


def _write_metadata(folder: Path, metadata: dict[str, Any]) -> None:
    (folder / "metadata").mkdir(parents=True)
    (folder / "metadata" / "part-0.txt").write_text(json.dumps(metadata) + "\n", encoding="utf-8")
