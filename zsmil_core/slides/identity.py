"""Knowing a slide by its content, without reading all of it on every run."""

from dataclasses import dataclass
from pathlib import Path

from zsmil_core.shared.entries import Location, Slide
from zsmil_core.shared.files import digest, fingerprint, stamp, write_whole
from zsmil_core.slides.formats import files_of
from zsmil_core.slides.remote import identity_of


def size_bytes(path: Location) -> int:
    return sum(file.stat().st_size for file in files_of(path)) if isinstance(path, Path) else identity_of(path)[0]


@dataclass(frozen=True)
class Fingerprints:
    """Fingerprints of slides, remembered in `folder` for as long as the file system shows no change."""

    folder: Path

    def of(self, slide: Slide) -> str:
        whole = self._of_files(files_of(slide.path)) if isinstance(slide.path, Path) else identity_of(slide.path)[1]
        return whole + (f"#{slide.series}" if slide.series else "")

    def absolute(self) -> "Fingerprints":
        return Fingerprints(self.folder.absolute())

    def _of_files(self, files: list[Path]) -> str:
        if not self.folder.parent.is_dir():  # a node that does not share the working folder makes none of its own
            return fingerprint(files)
        memo = self.folder / digest(list(map(stamp, files)))
        if not memo.exists():
            write_whole(memo, fingerprint(files).encode())
        return memo.read_text("ascii")
