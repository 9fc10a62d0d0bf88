"""What the samplers that search for neighbours share: their settings, their checks, and the call of a hook."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError, warn_of_unused
from spark_imbal.core.settings import FEATURES, FLAG, Setting, number, one_of, whole
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.shipping import Shipped
from spark_imbal.engine.table import Table
from spark_imbal.kernels.neighbours.cells import Effort
from spark_imbal.kernels.neighbours.hooks import Hook, HookError
from spark_imbal.neighbours.graph import NeighbourGraph
from spark_imbal.neighbours.recall import measure_recall
from spark_imbal.neighbours.search import CELL_SIZE, Search
from spark_imbal.sampling.base import SAMPLER, Sampler

NEIGHBOURS = whole(1, 1_000)
SEARCH = {
    **SAMPLER,
    **FEATURES,
    "standardization": Setting(True, "Measure distances on standardised features. Output keeps its units.", FLAG),
    "knn": Setting(
        "auto", "Search exactly, within cells, or exactly while that is cheap.", one_of("auto", "exact", "approximate")
    ),
    "cellSize": Setting(CELL_SIZE, "About how many rows a cell of an approximate search owns.", whole(10, 1_000_000)),
    "searchEffort": Setting(
        1.0, "How hard an approximate search looks. More finds more true neighbours, in more time.", number(0.1, 100)
    ),
}

Measure = Callable[[NeighbourGraph], np.ndarray]
"""One value for each query."""


class NeighbourSampler(Sampler):
    """A sampler that has the settings ``SEARCH``."""

    def estimateRecall(self, df: DataFrame) -> float:
        """The share of the true nearest neighbours that this sampler finds in the table, with a warning below 0.9.

        It is judged on 400 rows, and is 1 where the search is exact. Of several searches, it is the worst one's.
        """
        with measure_recall() as recall:
            self.transform(df)
        return recall.estimate

    def _search(self, rows: Keyed, carries_rows: bool = False) -> Search:
        """A search among the rows. One that makes new rows must carry their other columns along."""
        if self.getKnn() == "exact":
            for name in self._given(["cellSize", "searchEffort"]):
                warn_of_unused(name, "an exact search has no cells")
        table = rows.table
        cargo = []
        if carries_rows:
            always_sent = {*table.features.columns, table.names.get(self.getIdCol())}
            cargo = [name for name in table.columns if name not in always_sent]
        effort = Effort(self.getCellSize(), self.getSearchEffort())
        return Search(rows, self.getStandardization(), self.getKnn(), effort, cargo)

    def _require_neighbours(self, place: str, size: int, setting: str, holds_query: bool = True) -> None:
        """Refuse a set of rows too small to give a row as many neighbours as ``setting`` asks for.

        ``place`` names the set in the message. A row that is in the set cannot be its own neighbour.
        """
        wanted = self._get(setting)
        spare = 1 if holds_query else 0
        available = size - spare
        if available >= wanted:
            return
        found = f"{place} has {size:,} rows, but {type(self).__name__} with {setting}={wanted} needs {wanted + spare}."
        other_fix = ", or coarser strata" if self.getStrataCols() else ""
        if available > 0:
            raise ImbalError(f"{found} Use {setting} ≤ {available}{other_fix}.", setting=setting)
        raise ImbalError(f"{found} Use a random sampler{other_fix}.")

    def _require_in_strata(self, table: Table, cohorts: Iterable[int], setting: str) -> None:
        """Refuse if the stratum of any of these cohorts has too few rows, of all classes together."""
        sizes = np.bincount(table.stratum_of, table.sizes).astype(int)
        for cohort in cohorts:
            place = f"The table{table.describe_stratum(cohort)}"
            self._require_neighbours(place, sizes[table.stratum_of[cohort]], setting)

    def _require_hook(self, base: type, name: str) -> None:
        """Refuse a subclass of ``base`` that has not overridden the named method."""
        if getattr(type(self), name) is getattr(base, name):
            raise ImbalError(
                f"{type(self).__name__} has no method {name} of its own. Write a subclass of {base.__name__} that"
                f" defines {name}(self, classes, neighbour_classes, distances)."
            )

    @contextmanager
    def _hook(self, name: str, gives_weights: bool) -> Iterator[Hook]:
        """The named method, for a search within the block. An unusable answer from it becomes an ``ImbalError``."""
        try:
            yield Hook(f"{type(self).__name__}.{name}", Shipped(getattr(self, name)), gives_weights)
        except HookError as error:
            raise ImbalError(str(error)) from None
        except Exception as error:  # An executor's error arrives as text, inside one of Spark's.
            if message := re.search(rf"\.{HookError.__name__}: (.+)", str(error)):
                raise ImbalError(message[1]) from None
            raise


def smallest_class(table: Table) -> int:
    """The place of the class that has the fewest rows. Of several, the first."""
    return int(table.class_sizes.argmin())
