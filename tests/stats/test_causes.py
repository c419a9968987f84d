import numpy as np
import pytest

from shiftaudit import identify
from shiftaudit.stats.finding import Proportion
from tests.stats.synthetic import draw


def test_a_change_of_population_is_named_and_explains_the_shift(rng):
    explanation = identify(draw(rng, 1000), draw(rng, 500, women=0.85)).explanation
    first = explanation.causes[0]
    assert (explanation.origin, first.name, first.kind) == ("population", "sex", "population")
    assert first.explained > 0.8
    assert explanation.unexplained < 0.2


def test_an_update_on_some_images_is_measured_and_its_cases_are_typical(rng):
    target = draw(rng, 500, processed=0.3)
    explanation = identify(draw(rng, 1000), target).explanation
    assert explanation.origin == "acquisition"
    assert [cause.name for cause in explanation.causes[:2]] == ["software_version", "sharpness"]
    assert explanation.causes[0].explained > 0.8
    assert set(target.attributes["software_version"][list(explanation.typical_cases)]) == {"2"}


def test_an_update_on_every_image_comes_first_and_takes_what_the_other_headers_leave(rng):
    explanation = identify(draw(rng, 1000), draw(rng, 500, processed=1, women=0.62)).explanation
    first = explanation.causes[0]
    assert (first.name, str(first.before), str(first.after)) == ("software_version", "1 in 100%", "2 in 100%")
    assert (first.on_every_image, first.target) == (True, Proportion("2", 1))
    assert first.explained > 0.8
    assert explanation.unexplained == pytest.approx(0)


def test_headers_that_say_the_same_thing_divide_one_share(rng):
    def twice(headers):
        return headers | {"processing_code": headers["software_version"]}

    explanation = identify(
        draw(rng, 1000, attributes=twice), draw(rng, 500, processed=0.4, attributes=twice)
    ).explanation
    shares = [cause.explained for cause in explanation.causes if cause.explained]
    assert shares[:2] == pytest.approx([0.5, 0.5], abs=0.1)
    assert sum(shares) + explanation.unexplained == pytest.approx(1)


def test_with_no_sign_in_the_headers_the_image_property_is_named(rng):
    explanation = identify(draw(rng, 1000), draw(rng, 500, processed=1, attributes=None)).explanation
    assert (explanation.origin, explanation.causes[0].name, explanation.unexplained) == (
        "unknown",
        "sharpness",
        1,
    )


def test_a_header_that_does_not_show_in_the_images_is_only_a_notice(rng):
    def rooms(n, share):
        return {"room": np.where(rng.random(n) < share, "A", "B")}

    finding = identify(
        draw(rng, 800, attributes=rooms(800, 0.5)), draw(rng, 400, attributes=rooms(400, 0.95))
    )
    assert finding.verdict == "none"
    assert "room" in finding.notices[0]


@pytest.mark.parametrize("respell", [{"F": "", "M": ""}, {"F": "female", "M": "male"}, {"F": "F", "M": "F"}])
def test_a_header_that_changes_while_the_images_do_not_is_no_shift(rng, respell):
    target = draw(rng, 400, attributes=lambda a: {"sex": [respell[sex] for sex in a["sex"]]})
    finding = identify(draw(rng, 800), target)
    assert finding.verdict == "none"
    assert "sex" in finding.notices[0]


def test_the_map_shows_two_like_samples_together_and_shifted_ones_apart(rng):
    def gap(target):
        reference, moved = identify(draw(rng, 300), target).layout
        return moved[:, 0].mean() - reference[:, 0].mean()

    assert abs(np.mean([gap(draw(rng, 40)) for _ in range(10)])) < 0.25
    assert gap(draw(rng, 40, processed=1)) > 1
