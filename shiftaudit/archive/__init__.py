"""Sealed reports, and the ledger that lists them."""
