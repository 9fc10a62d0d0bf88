"""Opening a store, and refusing one that would give a wrong past."""

import json
import math
import os
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from spark_imbal.core.errors import ImbalError, StoreError, listed
from spark_imbal.core.settings import is_number
from spark_imbal.kernels.history.tiles import LostPage
from spark_imbal.serving.history.contents import (
    FORMAT_VERSION,
    HEAD,
    HEAD_SPACE,
    RECEIPTS,
    Contents,
    Filled,
    Head,
    Spaces,
)
from spark_imbal.serving.history.database import Database, KeySpace, Result, Transaction, is_url, mask_address
from spark_imbal.serving.history.events import NOBODY, make_key, read_names
from spark_imbal.serving.history.plan import Recipe
from spark_imbal.serving.history.redis import RedisDatabase
from spark_imbal.serving.history.sqlite import SQLiteDatabase

_EXPIRED_AT_ONCE = 1000


class Store:
    """All of ``HistoryStore`` that needs no Spark."""

    def __init__(self, address: str | os.PathLike[str], timeout: float = 2.0) -> None:
        if not is_number(timeout) or not 0 < timeout < math.inf:
            raise ImbalError(f"timeout must be a number of seconds above 0, but is {timeout!r}.")
        self._database = _open_database(address, timeout)

    def forget(self, /, **entity: Any) -> int:
        """Delete one entity's past, and leave no copy of it in a SQLite file.

        Its events still count for their other entities, such as the terminals that a card paid at.

        Parameters
        ----------
        **entity
            The value of each of the entity's columns, such as ``card=7``.

        Returns
        -------
        int
            The number of its events that the store had.
        """

        def forget_some(transaction: Transaction) -> int:
            head = self._read_head(transaction)
            contents = Contents(transaction, self._require_filled(head))
            if head.is_filling:
                # What a fill has written so far may hold the entity too.
                head.stop_filling().write(transaction)
            return contents.forget_some(*_find_entity(contents.filled.recipe, entity))

        forgotten = 0
        while some := self._transact(forget_some, writes=True):
            forgotten += some
        filled = self._require_filled(self._transact(self._read_head))
        while self._expire(filled, _EXPIRED_AT_ONCE):
            pass
        self._drop_abandoned()
        self._database.erase()
        return forgotten

    def __repr__(self) -> str:
        return f"HistoryStore({self._database.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._database.address, self._database.timeout)

    def _transact(self, work: Callable[[Transaction], Result], writes: bool = False) -> Result:
        try:
            return self._database.transact(work, writes)
        except LostPage:
            raise StoreError(
                f"Part of the history store {self._database.name} is missing, so it is damaged, or Redis has evicted"
                " it. Fill it again."
            ) from None

    def _read_head(self, transaction: Transaction) -> Head:
        (text,) = KeySpace(transaction, HEAD_SPACE).get([HEAD])
        if text is None:
            return Head()
        saved = _parse_head(text)
        if saved["format"] > FORMAT_VERSION:
            raise StoreError(
                f"The history store {self._database.name} is of format version {saved['format']}, which is newer than"
                f" this release reads ({FORMAT_VERSION}). Upgrade spark-imbal."
            )
        return Head.decode(saved)

    def _require_filled(self, head: Head, recipe: Recipe | None = None) -> Filled:
        name = self._database.name
        if head.filled is None:
            raise StoreError(
                f"The history store {name} has not been filled, so every entity would look new.",
                fix="Fill it with HistoryStore(address).fill(model, events).",
                job_fix="Fill it with spark-imbal fill.",
            )
        own = head.filled.recipe
        if recipe is not None and recipe != own:
            part = next(part for part in recipe if recipe[part] != own.get(part))
            raise StoreError(
                f"The history store {name} was filled for another history: it has {own.get(part)!r} for {part}, and"
                f" the model has {recipe[part]!r}. Fill a store for this model."
            )
        return head.filled

    def _expire(self, filled: Filled, most: int) -> int:
        return sum(self._database.expire(space, filled.horizon, most) for space in (*filled.spaces, RECEIPTS))

    def _drop_abandoned(self) -> None:
        def strike_off(generation: int, transaction: Transaction) -> None:
            head = self._read_head(transaction)
            head._replace(abandoned=tuple(each for each in head.abandoned if each != generation)).write(transaction)

        for generation in self._transact(self._read_head).abandoned:
            for space in Spaces.of_generation(generation):
                self._database.drop(space)
            self._transact(partial(strike_off, generation), writes=True)


@lru_cache(16)
def _parse_head(text: bytes) -> dict[str, Any]:
    """Every request reads the head, which seldom changes. Nothing alters what this returns."""
    return dict(json.loads(text))


def _open_database(address: Any, timeout: float) -> Database:
    if not isinstance(address, (str, os.PathLike)) or not os.fspath(address):
        raise ImbalError("The address of a history store must be the path of a file, or redis://host:port.")
    address = os.fspath(address)
    if address.startswith(("redis://", "rediss://")):
        return RedisDatabase(address, timeout)
    if is_url(address):
        raise ImbalError(
            f"A history store cannot be at {mask_address(address)}. Give the plain path of a file on this machine's own"
            " disk, or redis://host:port."
        )
    return SQLiteDatabase(address, timeout)


def _find_entity(recipe: Recipe, given: dict[str, Any]) -> tuple[int, int, set[int]]:
    """The entity's kind and key, and every kind that names it, as a pair of a card and a terminal names the card."""
    entities = recipe["entityCols"]
    kinds = {kind for kind, columns in enumerate(entities) if set(given) <= set(columns)}
    kind = next((kind for kind in kinds if len(entities[kind]) == len(given)), None)
    if kind is None:
        raise ImbalError(
            f"The store's entities are {listed(' and '.join(columns) for columns in entities)}, but"
            f" {listed(given) or 'none'} was given. Give a value for each column of one of them."
        )
    types = recipe["entity types"]
    zone = recipe["time zone"]
    key = make_key([read_names([given[name]], name, types[name], zone)[0] for name in entities[kind]])
    if key == NOBODY:
        raise ImbalError("An entity that is null or blank has no past. Give the one to forget.")
    return kind, key, kinds
