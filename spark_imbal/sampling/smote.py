"""SMOTE."""

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.engine.draws import allocated_value
from spark_imbal.neighbours.search import Search
from spark_imbal.sampling.shapes import SYNTHESIS, Synthesiser


class SMOTE(Synthesiser):
    """Add rows on the lines between minority rows and their nearest neighbours of the same class.

    Every row is a parent equally often, give or take one. Categories are voted among the neighbours.

    References
    ----------
    Chawla, Bowyer, Hall and Kegelmeyer (2002), "SMOTE: Synthetic Minority Over-sampling Technique".

    Examples
    --------
    >>> SMOTE(labelCol="status", inputCols=["amount", "state"], ratio=0.5).transform(loans)  # doctest: +SKIP
    """

    settings = SYNTHESIS

    def _parents(self, search: Search, added: np.ndarray) -> tuple[DataFrame, np.ndarray]:
        sizes = search.table.sizes
        allocations = [
            ([each + 1, each], [extra, size - extra]) for each, extra, size in zip(*divmod(added, sizes), sizes)
        ]
        return search.rows.frame.selectExpr("*", f"{allocated_value(search.rows, allocations)} as times"), added
