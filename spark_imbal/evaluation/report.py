"""An evaluation as one HTML file that needs no network and runs no script."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from spark_imbal.evaluation import plots

if TYPE_CHECKING:
    from spark_imbal import Evaluation

_MOST_FEATURES = 15
_MOST_CLASSES_IN_MATRIX = 50
_AMOUNTS = {"cost", "support", "k"}
_STYLE = {
    "axes.prop_cycle": cycler(color=["#2563a8", "#d9772b", "#3b9170", "#9b6bb5"]),
    "axes.edgecolor": "#8b95a1",
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": "#e9edf1",
    "svg.fonttype": "none",  # The browser draws the text, and has fonts for every script.
    "svg.hashsalt": "spark_imbal",
}


def render_report(
    evaluation: "Evaluation",
    *,
    title: str,
    counts: Mapping[str, Mapping[Any, float]] | None = None,
    importances: Mapping[str, float] | None = None,
    comparison: Any = None,
) -> str:
    """``counts`` is {caption: {label: rows}}; ``comparison`` has a ``table``, a ``metric`` and a ``verdict``."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("spark_imbal.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(figure=_figure, amount=plots.amount, row_shares=plots.row_shares)
    ranked = sorted((importances or {}).items(), key=lambda pair: -pair[1])
    return pages.get_template("report.html.j2").render(
        title=title,
        evaluation=evaluation,
        intervals=evaluation.intervals.dropna().to_dict("index"),
        counts=counts or {"evaluated": evaluation.byClass["support"].to_dict()},
        importances=ranked[:_MOST_FEATURES],
        features=len(ranked),
        comparison=comparison,
        most_classes=_MOST_CLASSES_IN_MATRIX,
        pictures=_pictures(evaluation, comparison),
    )


def _pictures(evaluation: "Evaluation", comparison: Any) -> dict[str, str]:
    widths = {"roc": 3.7, "pr": 3.7, "calibration": 3.7, "thresholds": 7.6}
    pictures = {
        name: _picture(partial(getattr(plots, name), evaluation), width, 3.1)
        for name, width in widths.items()
        if (table := getattr(evaluation, name)) is not None and not table.empty
    }
    if comparison is not None:
        draw = partial(plots.ranking, comparison.table, comparison.metric)
        pictures["ranking"] = _picture(draw, 7.6, 0.8 + 0.28 * len(comparison.table))
    return pictures


def _picture(draw: Callable[[Axes], Axes], width: float, height: float) -> str:
    """The drawing as the address of an image, without its title: the page has headings."""
    image = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.subplots()).set_title("")
        figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def _figure(value: float, name: str = "") -> str:
    if pd.isna(value):
        return "–"
    if name in _AMOUNTS:
        return plots.amount(value)
    return f"{value:.2g}" if 0 < abs(value) < 0.001 else f"{value:,.3f}"
