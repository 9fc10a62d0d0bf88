"""An evaluation as one HTML file that needs no network and runs no script."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from spark_imbal.core.costs import Costs
from spark_imbal.core.facts import Facts
from spark_imbal.core.scarcity import describe_scarce
from spark_imbal.core.servable import Description
from spark_imbal.evaluation import plots, review, wording
from spark_imbal.evaluation.actions import MONEY, hide_small_actions
from spark_imbal.evaluation.caught import BUDGET_FIGURES
from spark_imbal.evaluation.model_card import ModelCard
from spark_imbal.evaluation.report_file import MARK

if TYPE_CHECKING:
    from spark_imbal import Evaluation
    from spark_imbal.evaluation.audit import Audit
    from spark_imbal.evaluation.periods import Periods, TimeSpan

_MOST_FEATURES = 15
_ON_EVERY_PAGE = {
    "mark": MARK,
    "meanings": wording.MEANINGS,
    "budget_metrics": BUDGET_FIGURES,
    "most_names": 200,  # in a list of columns
    "most_classes": 50,  # in the confusion matrix
}
_WIDTH = 4.2
"""Of a picture, in inches."""
_AMOUNTS = {"cost", "support", "k", "rows", "positives", "expected", "alerts", "unlabelled", *MONEY}
"""Figures that are counts or money, and not shares."""
_STYLE = {
    "axes.prop_cycle": cycler(
        color=["#2563a8", "#d9772b", "#3b9170", "#9b6bb5", "#c2485d", "#6b7683", "#a89a25", "#3aa6bd"]
    ),
    "axes.edgecolor": "#8b95a1",
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": "#e9edf1",
    "svg.fonttype": "none",  # The browser draws the text, and has fonts for every script.
    "svg.hashsalt": "spark_imbal",
}


@dataclass(frozen=True)
class OverTime:
    """What a backtest adds to the page. The evaluation beside it is of one model in one period."""

    verdict: str
    metric: str
    baseline: str
    summary: pd.DataFrame
    """As ``Backtest.summary``."""
    by_model: "Periods"
    """The metric in each period, with a column for each model."""
    schedule: pd.DataFrame
    """The rows and times of each period, as text."""
    featured: str
    """The model that is shown in detail."""
    detailed: str
    """The start of the period that is shown in detail."""
    cluster: str | None
    actions: pd.DataFrame | None
    """As ``Backtest.actions``."""
    actions_by_period: pd.DataFrame | None
    """Of the model that is shown in detail."""
    promises: Mapping[str, Mapping[str, Any]]
    """For each promise in words, its figures by the name of the period."""
    promise_lines: Sequence[str]


def render_report(
    evaluation: "Evaluation",
    *,
    title: str,
    counts: Mapping[str, Mapping[Any, float]] | None = None,
    card: ModelCard | None = None,
    facts: Facts | None = None,
    columns: Sequence[str] | None = None,
    over_time: OverTime | None = None,
    task: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
    comparison: Any = None,
    decision: Description | None = None,
    costs: Costs | None = None,
    audit: "Audit | None" = None,
    split: str = "",
    spans: "Mapping[str, TimeSpan] | None" = None,
    periods: "Periods | None" = None,
    provenance: Mapping[str, str] | None = None,
) -> str:
    """``counts`` is {part: {label: rows}}, ``spans`` the time that each part covers, and ``split`` how they were made.

    ``comparison`` has a ``table``, a ``metric`` and a ``verdict``. ``provenance`` is what would repeat the run.
    ``columns`` are those of the user's table. ``task`` adds to what was predicted, and ``notes`` to the limits.
    ``facts`` and ``decision`` replace those of the model's ``card``.
    """
    evaluation = evaluation._hide_single_rows()
    if card:
        facts = facts or card.facts
        decision = decision or card.decision
        card = replace(card, facts=facts)
    cost_lines = wording.describe_costs(costs) if costs else []
    period_columns = wording.period_columns(periods.table) if periods else []
    return load_template("report.html.j2").render(
        **_ON_EVERY_PAGE,
        **_arrange_figures(evaluation),
        **_arrange_features(evaluation, card, columns),
        title=title,
        task=review.describe_task(evaluation, facts, card) | dict(task or {}),
        limits=[*notes, *_list_limits(evaluation, facts, over_time)],
        card=card,
        over_time=over_time,
        decision=decision,
        costs=cost_lines,
        audit=audit,
        split=split,
        counts=counts or {"evaluated": evaluation.byClass["support"].to_dict()},
        spans=spans or {},
        periods=periods,
        period_columns=period_columns,
        provenance=provenance or {},
        comparison=comparison,
        pictures=_draw_pictures(evaluation, comparison, decision, periods, over_time),
    )


def _arrange_figures(evaluation: "Evaluation") -> dict[str, Any]:
    """The page's values that come from the evaluation alone."""
    # Figures at a budget have a table of their own.
    names = [name for name in wording.in_order(evaluation.metrics) if not name.endswith("AtBudget")]
    actions = evaluation.actions
    if actions is not None:
        actions = hide_small_actions(actions).reset_index()
    return {
        "evaluation": evaluation,
        "headline": wording.headline(evaluation),
        "scarce": describe_scarce(evaluation._counts),
        "calibration": review.describe_calibration(evaluation),
        "spending": review.describe_budget(evaluation),
        "leading": [name for name in names if name in wording.LEADING],
        "further": [name for name in names if name not in wording.LEADING],
        "intervals": evaluation.intervals.dropna().to_dict("index"),
        "by_class": evaluation.byClass[["support", *wording.in_order(evaluation.byClass.columns.drop("support"))]],
        "budget": evaluation.budget,
        "actions": actions,
    }


