"""Turn some of a snapshot's images into Cases."""

from collections import Counter
from collections.abc import Iterator
from operator import methodcaller
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pa_json

from shiftaudit.imaging.attributes import ATTRIBUTES
from shiftaudit.results.tables import Kind
from shiftaudit.results.tables.classes import Classes
from shiftaudit.store.cases import Cases
from shiftaudit.store.diseases import named_diseases
from shiftaudit.store.labels import stored_labels
from shiftaudit.store.outputs import ProductOutputs, delays, table_outputs
from shiftaudit.store.products import Product
from shiftaudit.store.schema import CASE_LENGTH, Relation
from shiftaudit.store.snapshot import Snapshot
from shiftaudit.store.table_rows import TableRows

_IDENTITY = frozenset({"site", "scanner", "scanner_model", "patient", "date"})
_HEADER = pa.schema({name: "float64" if ATTRIBUTES[name].numeric else "string" for name in ATTRIBUTES})
_BRIEF_HEADER = pa.schema(map(_HEADER.field, ("age", "sex", "view")))


class Picked(NamedTuple):
    slots: np.ndarray
    embeddings: np.ndarray
    model_scores: np.ndarray
    """Ids, or 0 where there is none."""
    told: dict[Kind, tuple[np.ndarray, np.ndarray]]
    """The row of Cases that each table row describes, and the table row's id, oldest import first."""
    doubtful: int
    silent: np.ndarray
    """Which images are negative because the product said nothing about them."""


def to_cases(
    snapshot: Snapshot, picked: Picked, classes: Classes, product: Product, *, features: bool
) -> Cases:
    count, listed = len(picked.slots), snapshot.catalogue.take(picked.slots)
    images = snapshot.fetch(Relation.IMAGES, listed["id"].to_numpy())
    rows = {kind: snapshot.fetch(Relation.ROWS, ids) for kind, (_, ids) in picked.told.items()}
    cells = {kind: TableRows.parse(places, rows[kind]["cells"]) for kind, (places, _) in picked.told.items()}

    attributes = _read(images["attributes"], _HEADER if features else _BRIEF_HEADER)
    attributes = _overlaid(attributes, cells[Kind.ATTRIBUTES], count)
    embeddings = _vectors(snapshot, Relation.EMBEDDINGS, picked.embeddings) if features else None
    source = np.full(count, "", object)
    if product.model:
        scores = _vectors(snapshot, Relation.SCORES, picked.model_scores)
        outputs, delay = ProductOutputs(None if scores is None else scores[:, classes.model_columns]), None
        source[_present(outputs.scores, count)] = product.model
    else:
        outputs = table_outputs(rows[Kind.SCORES], cells[Kind.SCORES], classes, product, picked.silent)
        times = snapshot.day[picked.slots], images["second"], snapshot.store.plan.time_zone
        delay = delays(cells[Kind.SCORES], *times)
        versions = cells[Kind.SCORES].each(lambda values: values.get("model_version", ""), object)
        source[cells[Kind.SCORES].images] = versions
        source = snapshot.disclosure.show_each(source)
    labels = stored_labels(cells[Kind.LABELS], cells[Kind.REPORTS], classes, product, count)
    scanners, places = list(snapshot.scanners.values()), snapshot.scanner[picked.slots]

    return Cases(
        case=_text(pc.utf8_slice_codeunits(images["digest"], 0, CASE_LENGTH)),
        digest=_text(images["digest"]),
        patient=listed["patient"].to_numpy().astype(np.int64),
        site=np.array([scanner.site for scanner in scanners], object)[places],
        scanner=np.array([scanner.name for scanner in scanners], object)[places],
        scanner_model=snapshot.disclosure.show_each(_text(listed["scanner_model"])),
        day=snapshot.day[picked.slots],
        attributes=snapshot.disclosure.attributes(attributes),
        properties=_read(images["properties"]) if features else {},
        features=embeddings,
        embedded=_present(embeddings, count),
        scores=None if outputs.scores is None else outputs.scores.astype(float),
        score_source=source,
        stated=outputs.stated,
        thresholds_sent=outputs.thresholds_sent,
        overruled=outputs.overruled,
        delay=delay,
        labels=labels.labels,
        label_weights=labels.weights,
        from_report=labels.from_report,
        report_labels=labels.report_labels,
        classes=classes.names,
        multi_label=classes.multi_label,
        diseases={}
        if classes.multi_label
        else named_diseases(cells[Kind.LABELS], listed["patient"].to_numpy()),
        notices=(
            *_notices(listed, images, picked.doubtful),
            *outputs.notices,
            *(classes.notices if cells[Kind.LABELS] else ()),
        ),
    )


