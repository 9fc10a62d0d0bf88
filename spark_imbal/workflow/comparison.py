"""The result of ``compare``: a ranking, and whether its differences are more than chance."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from spark_imbal.core.errors import ImbalError
from spark_imbal.evaluation.result import Evaluation
from spark_imbal.kernels.metrics.outcomes import SMALLER_IS_BETTER, range_of
from spark_imbal.workflow.pipeline import Pipeline
from spark_imbal.workflow.recipes import Recipe, Task, train_config

BASELINE = "plain"
LEFT_OUT = "Left out at this size."


@dataclass
class Trial:
    """One recipe's run: its metric on each fold and its pooled held-out rows, or why it failed."""

    recipe: Any
    values: np.ndarray = field(default_factory=lambda: np.array([np.nan]))
    evaluation: Evaluation | None = None
    seconds: float = 0.0
    error: str = ""

    @property
    def beats_chance(self) -> bool:
        ends = self.evaluation.intervals.low if self.evaluation else {}
        return bool(ends.get("areaUnderROC", ends.get("balancedAccuracy", 0)) > 0.5)


def as_pipeline(recipe: Any, task: Task) -> Pipeline:
    if isinstance(recipe, Recipe):
        return recipe.pipeline(task)
    return recipe if isinstance(recipe, Pipeline) else Pipeline(stages=[recipe])


def fold_interval(values: np.ndarray, least: float = -np.inf, most: float = np.inf) -> tuple[float, float, float]:
    """The mean and its 95% interval, widened because folds share training rows (Nadeau and Bengio 2003)."""
    from scipy.stats import t

    values = values[~np.isnan(values)]
    folds, mean = len(values), float(values.mean()) if len(values) else np.nan
    if folds < 2:
        return mean, np.nan, np.nan
    reach = t.ppf(0.975, folds - 1) * values.std(ddof=1) * np.sqrt(1 / folds + 1 / (folds - 1))
    return mean, np.maximum(mean - reach, least), np.minimum(mean + reach, most)


class Comparison:
    """Recipes ranked on the same folds.

    Attributes
    ----------
    table : pandas.DataFrame
        Best first: the ``mean`` over folds and the ``gain`` over the plain model, each with a 95% interval.
    winner, best, verdict
        The best recipe whose gain is more than chance, or None; that recipe, or else "plain"; the same in words.
    pipeline, config
        ``best`` as an unfitted ``Pipeline``, and as the keys of a ``train`` configuration (None if it has none).
    evaluations : dict
        Each recipe's ``Evaluation`` on all its held-out rows.

    Examples
    --------
    >>> df = spark.range(300).selectExpr("id % 100 as x", "id % 100 < 10 as label")
    >>> comparison = si.compare(df, inputCols=["x"], recipes=["plain"], numFolds=2)
    >>> list(comparison.table.columns)
    ['mean', 'low', 'high', 'gain', 'gainLow', 'gainHigh', 'seconds', 'error']
    """

    def __init__(self, trials: Mapping[str, Trial], metric: str, task: Task) -> None:
        if all(trial.error for trial in trials.values()):
            raise ImbalError(f"Every recipe failed. The plain model said: {trials[BASELINE].error}")
        sign, plain = -1 if metric in SMALLER_IS_BETTER else 1, trials[BASELINE].values
        least, most = range_of(metric)
        rows = [
            (
                *fold_interval(trial.values, least, most),
                *fold_interval(sign * (trial.values - plain), least - most, most - least),
                trial.seconds,
                trial.error,
            )
            for trial in trials.values()
        ]
        columns = ["mean", "low", "high", "gain", "gainLow", "gainHigh", "seconds", "error"]
        table = pd.DataFrame(rows, pd.Index(list(trials), name="recipe"), columns)
        self.metric, self.table = metric, table.sort_values("mean", ascending=sign < 0, kind="stable")
        self.evaluations = {name: trial.evaluation for name, trial in trials.items() if trial.evaluation}

        better = [name for name in self.table.index[self.table.gainLow > 0] if trials[name].beats_chance]
        self.winner: str | None = better[0] if better else None
        self.best: str = self.winner or (self.table.index[0] if trials[BASELINE].error else BASELINE)
        self.verdict = self._verdict(trials)
        recipe = trials[self.best].recipe
        self.pipeline = as_pipeline(recipe, task)
        self.config = train_config(recipe, task) if isinstance(recipe, Recipe) else None

    def _verdict(self, trials: Mapping[str, Trial]) -> str:
        if self.winner:
            gain, low, high = map(_shown, self.table.loc[self.winner, ["gain", "gainLow", "gainHigh"]])
            return f"{self.winner} beats the plain model on {self.metric} by {gain} ({low} to {high})."
        if trials[BASELINE].error:
            return f"The plain model failed, so there is nothing to beat. {self.best} has the best {self.metric}."
        if not any(trial.beats_chance for trial in trials.values()):
            return "Nothing beats the plain model, and no recipe ranks the rows better than chance."
        return f"Nothing beats the plain model on {self.metric} by more than the folds vary. Use the plain model."

    def _shown_table(self) -> pd.DataFrame:
        return self.table if self.table.error.any() else self.table.drop(columns="error")

    def __repr__(self) -> str:
        return f"{self._shown_table().to_string(float_format=_shown)}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self.verdict)}</p>{self._shown_table().to_html(float_format=_shown)}"

    def plot_ranking(self, ax: Any = None) -> Any:
        """Draw each recipe's mean and interval on a Matplotlib axis, or on a new one, and return the axis."""
        from spark_imbal.evaluation import plots

        return plots.ranking(self.table, self.metric, ax)

    def plot_pr(self, ax: Any = None) -> Any:
        """Draw every recipe's precision against recall."""
        from spark_imbal.evaluation import plots

        return plots.pr_of_each(self.evaluations, ax)


def _shown(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"
