"""Speak to a DICOMweb service: only GET, with time-outs and back-off, and no UID in any error."""

import os
import ssl
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from functools import lru_cache
from http import HTTPStatus
from io import BytesIO
from threading import get_ident
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self
from urllib.parse import quote

import requests
import urllib3
from dicomweb_client import DICOMwebClient

from shiftaudit.errors import BrokenImage, ShiftAuditError, UnsupportedImage
from shiftaudit.imaging import reasons
from shiftaudit.imaging.silence import silence

if TYPE_CHECKING:
    from shiftaudit.pacs import DicomWeb

TIMEOUT_SECONDS = 60.0
RETRIES, BACK_OFF_SECONDS = 3, 1.0
"""The waits between tries are 0, 2 and 4 times this, unless the server asks for longer."""
MOST_ANSWERS = 200
"""Asked of one search. Some services refuse to be asked for more."""

_BUSY = (408, 429, 502, 503, 504)
# Without the star a server decompresses each image, which is many times slower.
_AS_STORED = 'multipart/related; type="application/dicom"; transfer-syntax=*'
_PIECE_BYTES = 1 << 18
_FAILURES = (OSError, ValueError, urllib3.exceptions.HTTPError)

Record = dict[str, Any]
"""One study or instance in DICOM's JSON model (PS3.18 F.2)."""


class SearchReply(NamedTuple):
    records: list[Record]
    cut: bool
    """Whether the server said that it held some back. Many do not say."""


