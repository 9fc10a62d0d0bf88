"""The same jobs with other tools. Each reads first, because that starts the session that MLlib's classes need."""

import imblearn
import pandas as pd
from pyspark.ml.classification import DecisionTreeClassifier, GBTClassifier
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import BucketedRandomProjectionLSH, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from benchmarks.data import features
from benchmarks.harness import CORES, Bench
from benchmarks.ours import BOOSTED_DEPTH, BOOSTED_ROUNDS, MISS_COST, TREE_DEPTH
from benchmarks.races import Work


def resampled(sampler: imblearn.base.BaseSampler, table: pd.DataFrame) -> pd.DataFrame:
    rows, label = sampler.fit_resample(table[features(table.columns)], table["label"])
    rows["label"] = label
    return rows


def _class_counts(df: DataFrame) -> dict[int, int]:
    return dict(df.groupBy("label").count().collect())


def _assembled(df: DataFrame) -> DataFrame:
    return VectorAssembler(inputCols=features(df.columns), outputCol="features").transform(df)


def make_floor(bench: Bench, path: str) -> Work:
    """Spark reading the table and writing as many rows as SMOTE does. The counting is not timed."""
    counts = _class_counts(bench.read(path))

    def copy(table: str) -> None:
        df = bench.read(table)
        bench.write(df.union(df.where(F.col("id") < counts[0] - counts[1])))

    return copy


def smote(bench: Bench, path: str) -> None:
    resampled(imblearn.over_sampling.SMOTE(random_state=0), pd.read_parquet(path)).to_parquet(bench.output)


def smote_through_pandas(bench: Bench, path: str) -> None:
    rows = resampled(imblearn.over_sampling.SMOTE(random_state=0), bench.read(path).toPandas())
    bench.write(bench.spark.createDataFrame(rows))


def smote_by_lsh(bench: Bench, path: str) -> None:
    """The usual recipe: join the minority to itself through hash buckets, rank the pairs, and interpolate."""
    df = bench.read(path)
    counts, names = _class_counts(df), features(df.columns)
    minority = _assembled(df.where("label = 1")).select("id", "features")
    buckets = BucketedRandomProjectionLSH(inputCol="features", outputCol="bucket", bucketLength=1.0, seed=0)
    pairs = buckets.fit(minority).approxSimilarityJoin(minority, minority, float("inf"))
    rank = F.row_number().over(Window.partitionBy("datasetA.id").orderBy("distCol"))
    nearest = pairs.where("datasetA.id != datasetB.id").withColumn("rank", rank).where("rank <= 5")
    ends = nearest.select(
        vector_to_array("datasetA.features").alias("a"), vector_to_array("datasetB.features").alias("b")
    )
    children = max(round((counts[0] - counts[1]) / (5 * counts[1])), 1)
    steps = ends.withColumn("child", F.explode(F.array_repeat(F.lit(0), children))).withColumn("u", F.rand(0))
    added = steps.selectExpr("null", *(f"a[{i}] + u * (b[{i}] - a[{i}])" for i in range(len(names))), "1")
    bench.write(df.union(added))


def borderline(bench: Bench, path: str) -> None:
    resampled(imblearn.over_sampling.BorderlineSMOTE(random_state=0), pd.read_parquet(path)).to_parquet(bench.output)


def enn(bench: Bench, path: str) -> None:
    sampler = imblearn.under_sampling.EditedNearestNeighbours(n_jobs=CORES)
    resampled(sampler, pd.read_parquet(path)).to_parquet(bench.output)


def easy_ensemble(bench: Bench, path: str) -> imblearn.ensemble.EasyEnsembleClassifier:
    table = pd.read_parquet(path)
    model = imblearn.ensemble.EasyEnsembleClassifier(n_jobs=CORES, random_state=0)
    return model.fit(table[features(table.columns)], table["label"])


def score(model: imblearn.ensemble.EasyEnsembleClassifier, path: str) -> float:
    table = pd.read_parquet(path)
    return model.predict_proba(table[features(table.columns)])[:, 1].sum()


def xgboost_on_spark(bench: Bench, path: str) -> None:
    from xgboost.spark import SparkXGBClassifier

    df = _assembled(bench.read(path))
    SparkXGBClassifier(num_workers=CORES).fit(df)


def weighted_tree(bench: Bench, path: str) -> None:
    df = _assembled(bench.read(path)).withColumn("weight", F.expr(f"if(label = 1, {MISS_COST}, 1)"))
    DecisionTreeClassifier(maxDepth=TREE_DEPTH, weightCol="weight").fit(df)


def boosted_trees(bench: Bench, path: str) -> None:
    df = _assembled(bench.read(path))
    GBTClassifier(maxDepth=BOOSTED_DEPTH, maxIter=BOOSTED_ROUNDS).fit(df)


def roc_area(bench: Bench, path: str) -> float:
    df = bench.read(path)
    return BinaryClassificationEvaluator(rawPredictionCol="score", numBins=0).evaluate(df)


def sample_by(bench: Bench, path: str) -> None:
    df = bench.read(path)
    counts = _class_counts(df)
    bench.write(df.sampleBy("label", {0: counts[1] / counts[0], 1: 1.0}, seed=0))
