"""Labels read from the text of radiologists' reports, by rules, offline and in English."""

from shiftaudit.results.reports.labelling import UNCERTAIN, labels_from_reports

__all__ = ["UNCERTAIN", "labels_from_reports"]
