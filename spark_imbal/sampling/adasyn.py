"""ADASYN."""

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.neighbours.search import Search
from spark_imbal.sampling.shapes import SYNTHESIS, Synthesiser


class ADASYN(Synthesiser):
    """SMOTE in which each parent's share grows with the rows of other classes among its k nearest.

    References
    ----------
    He, Bai, Garcia and Li (2008), "ADASYN: Adaptive Synthetic Sampling Approach for Imbalanced Learning".

    Examples
    --------
    >>> ADASYN(labelCol="status", inputCols=["amount", "rate"]).transform(loans)  # doctest: +SKIP
    """

    settings = SYNTHESIS

    def _parents(self, search: Search, added: np.ndarray) -> tuple[DataFrame, np.ndarray]:
        joins = search.against_all(np.flatnonzero(added))
        with search.row_stats(joins, self.getK(), lambda graph: graph.stats(weight=graph.rivals.sum(axis=1))) as stats:
            return self._weighted_parents(search, stats, added)
