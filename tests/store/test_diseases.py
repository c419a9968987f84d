import numpy as np

from shiftaudit.store.diseases import named_diseases
from shiftaudit.store.table_rows import TableRows


def test_lists_of_findings_give_a_column_for_each_that_enough_patients_share():
    labels = ["effusion|mass"] * 5 + ["effusion"] * 2 + ["no_finding", "0", "1"] + ["dr_who"] * 4
    rows = [*({"label": label} for label in labels), {"label": "1", "diseases": "mass"}]
    cells = TableRows(np.array([*range(14), 5]), np.arange(15), rows)
    diseases = named_diseases(cells, np.arange(15))
    assert list(diseases) == ["effusion", "mass"]
    np.testing.assert_array_equal(diseases["mass"], [1] * 6 + [0, 0, 0, np.nan] + [0] * 4 + [np.nan])