def _arrange_features(evaluation: "Evaluation", card: ModelCard | None, columns: Sequence[str] | None) -> dict:
    """The page's values for the model's features, most important first, and for the columns that are none."""
    if card is None:
        return {"importances": [], "features": [], "left_out": {}}
    ranked = sorted(card.importances.items(), key=lambda pair: -pair[1])
    unread = [name for name in columns or evaluation._inputs if name != evaluation._columns.label]
    return {
        "importances": ranked[:_MOST_FEATURES],
        "features": [name for name, _ in ranked],
        "left_out": card.list_left_out(unread),
    }


def load_template(name: str) -> jinja2.Template:
    """One of this package's pages, in which every value is escaped."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("spark_imbal.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(
        figure=format_figure, amount=wording.format_amount, percent=wording.percent, row_shares=plots.row_shares
    )
    pages.filters["rate"] = wording.format_rate
    pages.tests["known"] = pd.notna
    return pages.get_template(name)


def _list_limits(evaluation: "Evaluation", facts: Facts | None, over_time: OverTime | None) -> list[str]:
    own = review.list_own_limits(evaluation)
    if over_time is None:
        return [*own, *review.list_limits(facts, evaluation._columns.cluster)]
    dated = [f"{over_time.featured}, in the period from {over_time.detailed}: {limit}" for limit in own]
    return [*dated, *review.list_limits(facts, over_time.cluster)]


def _draw_pictures(
    evaluation: "Evaluation",
    comparison: Any,
    decision: Description | None,
    periods: "Periods | None",
    over_time: OverTime | None,
) -> dict[str, str]:
    """Each picture's address, by its name. All are narrow, so that their text can be read on a phone."""
    curves: dict[str, Callable[..., Axes]] = {
        "roc": plots.draw_roc,
        "pr": plots.draw_pr,
        "calibration": plots.draw_calibration,
    }
    # The first threshold is infinite, and one more would draw no line.
    if evaluation.thresholds is not None and len(evaluation.thresholds) > 2:
        chosen = decision.threshold if decision else None
        curves["thresholds"] = partial(plots.draw_thresholds, chosen=chosen)
    pictures = {}
    for name, draw in curves.items():
        table = getattr(evaluation, name)
        if table is not None and not table.empty:
            pictures[name] = embed_picture(partial(draw, evaluation), _WIDTH, 3.3)
    if comparison is not None:
        draw = partial(plots.draw_ranking, comparison.table, comparison.metric)
        # Wider for the recipes' names, and one line taller for each.
        pictures["ranking"] = embed_picture(draw, _WIDTH + 0.6, 0.8 + 0.28 * len(comparison.table))
    if periods is not None and len(periods.table) > 1:
        pictures["periods"] = embed_picture(partial(plots.draw_periods, periods), _WIDTH, 3.0)
    if over_time is not None:
        draw = partial(plots.draw_models, over_time.by_model, over_time.metric)
        # Taller for each line of the legend.
        pictures["models"] = embed_picture(draw, _WIDTH, 2.8 + 0.1 * len(over_time.summary))
    return pictures


def embed_picture(draw: Callable[[Axes], Axes], width: float, height: float) -> str:
    """The drawing as the address of an image, without its title: the page has headings."""
    image = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.subplots()).set_title("")
        figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def format_figure(value: float, name: str = "") -> str:
    if pd.isna(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if name in _AMOUNTS:
        return wording.format_amount(value)
    if 0 < abs(value) < 0.001:
        return f"{value:.2g}"
    return f"{value:,.3f}"
