"""SMOTE."""

import numpy as np

from spark_imbal.neighbours.search import Search
from spark_imbal.neighbours.synthesis import Parents, choose_even_parents
from spark_imbal.sampling.shapes import Synthesiser


class SMOTE(Synthesiser):
    """Add rows on the lines between minority rows and their nearest neighbours of the same class.

    Every row is a parent equally often, give or take one. Categories are voted among the neighbours.

    Returns
    -------
    DataFrame
        From ``transform``: the original rows and the new ones.

    References
    ----------
    Chawla, Bowyer, Hall and Kegelmeyer (2002), "SMOTE: Synthetic Minority Over-sampling Technique".

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "double(id) as x", "id >= 90 as label")
    >>> sample = si.SMOTE(inputCols=["x"], ratio=0.5).transform(df)
    >>> sample.groupBy("label").count().orderBy("label").collect()
    [Row(label=False, count=90), Row(label=True, count=45)]
    """

    def weigh(self, classes: np.ndarray, neighbour_classes: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return np.ones(len(classes))

    def _choose_parents(self, search: Search, added: np.ndarray) -> Parents:
        # Equal weights need no search, unless a subclass has changed them.
        if type(self).weigh is SMOTE.weigh:
            return choose_even_parents(search, added)
        return super()._choose_parents(search, added)
