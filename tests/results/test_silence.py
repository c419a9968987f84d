import numpy as np

from shiftaudit.results.silence import silent_negatives


def fleet(rng, scanners, days, rate=0.2, a_day=8, views=1):
    scanner, day = (grid.ravel().repeat(a_day) for grid in np.mgrid[:scanners, :days])
    heard = rng.random(len(day)) < rate
    return [
        column.repeat(views) for column in (heard, scanner, np.arange(len(day)), day.astype("datetime64[D]"))
    ]


def test_chance_seldom_passes_for_an_outage_even_with_four_views_to_a_patient():
    rng = np.random.default_rng(0)
    years = (fleet(rng, 20, 365, views=4) for _ in range(10))
    assert sum((silent_negatives(*year) != ~year[0]).any() for year in years) <= 1


def test_a_long_silence_is_not_negative_while_the_other_scanners_are_untouched():
    heard, scanner, patient, day = fleet(np.random.default_rng(1), 3, 60)
    stopped = (scanner == 1) & (day >= np.datetime64(46, "D"))
    negative = silent_negatives(heard & ~stopped, scanner, patient, day)
    assert not negative[stopped].any()
    assert (negative == ~heard)[scanner != 1].all()


def test_a_day_is_enough_when_the_whole_fleet_falls_silent():
    heard, scanner, patient, day = fleet(np.random.default_rng(2), 20, 30)
    stopped = day == day.max()
    assert (silent_negatives(heard & ~stopped, scanner, patient, day) == (~heard & ~stopped)).all()


def test_a_scanner_that_was_never_answered_has_no_negatives():
    heard, scanner, patient, day = fleet(np.random.default_rng(3), 2, 2)
    day[:] = np.datetime64("NaT")
    negative = silent_negatives(heard & (scanner == 0), scanner, patient, day)
    assert (negative == (~heard & (scanner == 0))).all()
    assert not silent_negatives(heard & False, scanner, patient, day).any()
