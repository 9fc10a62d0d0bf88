"""A random key for every row that depends on the rows and the seed alone, not on their order or partitioning.

A key is a hash of a few columns, or of all of them. Counting the hashes finds rows that share one, and those are
numbered, so that identical rows are still drawn independently.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.errors import log
from spark_imbal.core.held import Held
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import is_vector_type, require_columns, sql_for_column
from spark_imbal.engine.exchange import partitions_for
from spark_imbal.engine.frames import collect, is_among, local_frame, replicate, sql_by_cohort
from spark_imbal.engine.key_counts import KeyCensus, count_keys
from spark_imbal.engine.naming import pick_columns
from spark_imbal.engine.packing import pack
from spark_imbal.engine.steady import Guard, changed_error, explain_changes, find_changing_columns, sql_for_mark
from spark_imbal.engine.table import Table
from spark_imbal.kernels.blocks import Blocks, LocalBlocks
from spark_imbal.kernels.random.boundaries import key_boundaries
from spark_imbal.kernels.random.copies import number_in_order
from spark_imbal.kernels.random.hashing import POSITIONS, mix, position, salt_of
from spark_imbal.kernels.random.quotas import level_off
from spark_imbal.kernels.random.row_hashes import hash_rows

POSITION = "shiftrightunsigned(key, 11)"
"""SQL for the top 53 bits of a row's key, by which keys are ordered."""
SAMPLE_SALT = -1
"""A sample's keys are salted again, so that it says nothing about the rows that a draw takes."""

_VARIED = (T.DoubleType, T.FloatType, T.LongType, T.DecimalType, T.TimestampType)
"""Types whose values seldom repeat."""
_VARIED_TRIED = 3
_SAMPLED_SHARE = 100
"""The sample wants one row in this many of a large class."""
_FEWEST_SAMPLED = 100


@dataclass(frozen=True)
class Keyed:
    """``frame`` is the table's labelled rows with a ``key``; ``keys`` holds every row's cohort and key."""

    table: Table
    frame: DataFrame
    keys: Blocks
    salt: int

    def boundaries(self, ranks: dict[int, list[int]]) -> dict[int, list[int]]:
        """For each cohort, the positions that exactly these many of its keys come before."""
        return key_boundaries(self.keys, dict(enumerate(self.table.sizes.tolist())), ranks)

    @property
    def sample_rates(self) -> np.ndarray:
        """The share of each cohort that is sampled. Where the driver lacks room, the largest classes give way first."""
        counts = self.table.class_sizes
        wanted = np.minimum(counts, np.maximum(LIMITS.sample_rows, counts / _SAMPLED_SHARE))
        wanted = level_off(wanted, LIMITS.sample_values / max(self.table.features.stored, 1))
        rates = np.minimum(np.maximum(wanted, _FEWEST_SAMPLED) / counts, 1)
        return rates[self.table.class_of]

    def sample(self, columns: Sequence[str]) -> tuple[pa.Table, np.ndarray]:
        """Some rows of every class, in a fixed order, and how many rows each stands for."""
        rates = self.sample_rates
        drawn = take_share(self.frame, rates)
        sample = collect_rows(pick_columns(drawn, [*columns, "cohort", "key"]))
        return sample, 1 / rates[sample["cohort"].to_numpy()]


def sql_for_sample(rates: np.ndarray, salt: int = SAMPLE_SALT) -> str:
    """SQL for a share of each cohort, as ``uniform(key, salt) < share`` takes them."""
    ends = np.minimum(rates, 1) * POSITIONS
    return f"shiftrightunsigned(xxhash64(key, {salt}L), 11) < {sql_by_cohort(ends.tolist())}"


def is_in_share(frame: DataFrame, rates: np.ndarray, salt: int = SAMPLE_SALT) -> Any:
    """The condition that takes a share of each cohort of some keyed rows."""
    if not isinstance(frame, Held):
        return F.expr(sql_for_sample(rates, salt))
    ends = np.floor(np.minimum(rates, 1) * POSITIONS)
    return position(mix(frame.read("key").to_numpy(), salt)) < ends[frame.read("cohort").to_numpy()]


def take_share(frame: DataFrame, rates: np.ndarray, salt: int = SAMPLE_SALT) -> DataFrame:
    """A share of each cohort of some keyed rows."""
    return frame.where(is_in_share(frame, rates, salt))


def take_cohorts(frame: DataFrame, cohorts: Iterable[int]) -> DataFrame:
    """The keyed rows of these cohorts."""
    if isinstance(frame, Held):
        return frame.where(np.isin(frame.read("cohort"), list(cohorts)))
    return frame.where(is_among("cohort", cohorts))


