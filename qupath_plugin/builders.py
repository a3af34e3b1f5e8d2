"""What a project's `serverBuilder` says: which file an image is, and how its coordinates relate to the file's."""

from dataclasses import dataclass, replace
from typing import Any

from zsmil_core.shared.errors import SlideError, cause_of
from zsmil_core.shared.provenance import Box
from zsmil_core.shared.view import View
from zsmil_core.slides.pixel_size import StatedMpp, is_believable, parse_mpp

_QUARTER_TURNS = {"ROTATE_NONE": 0, "ROTATE_90": 1, "ROTATE_180": 2, "ROTATE_270": 3}
_WAY_OUT = "Add the slide to the project as it is, or export this image as OME-TIFF and add that."


@dataclass(frozen=True)
class ImageSource:
    uri: str
    series: int
    view: View
    mpp: StatedMpp = None
    """The pixel size that QuPath shows, which the user may have set, along the file's own x and y."""


def read_builder(builder: dict[str, Any]) -> ImageSource:
    """Raises `SlideError` for an image whose coordinates cannot be mapped to its file's."""
    try:
        built, metadata = _unwrap(builder), builder.get("metadata", {})
        if metadata.get("sizeZ", 1) > 1 or metadata.get("sizeT", 1) > 1:
            raise SlideError("it has several z-slices or time points. Export the one that is in focus, and add that.")
        return replace(built, mpp=_mpp(metadata.get("pixelCalibration") or {}, built.view))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise SlideError(f"its record in the project is not understood ({cause_of(error)}). {_WAY_OUT}") from error


def innermost_uri(builder: dict[str, Any]) -> str:
    inner = builder.get("builder")
    return innermost_uri(inner) if isinstance(inner, dict) else str(builder.get("uri", ""))


def _unwrap(builder: dict[str, Any]) -> ImageSource:
    kind = builder["builderType"]
    if kind == "uri":
        return _opened(builder)
    if kind not in ("cropped", "rotated", "pyramidize"):
        raise SlideError(f"zsmil cannot map QuPath's {kind!r} images to their files. {_WAY_OUT}")
    inner = _unwrap(builder["builder"])
    view = inner.view
    if kind == "cropped":
        view = view.cropped(Box(*(int(builder["region"][key]) for key in ("x", "y", "width", "height"))))
    for _ in range(_QUARTER_TURNS[builder["rotation"]] if kind == "rotated" else 0):
        if view.size is None:
            raise ValueError("the size before rotation is not recorded")
        view = view.turned()
    if _size(builder) not in (None, view.size):
        raise ValueError(f"it should measure {view.size}, not {_size(builder)}")
    return replace(inner, view=view)


def _opened(builder: dict[str, Any]) -> ImageSource:
    args, series, size = list(builder.get("args", ())), 0, _size(builder)
    if "--series" in args:
        at = args.index("--series")
        series, args[at : at + 2] = int(args[at + 1]), []
    if unknown := [arg for arg in args if arg != "--no-crop"]:
        raise SlideError(f"QuPath opens it with {' '.join(unknown)}, which zsmil cannot follow. {_WAY_OUT}")
    # OpenSlide crops to the scanned area unless told not to. Other readers show a series from its own corner.
    from_bounds = "--no-crop" not in args if builder["providerClassName"].endswith("OpenslideServerBuilder") else None
    if size is None and from_bounds is None:
        raise ValueError("its size is not recorded")
    return ImageSource(builder["uri"], series, View(from_bounds, opened=size, size=size))


def _size(builder: dict[str, Any]) -> tuple[int, int] | None:
    metadata = builder.get("metadata")
    return (int(metadata["width"]), int(metadata["height"])) if metadata else None


def _mpp(calibration: dict[str, Any], view: View) -> StatedMpp:
    sides = [calibration.get(key, {}) for key in ("pixelWidth", "pixelHeight")]
    x, y = (side.get("value") if side.get("unit") in ("µm", "\u03bcm") else None for side in sides)
    is_on_its_side = view.matrix[0][0] == 0
    size = parse_mpp(y, x) if is_on_its_side else parse_mpp(x, y)
    return size if is_believable(size) else None
