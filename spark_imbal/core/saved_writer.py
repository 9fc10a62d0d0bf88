"""The one writer of saved stages, which never leaves a path without a stage that opens.

The new stage's parts are written beside the old ones, under new names. Its metadata is added after them, and only
then is the old metadata deleted, and the old parts last. So each metadata file always has all its parts.
"""

import hashlib
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from spark_imbal.core.archive import Archive, forget_training
from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.folders import Folder
from spark_imbal.core.saved_format import Metadata, PipelineRecord, StageRecord, format_metadata, name_stage_folder
from spark_imbal.core.saved_reader import read_whole_metadata

_CHUNK_BYTES = 2**22
"""Far below the 128 MB that Spark Connect takes in one message."""

_TIMED_PART = re.compile(r"(?:data|stages/[^/]+)_(?P<time>\d{13})(?=/)")
_UNTIMED_PART = re.compile(
    r"(?:data|stages/[^/]+|treesMetadata|estimator|evaluator|bestModel|subModels|epm_[^/]+|classifier|model_\d+)(?=/)"
)
"""The parts of formats 1 and 2, and of the models that Spark itself writes."""


class StageWriter:
    """Saves one record. A stage that is nested in it and is no record yet goes to ``describe`` to become one.

    Where ``describe`` gives None the stage is not ours, and ``save_foreign`` saves it and returns a checksum.
    """

    def __init__(
        self,
        describe: Callable[[Any], StageRecord | PipelineRecord | None] = lambda record: record,
        save_foreign: Callable[[Any, Any], str] | None = None,
    ) -> None:
        self._describe = describe
        self._save_foreign = save_foreign
        self._time = round(time.time() * 1000)
        self._begun: list[Folder] = []

    def save(self, record: StageRecord | PipelineRecord, folder: Folder, overwrite: bool) -> None:
        is_occupied = bool(folder.list_files())
        if is_occupied:
            # The order of two saves must not depend on two machines' clocks.
            self._time = max(self._time, _require_replaceable(folder, overwrite) + 1)
        try:
            metadata = self._write_parts(record, folder)
        except BaseException:
            self._delete_begun_parts()
            raise
        (folder / "metadata").add_text(format_metadata(metadata))
        if is_occupied:
            _delete_older_saves(folder)

    def _write_parts(self, record: StageRecord | PipelineRecord, folder: Folder) -> Metadata:
        """Write all but the metadata, and return that."""
        if isinstance(record, PipelineRecord):
            return self._write_pipeline(record, folder)
        return self._write_stage(record, folder)

    def _write_pipeline(self, pipeline: PipelineRecord, folder: Folder) -> Metadata:
        # Spark's reader uses these uids only to find the folders. Each stage's true uid is in its own metadata.
        uids = [f"{stage.uid}_{self._time}" for stage in pipeline.stages]
        names = [name_stage_folder(uid, index, len(uids)) for index, uid in enumerate(uids)]
        kind = "PipelineModel" if pipeline.is_fitted else "Pipeline"
        return {
            "class": f"pyspark.ml.pipeline.{kind}",
            "timestamp": self._time,
            "uid": pipeline.uid,
            "paramMap": {"stageUids": uids, "language": "Python"},
            "defaultParamMap": {},
            "inputTypes": pipeline.input_types,
            "nested": [self._write_nested(stage, folder, name) for stage, name in zip(pipeline.stages, names)],
        }

    def _write_stage(self, stage: StageRecord, folder: Folder) -> Metadata:
        archive = Archive()
        metadata = {
            "class": f"spark_imbal.{stage.name}",
            "timestamp": self._time,
            "uid": stage.uid,
            "paramMap": {name: archive.pack(forget_training(value)) for name, value in stage.given.items()},
            "defaultParamMap": {name: archive.pack(forget_training(value)) for name, value in stage.defaults.items()},
            "state": archive.pack(stage.state),
            **{name: archive.pack(value) for name, value in stage.extras.items()},
            "dataSha256": None,
        }
        if data := archive.to_bytes():
            metadata["data"] = f"data_{self._time}"
            metadata["dataSha256"] = hashlib.sha256(data).hexdigest()
            chunks = [(start, data[start : start + _CHUNK_BYTES]) for start in range(0, len(data), _CHUNK_BYTES)]
            self._begin(folder, metadata["data"]).write_chunks(chunks)
        metadata["nested"] = [
            self._write_nested(nested, folder, f"stages/{index}_{self._time}")
            for index, nested in enumerate(archive.stages)
        ]
        return metadata

    def _write_nested(self, stage: Any, parent: Folder, name: str) -> dict[str, str]:
        """Write a stage within its parent's folder, and return what the parent's metadata says of it."""
        folder = self._begin(parent, name)
        record = self._describe(stage)
        if record is None:
            assert self._save_foreign is not None
            return {"folder": name, "sha256": self._save_foreign(stage, folder)}
        metadata = self._write_parts(record, folder)
        (folder / "metadata").add_text(format_metadata(metadata))
        return {"folder": name}

    def _begin(self, parent: Folder, name: str) -> Folder:
        self._begun.append(parent / name)
        return parent / name

    def _delete_begun_parts(self) -> None:
        # The failure that led here is the one to report. The next save deletes whatever is left.
        with suppress(Exception):
            for part in self._begun:
                part.delete()


