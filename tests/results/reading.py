"""What the tests of every form of message share."""

from shiftaudit.mappings import Results
from shiftaudit.results.messages.reading import read_results
from shiftaudit.results.result import score_tables

BOXES = [("Nodule", 35), ("Pleural effusion", 81), ("Nodule", 62)]
CHEST = {"score": "predictionProbability", "threshold": "predictionThreshold"}
SCORE = "NM|AI01^Pneumothorax score^L||0.87||||||F"


def read(content, **mapping):
    [result] = read_results(content, Results(**mapping))
    return result


def rows(*files, **mapping):
    results = [result for content in files for result in read_results(content, Results(**mapping))]
    return {key: cells for t in score_tables(results) for key, cells in zip(t.keys, t.cells, strict=True)}
