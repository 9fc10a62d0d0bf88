"""New rows between parents and their neighbours, made in the task that found the neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_imbal.engine.draws import with_allocation
from spark_imbal.engine.naming import PREFIX, pick_columns
from spark_imbal.engine.new_rows import RowMaker, list_children
from spark_imbal.engine.queries import put_struct, read_column
from spark_imbal.kernels import arrays
from spark_imbal.kernels.neighbours.interpolation import build_makers
from spark_imbal.kernels.neighbours.space import SearchFeatures
from spark_imbal.kernels.random.hashing import mix, uniform
from spark_imbal.neighbours.graph import NeighbourGraph, NeighbourJoin
from spark_imbal.neighbours.search import Search

_RIVAL = f"{PREFIX}rival"
OUTWARD = f"{PREFIX}outward"
_PARTNER_SALT = 0
_STEP_SALT = 1
_RIVAL_STEP = 0.5
"""The most of the way to a row of another class that a child moves."""


class Parents(NamedTuple):
    """The rows from which new ones are made."""

    frame: DataFrame
    """The keyed rows, each with its number of children in ``times``."""
    added: np.ndarray
    """The children of each cohort."""
    out_step: float | None = None
    """When set, a parent whose column ``OUTWARD`` is 1 moves up to this far away from its neighbour."""


def choose_even_parents(search: Search, added: np.ndarray) -> Parents:
    """Every row of a cohort is a parent equally often, give or take one."""
    sizes = search.table.sizes
    allocations = [([each + 1, each], [extra, size - extra]) for each, extra, size in zip(*divmod(added, sizes), sizes)]
    return Parents(with_allocation(search.rows, allocations, "times"), added)


def synthesise(search: Search, parents: Parents, k: int) -> DataFrame:
    """The parents' children.

    With an id, the result ends with the ids of each row's ``parent`` and ``neighbor``. Where ``parents`` comes
    from ``with_rivals``, the row of another class is one more partner, which is approached only half way.
    """
    table = search.table
    added = parents.added
    maker = RowMaker(table)
    joins = [NeighbourJoin([cohort], [cohort], int(added[cohort])) for cohort in np.flatnonzero(added).tolist()]
    work = _Synthesis(table.features, maker.names, maker.id, parents.out_step)
    return maker.restore(search.run(maker.portable(parents.frame), joins, k, work, maker.schema_with_ends))


def nearest_rival(graph: NeighbourGraph) -> np.ndarray:
    """The key of each query's nearest neighbour of another class, where it has one."""
    return graph.keys[graph.neighbours[np.arange(len(graph.queries)), graph.rivals.argmax(axis=1)]]


def with_rivals(search: Search, parents: Parents) -> Parents:
    """Add the features and the id of the row whose key is in ``rival``."""
    table = search.table
    names = table.features.columns
    if table.schema.id:
        names = [*names, table.names[table.schema.id]]
    asking = parents.frame.where(read_column(parents.frame, "times") > 0)
    wanted = pick_columns(asking, ["rival"]).toDF("key")
    rivals = search.rows.frame.join(wanted, "key", "semi")
    # In a struct, since to rename many columns is dear, as ``engine/naming.py`` says.
    rivals = put_struct(rivals, _RIVAL, {f"field{place}": name for place, name in enumerate(names)})
    packed = pick_columns(rivals, ["key", _RIVAL]).toDF("rival", _RIVAL)
    return parents._replace(frame=parents.frame.join(packed, "rival", "left"))


@dataclass(frozen=True)
class _Synthesis:
    """Makes new rows, with the columns ``names``, on an executor."""

    features: SearchFeatures
    names: list[str]
    id_name: str | None
    out_step: float | None

    def __call__(self, graph: NeighbourGraph) -> Iterator[pa.RecordBatch]:
        """The children of one task's queries. A *seed* is a query's number, and a *parent* its place in the table."""
        partners, choices = self._list_partners(graph)
        make = build_makers(self.features, partners, graph.queries, graph.neighbours)
        copied = {name: arrays.whole(graph.table[name].take(graph.queries)) for name in self.names if name not in make}
        ids = arrays.whole(partners[self.id_name]) if self.id_name else None
        row_bytes = partners.nbytes / len(partners) + sum(each.nbytes for each in copied.values()) / len(graph.queries)

        times = graph.table["times"].to_numpy()[graph.queries]
        for seed, number in list_children(times, row_bytes):
            parent = graph.queries[seed]
            # A child's key comes from its parent's and from its number among that parent's children.
            keys = mix(graph.keys[parent], number - times[seed])
            choice = (uniform(keys, _PARTNER_SALT) * choices.shape[1]).astype(np.intp)
            partner = choices[seed, choice]
            steps = self._draw_steps(graph, keys, parent, choice)
            columns = {name: values.take(seed) for name, values in copied.items()}
            columns |= {name: make[name](seed, partner, steps) for name in make}
            columns = {name: columns[name] for name in self.names}
            if ids is not None and self.id_name:
                columns[self.id_name] = pa.nulls(len(seed), ids.type)
                columns |= {"parent": ids.take(parent), "neighbor": ids.take(partner)}
            yield pa.RecordBatch.from_pydict(columns)

    def _list_partners(self, graph: NeighbourGraph) -> tuple[pa.Table, np.ndarray]:
        """The features and ids of all the partners, and each query's among them: its neighbours, and then any rival."""
        names = self.features.columns
        if self.id_name:
            names = [*names, self.id_name]
        partners = graph.table.select(names)
        if _RIVAL not in graph.table.column_names:
            return partners, graph.neighbours
        rivals = zip(names, graph.table[_RIVAL].take(graph.queries).flatten())
        partners = pa.table({name: pa.chunked_array(partners[name].chunks + more.chunks) for name, more in rivals})
        return partners, np.column_stack([graph.neighbours, len(graph.table) + np.arange(len(graph.queries))])

    def _draw_steps(
        self, graph: NeighbourGraph, keys: np.ndarray, parent: np.ndarray, choice: np.ndarray
    ) -> np.ndarray:
        """How far each child lies from its parent, as a share of the way to its partner."""
        is_neighbour = choice < graph.neighbours.shape[1]
        steps = uniform(keys, _STEP_SALT) * np.where(is_neighbour, 1, _RIVAL_STEP)
        if self.out_step is None:
            return steps
        is_outward = arrays.numbers(graph.table[OUTWARD].take(parent)) == 1
        return steps * np.where(is_outward, -self.out_step, 1)
