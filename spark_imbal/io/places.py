"""Paths on any file system that Spark can reach, through Hadoop's own client."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any, cast

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from spark_imbal.core.errors import ImbalError

_SPELLINGS = {
    r"s3[an]?://(?:[^/]*@)?([^/]+)": r"s3://\1",
    r"(?:abfs|wasb)s?://([^/.]+)[^/]*": r"abfs://\1",
    r"(?:s?web)?hdfs://([^/:]+)[^/]*": r"hdfs://\1",
}
"""Several clients reach one store, each under a scheme, a host or a port of its own."""


def read_bytes(jvm: Any, file_system: Any, path: Any) -> bytes:
    stream = file_system.open(path)
    try:
        return bytes(jvm.org.apache.commons.io.IOUtils.toByteArray(stream))
    finally:
        stream.close()


class Place:
    """A file or folder. `str(place)` is its full address. Naming and comparing places asks nothing of a store."""

    def __init__(self, spark: SparkSession, address: str) -> None:
        self._jvm = cast(Any, spark._jvm)
        self._hadoop = spark._jsparkSession.sessionState().newHadoopConf()
        self._to_path = self._jvm.org.apache.hadoop.fs.Path
        if not re.match(r"[\w+.-]+:/", address) and self._hadoop.get("fs.defaultFS").startswith("file:"):
            address = os.path.abspath(os.path.expanduser(address))  # the JVM has a working folder of its own
        self._path = self._to_path(address)
        if not re.match(r"[\w+.-]+://[^/]", address):
            self._path = self._path.getFileSystem(self._hadoop).makeQualified(self._path)
        self._is_local = str(self).startswith("file:")

    @cached_property
    def _fs(self) -> Any:
        file_system = self._path.getFileSystem(self._hadoop)
        if self._is_local:
            return file_system.getRawFileSystem()  # the default one leaves a .crc beside each file
        return file_system

    def _at(self, path: Any) -> "Place":
        other = copy(self)
        other._path = path
        return other

    def __str__(self) -> str:
        return self._path.toString()

    def __truediv__(self, name: str) -> "Place":
        return self._at(self._to_path(f"{str(self).rstrip('/')}/{name}"))

    @property
    def parent(self) -> "Place":
        """The top of a file system is its own parent."""
        return self._at(self._path.getParent() or self._path)

    @property
    def name(self) -> str:
        """Empty at the top of a file system."""
        return self._path.getName()

    def as_glob(self) -> str:
        """Spark's readers take every path as a glob; this one matches only itself."""
        return re.sub(r"[][{}*?\\]", r"\\\g<0>", str(self))

    def exists(self) -> bool:
        return self._fs.exists(self._path)

    def is_folder(self) -> bool:
        return self._fs.isDirectory(self._path)

    def is_file(self) -> bool:
        return self._fs.isFile(self._path)

    def modified(self) -> float:
        """Seconds since 1970, and 0 for a missing path."""
        try:
            return self._fs.getFileStatus(self._path).getModificationTime() / 1000
        except Py4JJavaError:
            if self.exists():
                raise
            return 0

    def names(self) -> list[str]:
        """What a folder holds; nothing for a file or a missing path."""
        if not self.is_folder():
            return []
        return sorted(entry.getPath().getName() for entry in self._fs.listStatus(self._path))

    def files(self, skipped: str = "") -> Iterator[str]:
        """Every file in a folder, at any depth, by its path within the folder. A link is a file, and not followed."""
        pending = [(self._path, "")] if self.is_folder() else []
        for folder, prefix in pending:
            for entry in self._fs.listStatus(folder):
                path = entry.getPath()
                name = prefix + path.getName()
                if name == skipped:
                    continue
                if entry.isDirectory() and not (self._is_local and os.path.islink(path.toUri().getPath())):
                    pending.append((path, f"{name}/"))
                else:
                    yield name

    def matches(self) -> list["Place"]:
        """The paths that this one stands for as a glob, unless it is there under this very name."""
        if self.exists():
            return [self]
        return [self._at(entry.getPath()) for entry in self._fs.globStatus(self._path) or []]

    def glob(self, pattern: str) -> list["Place"]:
        """The paths within this folder that match the pattern."""
        found = self._fs.globStatus(self._to_path(f"{self.as_glob().rstrip('/')}/{pattern}"))
        return [self._at(entry.getPath()) for entry in found or []]

    def real(self) -> "Place":
        """The same place with symbolic links followed."""
        if not self._is_local:
            return self
        return self._at(self._to_path("file:" + os.path.realpath(self._path.toUri().getPath())))

    def contains(self, other: "Place") -> bool:
        """Whether `other` is this place or lies under it, however the two are spelled."""
        return other._spell_plainly().startswith(self._spell_plainly())

    def _spell_plainly(self) -> str:
        address = re.sub(r"^[^/]+(//[^/]*)?", lambda store: store[0].lower(), str(self.real()))
        for spelling, plain in _SPELLINGS.items():
            address = re.sub(f"^{spelling}", plain, address)
        return address.rstrip("/") + "/"

    def read_text(self) -> str:
        return read_bytes(self._jvm, self._fs, self._path).decode()

    def write_text(self, text: str) -> None:
        stream = self._fs.create(self._path)
        try:
            stream.write(bytearray(text.encode()))
        finally:
            stream.close()

    def write_json(self, value: Any) -> None:
        self.write_text(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False, default=str) + "\n")

    def make_folder(self) -> None:
        if not self._fs.mkdirs(self._path):
            raise ImbalError(f"Cannot create the folder {self}. Check the path and its permissions.")

    def copy_mode(self, other: "Place") -> None:
        """Opens this place to those who may read `other`, and to nobody else."""
        mode = self._fs.getFileStatus(other._path).getPermission().toShort() & 0o777
        if self.is_folder():
            mode |= 0o700 | (mode & 0o044) >> 2  # whoever may read a folder must be able to enter it
        permission = self._jvm.org.apache.hadoop.fs.permission.FsPermission(f"{mode:03o}")
        self._fs.setPermission(self._path, permission)

    def move_to(self, target: "Place") -> None:
        target.parent.make_folder()
        # Hadoop would move it inside an existing folder, and reports failure by returning false.
        if target.exists() or not self._fs.rename(self._path, target._path):
            raise ImbalError(f"Cannot move {self} to {target}. Check its permissions, and that no other job writes it.")

    def merge_into(self, target: "Place") -> None:
        """Moves what `target` lacks. A rename that was cut off can have left a file in either place, or in both."""
        if self.exists() and not target.exists():
            self.move_to(target)
        for name in self.names():
            (self / name).merge_into(target / name)

    def delete(self) -> None:
        if not self._fs.delete(self._path, True) and self.exists():
            raise ImbalError(f"Cannot delete {self}. Check its permissions.")

    def delete_if_empty(self) -> None:
        with suppress(Py4JJavaError):  # which is how a file system says that it is not
            self._fs.delete(self._path, False)
