"""Results that an ingest found among the images, on their way from the shards into the history."""

from shiftaudit.ingest.accounting import Accounting
from shiftaudit.ingest.importing import import_tables
from shiftaudit.ingest.messages import AMONG_IMAGES
from shiftaudit.ingest.requests import TableRequest
from shiftaudit.ingest.shards import Job, store_receipts
from shiftaudit.mappings import Results
from shiftaudit.results.tables import Kind


def import_found(job: Job, accounting: Accounting) -> None:
    """Import the results, and only then record their files as read, so that a kill loses none."""
    found, receipts = accounting.take_results()
    requests = [
        TableRequest(Kind.SCORES, AMONG_IMAGES, product=name, messages=own) for name, own in found.items()
    ]
    if not requests:
        return
    imported, problems = import_tables(job.workspace, requests)
    accounting.imported += imported
    if not problems:
        store_receipts(job, receipts)
    elif all(job.workspace.plan.monitored[name].results == Results() for name in found):
        # The plan says nothing of results, so these may well be other products'. That fails nothing.
        accounting.remarks += [f"Structured reports were not taken as results. {one}" for one in problems]
    else:
        accounting.refused += problems
