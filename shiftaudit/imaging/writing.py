"""Write a small, valid radiograph, for demonstrations, benchmarks and tests."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

_ENCODERS: dict[str, Callable[[np.ndarray, int], bytes | bytearray]] = {
    uid.JPEGBaseline8Bit: lambda pixels, _: imagecodecs.jpeg8_encode(pixels, level=95),
    uid.JPEGExtended12Bit: lambda pixels, _: imagecodecs.jpeg8_encode(pixels, level=95, bitspersample=12),
    uid.JPEGLosslessSV1: lambda pixels, bits: imagecodecs.jpeg8_encode(
        pixels, lossless=True, predictor=1, bitspersample=bits
    ),
    uid.JPEGLSLossless: lambda pixels, _: imagecodecs.jpegls_encode(pixels),
    uid.JPEG2000Lossless: lambda pixels, bits: imagecodecs.jpeg2k_encode(
        pixels, codecformat="j2k", reversible=True, bitspersample=bits, mct=False
    ),
    uid.HTJ2KLossless: lambda pixels, _: imagecodecs.htj2k_encode(pixels, reversible=True),
}


def write_dicom(
    path: str | PathLike[str],
    pixels: np.ndarray,
    *,
    transfer_syntax: str = uid.ExplicitVRLittleEndian,
    **dicom_keywords: Any,
) -> Path:
    """Write a Digital X-Ray file with fresh UIDs and a window over the whole stored range.

    `pixels` is (rows, columns) or (rows, columns, 3): 8- or 16-bit integers, stored as they are, or
    floats in [0, 1], stored in 12 bits (8 for colour or baseline JPEG). Each keyword sets that
    attribute; None leaves it out. Missing folders are made.
    """
    colour, baseline = pixels.ndim == 3, transfer_syntax == uid.JPEGBaseline8Bit
    if pixels.dtype.kind == "f":
        white, dtype = (255, np.uint8) if colour or baseline else (4095, np.uint16)
        pixels = np.rint(pixels.clip(0, 1) * white).astype(dtype)
    pixels = np.ascontiguousarray(pixels)
    fits_12_bits = pixels.dtype == np.uint16 and pixels.max() < 4096
    bits = dicom_keywords.get("BitsStored") or (12 if fits_12_bits else 8 * pixels.itemsize)

    values = _defaults(pixels, bits)
    if colour and baseline:
        values["PhotometricInterpretation"] = "YBR_FULL_422"
    if dicom_keywords.get("PhotometricInterpretation") == "MONOCHROME1":
        values["PresentationLUTShape"] = "INVERSE"
    dataset = Dataset()
    for keyword, value in (values | dicom_keywords).items():
        if value is not None:
            setattr(dataset, keyword, value)
    _set_pixels(dataset, pixels, uid.UID(transfer_syntax))

    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def _defaults(pixels: np.ndarray, bits: int) -> dict[str, Any]:
    signed = pixels.dtype.kind == "i"
    common = {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": uid.DigitalXRayImageStorageForPresentation,
        "SOPInstanceUID": uid.generate_uid(),
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "Modality": "DX",
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "PresentationIntentType": "FOR PRESENTATION",
        "PatientName": "",
        "PatientID": "",
        "Rows": pixels.shape[0],
        "Columns": pixels.shape[1],
        "BitsAllocated": 8 * pixels.itemsize,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": int(signed),
    }
    if pixels.ndim == 3:
        return common | {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0}
    return common | {
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "PresentationLUTShape": "IDENTITY",
        "WindowCenter": 0 if signed else 2 ** (bits - 1),
        "WindowWidth": 2**bits,
    }


def _set_pixels(dataset: Dataset, pixels: np.ndarray, syntax: uid.UID) -> None:
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.MediaStorageSOPClassUID = uid.DigitalXRayImageStorageForPresentation
    dataset.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid()
    if syntax == uid.RLELossless:
        dataset.compress(syntax, pixels, encoding_plugin="pylibjpeg", generate_instance_uid=False)
    elif syntax.is_encapsulated:
        if pixels.dtype.kind == "i" and syntax not in uid.JPEG2000TransferSyntaxes:  # These take no sign.
            pixels = pixels.view(f"u{pixels.itemsize}") & (2**dataset.BitsStored - 1)
        stream = _ENCODERS[syntax](pixels, dataset.BitsStored)
        dataset.add_new("PixelData", "OB", encapsulate([bytes(stream)]))
    else:
        dataset.add_new("PixelData", "OW" if pixels.itemsize > 1 else "OB", pixels.tobytes())
    dataset.file_meta.TransferSyntaxUID = syntax
