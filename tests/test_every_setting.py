"""Every setting, given another value, changes the result. The few that cannot are listed, and must say so."""

import warnings

import pytest
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as F
from stages import FEATURES, SCHEMA, STAGES, mixed_rows
from tables import rows

import spark_imbal as si
from spark_imbal.classifiers.base import CLASSIFIER
from spark_imbal.engine.holding import hold
from spark_imbal.sampling.base import ADDS_ROWS, Sampler
from spark_imbal.sampling.neighbour_sampler import SEARCH

pytestmark = pytest.mark.slow

OTHER_VALUES = {
    "seed": 9, "ratio": 0.8, "counts": {"fraud": 40}, "k": 2, "m": 6, "variant": 1, "knn": "approximate",
    "cellSize": 25, "searchEffort": 0.1,
    "strataCols": ["half"], "categoricalCols": ["count"], "inputCols": ["x0", "amount"],
    "syntheticCol": "new", "originCol": "from", "numEstimators": 5, "learner": "tree", "numBins": 2, "maxDepth": 1,
    "maxRows": 50,
    "learnerParams": {"max_depth": 1}, "maxBins": 3, "minInstancesPerNode": 25, "splitBy": "impurity",
    "alphaRule": "paper", "costs": si.Costs(1, 90), "threshold": 0.6, "groupCol": "count", "timeCol": "risk",
    "weightCol": "amount", "positiveLabel": "ok", "method": "isotonic", "metric": "recall", "beta": 4.0,
    "minRecall": 0.9, "minPrecision": 0.99, "maxAlertRate": 0.01, "holdout": 0.5, "alerts": 7, "perCols": ["half"],
    "valueCol": "id", "idCol": "id", "labelCol": "half", "featuresCol": "vector", "handleInvalid": "error",
    "predictionCol": "said", "probabilityCol": "chances", "rawPredictionCol": "raw", "scoreCol": "other",
    "shrinkage": 0.5, "numClusters": 3, "balanceThreshold": 0.01, "densityExponent": 9, "outStep": 0.1, "maxIter": 1,
    "vote": "majority", "thresholdCleaning": 9, "numSeeds": 9, "voting": "hard", "numFolds": 2, "labelDelay": 5,
    "labelTimeCol": "arrived", "cooldown": 500, "lastAlertCol": "id",
    "maxFalsePositiveRate": 0.5, "confidence": 0.95, "byCols": ["half"], "otherwise": "pass", "actionCol": "deed",
    "actions": {"hold": si.Threshold(scoreCol="risk", threshold=0.5)},
}  # fmt: skip
OWN_VALUES = {
    ("SelfPacedEnsembleClassifier", "learner"): "adaboost",
    ("RUSBoostClassifier", "numEstimators"): 30,
    ("KMeansSMOTE", "k"): 1,
    ("NearMiss", "variant"): 3,
    ("History", "entityCols"): ["half"],
    ("History", "valueCols"): ["amount"],
    ("History", "windows"): [3],
    ("History", "idCol"): "half",
    ("History", "labelDelay"): 2,
    ("History", "labelTimeCol"): "amount",
    ("EasyEnsembleClassifier", "scoreCol"): "chance",
    ("ClassWeighter", "weightCol"): "heft",
    ("MinimumRisk", "positiveLabel"): 0,
    **{
        (name, "counts"): {"ok": 70}
        for name in ("RandomUnderSampler", "NearMiss", "ClusterCentroids", "InstanceHardnessThreshold")
    },
}
NEEDS = {
    "knn": {"cellSize": 10},
    "cellSize": {"cellSize": 10, "knn": "approximate"},
    "searchEffort": {"cellSize": 10, "knn": "approximate"},
    "shrinkage": FEATURES,
    "densityExponent": {"balanceThreshold": 0},
    "originCol": {"idCol": "id"},
    "learner": {"learnerParams": None},
    "minPrecision": {"minRecall": None},
    "maxAlertRate": {"minRecall": None},
    "maxFalsePositiveRate": {"minRecall": None},
    "confidence": {"minRecall": None, "maxAlertRate": 0.3},
    "byCols": {"minRecall": None, "maxAlertRate": 0.3, "confidence": 0.95},
    "replacement": {"ratio": 0.3},
    "probabilityCol": {"scoreCol": None},
    "labelDelay": {"timeCol": "step"},
    "labelTimeCol": {"timeCol": "step"},
}
"""The other settings under which one is read."""
_COOLING = {"groupCol": "half", "timeCol": "id", "cooldown": 1}
OWN_NEEDS = {
    ("AlertBudget", "cooldown"): _COOLING,
    ("AlertBudget", "timeCol"): _COOLING | {"cooldown": 0.001},
    ("AlertBudget", "lastAlertCol"): _COOLING,
    ("NearMiss", "m"): {"variant": 3},
    ("History", "labelTimeCol"): {"labelDelay": None, "labelTimeCol": "count"},
    ("ThresholdTuner", "beta"): {"minRecall": None, "metric": "fMeasure"},
    ("ThresholdTuner", "costs"): {"minRecall": None, "metric": "cost", "costs": si.Costs(9, 1)},
}
FOR_A_PIPELINE = {"holdout", "groupCol", "timeCol", "seed"}
"""Of ``Calibrator`` and ``ThresholdTuner``. They choose the rows that a Pipeline holds out."""
IN_SPARK = {si.RandomUnderSampler, si.RandomOverSampler, si.SMOTE}
"""These take the shared settings through Spark. The contract suite shows that a held table gives the others' rows."""


