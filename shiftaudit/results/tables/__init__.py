"""Tables of labels, scores and attributes, as people save them."""

from shiftaudit.assumptions import Assumptions
from shiftaudit.results.tables.columns import Kind, NotATable, parse_mapping
from shiftaudit.results.tables.table import KeyedTable, read_table

__all__ = ["Assumptions", "KeyedTable", "Kind", "NotATable", "parse_mapping", "read_table"]
