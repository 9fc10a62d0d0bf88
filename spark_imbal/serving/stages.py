"""A fitted model as plain records, from its saved folder or from the Spark objects in memory."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import pyarrow.parquet as pq
from pyarrow import fs

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.fitted import (
    Fitted,
    FittedCalibrator,
    FittedClassifier,
    FittedRareEvent,
    FittedThreshold,
    FittedTree,
)
from spark_imbal.core.saved_format import (
    StageRecord,
    checked_data,
    reading,
    require_known_version,
    stage_folder,
    unpacker,
)
from spark_imbal.kernels.trees.members import SparkMember

_STATES: dict[str, type[Fitted]] = {
    "Calibrator": FittedCalibrator,
    "ThresholdTuner": FittedThreshold,
    "CostSensitiveTreeClassifier": FittedTree,
    "RareEventClassifier": FittedRareEvent,
}
"""Every other stage with a state is a classifier whose members vote."""

_SEARCHES = ("CrossValidatorModel", "TrainValidationSplitModel")


def flattened(model: Any) -> Iterator[Any]:
    """The stages that a Spark model runs, in order."""
    if type(model).__name__ in _SEARCHES:
        yield from flattened(model.bestModel)
    elif isinstance(getattr(model, "stages", None), (list, tuple)):
        for stage in model.stages:
            yield from flattened(stage)
    else:
        yield model


def stages_of(model: Any) -> Iterator[StageRecord]:
    if not hasattr(model, "uid"):
        raise ImbalError(f"Expected a fitted model, but got {type(model).__name__}. For a path, use Predictor.load.")
    for stage in flattened(model):
        # A user's subclass may do anything in its transform.
        if not hasattr(stage, "_public_name") or not type(stage).__module__.startswith("spark_imbal."):
            _refuse_foreign(type(stage).__name__)
        record = StageRecord.of(stage)
        _require_runnable(record.name, record.state is not None)
        for member in getattr(record.state, "members", ()):
            if isinstance(member, SparkMember):
                _refuse_learner(record.name, type(member.model).__name__)
        yield record


def saved_stages(path: str | os.PathLike[str], trusted: bool) -> list[StageRecord]:
    path = os.fspath(path)
    with reading(path):
        if "://" in path or path.startswith("file:"):
            files, root = fs.FileSystem.from_uri(path.replace("s3a://", "s3://", 1))
        else:
            files, root = fs.LocalFileSystem(), os.path.abspath(path)
        folder = _Folder(files, root.rstrip("/"))
        if not folder.has("metadata") and folder.has("model/metadata"):
            raise ImbalError(f"{path} is the output of a run. Load the model in it, {path.rstrip('/')}/model.")
        return list(_read(folder, trusted))


@dataclass(frozen=True)
class _Folder:
    files: fs.FileSystem
    path: str

    def __truediv__(self, name: str) -> "_Folder":
        return _Folder(self.files, f"{self.path}/{name}")

    def has(self, name: str) -> bool:
        return bool(self.files.get_file_info((self / name).path).type != fs.FileType.NotFound)

    def parts(self) -> Iterator[Any]:
        """The files that Spark would read, open."""
        for entry in self.files.get_file_info(fs.FileSelector(self.path)):
            if entry.is_file and not entry.base_name.startswith(("_", ".")):
                with self.files.open_input_file(entry.path) as file:
                    yield file

    def metadata(self) -> dict[str, Any]:
        return json.loads(b"".join(file.read() for file in (self / "metadata").parts()))

    def chunks(self) -> Iterator[tuple[int, bytes]]:
        for file in (self / "data").parts():
            table = pq.ParquetFile(file).read(use_threads=False)
            yield from zip(table["start"].to_pylist(), table["bytes"].to_pylist())


def _read(folder: _Folder, trusted: bool) -> Iterator[StageRecord]:
    metadata = folder.metadata()
    package, _, name = metadata["class"].rpartition(".")
    if package == "spark_imbal":
        yield _read_ours(folder, name, metadata, trusted)
    elif name == "PipelineModel":
        uids = metadata["paramMap"]["stageUids"]
        for index, uid in enumerate(uids):
            yield from _read(folder / stage_folder(uid, index, len(uids)), trusted)
    elif name in _SEARCHES:
        yield from _read(folder / "bestModel", trusted)
    else:
        _refuse_foreign(name)


def _read_ours(folder: _Folder, name: str, metadata: dict[str, Any], trusted: bool) -> StageRecord:
    require_known_version(folder.path, metadata)
    _require_runnable(name, metadata["state"] is not None)
    if "subclass" in metadata:
        _refuse_foreign(f"a subclass of {name}")

    def refuse_nested(index: int) -> NoReturn:
        _refuse_learner(name, (folder / f"stages/{int(index)}").metadata()["class"].rpartition(".")[2])

    unpack = unpacker(checked_data(metadata, folder.chunks), refuse_nested, trusted)
    try:
        state = metadata["state"] and _STATES.get(name, FittedClassifier).from_saved(unpack(metadata["state"]))
    except ImportError as error:
        raise ImbalError(f"The learner of {name} needs the module {error.name!r}. Install it.") from error
    given, defaults = (
        {key: unpack(value) for key, value in metadata[part].items()} for part in ("paramMap", "defaultParamMap")
    )
    return StageRecord(name, metadata["uid"], given, defaults, state)


def _require_runnable(name: str, is_fitted: bool) -> None:
    if is_fitted or name == "MinimumRisk":
        return
    if name == "AlertBudget":
        raise ImbalError(
            "Predictor cannot run AlertBudget, which ranks all the rows of a period against each other. Leave it out"
            " of the model, and apply it in Spark to the scored table."
        )
    raise ImbalError(f"Predictor cannot run {name}, which is not a fitted model. Give it the result of fit.")


def _refuse_foreign(name: str) -> NoReturn:
    if name == "Pipeline":
        _require_runnable(name, False)
    raise ImbalError(
        f"Predictor cannot run {name}, which needs Spark. Train a pipeline of spark_imbal's stages alone; its"
        " classifiers take text, dates and missing values directly, through inputCols."
    )


def _refuse_learner(name: str, learner: str) -> NoReturn:
    raise ImbalError(
        f"Predictor cannot run this {name}, because its learner, {learner}, needs Spark. Train it with learner='gbt',"
        " 'adaboost', 'tree' or a scikit-learn classifier."
    )