def collect_rows(frame: DataFrame) -> pa.Table:
    """Keyed rows, in the order of their keys. Every caller has bounded their number."""
    sent, unpack = pack(frame)
    return unpack(collect(sent).sort_by("key"))


@contextmanager
def assign_keys(table: Table, seed: int, purpose: str, id_name: str | None = None) -> Iterator[Keyed]:
    """Give the rows their keys, as a rule in one pass. The frame outlasts the ``with`` block, but ``keys`` does not."""
    require_columns(table.source, [id_name], "idCol")
    id_name = id_name or table.schema.id
    ids = table.inner([id_name]) if id_name else []
    # With the row count in the salt, a draw from the result of a draw is independent of it.
    salt = salt_of(seed, purpose, table.rows)
    if isinstance(table.labelled, Held):
        yield _key_held_rows(table, table.labelled, salt, ids)
        return
    with explain_changes(), ExitStack() as caches:
        changing: list[str] = []
        counted = _count_hashes(table, salt, ids, changing, caches)
        if counted.census.marks != table.marks:
            caches.close()
            changing = _find_harmless_changes(table, ids)
            counted = _count_hashes(table, salt, ids, changing, caches)
        frame = counted.frame
        if counted.census.repeated:
            if changing:
                # Only the columns that change tell some rows apart, so these could trade places between scans.
                raise changed_error(table.outer(changing))
            frame = _tell_apart(table, counted)
        yield Keyed(table, frame, counted.keys, salt)


def _key_held_rows(table: Table, held: Held, salt: int, ids: list[str]) -> Keyed:
    """The keys that Spark would give these rows, which stay in their order."""
    cohorts = held.read("cohort").to_numpy()
    for names in _list_identities(table, ids, []):
        digests = hash_rows([np.full(table.rows, salt), cohorts, *map(held.read, names)], table.rows)
        keys = digests & ~_make_cohort_mask(table) | cohorts
        if len(pc.unique(keys)) == table.rows:
            break
    else:
        copies = number_in_order(keys, [_hash_held_content(table, held), *map(held.read_numbers, table.weights)])
        keys = np.where(copies == 0, keys, mix(keys, copies))
    return Keyed(table, held.with_column("key", keys), LocalBlocks([{"cohort": cohorts, "key": keys}]), salt)


def _make_cohort_mask(table: Table) -> int:
    """A hash's lowest bits are its cohort, so that counting them sends no column for it."""
    return 2 ** (len(table.sizes) - 1).bit_length() - 1


@dataclass(frozen=True)
class _CountedHashes:
    frame: DataFrame
    """The labelled rows behind their guard. Their ``key`` is a hash, which several may share."""
    keys: Blocks
    census: KeyCensus


def _count_hashes(table: Table, salt: int, ids: list[str], changing: list[str], caches: ExitStack) -> _CountedHashes:
    """Hash the first set of columns that tells the rows apart, or else the last. ``caches`` holds the counts."""
    mask = _make_cohort_mask(table)
    mark = sql_for_mark(table.sql_for_identity(name) for name in table.watched if name not in changing)
    for names in _list_identities(table, ids, changing):
        caches.close()
        digest = _sql_for_hash([f"{salt}L", "cohort", *map(table.sql_for_identity, names)])
        hashed = table.labelled.selectExpr("*", f"{digest} & {~mask}L | cohort as key")
        keys, census = caches.enter_context(count_keys(hashed.selectExpr("key", f"{mark} as mark"), table.rows, mask))
        if census.sizes != dict(enumerate(table.sizes.tolist())):
            raise changed_error()
        if not census.repeated:
            break
    assert census.fingerprint is not None
    guard = Guard(f"key ^ bigint({mark})", census.fingerprint)
    return _CountedHashes(guard(hashed), keys, census)


def _find_harmless_changes(table: Table, ids: list[str]) -> list[str]:
    """The columns that change between scans, where the stage only carries them along. Any other change is refused."""
    values = {field.name: table.sql_for_identity(field.name) for field in _list_hashable(table)}
    changing = find_changing_columns(table.labelled, values)
    used = {*table.inner([table.label, *table.schema.strata]), *ids, *table.features.columns}
    if not changing or used.intersection(changing):
        raise changed_error(table.outer(changing))
    log.info("Rows are told apart without %s, which change between scans", table.outer(changing))
    return changing


def _sql_for_hash(parts: list[str]) -> str:
    """The hash is made to look non-deterministic, so that Spark neither copies it into filters nor reasons about it.

    As a known condition on many columns, it would grow as ``naming`` describes when a caller renamed the result.
    """
    return f"if(spark_partition_id() < 0, 0L, xxhash64({', '.join(parts)}))"


