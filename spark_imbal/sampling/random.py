"""Random under- and over-sampling."""

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.schema import quoted
from spark_imbal.core.settings import FLAG, Setting
from spark_imbal.engine.draws import drawn_rows
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.naming import picked
from spark_imbal.sampling.base import ADDS_ROWS, SAMPLER, TARGETS, Sampler


class RandomUnderSampler(Sampler):
    """Keep a uniform draw of each large class, of exactly the target size.

    Returns
    -------
    DataFrame
        From ``transform``: the rows that were drawn, and the whole of every other class.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "id >= 90 as label")
    >>> sample = si.RandomUnderSampler(ratio=0.25).transform(df)
    >>> sample.groupBy("label").count().orderBy("label").collect()
    [Row(label=False, count=40), Row(label=True, count=10)]
    """

    settings = {**SAMPLER, **TARGETS, "replacement": Setting(False, "Whether a row can be drawn twice.", FLAG)}

    def _resample(self, rows: Keyed, final: np.ndarray) -> DataFrame:
        table = rows.table
        cut = np.isin(table.class_of, table.class_of[final < table.sizes])
        return table.restored(drawn_rows(rows, final.tolist(), (cut & self.getReplacement()).tolist()))


class RandomOverSampler(Sampler):
    """Keep every row, and add uniform draws from each small class.

    Returns
    -------
    DataFrame
        From ``transform``: the original rows and the copies.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "id >= 90 as label")
    >>> sample = si.RandomOverSampler(counts={True: 30}).transform(df)
    >>> sample.groupBy("label").count().orderBy("label").collect()
    [Row(label=False, count=90), Row(label=True, count=30)]
    """

    settings = {**SAMPLER, **TARGETS, **ADDS_ROWS}
    _grows = True

    def _resample(self, rows: Keyed, final: np.ndarray) -> DataFrame:
        table = rows.table
        copies = drawn_rows(rows, (final - table.sizes).tolist(), [True] * len(final))
        key = self.getIdCol()
        ends = [f"{quoted(table.names[key])} as {end}" for end in ("parent", "neighbor")] if key else []
        return self._with_added(table, picked(copies, table.columns, *ends))
