"""A monitor's findings and plots as one HTML file."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from spark_imbal.evaluation.report import embed_picture, load_template
from spark_imbal.evaluation.report_file import MARK
from spark_imbal.workflow.monitor_periods import find_runs
from spark_imbal.workflow.monitor_result import Watch
from spark_imbal.workflow.monitor_table import ACTION, ESTIMATES

_SIZE = (4.2, 2.6)
"""Of a picture, in inches. It is narrow, so that its text can be read on a phone."""
_MOST_TICKS = 3
_MOST_MARKED = 60
"""Periods that each get a dot."""
_MOST_LISTED = 3
"""Columns that moved, in a cell of the table."""


def render_watch(watch: Watch, title: str | None, provenance: Mapping[str, str]) -> str:
    """``provenance`` is what would repeat the run."""
    table = watch.tabulate_for_files()
    starts = [watch.timeline.write_start(place) for place in range(len(table))]
    drawings = {"rows": _draw_rows, "alerts": _draw_alerts}
    if watch.actions:
        drawings["actions"] = partial(_draw_actions, names=watch.actions[:-1])
    drawings |= {name: partial(_draw_estimate, name=name) for name in ESTIMATES}

    def draw_over_time(name: str, ax: Axes) -> Axes:
        drawings[name](table, ax)
        return _lay_out_time(table, starts, ax)

    pictures = {}
    if len(table) > 1:
        pictures = {name: embed_picture(partial(draw_over_time, name), *_SIZE) for name in drawings}
    return load_template("monitor.html.j2").render(
        title=title or "Monitor",
        mark=MARK,
        watch=watch,
        periods=list(zip(starts, table.to_dict("records"), strict=True)),
        actions={name: name.removeprefix(ACTION) for name in watch.actions},
        estimates=ESTIMATES,
        most_listed=_MOST_LISTED,
        pictures=pictures,
        provenance=provenance,
    )


def _plot(values: pd.Series, ax: Axes, label: str) -> None:
    """An undefined value leaves a gap, so a period that stands alone needs its dot."""
    is_alone = values.shift(1).isna() & values.shift(-1).isna()
    is_marked = is_alone | (len(values) <= _MOST_MARKED)
    ax.plot(values.to_numpy(float), marker="o", markersize=3, markevery=is_marked.tolist(), label=label)


def _draw_rows(table: pd.DataFrame, ax: Axes) -> None:
    ax.bar(table.index, table["rows"])
    ax.yaxis.set_major_formatter("{x:,.12g}")


def _draw_alerts(table: pd.DataFrame, ax: Axes) -> None:
    _plot(100 * table["alertRate"], ax, "")
    ax.yaxis.set_major_formatter("{x:.6g}%")


def _draw_actions(table: pd.DataFrame, ax: Axes, names: list[str]) -> None:
    for name in names:
        # The space comes first because a legend hides any label that starts with an underscore.
        _plot(table[name], ax, f" {name.removeprefix(ACTION)}")
    ax.yaxis.set_major_formatter("{x:,.12g}")
    _add_legend(ax)


def _draw_estimate(table: pd.DataFrame, ax: Axes, name: str) -> None:
    estimated = ESTIMATES[name]
    low = table[f"{estimated}Low"]
    ax.bar(table.index, table[f"{estimated}High"] - low, 1, low, color="C0", alpha=0.18, linewidth=0)
    _plot(table[estimated], ax, "estimated")
    if table[name].notna().any():
        _plot(table[name], ax, "real")
    ax.yaxis.set_major_formatter("{x:,.12g}")
    _add_legend(ax)


def _add_legend(ax: Axes) -> None:
    legend = ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0)
    for text in legend.get_texts():
        text.set(parse_math=False)


def _lay_out_time(table: pd.DataFrame, starts: list[str], ax: Axes) -> Axes:
    """Name some of the periods, and mark beneath the plot those that need a look."""
    top = 1.05 * ax.dataLim.y1 if ax.dataLim.y1 > 0 else 1
    ax.set_ylim(0, top)
    ax.set_axisbelow(True)
    for run in find_runs(np.flatnonzero(table["attention"] != "").tolist()):
        ax.axvspan(run[0] - 0.5, run[-1] + 0.5, -0.035, -0.005, color="C4", linewidth=0, clip_on=False)
    step = math.ceil(len(table) / _MOST_TICKS)
    ax.set_xticks(table.index[::step], starts[::step])
    ax.set_xlim(-0.5, len(table) - 0.5)
    return ax
