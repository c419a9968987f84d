from tests.report.fixtures import root, sealed_root, written  # noqa: F401