def _list_identities(table: Table, ids: list[str], changing: list[str]) -> list[list[str]]:
    """Sets of columns that may tell rows apart, cheapest first."""
    fields = [field for field in _list_hashable(table) if field.name not in changing]
    varied = [field.name for field in fields if isinstance(field.dataType, _VARIED)]
    is_small = table.rows <= LIMITS.small_rows and len(fields) <= LIMITS.small_columns
    choices = []
    if ids:
        choices.append(ids)
    if not is_small and varied and len(fields) > LIMITS.columns_hashed_whole:
        choices.append(varied[:_VARIED_TRIED])
    choices.append([field.name for field in fields])
    return choices


def _list_hashable(table: Table) -> list[T.StructField]:
    """The columns that can be part of a row's identity."""
    return [field for field in table.fields if _is_hashable(field.dataType) and field.name not in table.weights]


def _is_hashable(kind: T.DataType) -> bool:
    if isinstance(kind, T.StructType):
        return all(_is_hashable(field.dataType) for field in kind)
    if isinstance(kind, T.ArrayType):
        return _is_hashable(kind.elementType)
    return kind.typeName() not in ("map", "variant")


def _tell_apart(table: Table, counted: _CountedHashes) -> DataFrame:
    """The rows with a key each. Where few hashes are shared, only their rows are shuffled to be numbered."""
    hashed = counted.frame
    census = counted.census
    content = _sql_for_content(table)
    if table.rows <= LIMITS.small_rows or census.repeated > LIMITS.driver_rows:
        return _number_rows(table, hashed, content, table.rows, census.most_copies)
    keys = np.concatenate(counted.keys.total(lambda block: [block["key"][block["copies"] > 1]]))
    shared = F.broadcast(local_frame(hashed.sparkSession, pa.table({"key": keys}), "key long"))
    columns = [*table.columns, "cohort", "key"]
    single = pick_columns(hashed.join(shared, "key", "anti"), columns)
    copied = pick_columns(hashed.join(shared, "key", "semi"), columns)
    most_rows = min(census.repeated * census.most_copies, table.rows)
    return single.union(_number_rows(table, copied, content, most_rows, census.most_copies))


def _sql_for_content(table: Table) -> str:
    """SQL for a hash that misses nothing: ``xxhash64`` alone skips nulls and the ends of arrays, and rejects maps."""
    parts = []
    for field in table.fields:
        if field.name in table.weights:
            continue
        name = table.sql_for_identity(field.name)
        is_hashable = _is_hashable(field.dataType)
        if is_hashable and isinstance(field.dataType, (T.AtomicType, T.NullType)):
            parts.append(f"isnull({name})")
        elif is_vector_type(field.dataType):
            parts.append(f"isnull({name})")
            if isinstance(field.dataType, T.ArrayType):
                parts.append(f"transform({name}, slot -> isnull(slot))")
        else:
            parts.append(f"to_json(named_struct('value', {name}))")
        if is_hashable:
            parts.append(name)
    return _sql_for_hash(parts)


def _hash_held_content(table: Table, held: Held) -> np.ndarray:
    """``_sql_for_content``, for the types that can be held."""
    parts = []
    for field in _list_hashable(table):
        values = held.read(field.name)
        parts.append(values.is_null())
        if isinstance(field.dataType, T.ArrayType):
            parts.append(type(values).from_arrays(values.offsets, values.values.is_null()))
        parts.append(values)
    return hash_rows(parts, table.rows)


def _number_rows(table: Table, hashed: DataFrame, content: str, most_rows: int, most_copies: int) -> DataFrame:
    """Give each copy of a hash a key of its own. Such rows may still differ, so ``content`` orders them."""
    rows = hashed.selectExpr("*", f"{content} as content")
    order = ["content", *map(sql_for_column, table.weights)]
    in_order = f"over (partition by cohort, key order by {', '.join(order)})"
    if most_copies <= LIMITS.numbered_copies:
        # Once this is cached, Spark would keep its default 200 partitions, each a Python task in every later pass.
        rows = rows.repartition(partitions_for(most_rows / LIMITS.small_rows + 1), "cohort", "key")
        rows = rows.selectExpr("*", f"bigint(row_number() {in_order} - 1) as copy")
    else:
        # One task could not number so many, so identical rows are counted, and made again from one of them.
        same = ["cohort", "key", "content", *table.weights]
        counts = rows.groupBy(same).count().selectExpr("*", f"sum(count) {in_order} - count as first")
        rows = replicate(rows.dropDuplicates(same).join(counts, same), "count", most_copies)
        rows = rows.withColumn("copy", F.expr("first + copy"))
    return pick_columns(rows, [*table.columns, "cohort"], "if(copy = 0, key, xxhash64(key, copy)) as key")
