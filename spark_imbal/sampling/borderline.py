"""Borderline-SMOTE."""

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.errors import log
from spark_imbal.core.settings import Setting, one_of
from spark_imbal.engine.table import Table
from spark_imbal.kernels.blocks import Block
from spark_imbal.neighbours.routing import NeighbourGraph
from spark_imbal.neighbours.search import Search
from spark_imbal.neighbours.synthesis import with_rivals
from spark_imbal.sampling.shapes import NEIGHBOURS, SYNTHESIS, Synthesiser

_SAFE, _DANGER, _NOISE = range(3)


class BorderlineSMOTE(Synthesiser):
    """SMOTE whose parents are only the rows in DANGER: half or more, but not all, of whose neighbours are rivals.

    References
    ----------
    Han, Wang and Mao (2005), "Borderline-SMOTE: A New Over-Sampling Method in Imbalanced Data Sets Learning".

    Examples
    --------
    >>> BorderlineSMOTE(labelCol="status", inputCols=["amount", "rate"], variant=2).transform(loans)  # doctest: +SKIP
    """

    settings = {
        **SYNTHESIS,
        "m": Setting(10, "Neighbours, of any class, that judge whether a row is in danger.", NEIGHBOURS),
        "variant": Setting(1, "2 also moves up to half way toward the nearest row of another class.", one_of(1, 2)),
    }

    def _check(self, table: Table, final: np.ndarray) -> None:
        super()._check(table, final)
        self._require_in_strata(table, np.flatnonzero(final > table.sizes), "m")

    def _parents(self, search: Search, added: np.ndarray) -> tuple[DataFrame, np.ndarray]:
        with search.row_stats(search.against_all(np.flatnonzero(added)), self.getM(), _judged) as stats:
            counts = stats.blocks.total(lambda block: np.bincount(block["state"], minlength=3))
            log.info("BorderlineSMOTE: %d minority rows are safe, %d are in DANGER and %d are noise", *counts)
            if self.getVariant() == 1:
                return self._weighted_parents(search, stats, added)
            parents, added = self._weighted_parents(search, stats, added, "rival")
            return with_rivals(search, parents, self.getIdCol()), added


def _judged(graph: NeighbourGraph) -> Block:
    share = graph.rivals.mean(axis=1)
    state = np.select([share == 1, share >= 0.5], [_NOISE, _DANGER], _SAFE)
    nearest_rival = graph.neighbours[np.arange(len(share)), graph.rivals.argmax(axis=1)]
    return graph.stats(state=state, weight=state == _DANGER, rival=graph.keys[nearest_rival])
