"""What ``monitor`` returns: a pandas table that can also say what needs a look."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spark_imbal.evaluation.report_file import FilePath, describe_environment, write_report
from spark_imbal.kernels.privacy import HANDFUL
from spark_imbal.workflow.monitor_findings import LABEL_KINDS, Concern
from spark_imbal.workflow.monitor_periods import Timeline, find_runs
from spark_imbal.workflow.monitor_table import ACTION, ESTIMATES

_KEPT_IN_SMALL_PERIODS = ("start", "end", "rows", "labelled", "unscored", "moved", "attention")
_MOST_PRINTED = 20
"""Episodes. The report and the table have them all."""


@dataclass(frozen=True)
class Watch:
    """All that a monitor found. The terminal, the report and the JSON file are made from it."""

    table: pd.DataFrame
    timeline: Timeline
    findings: Sequence[Concern]
    notes: Sequence[str]
    """What could not be checked, and why."""
    about: Mapping[str, str]
    """What was watched, for the report."""

    @property
    def actions(self) -> list[str]:
        """The table's columns that count the rows of an action."""
        return [name for name in self.table if name.startswith(ACTION)]

    @property
    def verdict(self) -> str:
        flagged = len({finding.period for finding in self.findings})
        periods = len(self.table)
        if periods == 1:
            return "The period needs a look." if flagged else "Nothing needs a look."
        if not flagged:
            return f"None of the {periods:,} periods needs a look."
        verb = "needs" if flagged == 1 else "need"
        return f"{flagged:,} of {periods:,} periods {verb} a look."

    def list_episodes(self) -> list[tuple[str, str]]:
        """When, and what. A finding that lasts for several periods is told once, in the words of the first."""
        by_subject: dict[Any, dict[int, str]] = defaultdict(dict)
        for finding in self.findings:
            columns = frozenset(finding.columns) if finding.kind == "columns" else None
            by_subject[finding.kind, columns][finding.period] = finding.message
        runs = [(run, messages[run[0]]) for messages in by_subject.values() for run in find_runs(sorted(messages))]
        episodes = []
        for run, message in sorted(runs, key=lambda each: each[0][0]):
            when = self.timeline.write_start(run[0])
            if len(run) > 1:
                when += f" to {self.timeline.write_start(run[-1])}"
            episodes.append((when, message))
        return episodes

    def list_latest_findings(self) -> list[Concern]:
        """Those that are news: from the last whole period on, and about the last period whose labels have come."""
        last_whole = max(filter(self.timeline.is_whole, range(len(self.table))), default=0)
        last_labelled = self.table["positives"].last_valid_index()
        return [
            finding
            for finding in self.findings
            if finding.period >= last_whole or (finding.kind in LABEL_KINDS and finding.period == last_labelled)
        ]

    def tabulate_for_files(self) -> pd.DataFrame:
        """The table, without the figures of a period of so few rows that they would describe one person."""
        table = self.table.copy()
        is_small = table["rows"].between(1, HANDFUL - 1)
        for name in table.columns.difference(_KEPT_IN_SMALL_PERIODS):
            table[name] = table[name].mask(is_small)
        return table

    def summarise(self) -> str:
        """The main figures and the findings, for a terminal."""
        episodes = self.list_episodes()
        heading = "Estimated without labels, with the real figure in brackets once it is known"
        lines = [heading, *map(str.rstrip, self._write_figures().to_string().splitlines()), "", self.verdict]
        if len(episodes) > _MOST_PRINTED:
            lines[-1] += f" These are the last {_MOST_PRINTED} of {len(episodes):,} findings."
        lines += [f"  {when}: {message}" for when, message in episodes[-_MOST_PRINTED:]]
        return "\n".join([*lines, *self.notes])

    def _write_figures(self) -> pd.DataFrame:
        table = self.table
        cells = {"rows": table["rows"].map("{:,}".format), "alerts": table["alerts"].map("{:,}".format)}
        for name in self.actions[:-1]:
            # The space sets it apart from our own headings, which an action may be named like.
            cells[" " + name.removeprefix(ACTION)] = table[name].map("{:,}".format)
        for real, estimated in ESTIMATES.items():
            formats = ("{:,.1f}", "{:,.0f}") if real == "positives" else ("{:.2f}", "{:.2f}")
            cells[real] = table[estimated].map(formats[0].format, na_action="ignore").fillna("-").astype(str)
            known = table[real].map(f" ({formats[1]})".format, na_action="ignore")
            cells[real] += known.fillna("").astype(str)
        cells["look"] = pd.Series(np.where(table["attention"] != "", "yes", ""))
        starts = [self.timeline.write_start(place) for place in range(len(table))]
        return pd.DataFrame(cells).set_axis(starts)


class MonitorTable(pd.DataFrame):
    """A pandas table, which prints as a summary. Whatever is made from it is a plain table."""

    _metadata = ["_watch"]
    _watch: Watch

    @classmethod
    def of(cls, watch: Watch) -> "MonitorTable":
        table = cls(watch.table.copy())
        table._watch = watch
        return table

    def report(self, path: FilePath, title: str | None = None) -> Path:
        """Write the findings and the plots as one HTML file that opens offline, and return its path.

        ``path`` is a file on the driver's machine. Only an earlier report is ever replaced.
        """
        from spark_imbal.workflow.monitor_report import render_watch  # Matplotlib is slow to import.

        return write_report(path, render_watch(self._watch, title, describe_environment()))

    def __str__(self) -> str:
        if not self.equals(self._watch.table):
            return repr(self)  # The user has changed it, and the summary would not show that.
        return self._watch.summarise()
