"""Tables of labels, scores and attributes, as people save them."""

from shiftaudit.assumptions import Assumptions
from shiftaudit.results.tables.columns import Kind, NotATable, parse_mapping
from shiftaudit.results.tables.table import Table, read_table

__all__ = ["Assumptions", "Kind", "NotATable", "Table", "parse_mapping", "read_table"]
