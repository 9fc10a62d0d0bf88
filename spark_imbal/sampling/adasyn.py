"""ADASYN."""

import numpy as np

from spark_imbal.sampling.shapes import Synthesiser


class ADASYN(Synthesiser):
    """SMOTE in which each parent's share grows with the rows of other classes among its k nearest.

    Returns
    -------
    DataFrame
        From ``transform``: the original rows and the new ones.

    References
    ----------
    He, Bai, Garcia and Li (2008), "ADASYN: Adaptive Synthetic Sampling Approach for Imbalanced Learning".

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "double(id * id) as x", "id >= 90 as label")
    >>> sample = si.ADASYN(inputCols=["x"], idCol="id", originCol="origin").transform(df)
    >>> sample.where("origin is not null").groupBy("origin.parent").count().orderBy("parent").collect()
    [Row(parent=90, count=40), Row(parent=91, count=27), Row(parent=92, count=13)]
    """

    def weigh(self, classes: np.ndarray, neighbour_classes: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return (neighbour_classes != classes[:, None]).sum(axis=1)
