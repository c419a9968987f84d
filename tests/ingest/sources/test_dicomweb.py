"""Against a small stand-in, for the ways in which a server misbehaves. test_orthanc.py uses a real one."""

import json
import logging
import ssl
import subprocess
import threading
import traceback
from base64 import b64encode
from datetime import UTC, date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
import xxhash
from pydantic import ValidationError

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import Rejection, read_file, reasons
from shiftaudit.imaging.writing import write_dicom
from shiftaudit.ingest.sources import list_files, server
from shiftaudit.ingest.sources.bookmarks import Bookmark
from shiftaudit.pacs import DicomWeb

STUDY = "1.2.987654"


def record(**tags):
    return {tag[1:]: {"Value": [value]} for tag, value in tags.items()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        pacs, address = self.server, urlsplit(self.path)
        pacs.requests.append((address.path, self.headers))
        study = address.path.split("/")[2:3]
        kind, body, status = "application/dicom+json", b"", 200
        if fault := pacs.fault(address.path):
            status, kind, body = fault
        elif not study:
            first, _, last = parse_qs(address.query).get("StudyDate", ["-"])[0].partition("-")
            found = [(uid, *one) for uid, one in pacs.studies.items() if first <= one[0] <= (last or "~")]
            fields = (
                {"_0020000D": u, "_00080020": d, "_00080061": m[0], "_00201208": len(m)} for u, d, m in found
            )
            body = json.dumps([record(**one) for one in fields]).encode()
        elif "/series/" in address.path:
            kind = 'multipart/related; type="application/dicom"; boundary="a=b"'
            body = b"\r\n--a=b\r\nContent-Type: application/dicom\r\n\r\n" + pacs.image + b"\r\n--a=b--\r\n"
        else:
            held = enumerate(pacs.studies[study[0]][1])
            fields = (
                {"_0020000E": "1", "_00080018": f"1.{n}", "_00080060": modality} for n, modality in held
            )
            body = json.dumps([record(_0020000D=study[0], **one) for one in fields]).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def pacs(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "BACK_OFF_SECONDS", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as pacs:
        pacs.url, pacs.requests, pacs.fault = f"http://127.0.0.1:{pacs.server_port}", [], lambda _: None
        pacs.studies = {STUDY: ("20260301", ["DX"])}
        pacs.image = write_dicom(tmp_path / "image", np.random.default_rng(0).random((500, 500))).read_bytes()
        threading.Thread(target=pacs.serve_forever, args=[0.01]).start()
        yield pacs
        pacs.shutdown()


def listed(pacs, bookmark=None, **settings):
    return list_files(DicomWeb(url=pacs.url, **settings), bookmark)


def read(entry):
    return read_file(entry.file, [], UTC)


def test_an_instance_comes_whole_and_as_it_is_stored(pacs):
    (entry,) = listed(pacs).entries
    assert entry.file.open().read() == pacs.image
    assert "transfer-syntax=*" in pacs.requests[-1][1]["Accept"]


@pytest.mark.parametrize(
    ("secret", "header"),
    [("me:pä ss", f"Basic {b64encode('me:pä ss'.encode()).decode()}"), ("tok\n", "Bearer tok")],
)
def test_credentials_come_from_the_environment_and_show_nowhere(pacs, monkeypatch, secret, header):
    monkeypatch.setenv("NORTH", secret)
    (entry,) = listed(pacs, credentials_variable="NORTH").entries
    read(entry)
    assert {headers["Authorization"] for _, headers in pacs.requests} == {header}
    assert header.split()[1] not in repr(entry)


def test_a_busy_server_is_asked_again(pacs):
    pacs.fault = lambda _: len(pacs.requests) % 3 and (503, "text/plain", b"")
    (entry,) = listed(pacs).entries
    assert read(entry).digest


@pytest.mark.parametrize(
    ("fault", "message", "tries"),
    [
        ((401, "text/plain", b""), "set SHIFTAUDIT_PACS", 1),
        ((404, "text/plain", b""), "DICOMweb root", 1),
        ((429, "text/plain", b""), "busy", 4),
        ((200, "text/html", b"<p>Log in"), "does not answer as DICOMweb", 1),
        ((200, "application/json", b'["an id"]'), "does not answer as DICOMweb", 1),
    ],
)
def test_a_failing_server_stops_the_run_and_no_uid_is_logged(pacs, caplog, fault, message, tries):
    caplog.set_level(logging.DEBUG)
    (entry,) = listed(pacs).entries
    pacs.fault, pacs.requests = lambda _: fault, []
    with pytest.raises(ShiftAuditError, match=message):
        listed(pacs)
    assert len(pacs.requests) == tries
    with pytest.raises(ShiftAuditError, match=message) as raised:
        read(entry)
    assert STUDY not in caplog.text + "".join(traceback.format_exception(raised.value))


def test_a_server_that_hangs_times_out(pacs, monkeypatch):
    monkeypatch.setattr(server, "TIMEOUT_SECONDS", 0.02)
    pacs.fault = lambda _: threading.Event().wait(0.2)
    pacs.handle_error = lambda *_: None
    with pytest.raises(ShiftAuditError, match="did not answer"):
        listed(pacs)


@pytest.mark.parametrize(
    "fault",
    [
        (404, "text/plain", b""),
        (500, "text/plain", b""),
        (200, "multipart/related; boundary=b", b"--b\r\n\r\n12"),
    ],
)
def test_one_instance_that_does_not_come_costs_one_file(pacs, fault):
    pacs.fault = lambda path: "/series/" in path and fault
    assert read(listed(pacs).entries[0]) == Rejection("broken", reasons.NOT_SENT)


def test_one_study_that_cannot_be_listed_is_reported_and_holds_up_no_other(pacs):
    pacs.studies["1.3"] = ("20260302", ["DX"])
    pacs.fault = lambda path: STUDY in path and (500, "text/plain", b"")
    listing = listed(pacs)
    assert len(listing.entries) == 1
    assert "of 1 studies" in str(listing.doubt)


def test_a_certificate_is_verified(pacs, tmp_path, monkeypatch):
    pem = tmp_path / "pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *subject], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    pacs.socket, pacs.url = context.wrap_socket(pacs.socket, server_side=True), pacs.url.replace(":", "s:", 1)
    with pytest.raises(ShiftAuditError, match="certificate could not be verified"):
        listed(pacs)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    server._session.cache_clear()
    assert len(listed(pacs).entries) == 1


def test_slices_are_fetched_only_if_their_modality_is_named(pacs):
    pacs.studies = {"1.1": ("20260301", ["CT", "SR"]), "1.2": ("20260302", ["MG", "SR", "US"])}

    def fetched(**settings):
        entries = listed(pacs, **settings).entries
        return [e.id.removeprefix(pacs.url) for e in entries if isinstance(e.file, server.Instance)]

    assert fetched() == ["/1.2/1/1.0", "/1.2/1/1.1"]
    assert fetched(modalities="ct") == ["/1.1/1/1.0", "/1.1/1/1.1"]


def test_a_bookmark_spares_settled_studies_and_loses_no_late_or_outstanding_one(pacs, tmp_path):
    stored = set()

    def stamp(entry):
        return xxhash.xxh64_intdigest(repr(entry[:2]).encode())

    def night(take=lambda _: True):
        listing = listed(pacs, Bookmark(tmp_path / "bookmark", stamp, stored.intersection))
        stored.update(stamp(entry) for entry in listing.entries if take(entry))
        return [entry.id.split("/")[3] for entry in listing.entries], listing.settled

    pacs.studies = {"1.1": ("20250101", ["DX"]), STUDY: ("20260301", ["DX"]), "1.9": ("20990101", ["DX"])}
    assert night(take=lambda entry: STUDY in entry.id) == (["1.1", STUDY, "1.9"], 0)
    assert night() == (["1.1", "1.9"], 1)
    assert night() == ([], 2)
    pacs.studies |= {STUDY: ("20260301", ["DX", "SR"]), "1.4": ("20260205", ["DX"])}
    assert night() == (["1.4", STUDY, STUDY], 1)
    assert STUDY not in (tmp_path / "bookmark").read_text()


def test_an_address_may_carry_the_settings():
    given = DicomWeb.model_validate(" https://pacs.example/dw/studies/?since=2026-01-05&modalities=cr,DX")
    assert given == DicomWeb(url="https://pacs.example/dw", since=date(2026, 1, 5), modalities=["CR", "DX"])


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("https://me:SECRET@pacs.example", "take the password out"),
        ("https://pacs.example?token=SECRET", "Extra inputs"),
        ("http://pacs.example", "unencrypted"),
        ("pacs.example/dicom-web", "must start with https"),
        ("https://pacs.example?since=2026-02-01&until=2026-01-01", "later than"),
    ],
)
def test_a_wrong_address_is_refused_without_being_quoted(address, message):
    with pytest.raises(ValidationError, match=message) as raised:
        DicomWeb.model_validate(address)
    assert "SECRET" not in str(raised.value)
