"""The rows of a scored table that have no label, and whether leaving them out would flatter the model."""

import math
from dataclasses import dataclass

_LEAST_SKEW = 1.1
"""How many times as often as other rows alerts must have a label, for it to matter."""
_DEVIATIONS = 3
"""And by how many standard deviations, for it to be more than chance."""


@dataclass(frozen=True)
class Unlabelled:
    """What ``handleInvalid="skip"`` has left out."""

    rows: int = 0
    alerts: int = 0
    """Those that are predicted positive."""
    alert_weight: float = 0.0
    is_skewed: bool = False
    """Whether alerts have labels more often than other rows, as where frauds are reported and good rows are not.

    The labelled alerts then are no fair sample, so precision counts an alert without a label as false.
    """

    def describe(self, labelled_rows: int) -> str:
        """What a reader of the metrics must know, where some rows have no label."""
        counted = f"{self.rows:,} of {self.rows + labelled_rows:,} rows have no label, and are left out."
        if not self.is_skewed:
            return f"{counted} If positive rows are likelier to have one, the metrics flatter the model."
        return (
            f"{counted} Alerts have labels more often than other rows, so precision and fMeasure count the"
            f" {self.alerts:,} alerts without one as false. The other metrics describe only the labelled rows, and may"
            " flatter the model. If no label means a negative row, fill that class in."
        )


def are_labels_skewed(labelled_alerts: int, alerts: int, labelled_rows: int, rows: int) -> bool:
    """Whether alerts have labels clearly more often than the other rows."""
    others = rows - alerts
    if labelled_alerts == alerts or not others:
        return False
    among_alerts = labelled_alerts / alerts
    among_others = (labelled_rows - labelled_alerts) / others
    overall = labelled_rows / rows
    deviation = math.sqrt(overall * (1 - overall) * (1 / alerts + 1 / others))
    return among_alerts > max(_LEAST_SKEW * among_others, among_others + _DEVIATIONS * deviation)
