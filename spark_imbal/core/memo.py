"""Work that several fits of the same rows would each do, done once."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

Result = TypeVar("Result")


@dataclass
class _Note:
    inputs: tuple[Any, ...]
    """Kept alive, so that no other object can take the identity of one."""
    lock: threading.Lock = field(default_factory=threading.Lock)
    results: list[Any] = field(default_factory=list)
    """Empty until the work has succeeded."""


class Memo:
    """Remembers results for as long as a fit holds it. Of the threads that ask at once, one works and the others wait.

    An input that cannot be hashed counts as the same only if it is the same object. So does a table, which lets one
    shared result lead to the next. Nobody may change a result.
    """

    def __init__(self) -> None:
        self._notes: dict[Hashable, _Note] = {}
        self._lock = threading.Lock()

    def call(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """``work(*arguments)``, for a function that depends on nothing else."""
        return self.take(lambda: work(*arguments), work, *arguments)

    def take(self, make: Callable[[], Result], *inputs: Any) -> Result:
        """What ``make`` gives. ``inputs`` are a name for the work, and everything that bears on its result."""
        with self._lock:
            note = self._notes.setdefault(tuple(map(_identify, inputs)), _Note(inputs))
        with note.lock:
            if not note.results:
                note.results.append(make())
        result: Result = note.results[0]
        return result


def _identify(value: Any) -> Any:
    try:
        hash(value)
    except TypeError:
        return type(value), id(value)
    return value