@dataclass(frozen=True, repr=False)
class Server:
    """A service and the credentials for it. Each thread that uses it has one connection of its own."""

    url: str
    variable: str
    authorization: str | None
    back_off: float

    @classmethod
    def from_settings(cls, settings: "DicomWeb") -> Self:
        """Take `USER:PASSWORD`, or else a bearer token, from the environment."""
        secret = os.environ.get(settings.credentials_variable, "").strip()
        basic = f"Basic {b64encode(secret.encode()).decode()}"
        authorization = basic if ":" in secret else f"Bearer {secret.removeprefix('Bearer ')}"
        return cls(
            settings.url, settings.credentials_variable, authorization if secret else None, BACK_OFF_SECONDS
        )

    def studies(self, filters: dict[str, str], limit: int = MOST_ANSWERS) -> SearchReply:
        fields = ["ModalitiesInStudy", "NumberOfStudyRelatedInstances"]
        with self._client() as (client, responses):
            records = client.search_for_studies(limit=limit, fields=fields, search_filters=filters)
            last = responses[-1]
            warned = "results" in last.headers.get("Warning", "")  # PS3.18 8.3.4.4
            return SearchReply(_checked(records), warned or last.status_code == HTTPStatus.PARTIAL_CONTENT)

    def instances(self, study: str) -> list[Record]:
        """A quick search, which the server may cut short."""
        with self._client() as (client, _):
            return _checked(client.search_for_instances(quote(study), limit=MOST_ANSWERS))

    def headers(self, study: str) -> list[Record]:
        """The header of each of a study's instances. It is slower than a search, but has no cap."""
        with self._client() as (client, _):
            return _checked(client.retrieve_study_metadata(quote(study)))

    def retrieve(self, study: str, series: str, instance: str) -> BinaryIO:
        """One instance as it is stored, in memory. The client's own call would parse it, unguarded."""
        path = "/studies/{}/series/{}/instances/{}".format(*(quote(uid) for uid in (study, series, instance)))
        headers = {"Accept": _AS_STORED, "Accept-Encoding": "identity"}
        try:
            session = _session(self, get_ident())
            with session.get(self.url + path, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
                reply.raise_for_status()
                return _only_part(reply)
        except UnsupportedImage:
            raise
        except _FAILURES:
            pass
        self.check()
        raise BrokenImage(reasons.NOT_SENT)

    def check(self) -> None:
        """Raise if the service is out of reach. That tells its failure from one study's."""
        self.studies({"StudyDate": "19000101"}, limit=1)

    @contextmanager
    def _client(self) -> Iterator[tuple[DICOMwebClient, list[requests.Response]]]:
        responses: list[requests.Response] = []
        session = _session(self, get_ident())
        try:
            with silence:
                client = DICOMwebClient(
                    self.url,
                    session,
                    callback=lambda response, **_: responses.append(response),
                    permissive_uid=True,
                    timeout=TIMEOUT_SECONDS,
                )
                client.set_http_retry_params(retry=False)
                yield client, responses
        except _FAILURES as error:
            raise ShiftAuditError(self._explained(error), private=self.url) from None
        finally:
            session.hooks = {"response": []}

    def _explained(self, error: Exception) -> str:
        if isinstance(error, requests.exceptions.SSLError):
            return "The PACS's certificate could not be verified; name its authority's file in SSL_CERT_FILE."
        if isinstance(error, requests.HTTPError) and error.response is not None:
            status = error.response.status_code
            if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                return f"The PACS refused access; set {self.variable} to USER:PASSWORD, or to a token."
            if status in _BUSY or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                return f"The PACS is busy or failing (HTTP {status}); the next run will carry on."
            return f"The PACS refused a search (HTTP {status}); check that the address is its DICOMweb root."
        if isinstance(error, requests.exceptions.InvalidHeader | UnicodeError):
            return f"{self.variable} holds characters that no token has; set it again."
        if isinstance(error, ValueError | requests.TooManyRedirects):
            return "The address does not answer as DICOMweb does; check that it is the service's root."
        return "The PACS did not answer; check its address. The next run will carry on."


@dataclass(frozen=True, repr=False)
class Instance:
    """A file in a PACS."""

    server: Server
    uids: tuple[str, str, str]

    def open(self) -> BinaryIO:
        return self.server.retrieve(*self.uids)


@lru_cache(maxsize=64)
def _session(server: Server, thread: int) -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # A proxy that is meant for the internet must not be sent patients' data.
    session.max_redirects = 0  # Nor may the credentials go anywhere but to the stated address.
    session.auth = _with_plain_stars
    session.verify = ssl.get_default_verify_paths().cafile or True
    if server.authorization:
        session.headers["Authorization"] = server.authorization
    retry = urllib3.Retry(
        RETRIES,
        other=0,
        status_forcelist=_BUSY,
        backoff_factor=server.back_off,
        raise_on_status=False,
        retry_after_max=int(TIMEOUT_SECONDS),
    )
    session.mount(server.url.partition(":")[0] + "://", requests.adapters.HTTPAdapter(max_retries=retry))
    return session


def _with_plain_stars(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """The client escapes wildcards, which Orthanc does not undo. `auth` is the only hook on a request."""
    request.url = (request.url or "").replace("%2A", "*")
    return request


def _checked(records: Any) -> list[Record]:
    if not isinstance(records, list) or not all(isinstance(r, dict) and "0020000D" in r for r in records):
        raise ValueError
    return records


def _only_part(reply: requests.Response) -> BinaryIO:
    """The one part of a multipart body (RFC 2046 5.1), or the whole of a plain one."""
    if int(reply.headers.get("Content-Length", 0)) > reasons.MAX_FILE_BYTES:
        raise UnsupportedImage(reasons.TOO_LARGE)
    kind = Message()
    kind["Content-Type"] = reply.headers.get("Content-Type", "")
    boundary = (kind.get_boundary() or "").encode()
    if not boundary and "application/dicom" not in kind["Content-Type"]:
        raise ValueError  # Such as a page that asks for a login.

    body, pieces = BytesIO(), reply.iter_content(_PIECE_BYTES)
    if boundary:
        start = b""
        while b"\r\n\r\n" not in start.partition(boundary)[2]:
            if len(start) > _PIECE_BYTES or not (piece := next(pieces, b"")):
                raise ValueError
            start += piece
        body.write(start.partition(boundary)[2].partition(b"\r\n\r\n")[2])
    for piece in pieces:
        body.write(piece)
        if body.tell() > reasons.MAX_FILE_BYTES:
            raise UnsupportedImage(reasons.TOO_LARGE)
    if boundary:
        tail = body.seek(max(body.tell() - _PIECE_BYTES, 0))
        body.truncate(tail + body.read().rindex(b"\r\n--" + boundary))
    body.seek(0)
    return body
