"""A spark-submit job that runs each operation twice, and loses an executor in the middle of the second run."""

import json
import sys
from pathlib import Path

import psutil
from pyspark.sql import SparkSession

import spark_imbal as si
from spark_imbal.core.limits import LIMITS

LIMITS.held_rows = 0  # So that the executors train the members.
spark, folder = SparkSession.builder.getOrCreate(), Path(sys.argv[1])
table, features = spark.read.parquet(str(folder / "in")), {"inputCols": ["x0", "x1", "x2"]}
model = si.EasyEnsembleClassifier(**features, numEstimators=2)


def fatal(df, name, task):
    """The same rows. The task of this number that reads them kills the executor that it runs in."""

    def read(batches):
        for number in range(task + 1):
            try:
                (folder / f"{name}-{number}").touch(exist_ok=False)
            except FileExistsError:
                continue
            if number == task:
                next(parent for parent in psutil.Process().parents() if parent.name() == "java").kill()
            break
        yield from batches

    return df.mapInArrow(read, df.schema)


def digest(df):
    return df.selectExpr("count(*)", "bit_xor(xxhash64(*))").first()


def split_above_a_window(df):
    numbered = df.selectExpr("*", "row_number() over (partition by label order by id) as offset")
    return [digest(part) for part in si.stratified_split(numbered, [3, 1])]


# Each task number falls in the operation's last pass over the two partitions, after other tasks have finished.
operations = {
    "smote": (7, lambda df: digest(si.SMOTE(**features).transform(df))),
    "ensemble": (5, lambda df: digest(model.fit(df).transform(table).select("id", "score"))),
    "split": (5, split_above_a_window),
    "evaluate": (1, lambda df: si.evaluate(df, scoreCol="x0").metrics),
}
results = {name: [run(table), run(fatal(table, name, task))] for name, (task, run) in operations.items()}
killed = [name for name, (task, _) in operations.items() if (folder / f"{name}-{task}").exists()]
(folder / "results.json").write_text(json.dumps({"results": results, "killed": killed, "package": si.__file__}))
