"""Making a project, for the demo."""

from collections.abc import Mapping
from pathlib import Path

from qupath_plugin.java import start_qupath


def make_project(folder: Path, slides: Mapping[Path, Mapping[str, str]]) -> Path:
    """Make a project of these slides and their metadata in a new folder. Raises `NoQuPathError`."""
    qupath = start_qupath()
    with qupath.log():
        from paquo.images import QuPathImageType
        from paquo.projects import QuPathProject

        with QuPathProject(folder / "project.qpproj", mode="x") as project:
            for path, metadata in slides.items():
                image = project.add_image(path.resolve(), image_type=QuPathImageType.BRIGHTFIELD_H_E)
                image.metadata.update(metadata)
    return folder / "project.qpproj"
