"""A job with a sampler of its own, and one from a module that only the driver has."""

import sys

from pyspark.sql import SparkSession

import spark_imbal as si

folder, modules = sys.argv[1:]
sys.path.append(modules)

from own_samplers import Outvoted  # noqa: E402


class SafeSMOTE(si.Synthesiser):
    def weigh(self, classes, neighbour_classes, distances):
        return (neighbour_classes == classes[:, None]).all(axis=1)


df = SparkSession.builder.getOrCreate().read.parquet(f"{folder}/in.parquet")
settings = {"inputCols": ["x0", "x1", "x2"], "standardization": False, "idCol": "id"}
si.Pipeline(stages=[SafeSMOTE(**settings, originCol="origin"), Outvoted(**settings)]).save(f"{folder}/pipeline")
for stage in si.Pipeline.load(f"{folder}/pipeline").getStages():
    stage.transform(df).write.parquet(f"{folder}/{type(stage).__name__}")
