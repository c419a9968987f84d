"""Arrays in, findings out. No torch and no files."""

from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.correction import Correction, recalibrate
from shiftaudit.stats.finding import Finding, Verdict
from shiftaudit.stats.identification import identify, identify_each
from shiftaudit.stats.impact import expected_impact
from shiftaudit.stats.nuisance import learn_nuisance
from shiftaudit.stats.observed import observed_performance
from shiftaudit.stats.paper import bbsd, cpmcn, duo, mmd
from shiftaudit.stats.realignment import realign
from shiftaudit.stats.review import cases_to_read, review_sample
from shiftaudit.stats.two_sample import classifier_test, means_test
from shiftaudit.stats.watching import watch

__all__ = [
    "Cohort",
    "Correction",
    "Finding",
    "Verdict",
    "bbsd",
    "cases_to_read",
    "classifier_test",
    "cpmcn",
    "duo",
    "expected_impact",
    "identify",
    "identify_each",
    "learn_nuisance",
    "means_test",
    "mmd",
    "observed_performance",
    "realign",
    "recalibrate",
    "review_sample",
    "watch",
]
