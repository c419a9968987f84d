import os
import tempfile

# Before Prefect is imported, or it would read and write the developer's own ~/.prefect.
_home = tempfile.TemporaryDirectory()
os.environ["PREFECT_HOME"] = _home.name