def _text(column: pa.ChunkedArray) -> np.ndarray:
    return column.to_numpy().astype(object)


def _read(documents: pa.ChunkedArray, fields: pa.Schema | None = None) -> dict[str, np.ndarray]:
    """These fields of each JSON object, or all, without those that none has."""
    if not len(documents):
        return {}
    lines = pc.binary_join_element_wise(documents.combine_chunks(), "", "\n").buffers()[2]
    options = pa_json.ParseOptions(
        explicit_schema=fields, unexpected_field_behavior="ignore" if fields else "infer"
    )
    table = pa_json.read_json(pa.BufferReader(lines), pa_json.ReadOptions(use_threads=False), options)
    return {
        name: table[name].to_numpy()
        for name in sorted(table.column_names)
        if table[name].null_count < len(table)
    }


def _present(matrix: np.ndarray | None, count: int) -> np.ndarray:
    return np.zeros(count, bool) if matrix is None else np.isfinite(matrix).all(axis=1)


def _overlaid(header: dict[str, np.ndarray], cells: TableRows, count: int) -> dict[str, np.ndarray]:
    """The header's attributes, with those of tables in their place."""
    columns = dict(header)
    for name in set().union(*cells.distinct) - _IDENTITY:
        stated = pa.array(header[name], from_pandas=True).to_pylist() if name in header else [None] * count
        merged, giving = np.array(stated, object), cells.each(methodcaller("__contains__", name), bool)
        merged[cells.images[giving]] = cells.each(methodcaller("get", name), object)[giving]
        kinds = set(map(type, merged))
        if str in kinds and kinds & {int, float, bool}:
            merged[:] = [f"{value:g}" if isinstance(value, int | float) else value for value in merged]
        columns[name] = merged if str in kinds else merged.astype(float)
    return dict(sorted(columns.items()))


def _vectors(snapshot: Snapshot, relation: Relation, ids: np.ndarray) -> np.ndarray | None:
    known = ids > 0
    if not known.any():
        return None
    stored = pc.list_flatten(snapshot.fetch(relation, ids[known]).column(0)).cast(pa.float32()).to_numpy()
    matrix = np.full((len(known), len(stored) // known.sum()), np.nan, np.float32)
    matrix[known] = stored.reshape(known.sum(), -1)
    matrix[~_present(matrix, len(known))] = np.nan
    return matrix


def _notices(listed: pa.Table, images: pa.Table, doubtful: int) -> Iterator[str]:
    if count := listed["no_patient"].to_numpy().sum():
        yield (
            f"{count:,} images have no patient id, or a placeholder that many studies share. "
            "Each study, or else each image, counts as a patient."
        )
    if count := listed["reused_uid"].to_numpy().sum():
        yield f"{count:,} images share a SOP Instance UID with an image of other pixels. All were kept."
    for flag, count in sorted(Counter(pc.list_flatten(images["flags"]).to_pylist()).items()):
        yield f"{count:,} of {len(listed):,} images are marked \u201c{flag}\u201d."
    if doubtful:
        yield f"{doubtful:,} images have table rows that conflict or fit other images too, and were not used."
