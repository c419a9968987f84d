"""The workspace and its stores: immutable Parquet, read through DuckDB."""

from shiftaudit.store.cases import Cases
from shiftaudit.store.products import Product
from shiftaudit.store.scanners import Scanner
from shiftaudit.store.selection import ScannerWeek, Selection
from shiftaudit.store.snapshot import Snapshot
from shiftaudit.store.store import Store
from shiftaudit.store.workspace import Workspace

__all__ = ["Cases", "Product", "Scanner", "ScannerWeek", "Selection", "Snapshot", "Store", "Workspace"]
