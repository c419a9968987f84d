"""A Prefect server and worker for one workspace."""
