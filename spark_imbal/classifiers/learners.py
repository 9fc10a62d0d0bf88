"""The ``learner`` setting: what it may be, and how a Spark ML classifier trains a member across the cluster."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml import Estimator
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from spark_imbal.classifiers.model import spark_probabilities
from spark_imbal.core.errors import ImbalError, hint, listed
from spark_imbal.core.settings import Rule, whole
from spark_imbal.engine.exchange import Batches
from spark_imbal.engine.frames import BLOB, as_block, blob, chunks, unblob
from spark_imbal.kernels import arrays
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.trees.learners import XGBOOST_ALIASES, Learner
from spark_imbal.kernels.trees.members import Member, SparkMember

_TREE_SETTINGS = """n_estimators early_stopping_rounds learning_rate max_depth max_leaves grow_policy min_child_weight
reg_lambda reg_alpha gamma subsample colsample_bytree colsample_bylevel colsample_bynode max_bin max_delta_step
max_cat_to_onehot max_cat_threshold""".split()  # noqa: SIM905


def _is_learner(value: Any) -> bool:
    if isinstance(value, str):
        return value in ("gbt", "adaboost", "tree")
    if isinstance(value, Estimator):
        return all(map(value.hasParam, ("probabilityCol", "featuresCol"))) and not value.hasParam("inputCols")
    return not isinstance(value, type) and all(hasattr(value, name) for name in ("fit", "predict", "get_params"))


LEARNER = Rule(
    "Any",
    "'gbt', 'adaboost', 'tree', a scikit-learn classifier or a Spark ML classifier with probabilities",
    _is_learner,
)


def check_learner(kind: Any, settings: dict[str, Any], weighted: bool) -> None:
    """Refuse on the driver what would otherwise fail late in a task, or be ignored."""
    if isinstance(kind, Estimator):
        known, takes_weights = [param.name for param in kind.params], kind.hasParam("weightCol")
    elif not settings and (isinstance(kind, str) or not weighted):
        return
    else:
        known, takes_weights = _local_settings(kind)
    for name in settings:
        if name not in known:
            raise ImbalError(f"learnerParams names {name!r}, which the learner does not take.{hint(name, known)}")
    if weighted and not takes_weights:
        raise ImbalError(f"{type(kind).__name__} takes no row weights. Leave out weightCol, or use another learner.")
    if isinstance(kind, str):
        _try_on_toy_rows(Learner(kind, settings, 2, [], weighted))


def booster_settings(given: dict[str, Any]) -> dict[str, Any]:
    """A user's settings for trees that boost from an offset, checked and under XGBoost's main names."""
    settings = {XGBOOST_ALIASES.get(name, name): value for name, value in given.items()}
    for name in set(settings) - set(_TREE_SETTINGS):
        raise ImbalError(
            f"learnerParams names {name!r}, which this classifier does not take.{hint(name, _TREE_SETTINGS)} It takes"
            f" {listed([*_TREE_SETTINGS, 'monotone_constraints'], 30)}."
        )
    rounds = {name: whole(1).check(name, settings.pop(name)) for name in _TREE_SETTINGS[:2] if name in settings}
    for name, value in settings.items():
        if not np.isscalar(value):
            raise ImbalError(f"{name} in learnerParams must be one number or word, but is {value!r}.")
    check_learner("gbt", settings, weighted=False)
    return settings | rounds


def _local_settings(kind: Any) -> tuple[list[str], bool]:
    from sklearn.tree import DecisionTreeClassifier
    from sklearn.utils.validation import has_fit_parameter

    if not isinstance(kind, str):
        return list(kind.get_params()), has_fit_parameter(kind, "sample_weight")
    if kind == "gbt":
        import xgboost

        return [*xgboost.XGBClassifier().get_params(), "eta", "lambda", "alpha", "min_split_loss", "seed"], True
    return [*DecisionTreeClassifier().get_params(), *["n_estimators"] * (kind == "adaboost")], True


def _try_on_toy_rows(learner: Learner) -> None:
    # Settings that name features or classes cannot be tried on two made-up ones.
    general = {
        name: value
        for name, value in learner.settings.items()
        if name != "max_features" and np.isscalar(value) and "constraints" not in name
    }
    labels = np.arange(8) % 2
    toy = {"x": labels[:, None].astype(np.float32), "label": labels, "key": np.arange(8), "weight": np.ones(8)}
    try:
        Learner(learner.kind, general, 2, [], learner.weighted).fit(toy, 0)
    except (ValueError, TypeError) as error:
        raise ImbalError(f"learnerParams cannot be used: {str(error).splitlines()[0]}") from error


@dataclass(frozen=True)
class SparkTrainer:
    """Runs on the driver, with ``SparkBlocks``: no task ever holds a whole subset."""

    estimator: Any
    settings: dict[str, Any]
    width: int
    sparse: bool
    weighted: bool

    def fit(self, blocks: Any, select: Callable[[Block], Block], seed: int) -> Member:
        settings: dict[str, Any] = (
            {"seed": seed % 2**31} if self.estimator.hasParam("seed") and not self.estimator.isSet("seed") else {}
        )
        settings |= self.settings | {"featuresCol": "x", "labelCol": "label"}
        settings |= {"weightCol": "weight"} if self.weighted else {}
        model = self.estimator.copy()._set(**settings).fit(_rows(blocks.frame, select))
        importances = model.featureImportances.toArray() if hasattr(type(model), "featureImportances") else None
        return SparkMember(model, importances=np.zeros(self.width) if importances is None else importances)

    def score(self, blocks: Any, member: Member, note: Callable[[Block, np.ndarray], Block]) -> None:
        assert isinstance(member, SparkMember)
        width, sparse = self.width, self.sparse

        def as_blocks(batches: Batches) -> Iterator[pa.RecordBatch]:
            for rows in chunks(batches):
                block = as_block(rows.drop_columns(["x", "own"])) | {"x": arrays.matrix(rows["x"], width, sparse)}
                yield blob(note(block, rows["own"].to_numpy()))

        def step(frame: DataFrame) -> DataFrame:
            scored = spark_probabilities(member.model, _rows(frame, dict), "x", "own")
            return scored.withColumn("own", vector_to_array(scored["own"])[scored["label"]]).mapInArrow(as_blocks, BLOB)

        blocks.advance(step)


def _rows(blobs: DataFrame, select: Callable[[Block], Block]) -> DataFrame:
    """Blocks as rows for Spark ML, with the state that a cascade keeps from round to round."""
    vector = to_arrow_type(VectorUDT.sqlType())

    def unpack(batches: Batches) -> Iterator[pa.RecordBatch]:
        for block in map(select, unblob(batches)):
            never = np.zeros(len(block["key"]), dtype=bool)
            if len(never):
                state = {name: block.get(name, never * 0.0) for name in ("label", "key", "weight", "hardness")}
                yield pa.RecordBatch.from_pydict({"x": arrays.vectors(block["x"], never, never, vector), **state})

    schema = T.StructType().add("x", VectorUDT()).add("label", "integer").add("key", "long")
    return blobs.mapInArrow(unpack, schema.add("weight", "double").add("hardness", "double"))
