"""Tables of labels, scores and attributes, as people save them."""

from shiftaudit.results.tables.columns import Kind, parse_mapping
from shiftaudit.results.tables.table import Table, read_table

__all__ = ["Kind", "Table", "parse_mapping", "read_table"]
