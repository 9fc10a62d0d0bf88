"""The promises that every stage keeps, on an awkward table.

It also runs on Spark Connect, on PySpark 3.5 and with tiny limits.
"""

from collections import Counter

import pytest
from awkward import AWKWARD_SCHEMA, IDLE, NAMES, awkward_rows, for_awkward_table
from pyspark.ml import Estimator, Transformer
from pyspark.ml.param import Params
from pyspark.sql import Row
from pyspark.sql import functions as F
from pyspark.sql.utils import is_remote
from sklearn.metrics import roc_auc_score
from stages import CLASSIFIERS, COSTS, OWN_SAMPLERS, SAMPLERS, SCHEMA, SMOOTHED, STAGES, mixed_rows
from tables import rows, spell_out

import spark_imbal as si
from spark_imbal.classifiers.base import Classifier
from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.holding import hold, to_frame
from spark_imbal.engine.naming import ENGINE_NAMES
from spark_imbal.sampling.base import Sampler

EVALUATOR = si.ImbalancedEvaluator(scoreCol="risk")
EVERY_STAGE = STAGES | {type(stage).__name__: stage for stage in OWN_SAMPLERS} | {"smoothed": SMOOTHED}
CONFIGURED = [stage for stage in [*STAGES.values(), EVALUATOR] if not isinstance(stage, si.Pipeline)]
STAND_INS = {
    "RandomUnderSampler": "Pipeline",
    "EasyEnsembleClassifier": "Pipeline",
    "SMOTE": "SMOTEENN",
    "EditedNearestNeighbours": "SMOTEENN",
    "SMOTETomek": "SMOTEENN",
    "ADASYN": "BorderlineSMOTE",
    "CrowdedSMOTE": "BorderlineSMOTE",
    "AllKNN": "RepeatedEditedNearestNeighbours",
    "CondensedNearestNeighbour": "OneSidedSelection",
    "AdaBoostClassifier": "AdaCostClassifier",
    "SelfPacedEnsembleClassifier": "BalanceCascadeClassifier",
}
"""Each of these runs the same Spark code as another stage, which stands in for it when the suite is run again."""


def list_cases():
    for name in EVERY_STAGE:
        marks = []
        if STAND_INS.get(name) in EVERY_STAGE:
            marks.append(pytest.mark.once)
        yield pytest.param(name, marks=marks)


@pytest.fixture(scope="module")
def table(spark):
    return spark.createDataFrame(mixed_rows(), SCHEMA)


@pytest.fixture(scope="module")
def awkward(spark):
    return spark.createDataFrame(awkward_rows(), AWKWARD_SCHEMA)


@pytest.fixture(scope="module")
def held(awkward):
    with LIMITS.changed(held_rows=1000):
        return hold(awkward, len(awkward_rows()))


def fitted(stage, df):
    return stage if hasattr(stage, "transform") else stage.fit(df)


def session_state(spark):
    """The settings, and on a classic session the number of cached plans, which Connect does not show."""
    caches = None if is_remote() else spark._jsparkSession.sharedState().cacheManager().isEmpty()
    return spark.sql("SET").collect(), caches


def test_every_public_stage_is_covered():
    public = [getattr(si, name) for name in si.__all__]
    stages = {cls.__name__ for cls in public if isinstance(cls, type) and issubclass(cls, Params)}
    models = {stage._model_type.__name__ for stage in CONFIGURED if stage._model_type}
    searches = {name + suffix for name in ("CrossValidator", "TrainValidationSplit") for suffix in ("", "Model")}
    assert stages == {*STAGES, *models, *searches, "ImbalancedEvaluator", "Synthesiser", "Cleaner"}


@pytest.mark.parametrize("name", list(list_cases()))
def test_contract(spark, awkward, held, tmp_path, name):
    stage = for_awkward_table(EVERY_STAGE[name])
    spark.catalog.clearCache()
    before = session_state(spark)
    first = fitted(stage, awkward)
    # A classifier holds a small table by itself, but a sampler is handed a held one.
    output = to_frame(first.transform(held)) if isinstance(stage, Sampler) else first.transform(awkward)
    found = output.collect()

    # A calibrator replaces the scores that it reads.
    written = [NAMES["risk"]] if name == "Calibrator" else []
    own = [field for field in AWKWARD_SCHEMA if field.name not in written]
    assert [field for field in output.schema.fields[: len(AWKWARD_SCHEMA)] if field.name not in written] == own
    if isinstance(stage, Sampler):
        assert output.columns == awkward.columns
        check_sample(found)
    else:
        given = [Row(*awkward.columns)(*row) for row in awkward_rows()]
        assert cells(found, own) == cells(given, own)
    if "score" in output.columns:
        is_fraud = [row[NAMES["label"]] == "fraud" for row in found]
        assert roc_auc_score(is_fraud, [row.score for row in found]) > 0.7

    # Loaded, and then run on the same rows in another order and other partitions, on the far side of the cap.
    stage.save(str(tmp_path / "stage"))
    loaded = type(stage).load(str(tmp_path / "stage"))
    assert type(loaded) is type(stage) and loaded.uid == stage.uid
    shuffled = awkward.repartition(3).sortWithinPartitions(F.desc("offset"))
    with LIMITS.changed(held_rows=0):
        again = fitted(loaded, shuffled)
    if isinstance(stage, Classifier):
        assert spell_out(again._learned) == spell_out(first._learned)
    if again is not loaded:
        again.write().overwrite().save(str(tmp_path / "stage"))
        again = type(stage).load(str(tmp_path / "stage"))
    repeated = again.transform(shuffled)
    assert rows(repeated) == sorted(map(repr, found))
    assert repeated.schema == output.schema
    assert session_state(spark) == before


