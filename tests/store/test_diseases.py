import numpy as np

from shiftaudit.store.diseases import named_diseases


def test_lists_of_findings_give_a_column_for_each_that_enough_patients_share():
    labels = ["effusion|mass"] * 5 + ["effusion"] * 2 + ["no_finding", "0", "1"] + ["dr_who"] * 4
    cells = [(row, {"label": label}) for row, label in enumerate(labels)]
    cells.append((5, {"label": "1", "diseases": "mass"}))
    diseases = named_diseases(cells, np.arange(15))
    assert list(diseases) == ["effusion", "mass"]
    np.testing.assert_array_equal(diseases["mass"], [1] * 6 + [0, 0, 0, np.nan] + [0] * 4 + [np.nan])
