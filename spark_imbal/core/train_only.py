"""Stages that belong to training alone."""

import sys

from pyspark.ml import Estimator, Pipeline, Transformer
from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.persistence import Stage


class TrainOnly(Stage, Transformer):
    def transform(self, dataset: DataFrame, params: dict | None = None) -> DataFrame:  # type: ignore[override]
        # The caller is the only sign of a stock Pipeline. It tells its stages nothing, and of a Transformer it calls
        # only ``transform``, with the table alone, just as a user does. It would call ``fit`` on a stage that is no
        # Transformer, but samplers are promised to be Transformers, and patching Spark's class would be worse.
        caller = sys._getframe(1)
        while caller.f_code.co_name == "transform" and caller.f_locals.get("self") is self and caller.f_back:
            caller = caller.f_back  # A subclass's own transform.
        if caller.f_code.co_name == "_fit" and isinstance(caller.f_locals.get("self"), Pipeline):
            raise ImbalError(
                f"{type(self).__name__} is a stage of pyspark.ml.Pipeline, which would also run it on the rows that"
                " it scores and validates on. Use spark_imbal.Pipeline, which runs it only while fitting."
            )
        return super().transform(dataset, params)


# A stock Pipeline does not call the stages after its last estimator. This makes it call these, to be refused.
Estimator.register(TrainOnly)  # type: ignore[type-abstract]
