"""The speed table as one picture."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.tables import Stored, in_words, paired

_FASTER, _SLOWER = "#2563a8", "#d9772b"


def draw(stored: Stored, path: Path) -> None:
    pairs = list(paired(stored))
    speeds = [other["seconds"] / ours["seconds"] for _, ours, other, _ in pairs]
    names = [f"{pairing.workload}\nbeside {pairing.beside}".replace("`", "") for pairing, *_ in pairs]
    figure = Figure(figsize=(9, 0.8 + 0.42 * len(pairs)), layout="constrained")
    ax = figure.subplots()
    colours = [_FASTER if speed >= 1 else _SLOWER for speed in speeds]
    bars = ax.barh(names, [speed - 1 for speed in speeds], left=1, height=0.6, color=colours)
    labels = [
        in_words(speed) + ("" if together else " (separate runs)") for speed, (*_, together) in zip(speeds, pairs)
    ]
    for bar, speed, label in zip(bars, speeds, labels):
        ax.annotate(
            label, (max(speed, 1), bar.get_center()[1]), (4, 0), textcoords="offset points", va="center", size=9
        )
    ax.axvline(1, color="#333333", linewidth=0.8)
    ax.set_xscale("log")
    ax.set_xlim(min(*speeds, 1) / 1.3, max(*speeds, 1) * 3)
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel("The other's time ÷ spark_imbal's time (log scale)")
    ax.tick_params(axis="y", length=0, labelsize=8.5)
    ax.margins(y=0.01)
    ax.invert_yaxis()
    ax.spines[["top", "right", "left"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
