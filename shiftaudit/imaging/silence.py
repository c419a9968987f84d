"""Keep parsers and HTTP clients from warning or logging: their messages quote header values and UIDs."""

import logging
import threading
import warnings
from contextlib import ExitStack

_LIBRARIES = ("pydicom", "PIL", "imagecodecs", "dicomweb_client", "urllib3")


class _Silence:
    """Warning filters and log levels are global, so the first reader in sets them and the last restores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._readers = 0
        self._restore = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._readers += 1
            if self._readers > 1:
                return
            self._restore.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module="|".join((*_LIBRARIES, r"shiftaudit\.imaging")))
            for logger in map(logging.getLogger, _LIBRARIES):
                self._restore.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL + 1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._readers -= 1
            if not self._readers:
                self._restore.close()


silence = _Silence()
