"""Prefect flows: order, fan-out and schedules."""
