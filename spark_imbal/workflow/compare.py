"""``compare``: checking its arguments, and choosing its recipes."""

import threading
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import timedelta
from typing import Any

import numpy as np
from pydantic import ValidationError
from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from spark_imbal.core.cost_columns import require_amounts
from spark_imbal.core.costs import COSTS, Costs
from spark_imbal.core.errors import ImbalError, hint, listed
from spark_imbal.core.label_columns import class_counts, labelled_rows
from spark_imbal.core.labels import Label, positive_label
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import FeatureColumns, feature_columns
from spark_imbal.core.settings import BETA, FEATURES, OUTPUTS, one_of
from spark_imbal.core.streams import require_batch
from spark_imbal.engine.cores import count_cores
from spark_imbal.engine.frames import keep_cached
from spark_imbal.engine.scoring import free_name
from spark_imbal.engine.splitting.arrivals import take_known
from spark_imbal.engine.steady import explain_changes
from spark_imbal.features.history import History
from spark_imbal.kernels.metrics.outcomes import COST_METRICS, METRICS
from spark_imbal.workflow.comparison import Comparison
from spark_imbal.workflow.phases import require_delay_for_rates
from spark_imbal.workflow.preparing import Preparer, gather_table_facts
from spark_imbal.workflow.recipes import PLAIN, Recipe, Task
from spark_imbal.workflow.splits import FOLDS
from spark_imbal.workflow.trial_folds import TrialFolds
from spark_imbal.workflow.trials import Contest, Trial


