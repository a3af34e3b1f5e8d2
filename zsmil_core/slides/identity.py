"""Knowing a slide by its content, without reading all of it on every run."""

import os
from dataclasses import dataclass
from pathlib import Path

from zsmil_core.shared.entries import Slide
from zsmil_core.shared.files import digest, fingerprint, write_whole
from zsmil_core.slides.formats import files_of


def size_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in files_of(path))


@dataclass(frozen=True)
class Fingerprints:
    """Fingerprints of slides, remembered in `folder` for as long as the file system shows no change."""

    folder: Path

    def of(self, slide: Slide) -> str:
        files = files_of(slide.path)
        states = [(os.fsencode(file.resolve()), file.stat()) for file in files]
        memo = self.folder / digest([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in states])
        if not memo.exists():
            write_whole(memo, fingerprint(files).encode())
        return memo.read_text() + (f"#{slide.series}" if slide.series else "")
