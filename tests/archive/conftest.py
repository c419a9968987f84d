from tests.report.fixtures import hospital, root, sealed_root, written  # noqa: F401