def cells(table_rows, fields):
    return sorted(repr([row[field.name] for field in fields]) for row in table_rows)


def check_sample(sample):
    """It differs from the table, has both classes, and leaves the idle columns as they were, in new rows too."""
    assert Counter(map(tuple, sample)) != Counter(awkward_rows())
    assert {row[NAMES["label"]] for row in sample} == {"fraud", "ok"}
    for name, (_, value) in IDLE.items():
        assert {row[name] for row in sample} == {value}, name


@pytest.mark.parametrize("stage", [*CONFIGURED, OWN_SAMPLERS[1]], ids=lambda stage: type(stage).__name__)
def test_params_follow_spark_ml(stage):
    name = next(filter(stage.hasParam, ["labelCol", "scoreCol", "actionCol"]))
    copied = stage.copy({stage.getParam(name): "other"})
    assert copied.getOrDefault(name) == "other" != stage.getOrDefault(name) and copied.uid == stage.uid
    assert getattr(copied, "set" + name[0].upper() + name[1:])("third").getOrDefault(name) == "third"
    assert all(f"{setting}: " in stage.explainParams() for setting in stage.settings)
    with pytest.raises(si.ImbalError, match=f"Did you mean '{name}'"):
        type(stage)(**{name.lower(): "x"})
    with pytest.raises(si.ImbalError, match=f"{name} must be a column name"):
        type(stage)(**{name: 3})
    with pytest.raises(si.ImbalError, match="takes its settings by name"):
        type(stage)("positional")


@pytest.mark.parametrize("stage", [SAMPLERS[0], SAMPLERS[2], CLASSIFIERS[0]], ids=lambda stage: type(stage).__name__)
def test_another_seed_gives_another_result(table, stage):
    first, second = (rows(fitted(stage.copy().setSeed(seed), table).transform(table)) for seed in (1, 2))
    assert first != second


def test_a_table_that_the_caller_cached_stays_cached(table):
    own = table.where("id >= 0").cache()
    si.Pipeline(stages=[si.RandomOverSampler(ratio=0.1), CLASSIFIERS[5]]).fit(own)
    assert own.storageLevel.useMemory
    own.unpersist()


def test_splits_and_metrics_do_not_depend_on_partitioning(spark, table, tmp_path):
    def results(df):
        scored = df.withColumn("prediction", F.when(F.col("risk") > 0.5, "fraud").otherwise("ok"))
        segments = si.evaluate_by(scored, "city", scoreCol="risk").select("city", F.round("averagePrecision", 9))
        parts = [*si.stratified_split(df, [3, 1]), si.stratified_folds(df, 3, groupCol="count"), segments]
        return [rows(part) for part in parts], si.evaluate(scored, scoreCol="risk", costs=COSTS).metrics

    spark.catalog.clearCache()
    before, (parts, metrics) = session_state(spark), results(table)
    assert results(table.repartition(3)) == (parts, pytest.approx(metrics, abs=1e-12))
    assert session_state(spark) == before
    EVALUATOR.save(str(tmp_path / "evaluator"))
    assert si.ImbalancedEvaluator.load(str(tmp_path / "evaluator")).evaluate(table) == metrics["averagePrecision"]


@pytest.mark.parametrize("stage", [SAMPLERS[1], SAMPLERS[3], CLASSIFIERS[5]], ids=lambda stage: type(stage).__name__)
def test_column_names_do_not_change_the_result(table, stage):
    spare = [*ENGINE_NAMES[1:], "IMBAL_0", "imbal_hash", "imbal_input0", "null", "a*", "${x}", ""]
    wide = table.select("*", *[F.lit(1).alias(f"spare{index}") for index in range(len(spare))])
    odd = wide.toDF("select", "a.b", "x `1`", "asks", "Stadt ü", "amount", "risk", "label", *spare)
    inputs = {stage.inputCols: odd.columns[1:5]} if stage._reads_features() else {}
    plain, found = fitted(stage, wide).transform(wide), fitted(stage.copy(inputs), odd).transform(odd)
    assert found.columns[: len(odd.columns)] == odd.columns
    assert rows(found.toDF(*plain.columns)) == rows(plain)


def test_vectors_work_as_features(spark, table):
    from pyspark.ml.linalg import Vectors

    packed = spark.createDataFrame(
        [
            (Vectors.dense(row[1], row[3]) if row[0] % 2 else Vectors.sparse(2, {0: row[1]}), row[-1])
            for row in mixed_rows()
        ],
        ["features", "label"],
    )
    model = si.Pipeline(stages=[si.BorderlineSMOTE(variant=2), si.CostSensitiveTreeClassifier(maxDepth=2)]).fit(packed)
    assert isinstance(model, Transformer) and not isinstance(model, Estimator)
    assert si.evaluate(model.transform(packed), scoreCol="probability").metrics["areaUnderROC"] > 0.75
