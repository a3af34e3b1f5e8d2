"""What OME-TIFF and ImageJ files say of their pixels, which tiffslide does not read."""

import re
from xml.etree import ElementTree

from tifffile import TiffFile

from zsmil_core.shared.errors import SlideError
from zsmil_core.shared.events import some_of
from zsmil_core.slides.pixel_size import StatedMpp, parse_mpp

_MICRONS_IN = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(
    ("µm", "\u03bcm", r"\u00b5m", "um", "micron", "microns", "micrometer"), 1.0
)
_UNNAMED = r"(channel|ch|c)?[\W\d_]*|.*(bright|rgb).*"


def described_mpp(file: TiffFile, series: int) -> StatedMpp:
    if (pixels := _ome_pixels(file, series)) is not None:
        size = parse_mpp(pixels.get("PhysicalSizeX"), pixels.get("PhysicalSizeY"))
        units = [pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in "XY"]
    elif imagej := file.imagej_metadata:
        page = file.pages.first
        per_unit = parse_mpp(*page.resolution) if "XResolution" in page.tags else None
        size = per_unit and (1 / per_unit[0], 1 / per_unit[1])
        units = [str(imagej.get(key, imagej.get("unit"))) for key in ("unit", "yunit")]
    else:
        return None
    unit_x, unit_y = (_MICRONS_IN.get(unit.lower(), 0.0) for unit in units)
    return size and parse_mpp(size[0] * unit_x, size[1] * unit_y)


def check_channels(file: TiffFile, series: int) -> None:
    """Refuse separate channels that are dyes, or anything else but red, green and blue in that order."""
    pixels = _ome_pixels(file, series)
    channels = [] if pixels is None else pixels.findall("{*}Channel")
    if len(channels) < 2:
        return
    names = [channel.get("Name") or channel.get("Fluor") or "" for channel in channels]
    shines = any("fluor" in f"{c.get('IlluminationType')} {c.get('ContrastMethod')}".lower() for c in channels)
    colours = ("r|.*red.*", "g|.*green.*", "b|.*blue.*")
    if shines or not all(re.fullmatch(f"{c}|{_UNNAMED}", n, re.I) for c, n in zip(colours, names, strict=False)):
        listed = some_of([repr(name) for name in names])
        raise SlideError(
            f"it has the channels {listed}, as a fluorescence scan has. zsmil reads brightfield slides only: if it "
            "is one, save it as RGB."
        )


def _ome_pixels(file: TiffFile, series: int) -> ElementTree.Element | None:
    return ElementTree.fromstring(xml).findall(".//{*}Pixels")[series] if (xml := file.ome_metadata) else None