def _require_replaceable(folder: Folder, overwrite: bool) -> int:
    """Refuse a folder whose files may not be replaced. Return the time of the stage that it holds, or 0."""
    texts = {}
    if (folder / "metadata").list_files():
        texts = (folder / "metadata").read_texts()
    elif _holds_only_parts(folder):
        return 0
    # Only the start is read, so that a damaged stage can be replaced.
    if not any(text.startswith('{"class"') for text in texts.values()):
        raise ImbalError(
            f"{folder.path} holds files, and is not a saved stage, so nothing was written. Save to a new or empty"
            " folder, or delete those files first."
        )
    if not overwrite:
        raise ImbalError(
            f"{folder.path} already exists, and holds a saved stage. To replace it, use write().overwrite().save(path)."
        )
    whole = read_whole_metadata(texts, folder.path)
    return max((metadata["timestamp"] for metadata in whole.values()), default=0)


def _holds_only_parts(folder: Folder) -> bool:
    """Whether all its files are what a first save left when it was killed."""
    own_name = folder.path.rpartition("/")[2]
    part = re.compile(f"/{re.escape(own_name)}/{_TIMED_PART.pattern}")
    return all(part.search(unquote(address)) for address in folder.list_files())


def _delete_older_saves(folder: Folder) -> None:
    """Keep only the newest whole save, which is another job's if two ran at once."""
    place = folder / "metadata"
    addresses = place.list_files()
    whole = read_whole_metadata(place.read_texts(), folder.path)
    newest = max(whole, key=lambda name: whole[name]["timestamp"])
    for address in addresses:
        name = unquote(address.rpartition("/")[2])
        if name != newest:
            (place / name).delete()
    # The path that the user gave may be relative, and the addresses of the files are not.
    root = addresses[0].rpartition("/metadata/")[0]
    try:
        files = [unquote(address.removeprefix(f"{root}/")) for address in folder.list_files()]
        for name in _find_older_parts(files, whole[newest]["timestamp"]):
            (folder / name).delete()
    except Exception as error:  # The new stage is in place, so the save has not failed.
        log.warning("%s is saved, but parts of the stage that it replaces could not be deleted: %s", folder.path, error)


def _find_older_parts(files: list[str], newest_time: int) -> set[str]:
    """Of a folder's files, the parts of earlier saves. Any other file is the user's, and stays."""
    parts = set()
    for file in files:
        if timed := _TIMED_PART.match(file):
            if int(timed["time"]) < newest_time:
                parts.add(timed[0])
        elif untimed := _UNTIMED_PART.match(file):
            parts.add(untimed[0])
    return parts
