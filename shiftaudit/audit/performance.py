"""From a product's standing to its place in a report."""

from dataclasses import asdict

import numpy as np

from shiftaudit.calendar import week_name
from shiftaudit.report import performance as report
from shiftaudit.stats.measured import Measurement
from shiftaudit.stats.standards import TOLERANCE
from shiftaudit.stats.standing import Ground, Standing

_ON_EARLIER_LABELS = (Ground.EARLIER_LABELS_HOLD, Ground.NOT_YET_RECOVERED)


def performance_of(
    standing: Standing, tolerance: float, cases: np.ndarray | None = None, *, dated: bool = False
) -> report.Performance:
    """`cases` has the id of each row that the labels came from. `dated` says that their weeks are real."""
    reason = standing.reason
    if dated and standing.measured and standing.ground in _ON_EARLIER_LABELS:
        reason += f" The newest labels are from {week_name(standing.measured.last_week)}."
    return report.Performance.model_validate(
        {
            "status": standing.status.value,
            "basis": standing.basis.value,
            "ground": standing.ground.value,
            "reason": reason,
            "change": standing.change.value,
            "loss": standing.loss,
            "tolerance": tolerance,
            "measured": standing.measured and measured_of(standing.measured, cases, dated=dated),
            "reference_flaws": list(map(asdict, standing.reference_flaws)),
            "readings": standing.readings and asdict(standing.readings),
            "no_result": standing.no_result and asdict(standing.no_result),
            "cases_to_read": standing.cases_to_read,
        }
    )


def measured_of(
    measured: Measurement, cases: np.ndarray | None = None, *, dated: bool = False
) -> report.Measured:
    fields = {name: value for name, value in asdict(measured).items() if name in report.Measured.model_fields}
    fields |= {name: week_name(fields[name]) if dated else None for name in ("first_week", "last_week")}
    fields["disagreements"] = [] if cases is None else cases[list(measured.disagreements)].tolist()
    return report.Measured.model_validate(fields)


def unassessed(ground: Ground) -> report.Performance:
    """For a product that could not be audited on a scanner."""
    return performance_of(Standing(ground), TOLERANCE)