def compare(
    df: DataFrame,
    labelCol: str = "label",
    inputCols: Sequence[str] | None = None,
    *,
    featuresCol: str = "features",
    categoricalCols: Sequence[str] | None = None,
    recipes: Sequence[str] | Mapping[str, Any] | None = None,
    extraRecipes: Mapping[str, Any] | None = None,
    metric: str | None = None,
    costs: Costs | None = None,
    numFolds: int = 5,
    positiveLabel: Label | None = None,
    idCol: str | None = None,
    groupCol: str | None = None,
    timeCol: str | None = None,
    labelDelay: str | float | timedelta | None = None,
    labelTimeCol: str | None = None,
    entityCols: Sequence[str | Sequence[str]] | None = None,
    valueCols: Sequence[str] | None = None,
    windows: Sequence[str | float | timedelta] | None = None,
    seed: int = 0,
    beta: float = 1.0,
    handleInvalid: str = "error",
) -> Comparison:
    """Cross-validate recipes on the same folds, and say whether any beats the plain model.

    The plain model always runs. It is one early-stopped booster, which alerts where a row is likelier to be positive
    than the average row. A time, a group or a delay that one of your own recipes gives holds for all of them.

    Parameters
    ----------
    df : DataFrame
        The training rows.
    labelCol : str, default "label"
        The column of classes.
    inputCols : list of str, optional
        Plain feature columns.
    featuresCol : str, default "features"
        One Vector or array column, used when ``inputCols`` is not given.
    categoricalCols : list of str, optional
        Numeric features that are codes, and not quantities.
    recipes : list of str, or dict, optional
        Some of "plain", "rare-event", "tuned-threshold", "class-weights", "under-sampling", "smote", "easy-ensemble"
        and "self-paced". Default: all. A dict replaces them with your own.
    extraRecipes : dict, optional
        Further recipes by name: Estimators, or dicts such as ``{"sampler": "adasyn", "method": "rare-event"}``.
    metric : str, optional
        What to rank by. Default: ``cost`` with costs, else ``averagePrecision``.
    costs : Costs, optional
        What each outcome costs.
    numFolds : int, default 5
        The number of folds.
    positiveLabel : label, optional
        The class of interest. Default: 1 or true, else the rarer class.
    idCol : str, optional
        A unique key, which is never a feature.
    groupCol : str, optional
        Rows that share this column stay in one fold, unless the folds are by time.
    timeCol : str, optional
        Each fold tests on a later period than it trains on.
    labelDelay : duration, optional
        How long after its row's time a label is known, such as "7d". No fold learns from a label that had not arrived
        when its test began, and rows whose label may still come are left out.
    labelTimeCol : str, optional
        When each label became known, in place of ``labelDelay``.
    entityCols, valueCols, windows : list, optional
        The settings of a ``History`` for every recipe that has none. It is worked out once.
    seed : int, default 0
        The same rows and seed give the same result.
    beta : float, default 1.0
        How many times more recall counts than precision in ``fMeasure``.
    handleInvalid : str, default "error"
        "skip" leaves out the rows whose label is null or NaN, as when it is not known yet.

    Returns
    -------
    Comparison
        The ranking, the verdict, and the best recipe as a ``Pipeline`` to fit.

    Examples
    --------
    >>> df = spark.range(300).selectExpr("id % 100 as x", "id % 100 < 10 as label")
    >>> si.compare(df, inputCols=["x"], recipes=["under-sampling"], numFolds=2).best
    'plain'
    """
    metric = _choose_metric(metric, costs)
    beta = BETA["beta"].check("beta", beta)
    numFolds = FOLDS.check("numFolds", numFolds)
    facts = gather_table_facts(
        df,
        _list_estimators(recipes, extraRecipes),
        labelCol=labelCol,
        timeCol=timeCol,
        groupCol=groupCol,
        labelDelay=labelDelay,
        labelTimeCol=labelTimeCol,
    )
    history = _check_history(entityCols=entityCols, valueCols=valueCols, windows=windows)
    require_batch(df, "A comparison")

    with explain_changes(), ExitStack() as table_cache, Preparer(df) as preparer, ExitStack() as caches:
        table_cache.enter_context(keep_cached(df))
        known = take_known(df, facts)
        judged = labelled_rows(known.rows, labelCol, handleInvalid)
        counts = _count_classes(judged, labelCol, positiveLabel, numFolds)

        codes = _check_codes(categoricalCols)
        features = _choose_features(judged, inputCols, featuresCol, codes, labelCol, idCol, bool(history))
        positive = positive_label(counts, positiveLabel)
        _check_costs(costs, judged, list(counts), positive)
        said = facts.to_settings() | history
        task = Task(labelCol, list(features.order) or None, idCol, positive, costs, seed, categoricalCols=codes, **said)

        defaults = make_default_recipes(metric, beta, len(counts))
        given = {PLAIN: defaults[PLAIN], **_choose_recipes(recipes, defaults), **(extraRecipes or {})}
        chosen = {name: _read_recipe(name, recipe, judged) for name, recipe in given.items()}

        # What is wrong with the task itself is refused here, and not listed as a failure of every recipe.
        plain = preparer.prepare(defaults[PLAIN].make_pipeline(task))
        require_delay_for_rates(plain.stages[-1], judged, task.facts)
        is_light = _fits_one_task(counts, features)
        folds = TrialFolds(task.make_splitter(), numFolds, known, handleInvalid, counts, is_light, table_cache, caches)
        folds.take(plain)

        cores = threading.Semaphore(count_cores(df.sparkSession))
        trials = Contest(preparer, folds, task, metric, beta, cores).run(chosen)
    _warn_of_undefined(trials[PLAIN], metric)
    return Comparison(trials, metric, task, known.pending, df.columns)


def _count_classes(df: DataFrame, label: str, positive: Label | None, folds: int) -> dict[Label, int]:
    counts = class_counts(df, label, known=[positive])
    if min(counts.values()) < folds:
        raise ImbalError(
            f"Each of {folds} folds needs a row of every class, but the counts are {counts}. Use fewer folds."
        )
    return counts


def _check_codes(names: Sequence[str] | None) -> list[str] | None:
    if not names:
        return None
    return list(FEATURES["categoricalCols"].check("categoricalCols", names))


def _choose_features(
    df: DataFrame,
    inputs: Sequence[str] | None,
    vector: str,
    codes: list[str] | None,
    label: str,
    key: str | None,
    has_history: bool,
) -> FeatureColumns:
    names = None if inputs is None else list(inputs)
    if has_history and not names and vector not in df.columns:
        return FeatureColumns()  # The history is all that there is to learn from.
    return feature_columns(df, names, vector, codes, label, key)


def _check_costs(costs: Costs | None, df: DataFrame, classes: list[Label], positive: Label | None) -> None:
    if costs is not None:
        COSTS.check("costs", costs)._grid(classes, positive)
        require_amounts(df, costs._columns(), "costs")


def _fits_one_task(counts: dict[Label, int], features: FeatureColumns) -> bool:
    return not features.vector and sum(counts.values()) * len(features.order) <= LIMITS.values_in_partition


