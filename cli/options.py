"""The options that commands share, each spelled once."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from zsmil_core.shared.choices import Heatmaps, Method
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import OnEvent

if TYPE_CHECKING:
    from qupath_plugin import Project
    from zsmil_core.job import Options
    from zsmil_core.mil.task import Task
    from zsmil_core.shared.entries import Cohort


def _option(panel: str, metavar: str | None, text: str, *names: str, default: str | bool = False) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=default)


_QUPATH = "QuPath"
_SHEET, _TASK, _TILES, _WORK = "Labels", "Task", "Encoder and tiles", "Output and machine"
HeatmapsOption = Annotated[Heatmaps, _option(_WORK, None, "For which slides heatmaps are made.", default=True)]
OnlyOption = Annotated[list[str] | None, _option(_WORK, "SLIDE", "Call only this slide. It may be repeated.")]
DryRunOption = Annotated[bool, _option(_WORK, None, "Stop after saying what was found and is not used.", "--dry-run")]
ProjectArgument = Annotated[Path, Argument(help="A .qpproj file or its folder.", metavar="PROJECT")]
DebugOption = Annotated[bool, _option(_WORK, None, "Show a traceback with an error.", "--debug")]


@dataclass(frozen=True)
class Source:
    source: Annotated[
        Path, Argument(help="A QuPath project, a slide, or a folder of slides or features.", metavar="SOURCE")
    ]
    labels: Annotated[Path | None, _option(_SHEET, "TABLE", "A CSV, TSV or xlsx sheet with a row for each slide.")] = (
        None
    )
    id_column: Annotated[str | None, _option(_SHEET, "NAME", "The sheet's column of slide ids.")] = None
    label_column: Annotated[str | None, _option(_SHEET, "NAME", "The column, or metadata key, of labels.")] = None
    patient_column: Annotated[str | None, _option(_SHEET, "NAME", "The column, or metadata key, of patients.")] = None
    where: Annotated[
        list[str] | None, _option(_SHEET, "KEY=VALUE", "Only the slides with this sheet or metadata value.")
    ] = None
    slide_mpp: Annotated[
        float | None, _option(_TILES, "UM", "The pixel size of slides that state none, or an impossible one.")
    ] = None
    map: Annotated[
        list[str] | None,
        _option(_SHEET, "NAME=CLASS", "What a label or annotation class means: a class, background, ignore or unused."),
    ] = None
    annotations: Annotated[Path | None, _option(_QUPATH, "DIR", "GeoJSON exports, each named after its image.")] = None
    slides: Annotated[Path | None, _option(_QUPATH, "DIR", "Where the project's slides are, if they moved.")] = None
    no_qupath: Annotated[
        bool, _option(_QUPATH, None, "Start no Java and leave the project as it is.", "--no-qupath")
    ] = False

    @cached_property
    def project(self) -> "Project | None":
        from qupath_plugin import Project
        from qupath_plugin.project_file import find_project

        if find_project(self.source):
            return Project(self.source, slides=self.slides, use_qupath=not self.no_qupath)
        if self.slides:
            raise RefusedError(f"--slides is for a QuPath project, and {self.source} is none. Leave it out.")
        return None

    def cohort(self) -> "Cohort":
        from zsmil_core.cohort.reading import read_cohort

        return read_cohort(
            self.project.cohort() if self.project else self.source,
            labels=self.labels,
            id_column=self.id_column,
            label_column=self.label_column,
            patient_column=self.patient_column,
            annotations=self.annotations,
            slide_mpp=self.slide_mpp,
            where=self.where or (),
        )

    def sinks(self) -> list["Project"]:
        if self.project:
            self.project.prepare_to_write()
        return [self.project] if self.project else []

    def mapping(self) -> dict[str, str]:
        pairs: dict[str, str] = {}
        for option in self.map or ():
            name, _, target = (part.strip() for part in option.rpartition("="))
            if not name or not target or pairs.setdefault(name, target) != target:
                raise RefusedError(f'--map {option} must be NAME=CLASS, such as "Tumor=LUAD", and once for each name.')
        return pairs


@dataclass(frozen=True)
class Learning:
    task: Annotated[str | None, _option(_TASK, "NAME|FILE", "nsclc, rcc, brca, or a YAML file of classes.")] = None
    classes: Annotated[
        list[str] | None,
        _option(
            _TASK, "NAME=WORDS", 'A class, as "LUAD=lung adenocarcinoma". Repeat for classes and synonyms.', "--class"
        ),
    ] = None
    method: Annotated[Method | None, _option(_TASK, None, "The head.", default="zs-mil if there are labels")] = None
    seed: Annotated[int, _option(_TASK, "N", "The same seed gives the same head.", default=True)] = 0

    def chosen_task(self) -> "Task | str | None":
        from zsmil_core.mil.task import task_from_classes

        if self.task and self.classes:
            raise RefusedError("Give either --task or --class, not both.")
        return task_from_classes(self.classes) if self.classes else self.task


@dataclass(frozen=True)
class Work:
    encoder: Annotated[
        str | None,
        _option(
            _TILES, "NAME", "An open_clip model: hf-hub:ID or local-dir:PATH.", default="that of the features or head"
        ),
    ] = None
    mpp: Annotated[float | None, _option(_TILES, "UM", "Microns per pixel of the tiles.", default="0.5")] = None
    tile_size: Annotated[int | None, _option(_TILES, "PX", "The side of a tile in pixels.", default="256")] = None
    out: Annotated[
        Path | None, _option(_WORK, "DIR", "The working folder.", default="zsmil/ in a project, else SOURCE-zsmil")
    ] = None
    device: Annotated[str, _option(_WORK, "NAME", "auto, cpu, cuda, cuda:N or mps.", default=True)] = "auto"
    workers: Annotated[int | None, _option(_WORK, "N", "Processes that read tiles.", default="one a core")] = None

    def options(self, on_event: OnEvent) -> "Options":
        return {
            "out": self.out,
            "encoder": self.encoder,
            "mpp": self.mpp,
            "tile_size": self.tile_size,
            "device": self.device,
            "workers": self.workers,
            "on_event": on_event,
        }


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and hand the command the dataclass."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in parameters if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [field for p in parameters for field in (fields[p.name].values() if p.name in groups else [p])]

    @wraps(command)
    def flattened(**values: object) -> None:
        grouped = {name: groups[name](**{field: values.pop(field) for field in fields[name]}) for name in groups}
        command(**grouped, **values)

    flattened.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    flattened.__annotations__ = {p.name: p.annotation for p in flat}
    return flattened
