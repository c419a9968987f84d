from datetime import date
from fnmatch import fnmatchcase

import numpy as np
import pytest

from shiftaudit.ingest.sources.server import SearchReply
from shiftaudit.ingest.sources.studies import list_studies

TAGS = {"UID": "0020000D", "StudyDate": "00080020", "StudyTime": "00080030", "PatientID": "00100020"}


class Archive:
    """Answers as servers do: it compares text, and cuts its answers without a word."""

    def __init__(self, studies, cap, ignores=(), warns=False):
        self.studies, self.cap, self.ignores, self.warns, self.searches = studies, cap, ignores, warns, 0

    def __call__(self, filters):
        self.searches += 1
        applied = [(key, wanted) for key, wanted in filters.items() if key not in self.ignores]
        found = [study for study in self.studies if all(matches(study, *one) for one in applied)]
        np.random.default_rng(self.searches).shuffle(found)
        cap = self.cap(self.searches) if callable(self.cap) else self.cap
        records = [{TAGS[key]: {"Value": [text]} for key, text in study.items()} for study in found[:cap]]
        return SearchReply(records, self.warns and len(found) > cap)


def matches(study, key, wanted):
    if key not in study:
        return False
    if key not in {"StudyDate", "StudyTime"}:
        return fnmatchcase(study[key], wanted)
    first, last = wanted.split("-")
    return first <= study[key] <= (last or "~")


def drawn(count, seed=0, days=5, without=()):
    rng = np.random.default_rng(seed)
    studies = [
        {
            "UID": f"1.{number}",
            "StudyDate": f"202601{rng.integers(days) + 1:02}",
            "StudyTime": f"{rng.integers(24):02}{rng.integers(6)}000.25"[: rng.choice([4, 6, 9])],
            "PatientID": f"P{rng.integers(count)}",
        }
        for number in range(count)
    ]
    return [{key: text for key, text in study.items() if key not in without} for study in studies]


def listed(archive, *period):
    studies, complete = list_studies(archive, *period)
    return sorted(study.uid for study in studies), complete


def uids(studies):
    return sorted(study["UID"] for study in studies)


@pytest.mark.parametrize("cap", [4, 10, 11, 100, 1000])
@pytest.mark.parametrize("without", [(), ("StudyTime",), ("StudyDate",), ("PatientID",)])
def test_every_study_is_found_once_whatever_the_cap(cap, without):
    for seed in range(3):
        studies = drawn(100, seed, days=1 + 2 * seed, without=without)
        assert listed(Archive(studies, cap)) == (uids(studies), True)


def test_a_key_that_studies_are_seen_to_lack_is_not_relied_on():
    studies = drawn(60, days=1)
    for study in studies[::2]:
        del study["StudyTime"]
    assert listed(Archive(studies, 10)) == (uids(studies), True)


@pytest.mark.parametrize("ignores", [["StudyTime"], ["StudyDate"], ["StudyDate", "StudyTime"]])
def test_a_filter_that_the_server_ignores_is_done_without(ignores):
    studies = drawn(60)
    wanted = [study for study in studies if "20260102" <= study["StudyDate"] <= "20260104"]
    assert listed(Archive(studies, 10, ignores), date(2026, 1, 2), date(2026, 1, 4)) == (uids(wanted), True)


def test_a_cap_that_varies_is_seen_if_the_server_warns():
    studies = drawn(60)
    assert listed(Archive(studies, lambda n: 30 if n == 1 else 5, warns=True)) == (uids(studies), True)


@pytest.mark.parametrize("cap", [4, 10])
def test_studies_that_no_search_tells_apart_are_not_called_complete(cap):
    alike = [
        {"UID": f"2.{n}", "StudyDate": "20260109", "StudyTime": "1200", "PatientID": "A"} for n in range(30)
    ]
    found, complete = listed(Archive(drawn(20) + alike, cap))
    assert not complete
    assert set(found) >= set(uids(drawn(20)))


def test_a_server_that_ignores_every_filter_is_not_asked_for_ever():
    archive = Archive(drawn(60), 10, ignores=TAGS)
    assert listed(archive)[1] is False
    assert archive.searches < 10


@pytest.mark.parametrize(
    ("count", "cap", "most"), [(0, 200, 1), (1, 200, 1), (150, 200, 4), (3000, 100, 160)]
)
def test_few_searches_are_sent(count, cap, most):
    archive = Archive(drawn(count, days=10), cap)
    assert listed(archive) == (uids(archive.studies), True)
    assert archive.searches <= most
