import numpy as np
import pytest

from shiftaudit import Cohort, watch


def levels(seed, signal, **change):
    """Of four small weeks without labels. `signal` is how plainly the embeddings show the class."""
    rng = np.random.default_rng(seed)

    def week(prevalence=0.54, missed=0.0, labelled=True, images=68):
        ill = rng.random(images) < prevalence
        features = rng.normal(size=(images, 16))
        features[:, 0] += signal * ill
        logits = rng.normal(size=images) + 3 * (ill & (rng.random(images) >= missed)) - 1.5
        return Cohort(features, 1 / (1 + np.exp(-logits)), ill if labelled else None)

    baseline, later = [week() for _ in range(4)], [week(labelled=False, **change) for _ in range(4)]
    return [one.level for one in watch(baseline, later, threshold=0.5)]


@pytest.mark.parametrize("seed", range(5))
def test_a_gross_fall_that_faint_embeddings_cannot_explain_is_an_alarm(seed):
    assert "alarm" in levels(seed, 0.9, missed=0.65)[:2]


@pytest.mark.parametrize("seed", range(3))
def test_a_fall_in_prevalence_that_the_embeddings_confirm_is_watched(seed):
    assert set(levels(seed, 3, prevalence=0.18)) == {"watch"}


def test_a_week_whose_own_labels_rule_out_more_misses_is_not_given_that_reading():
    def last_week(labelled):
        rng = np.random.default_rng(0)

        def week(prevalence, labelled):
            ill = rng.random(300) < prevalence
            features = rng.normal(size=(300, 16))
            features[:, 0] += 4 * ill - 2
            return Cohort(features, 1 / (1 + np.exp(-features[:, 0])), ill if labelled else None)

        return watch([week(0.55, True) for _ in range(3)], [week(0.2, labelled)], threshold=0.5)[-1]

    assert last_week(labelled=False).performance.readings.metric == "sensitivity"
    assert last_week(labelled=True).performance.readings is None
