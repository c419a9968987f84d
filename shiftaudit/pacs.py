"""Which PACS to read, and which of its studies."""

import re
from datetime import date
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_THIS_MACHINE = {"localhost", "127.0.0.1"}


def _codes(value: Any) -> Any:
    return re.findall(r"\w+", (value if isinstance(value, str) else " ".join(map(str, value))).upper())


class DicomWeb(BaseModel):
    """A DICOMweb service, given as a table or as one address: `https://HOST/dicom-web?since=2026-01-01`."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    url: str
    since: date | None = None
    until: date | None = None
    modalities: Annotated[tuple[str, ...], BeforeValidator(_codes)] = ()
    look_back_days: int = Field(default=30, ge=0, le=36_500)
    connections: int = Field(default=4, ge=1, le=32)
    credentials_variable: str = Field(default="SHIFTAUDIT_PACS", pattern=r"^[A-Z][A-Z0-9_]*$")
    allow_http: bool = False

    def __str__(self) -> str:
        return self.url

    @staticmethod
    def is_address(text: str) -> bool:
        """Whether what a user typed names a service, and not a path."""
        return text.strip().lower().startswith(("http://", "https://"))

    @model_validator(mode="before")
    @classmethod
    def _from_address(cls, given: Any) -> Any:
        given = {"url": given} if isinstance(given, str) else given
        if not isinstance(given, dict) or not isinstance(given.get("url"), str):
            return given
        address = urlsplit(given["url"].strip())
        url = address._replace(path=address.path.rstrip("/").removesuffix("/studies"), query="", fragment="")
        return dict(parse_qsl(address.query)) | given | {"url": url.geturl()}

    @model_validator(mode="after")
    def _check(self) -> Self:
        address = urlsplit(self.url)
        if not self.is_address(self.url) or not address.hostname or address.port == 0:
            raise ValueError("the address must start with https:// and name a host")
        if "@" in address.netloc:
            raise ValueError(f"take the password out of the address, and set {self.credentials_variable}")
        if address.scheme == "http" and address.hostname not in _THIS_MACHINE and not self.allow_http:
            raise ValueError("http sends patients' data unencrypted; use https, or set allow_http=true")
        if self.since and self.until and self.since > self.until:
            raise ValueError("since is later than until")
        return self
