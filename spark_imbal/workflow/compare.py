"""Running recipes on the same leak-free folds."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import reduce
from typing import Any

import numpy as np
from pyspark.ml import Estimator
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.cost_columns import require_amounts
from spark_imbal.core.costs import COSTS, Costs
from spark_imbal.core.errors import ImbalError, hint, listed, log
from spark_imbal.core.label_columns import class_counts
from spark_imbal.core.labels import Label, positive_label
from spark_imbal.core.schema import column, feature_columns
from spark_imbal.core.settings import BETA, OUTPUTS, one_of
from spark_imbal.engine.frames import cached
from spark_imbal.engine.scoring import free_name
from spark_imbal.evaluation.evaluate import evaluate
from spark_imbal.evaluation.segments import evaluate_by
from spark_imbal.kernels.metrics.outcomes import COST_METRICS, METRICS
from spark_imbal.workflow.comparison import BASELINE, Comparison, Trial, as_pipeline
from spark_imbal.workflow.recipes import Recipe, Task
from spark_imbal.workflow.splits import FOLDS, stratified_folds, time_split

Folds = list[tuple[DataFrame, DataFrame]]


def compare(
    df: DataFrame,
    labelCol: str = "label",
    inputCols: Sequence[str] | None = None,
    *,
    featuresCol: str = "features",
    recipes: Sequence[str] | Mapping[str, Any] | None = None,
    extraRecipes: Mapping[str, Any] | None = None,
    metric: str | None = None,
    costs: Costs | None = None,
    numFolds: int = 5,
    positiveLabel: Label | None = None,
    idCol: str | None = None,
    groupCol: str | None = None,
    timeCol: str | None = None,
    seed: int = 0,
    beta: float = 1.0,
) -> Comparison:
    """Cross-validate recipes on the same folds, and say whether any beats the plain model.

    ``recipes`` picks from "plain", "tuned-threshold", "class-weights", "under-sampling", "smote", "easy-ensemble" and
    "self-paced", or replaces them with a dict. ``extraRecipes`` adds to them. A dict's values are Estimators, or dicts
    such as ``{"sampler": "adasyn", "method": "plain"}``. The plain model always runs. ``metric`` is ``cost`` with
    costs, else ``averagePrecision``. With ``timeCol``, each fold tests on a later period than it trains on.

    Examples
    --------
    >>> result = compare(loans, labelCol="status", inputCols=["amount", "rate", "state"])  # doctest: +SKIP
    >>> model = result.pipeline.fit(loans)  # doctest: +SKIP
    """
    metric = one_of(*METRICS).check("metric", metric or ("cost" if costs else "averagePrecision"))
    if metric in COST_METRICS and costs is None:
        raise ImbalError(f"metric={metric!r} needs costs.")
    counts, numFolds = class_counts(df, labelCol), FOLDS.check("numFolds", numFolds)
    if min(counts.values()) < numFolds:
        raise ImbalError(
            f"Each of {numFolds} folds needs a row of every class, but the counts are {counts}. Use fewer folds."
        )
    features = feature_columns(df, None if inputCols is None else list(inputCols), featuresCol, None, labelCol, idCol)
    positive = positive_label(counts, positiveLabel)
    if costs is not None:
        COSTS.check("costs", costs)._grid(list(counts), positive)
        require_amounts(df, costs._columns(), "costs")
    task = Task(labelCol, list(features.order), idCol, positive, costs, seed, groupCol, timeCol)
    defaults = _defaults(metric, BETA["beta"].check("beta", beta), two_classes=len(counts) == 2)
    chosen = {BASELINE: defaults[BASELINE], **_chosen(recipes, defaults), **(extraRecipes or {})}

    trials = {name: Trial(_as_recipe(name, recipe, df)) for name, recipe in chosen.items()}
    with cached(df):
        folds = _folds(df, task, numFolds)
        for number, (name, trial) in enumerate(trials.items(), 1):
            log.info("Comparing %s (%d of %d)", name, number, len(trials))
            started = time.monotonic()
            try:
                _run(trial, folds, task, metric, beta)
            except Exception as error:  # A user's own estimator can fail in any way, and must not stop the rest.
                trial.error = str(error).strip().partition("\n")[0] or type(error).__name__
                log.warning("Recipe %s failed: %s", name, trial.error)
            trial.seconds = time.monotonic() - started
    return Comparison(trials, metric, task)


def _defaults(metric: str, beta: float, two_classes: bool) -> dict[str, Recipe]:
    goal = (
        "cost" if metric in COST_METRICS else metric if metric in ("gMean", "mcc", "balancedAccuracy") else "fMeasure"
    )
    return {
        BASELINE: Recipe("plain"),
        **({"tuned-threshold": Recipe("plain", tune={"metric": goal, "beta": beta})} if two_classes else {}),
        "class-weights": Recipe("plain", weighted=True),
        "under-sampling": Recipe("plain", "random-under"),
        "smote": Recipe("plain", "smote"),
        "easy-ensemble": Recipe("easy-ensemble"),
        "self-paced": Recipe("self-paced"),
    }


def _chosen(recipes: Sequence[str] | Mapping[str, Any] | None, defaults: dict[str, Recipe]) -> Mapping[str, Any]:
    if recipes is None or isinstance(recipes, Mapping):
        return defaults if recipes is None else recipes
    for name in (names := [recipes] if isinstance(recipes, str) else recipes):
        if not isinstance(name, str) or name not in defaults:
            raise ImbalError(f"There is no recipe {name!r}.{hint(name, defaults)} Choose from {listed(defaults)}.")
    return {name: defaults[name] for name in names}


def _as_recipe(name: str, recipe: Any, df: DataFrame) -> Any:
    if isinstance(recipe, Mapping):
        known = [each.name for each in fields(Recipe)]
        for key in set(recipe) - set(known):
            raise ImbalError(f"Recipe {name!r} has the key {key!r}.{hint(key, known)} The keys are {listed(known)}.")
        recipe = Recipe(**recipe)
    if not isinstance(recipe, (Recipe, Estimator)):
        raise ImbalError(f"Recipe {name!r} must be an Estimator or a dict, but is {recipe!r}.")
    renamed = {
        setting: free
        for setting, output in OUTPUTS.items()
        if (free := free_name(df, output.default)) != output.default
    }
    return replace(recipe, set={**renamed, **recipe.set}) if isinstance(recipe, Recipe) else recipe


def _union(parts: list[DataFrame]) -> DataFrame:
    return reduce(lambda left, right: left.union(right), parts)


def _folds(df: DataFrame, task: Task, count: int) -> Folds:
    if task.timeCol:
        periods = time_split(df, [1] * (count + 1), task.timeCol)
        return [(_union(periods[:end]), periods[end]) for end in range(1, count + 1)]
    name = free_name(df, "fold")
    rows = stratified_folds(df, count, task.labelCol, name, task.seed, task.groupCol, task.idCol)
    return [
        (rows.where(column(name) != fold).drop(name), rows.where(column(name) == fold).drop(name))
        for fold in range(count)
    ]


def _run(trial: Trial, folds: Folds, task: Task, metric: str, beta: float) -> None:
    pipeline, name = as_pipeline(trial.recipe, task), free_name(folds[0][1], "fold")
    outputs = {}
    if isinstance(trial.recipe, Recipe):
        outputs = {key: value for key, value in trial.recipe.set.items() if key in ("scoreCol", "predictionCol")}
    parts = []
    for number, (train, test) in enumerate(folds):
        with cached(train):
            parts.append(pipeline.fit(train).transform(test).withColumn(name, F.lit(number)))
    shared = {
        "labelCol": task.labelCol,
        "positiveLabel": task.positiveLabel,
        "costs": task.costs,
        "beta": beta,
        **outputs,
    }
    with cached(_union(parts)) as scored, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*undefined, so NaN")
        evaluation = evaluate(scored, **shared)
        if metric not in evaluation.metrics:
            raise ImbalError(f"Its output does not give {metric}.")
        values = {row[name]: row[metric] for row in evaluate_by(scored, name, **shared).collect()}
    trial.evaluation, trial.values = evaluation, np.array([values[number] for number in range(len(folds))])
    # A fold with no alerts has no precision or MCC, and has earned none.
    trial.values = np.nan_to_num(trial.values) if metric in ("precision", "mcc") else trial.values
