"""Edited nearest neighbours."""

import numpy as np

from spark_imbal.core.settings import Setting
from spark_imbal.sampling.neighbour_sampler import NEIGHBOURS, SEARCH
from spark_imbal.sampling.shapes import Cleaner


class EditedNearestNeighbours(Cleaner):
    """Remove rows that have another class among their k nearest. The smallest class stays.

    Returns
    -------
    DataFrame
        From ``transform``: the rows that stay.

    References
    ----------
    Wilson (1972), "Asymptotic Properties of Nearest Neighbor Rules Using Edited Data".

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "double(id) as x", "id >= 90 as label")
    >>> sample = si.EditedNearestNeighbours(inputCols=["x"], k=4).transform(df)
    >>> sorted(row.id for row in df.subtract(sample).collect())
    [88, 89]
    """

    settings = {**SEARCH, "k": Setting(3, "Neighbours that must all share a row's class.", NEIGHBOURS)}

    def reject(self, classes: np.ndarray, neighbour_classes: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return (neighbour_classes != classes[:, None]).any(axis=1)
