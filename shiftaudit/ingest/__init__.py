"""From files and tables into a store."""
