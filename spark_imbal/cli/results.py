"""An evaluation as a job gives it: on the terminal, and as metrics.json and report.html."""

import math
from typing import TYPE_CHECKING, Any

from spark_imbal.cli import terminal
from spark_imbal.evaluation.report import render_report
from spark_imbal.io.places import Place
from spark_imbal.io.record import RECORD

if TYPE_CHECKING:
    from spark_imbal import Evaluation

METRICS, REPORT = "metrics.json", "report.html"
RESULTS = [METRICS, REPORT, RECORD]


def write_results(
    folder: Place, evaluation: "Evaluation", record: dict[str, Any], extra: dict[str, Any] | None = None, **report: Any
) -> None:
    """`extra` goes into metrics.json, and `report` to the report."""
    confusion, intervals = evaluation.confusion, evaluation.intervals
    content = {
        "metrics": evaluation.metrics,
        "intervals": {} if intervals is None else intervals.to_dict("index"),
        "rows": evaluation.rows,
        "classes": evaluation.classes,
        "positiveLabel": evaluation.positiveLabel,
        "confusion": None if confusion is None else confusion.to_numpy().tolist(),
    }
    (folder / METRICS).write_json(_finite(content | (extra or {})))
    (folder / REPORT).write_text(render_report(evaluation, **report))
    (folder / RECORD).write_json(record)


def _finite(value: Any) -> Any:
    """JSON has no NaN, so an undefined number is null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show_evaluation(evaluation: "Evaluation", title: str) -> None:
    if (confusion := evaluation.confusion) is not None:
        header = ["actual", *(f"predicted {label}" for label in confusion.columns)]
        terminal.show_table("Confusion matrix", header, confusion.itertuples())
    if evaluation.positiveLabel is not None:
        title += f"; the positive class is {evaluation.positiveLabel!r}"
    bounds = {} if evaluation.intervals is None else evaluation.intervals.to_dict("index")
    rows = [
        [name, value, terminal.interval(bounds[name]["low"], bounds[name]["high"]) if name in bounds else None]
        for name, value in evaluation.metrics.items()
    ]
    terminal.show_table(title, ["metric", "value", "95% interval"], rows)
