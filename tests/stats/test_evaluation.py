from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.special import expit

from benchmarks import accuracy
from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats import Cohort, Verdict, evaluation, paper
from shiftaudit.stats.evaluation import METHODS, Rate, evaluate
from shiftaudit.stats.scenarios import Scenario

STILL = Scenario(Verdict.NONE, 200, (0.7, 0.3), (0.7, 0.3))
SICKER = replace(STILL, truth=Verdict.PREVALENCE, target_prevalence=(0.2, 0.8))
WOMEN = replace(STILL, truth=Verdict.COVARIATE, attribute="sex", value="F", attribute_share=1)
QUICK = {"sizes": [80], "draws": 6, "n_resamples": 99}


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    labels, women = rng.integers(2, size=(2, 1500))
    features = rng.normal(size=(1500, 8))
    features[:, :2] += 3 * np.column_stack([labels, women])
    sex = np.where(women, "F", "M")
    return Cohort(features, expit(3 * features[:, 0] - 4.5), labels, attributes={"sex": sex})


def test_each_method_finds_what_it_can_see(cohort):
    cells = evaluate(cohort, [STILL, SICKER, WOMEN], methods=METHODS, **QUICK)
    assert len(cells) == 21
    for cell in cells:
        blind = cell.scenario == STILL or (cell.scenario, cell.method) == (WOMEN, "bbsd")
        assert cell.detection.value <= 0.5 if blind else cell.detection.value == 1
        if cell.method in ("paper", "auto"):
            assert len(cell.findings) == 6
            assert cell.identification.value > 0.5
        else:
            assert cell.identification is None


def test_a_cell_depends_on_the_seed_and_not_on_the_other_cells(cohort):
    def p_values(scenarios, methods, **options):
        last = evaluate(cohort, scenarios, methods=methods, **QUICK | options)[-1]
        return [finding.p_values for finding in last.findings]

    alone = p_values([STILL], ["paper"])
    assert p_values([WOMEN, STILL], ["classifier", "paper"], sizes=[40, 80]) == alone
    assert p_values([STILL], ["paper"], use_attributes=False) == alone
    assert p_values([STILL], ["paper"], seed=1) != alone


def test_three_methods_share_one_mmd_test_and_duo_is_the_papers_detector(cohort, monkeypatch):
    options = QUICK | {"alpha": 0.5, "draws": 12}
    alone = evaluate(cohort, [STILL], methods=["mmd", "duo"], **options)
    monkeypatch.setattr(evaluation, "mmd", spy := Mock(wraps=paper.mmd))
    mmd, duo, published = evaluate(cohort, [STILL], methods=["mmd", "duo", "paper"], **options)
    assert spy.call_count == 0
    assert [mmd.alarms, duo.alarms] == [cell.alarms for cell in alone]
    assert duo.alarms == published.alarms
    assert 0 < sum(duo.alarms) < 12


def test_attributes_can_be_hidden_from_the_method(cohort):
    for shown in (True, False):
        [cell] = evaluate(cohort, [WOMEN], methods=["auto"], use_attributes=shown, **QUICK)
        assert any(cause.name == "sex" for cause in cell.findings[0].explanation.causes) == shown


def test_a_size_that_the_data_cannot_supply_has_no_rate(cohort):
    small, large = evaluate(cohort, [SICKER], methods=["bbsd"], sizes=[80, 1200], draws=2)
    assert (small.shortage, small.detection.value) == ("", 1)
    assert large.shortage
    assert large.detection is None


def test_the_interval_is_wilsons():
    rate = Rate.of([True] * 8 + [False] * 2)
    assert (rate.value, rate.low, rate.high) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)


@pytest.mark.parametrize(
    "bad", [{"methods": ["ks"]}, {"sizes": []}, {"draws": 0}, {"seed": -1}, {"alpha": 5}]
)
def test_a_bad_design_is_refused(cohort, bad):
    with pytest.raises(ShiftAuditError, match=r"Give|Choose"):
        evaluate(cohort, [STILL], **bad)


def test_the_accuracy_benchmark_reports_every_public_scenario(public_data, capsys):
    accuracy.main(["--draws", "1", "--methods", "images", "--sizes", "100"])
    printed = capsys.readouterr().out
    assert (printed.count("| chest: "), printed.count("| pediatric: ")) == (13, 4)
    assert "over the 12 chest shifts" in printed
    assert "n/a" not in printed
