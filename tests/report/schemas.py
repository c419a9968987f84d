"""Run as a script to renew the published schemas."""

import json
from pathlib import Path

from shiftaudit.archive.summary_model import Summary
from shiftaudit.report.model import Report

DOCS = Path(__file__).parents[2] / "docs"
SCHEMAS = {DOCS / "report.schema.json": Report, DOCS / "summary.schema.json": Summary}

if __name__ == "__main__":
    for path, model in SCHEMAS.items():
        path.write_text(json.dumps(model.model_json_schema(), indent=1) + "\n")
