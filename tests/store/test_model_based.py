"""Random sequences of what a hospital does, against a plain model of what the store should then hold."""

import shutil
import tempfile
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from shiftaudit.archive.archive import read_archived
from shiftaudit.archive.verify import verify
from shiftaudit.monitor import corrections
from shiftaudit.monitor.freezing import set_baselines
from shiftaudit.monitor.monitoring import audit
from shiftaudit.store.compaction import compact
from tests.exports import import_text, ingest, new_workspace, replan, stored, write_export, write_image

WHO = {"by": "Safety lead", "reason": "A test"}
BASELINE = set(range(30, 60))
"""Image n is of patient n // 2, aged n. The baseline's are of a patient each, and a week older."""
numbers = st.sets(st.integers(2, 9), min_size=1, max_size=4)


@dataclass
class Model:
    acts: dict = field(default_factory=dict)
    """By number: the images that an ingest brought, or the scores that an import gave."""
    withdrawn: set = field(default_factory=set)
    dropped: set = field(default_factory=set)
    erased: set = field(default_factory=set)
    name: str = "North / Acme X1 / 7"

    def standing(self, kind):
        return [
            act for number, act in self.acts.items() if number not in self.withdrawn and type(act) is kind
        ]

    @property
    def images(self):
        return {
            n
            for images in self.standing(set)
            for n in images
            if n not in self.dropped and n // 2 not in self.erased
        }

    @property
    def scores(self):
        return {n: score for scores in self.standing(dict) for n, score in scores.items() if n in self.images}


class Hospital(RuleBasedStateMachine):
    template = None

    @initialize()
    def open(self):
        self.root, self.model, self.folders = Path(tempfile.mkdtemp()), Model(), 0
        root = shutil.copytree(self.template.root, self.root / "workspace")
        self.workspace = type(self.template).open(root)

    def teardown(self):
        shutil.rmtree(self.root)

    def note(self, act):
        self.model.acts[self.workspace.store.journal().acts[-1].number] = act

    @rule(images=numbers, new_uids=st.booleans())
    def ingest_or_resend(self, images, new_uids):
        self.folders += 1
        for n in images:
            uid = f"1.2.3.{n}" + f".{self.folders}" * new_uids
            write_image(
                self.root / str(self.folders) / f"{n}.dcm", n, PatientID=f"P{n // 2}", SOPInstanceUID=uid
            )
        ingest(self.workspace, self.root / str(self.folders))
        self.note(images)

    @rule(images=numbers, score=st.sampled_from([0.1, 0.4, 0.8]))
    def import_or_correct(self, images, score):
        rows = "".join(f"00{n},{score}\n" for n in images)
        if import_text(self.workspace, "scores", f"accession_number,score\n{rows}"):
            self.note(dict.fromkeys(images, score))

    @precondition(lambda self: self.model.acts.keys() - self.model.withdrawn)
    @rule(data=st.data())
    def withdraw(self, data):
        number = data.draw(st.sampled_from(sorted(self.model.acts.keys() - self.model.withdrawn)))
        corrections.withdraw(self.workspace, number, **WHO)
        self.model.withdrawn.add(number)

    @precondition(lambda self: self.model.images)
    @rule(data=st.data())
    def withdraw_a_case(self, data):
        n, cases = data.draw(st.sampled_from(sorted(self.model.images))), stored(self.workspace)
        corrections.withdraw_cases(self.workspace, cases.case[cases.attributes["age"] == n], **WHO)
        self.model.dropped.add(n)

    @precondition(lambda self: self.model.images)
    @rule(data=st.data())
    def erase(self, data):
        patient = data.draw(st.sampled_from(sorted(self.model.images))) // 2
        corrections.erase(self.workspace, f"P{patient}", "North", **WHO)
        self.model.erased.add(patient)

    @rule(name=st.sampled_from(["North / Room 1", "North / Room 2"]))
    def rename(self, name):
        self.workspace = replan(self.workspace, f'[aliases]\n"North / Acme X1 / 7" = "{name}"')
        self.model.name = name

    @rule()
    def compact(self):
        compact(self.workspace.store, 2)

    @rule()
    def audit(self):
        report = read_archived(audit(self.workspace, "2026-W14").latest)
        assert sum(volume.images for volume in report.volumes) == len(self.model.images)
        assert list(report.provenance.baselines) == [self.model.name]
        assert verify(self.workspace.root).faults == []

    @invariant()
    def the_store_holds_what_the_model_does(self):
        cases, expected = stored(self.workspace), sorted(self.model.images | BASELINE)
        assert cases.attributes["age"].tolist() == expected
        assert cases.embedded.all()
        assert set(cases.scanner) == {self.model.name}
        scores = np.full(len(cases), np.nan) if cases.scores is None else cases.scores[:, 1]
        np.testing.assert_array_equal(scores, [self.model.scores.get(n, np.nan) for n in expected])


@pytest.fixture(autouse=True)
def template(tmp_path, monkeypatch):
    monkeypatch.setattr("shiftaudit.report.render.pdf", lambda document: b"")  # Slow, and never read here.
    workspace = new_workspace(tmp_path / "template")
    ingest(workspace, write_export(tmp_path / "baseline", BASELINE, StudyDate="20260323"))
    set_baselines(workspace, date(2026, 3, 23), date(2026, 3, 29), **WHO)
    monkeypatch.setattr(Hospital, "template", workspace)


TestHospital = Hospital.TestCase
TestHospital.settings = settings(
    max_examples=4, stateful_step_count=16, suppress_health_check=list(HealthCheck)
)
