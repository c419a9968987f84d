"""Arrays in, findings out. No torch and no files."""

from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.correction import Correction, recalibrate
from shiftaudit.stats.finding import Finding, Verdict
from shiftaudit.stats.identification import identify
from shiftaudit.stats.paper import bbsd, cpmcn, duo, mmd

__all__ = [
    "Cohort",
    "Correction",
    "Finding",
    "Verdict",
    "bbsd",
    "cpmcn",
    "duo",
    "identify",
    "mmd",
    "recalibrate",
]
