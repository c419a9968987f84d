"""The workspace and its stores: immutable Parquet, read through DuckDB."""

from shiftaudit.store.cases import Cases
from shiftaudit.store.snapshot import FileCount, ScannerWeek, Snapshot
from shiftaudit.store.store import Store
from shiftaudit.store.workspace import Workspace

__all__ = ["Cases", "FileCount", "ScannerWeek", "Snapshot", "Store", "Workspace"]
