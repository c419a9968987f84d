"""A PACS's credentials, from a Prefect secret where the environment has none."""

import os
from collections.abc import Iterable

from prefect.blocks.system import Secret

from shiftaudit.pacs import DicomWeb


def load_credentials(places: Iterable[object]) -> None:
    """Set each PACS's variable for this run. The block for SHIFTAUDIT_PACS is named shiftaudit-pacs.

    This is no task, so that Prefect records nothing of it.
    """
    for variable in {place.credentials_variable for place in places if isinstance(place, DicomWeb)}:
        if variable not in os.environ:
            try:
                block = Secret.load(variable.lower().replace("_", "-"))
            except ValueError:  # There is none. The PACS may need none, and says so if it does.
                continue
            assert isinstance(block, Secret)
            os.environ[variable] = str(block.get())