def settings_to_try():
    """The settings that a base class reads are tried on its first stage, and all others on each stage."""
    tried = {}
    for name, stage in STAGES.items():
        is_sampler, is_classifier = stage.hasParam("strataCols"), stage.hasParam("rawPredictionCol")
        shared = SEARCH | ADDS_ROWS if is_sampler else CLASSIFIER if is_classifier else {}
        for setting in getattr(stage, "settings", ()):
            if name != "RandomOverSampler" or setting not in SEARCH:  # It reads features only with shrinkage.
                tried.setdefault((is_sampler if setting in shared else name, setting), name)
    return [(name, setting) for (_, setting), name in tried.items()]


@pytest.fixture(scope="module")
def run(spark):
    """Gives a stage's whole output, and what it says has no effect."""
    columns = {
        "half": F.col("id") % 2,
        "other": F.col("amount") / 30,
        "vector": F.array("x0", "amount"),
        "label": F.expr("if(id = 0, null, label)"),
    }
    table = spark.createDataFrame(mixed_rows()[:180], SCHEMA).withColumns(columns).coalesce(1).cache()
    vectors = {
        name: array_to_vector(F.array(1 - F.col(score), score))
        for name, score in [("probability", "risk"), ("chances", "other")]
    }
    held = hold(table, table.count())
    known = {}

    def run_once(stage):
        if isinstance(stage, Sampler) and type(stage) not in IN_SPARK:
            sample = stage.transform(held)
            return (sample.columns, sorted(map(repr, sample.values.to_pylist()))), ""
        df = table
        if stage.hasParam("probabilityCol") and not stage.hasParam("inputCols"):
            df = table.withColumns(vectors)
        if stage.hasParam("labelTimeCol"):
            df = df.withColumns({"step": F.col("id") % 10, "arrived": F.col("id") % 10 + 5})
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            output = (stage if hasattr(stage, "transform") else stage.fit(df)).transform(df)
        return (output.columns, rows(output)), " ".join(str(each.message) for each in said)

    def run(stage):
        key = stage.uid + stage.explainParams()
        if key not in known:
            known[key] = run_once(stage)
        return known[key]

    yield run
    table.unpersist()


def choose_other_value(name, setting, current):
    if isinstance(current, bool):
        return not current
    if (name, setting) in OWN_VALUES:
        return OWN_VALUES[name, setting]
    return OTHER_VALUES[setting]


@pytest.mark.parametrize(("name", "setting"), settings_to_try())
def test_another_value_changes_the_result(run, name, setting):
    stage = STAGES[name].copy()
    needed = {"handleInvalid": "skip"} | NEEDS.get(setting, {}) | OWN_NEEDS.get((name, setting), {})
    stage.setParams(**{key: value for key, value in needed.items() if stage.hasParam(key)})
    other = choose_other_value(name, setting, stage.getOrDefault(setting))
    if (name, setting) == ("TomekLinks", "k"):
        with pytest.raises(si.ImbalError, match="k must be 1"):
            stage.setK(other)
        return
    changed = stage.copy({stage.getParam(setting): other})
    before, _ = run(stage)
    if setting == "handleInvalid":
        with pytest.raises(si.ImbalError, match="null or NaN in 1 of"):
            run(changed)
        return
    after, said = run(changed)
    if stage.hasParam("holdout") and setting in FOR_A_PIPELINE:
        assert after == before
        assert setting == "seed" or f"{setting} has no effect" in said
    else:
        assert after != before
