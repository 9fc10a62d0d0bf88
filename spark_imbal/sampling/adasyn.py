"""ADASYN."""

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.engine.search import Search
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
        questions = search.against_all(np.flatnonzero(added))
        with search.mark(questions, self.getK(), lambda found: found.marked(weight=found.rivals.sum(axis=1))) as marks:
            return self._weighted_parents(search, marks, added)