def _warn_of_undefined(plain: Trial, metric: str) -> None:
    undefined = int(np.isnan(plain.values).sum())
    if undefined and not plain.error:
        folds = len(plain.values)
        warnings.warn(f"{metric} is undefined in {undefined} of {folds} folds, which are left out.", stacklevel=3)


def _list_estimators(*groups: Any) -> list[Estimator]:
    """The user's own recipes among the arguments that name recipes."""
    recipes = [recipe for group in groups if isinstance(group, Mapping) for recipe in group.values()]
    return [recipe for recipe in recipes if isinstance(recipe, Estimator)]


def _check_history(**settings: Any) -> dict[str, Any]:
    """The settings of ``History`` that were given, in their plain form."""
    given = History(**settings)._given(settings)
    if given and "entityCols" not in given:
        raise ImbalError(f"There is no history for {listed(given)} to describe.", fix="Give entityCols too.")
    return given


def _choose_metric(metric: str | None, costs: Costs | None) -> str:
    if not metric:
        return "cost" if costs else "averagePrecision"
    metric = one_of(*METRICS).check("metric", metric)
    if metric in COST_METRICS and costs is None:
        raise ImbalError(f"metric={metric!r} needs costs.")
    return str(metric)


def make_default_recipes(metric: str, beta: float, classes: int) -> dict[str, Recipe]:
    recipes = {
        PLAIN: Recipe(method=PLAIN),
        # Its scores are true probabilities, so it can decide by cost with nothing held out.
        "rare-event": Recipe(method="rare-event", minimum_risk=metric in COST_METRICS),
        "tuned-threshold": Recipe(method=PLAIN, tune=_choose_goal(metric, beta)),
        "class-weights": Recipe(method=PLAIN, class_weights=True),
        "under-sampling": Recipe(method=PLAIN, sampler="random-under"),
        "smote": Recipe(method=PLAIN, sampler="smote"),
        "easy-ensemble": Recipe(method="easy-ensemble"),
        "self-paced": Recipe(method="self-paced"),
    }
    if classes > 2:
        del recipes["tuned-threshold"]
    return recipes


def _choose_goal(metric: str, beta: float) -> dict[str, Any]:
    """What a threshold is tuned for, so that it does well on the metric that ranks the recipes."""
    if metric in COST_METRICS:
        return {"metric": "cost"}
    if metric in ("gMean", "mcc", "balancedAccuracy"):
        return {"metric": metric}
    return {"metric": "fMeasure", "beta": beta}


def _choose_recipes(given: Sequence[str] | Mapping[str, Any] | None, defaults: dict[str, Recipe]) -> Mapping[str, Any]:
    if given is None:
        return defaults
    if isinstance(given, Mapping):
        return given
    names = [given] if isinstance(given, str) else given
    for name in names:
        if not isinstance(name, str) or name not in defaults:
            raise ImbalError(f"There is no recipe {name!r}.{hint(name, defaults)} Choose from {listed(defaults)}.")
    return {name: defaults[name] for name in names}


def _read_recipe(name: str, given: Any, df: DataFrame) -> Recipe | Estimator:
    """A user's Estimator as it is, or else a Recipe whose outputs have names that the table does not use."""
    if isinstance(given, Estimator):
        return given
    if isinstance(given, Mapping):
        given = _parse_recipe(name, given)
    if not isinstance(given, Recipe):
        raise ImbalError(f"Recipe {name!r} must be an Estimator or a dict, but is {given!r}.")
    outputs = {}
    for setting, output in OUTPUTS.items():
        free = free_name(df, output.default)
        if free != output.default:
            outputs[setting] = free
    return given.model_copy(update={"set": outputs | given.set})


def _parse_recipe(name: str, keys: Mapping[str, Any]) -> Recipe:
    try:
        return Recipe.model_validate(dict(keys))
    except ValidationError as error:
        problem = error.errors()[0]
    key = problem["loc"][0]
    if problem["type"] == "extra_forbidden":
        known = list(Recipe.model_fields)
        raise ImbalError(f"Recipe {name!r} has the key {key!r}.{hint(key, known)} The keys are {listed(known)}.")
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    raise ImbalError(f"In recipe {name!r}, {key} cannot be {problem['input']!r}. {reason}.")
