"""A project as QuPath's own classes read and change it."""

import json
from contextlib import contextmanager
from dataclasses import dataclass

from tests import reference


@dataclass
class Seen:
    users: dict
    """Each object that is not our tile, by its id, as GeoJSON with the id of its parent."""
    tiles: list
    metadata: dict
    rest: list
    """The image's type, stains and history."""


def load(qupath, folder):
    project_io, file = qupath.type("qupath.lib.projects.ProjectIO"), qupath.type("java.io.File")
    return project_io.loadProject(file(str(folder / "project.qpproj")), qupath.type("java.awt.image.BufferedImage"))


def look(qupath, folder, tiles=True):
    seen = {}
    for entry in load(qupath, folder).getImageList():
        data, users, ours = entry.readImageData(), {}, []
        for one in data.getHierarchy().getAllObjects(False):
            if not one.getMeasurementList().containsKey("zsmil: attention"):
                parent = None if one.getParent().isRootObject() else str(one.getParent().getID())
                users[str(one.getID())] = str(qupath.gson.toJson(one)), parent
            else:
                ours.append(json.loads(str(qupath.gson.toJson(one))) if tiles else None)
        metadata = {str(key): str(value) for key, value in entry.getMetadata().items()}
        rest = data.getImageType(), data.getColorDeconvolutionStains(), data.getHistoryWorkflow().getSteps()
        seen[int(str(entry.getID()))] = Seen(users, ours, metadata, list(map(str, rest)))
    return seen


def add_annotation(qupath, folder, entry_id, box, name):
    """Outline a box and save, as the user would in QuPath."""
    project = load(qupath, folder)
    (entry,) = [entry for entry in project.getImageList() if str(entry.getID()) == str(entry_id)]
    data = entry.readImageData()
    roi = qupath.type("qupath.lib.roi.ROIs").createRectangleROI(*box, None)
    kind = qupath.type("qupath.lib.objects.classes.PathClass").fromString(name)
    data.getHierarchy().addObject(qupath.type("qupath.lib.objects.PathObjects").createAnnotationObject(roi, kind))
    entry.saveImageData(data)


@contextmanager
def editing(folder):
    """Yield the project file's images, to change as JSON."""
    path = folder / "project.qpproj"
    document = json.loads(path.read_bytes())
    yield document["images"]
    path.write_text(json.dumps(document))


def project_files(folder):
    return {
        path: state
        for path, state in reference.files_under(folder).items()
        if "zsmil" not in path.relative_to(folder).parts
    }


def groovy(qupath, code, **variables):
    shell = qupath.type("groovy.lang.GroovyShell")(qupath.io.class_.getClassLoader())
    for name, value in variables.items():
        shell.setVariable(name, value)
    return shell.evaluate(code)
