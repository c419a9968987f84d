"""The page that lists an archive."""

from shiftaudit.report.ledger import LedgerEntry


def index_page(entries: list[LedgerEntry]) -> bytes:
    return f'<!doctype html><meta name="ledger-entries" content="{len(entries)}">'.encode()
