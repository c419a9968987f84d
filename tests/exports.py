"""Small exports, tables and workspaces for the tests of the store and of ingest."""

from contextlib import contextmanager

import numpy as np

from shiftaudit.imaging.writing import write_dicom
from shiftaudit.ingest.importing import import_tables
from shiftaudit.ingest.ingest import ingest_folder
from shiftaudit.ingest.products import planned_models, planned_products
from shiftaudit.ingest.requests import TableRequest
from shiftaudit.models import describe_encoder
from shiftaudit.results.tables import Kind
from shiftaudit.store import Selection, Snapshot, Workspace
from shiftaudit.store.products import choose

TINY = '[encoder]\nname = "test_resnet"\nweights = "random"\n[compute]\nworkers = 1\n'


def new_workspace(path, plan=""):
    return replan(Workspace.create(path), plan)


def replan(workspace, plan):
    (workspace.root / "shiftaudit.toml").write_text(f"{plan}\n{TINY}")
    return Workspace.open(workspace.root)


def write_image(path, number, **keywords):
    """Image `number` has its own pixels, UIDs, accession number and patient, and is `number` years old."""
    own = {
        "SOPInstanceUID": f"1.2.3.{number}",
        "StudyInstanceUID": f"1.2.4.{number}",
        "AccessionNumber": f"00{number}",
        "PatientID": f"P{number}",
        "PatientAge": f"{number:03d}Y",
        "StudyDate": "20260330",
        "Manufacturer": "Acme",
        "ManufacturerModelName": "X1",
        "DeviceSerialNumber": "7",
    }
    return write_dicom(path, np.random.default_rng(number).random((16, 16)), **own | keywords)


def write_export(folder, numbers, **keywords):
    for number in numbers:
        write_image(folder / f"{number}.dcm", number, **keywords)
    return folder


def ingest(workspace, folder, site="North", **options):
    return ingest_folder(workspace, folder, site=site, **options)


def import_text(workspace, kind, text, name=None, site=None, product=None, by_name=True):
    path = workspace.root.parent / (name or f"{kind}.csv")
    path.write_text(text)
    imported, problems = import_tables(workspace, [TableRequest(Kind(kind), path, site, product, by_name)])
    if problems:
        raise problems[0]
    return imported[0] if imported else None


@contextmanager
def selected(workspace, product=None, as_of=None):
    encoder = describe_encoder(workspace.plan.encoder, next(iter(planned_models(workspace)), None))
    with Snapshot(workspace.store, as_of) as snapshot:
        yield Selection(snapshot, choose(planned_products(workspace), product), encoder.id)


def manifest(workspace):
    with workspace.store.reading() as listed:
        return listed


def by_age(cases):
    return cases.take(np.argsort(cases.attributes["age"], kind="stable"))


def stored(workspace, **options):
    """The stored cases in order of their numbers."""
    with selected(workspace, **options) as selection:
        return by_age(selection.cases())
