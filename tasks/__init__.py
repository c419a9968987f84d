"""Prefect tasks, one library step each."""
