"""What the pages and tags of a TIFF say about a cube."""

import json
from typing import Any

import numpy as np
import tifffile
from defusedxml.ElementTree import fromstring

from ...core.errors import InputError, size_text
from ...core.files import check_array_size
from .arrays import File
from .stored_cube import (
    StoredCube,
    has_bands_first,
    listed_wavelengths,
    nanometres,
    physical_values,
    sidecar_wavelengths,
    wavelengths_in_names,
)


def _gdal_items(page: Any, name: str) -> list[str]:
    """What GDAL's metadata states under this name for each band, in the bands' order."""
    text = page.tags.valueof("GDAL_METADATA")
    items = [item for item in (fromstring(text) if text else ()) if item.get("name", "").lower() == name]
    by_band = {int(item.get("sample", -1)): item.text or "" for item in items}
    return [by_band[band] for band in sorted(by_band) if band >= 0]


def tiff_wavelengths(file: File, tiff: tifffile.TiffFile) -> np.ndarray | None:
    """(bands,) in nm: from our description, GDAL's tags, ImageJ's labels, or `<stem>.json`."""
    page: Any = tiff.pages.first
    stated = (
        listed_wavelengths(json.loads(page.description)) if page.description.startswith('{"') else None,
        nanometres(_gdal_items(page, "wavelength"), "".join(_gdal_items(page, "wavelength_units")[:1])),
        wavelengths_in_names(_gdal_items(page, "description")),
        wavelengths_in_names((tiff.imagej_metadata or {}).get("Labels", [])),
    )
    found = next((wavelengths for wavelengths in stated if wavelengths is not None), None)
    return sidecar_wavelengths(file) if found is None else found


def full_size_pages(tiff: tifffile.TiffFile) -> list[Any]:
    """Without thumbnails, overviews and masks."""
    pages: list[Any] = list(tiff.pages)
    return [page for page in pages if not page.is_reduced and not page.is_mask] or pages


def tiff_cube(tiff: tifffile.TiffFile, wavelengths: np.ndarray | None, limit: int) -> StoredCube:
    """The cube whose bands are a page's samples, or the pages, or as tifffile's own description has it."""
    pages, series = full_size_pages(tiff), tiff.series[0]
    first = pages[0]
    check_array_size((len(pages), *first.shape), limit)
    if len({page.shape for page in pages}) > 1 or (first.samplesperpixel > 1 and len(pages) > 1):
        raise InputError(f"holds {len(pages)} pages, the first {size_text(first.shape)}; expected one cube")
    if first.samplesperpixel > 1:
        values = np.moveaxis(first.asarray(), first.axes.index("S"), -1)
    else:
        values = np.stack([page.asarray() for page in pages])
        # Given a bare array, tifffile makes pages of its first axis, whatever that means.
        if series.kind == "shaped" and series.axes == "QYX":
            bands_first = has_bands_first(values, wavelengths)
        else:
            bands_first = series.ndim == 2 or not series.axes.startswith("YX")
        values = np.moveaxis(values, 0, -1) if bands_first else values
    no_data = first.tags.valueof("GDAL_NODATA")
    gains, offsets = ([float(text) for text in _gdal_items(first, name)] for name in ("scale", "offset"))
    if {len(gains), len(offsets)} - {0, values.shape[2]}:
        raise InputError("states a scale or an offset for only some of its bands")
    values = physical_values(values, float(no_data) if no_data else None, gains or 1, offsets or 0)
    return StoredCube(values, wavelengths)
