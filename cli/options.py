"""The options that commands share, each spelled once."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast, get_args

from typer import Argument, Option

from cli.display import reporting
from zsmil_core.mil.design import COVERAGE
from zsmil_core.shared.choices import Aggregator, Heatmaps, Init, Method, SplitBy
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import OnEvent

if TYPE_CHECKING:
    from qupath_plugin import Project
    from zsmil_core.job import Options
    from zsmil_core.mil.lesson import HeadOptions, TaskOptions
    from zsmil_core.mil.task import Task
    from zsmil_core.shared.entries import Cohort


def _option(panel: str, metavar: str | None, text: str, *names: str, default: str | bool = False) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=default)


def _any_of(choices: Any) -> str:
    return f"Any of {', '.join(get_args(choices))}."


_QUPATH, _HEAD, _DRAWS = "QuPath", "Head", "Protocol"
_SHEET, _TASK, _TILES, _WORK = "Labels", "Task", "Encoder and tiles", "Output and machine"
HeatmapsOption = Annotated[Heatmaps, _option(_WORK, None, "For which slides heatmaps are made.", default=True)]
OnlyOption = Annotated[list[str] | None, _option(_WORK, "SLIDE", "Encode and draw only this slide. Repeat for more.")]
ShardOption = Annotated[str | None, _option(_WORK, "I/N", "Encode only part I of N, as one job of an array.")]
DryRunOption = Annotated[bool, _option(_WORK, None, "Stop after saying what was found and is not used.", "--dry-run")]
ProjectArgument = Annotated[Path, Argument(help="A .qpproj file or its folder.", metavar="PROJECT")]
DebugOption = Annotated[bool, _option(_WORK, None, "Show a traceback with an error.", "--debug")]


@dataclass(frozen=True)
class Source:
    source: Annotated[
        str,
        Argument(
            help="A QuPath project, a slide, a folder of slides or features, or s3:// or gs://.", metavar="SOURCE"
        ),
    ]
    labels: Annotated[Path | None, _option(_SHEET, "TABLE", "A CSV, TSV or xlsx sheet, a row for each slide.")] = None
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
    slides: Annotated[
        Path | None, _option(_TILES, "DIR", "The slides of a folder of features, or of a project that moved.")
    ] = None
    no_qupath: Annotated[
        bool, _option(_QUPATH, None, "Start no Java and leave the project as it is.", "--no-qupath")
    ] = False

    @cached_property
    def project(self) -> "Project | None":
        from qupath_plugin import Project
        from qupath_plugin.project_file import find_project
        from zsmil_core.shared.files import is_url

        if not is_url(self.source) and find_project(Path(self.source)):
            return Project(self.source, slides=self.slides, use_qupath=not self.no_qupath)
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
            slides=self.slides,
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
class Prompts:
    task: Annotated[str | None, _option(_TASK, "NAME|FILE", "One of `zsmil tasks`, or a YAML file of classes.")] = None
    classes: Annotated[
        list[str] | None,
        _option(
            _TASK, "NAME=WORDS", 'A class, as "LUAD=lung adenocarcinoma". Repeat for classes and synonyms.', "--class"
        ),
    ] = None

    def chosen_task(self) -> "Task | str | None":
        from zsmil_core.mil.task import task_from_classes

        if self.task and self.classes:
            raise RefusedError("Give either --task or --class, not both.")
        return task_from_classes(self.classes) if self.classes else self.task


@dataclass(frozen=True)
class Classes(Prompts):
    prototypes: Annotated[Path | None, _option(_TASK, "FILE.npz", "Ready prototypes in place of text.")] = None

    def task_options(self, source: Source) -> "TaskOptions":
        return {"task": self.chosen_task(), "prototypes": self.prototypes, "mapping": source.mapping()}


@dataclass(frozen=True)
class Learning(Classes):
    method: Annotated[Method | None, _option(_HEAD, None, "The head.", default="anchored")] = None
    aggregator: Annotated[Aggregator | None, _option(_HEAD, None, "How zs-mil pools tiles.", default="abmil")] = None
    init: Annotated[Init | None, _option(_HEAD, None, "Where zs-mil's classifier starts.", default="zero-shot")] = None
    top_k: Annotated[int | None, _option(_HEAD, "K", "Zero-shot from each class's K best tiles.", default="all")] = None
    coverage: Annotated[
        float, _option(_HEAD, "P", "How often the classes not ruled out are to hold the true one.", default=True)
    ] = COVERAGE
    seed: Annotated[int, _option(_HEAD, "N", "The same seed gives the same head.", default=True)] = 0

    def options(self, source: Source) -> "HeadOptions":
        own = {name: value for name, value in vars(self).items() if name != "classes"}
        return cast("HeadOptions", own | self.task_options(source))


@dataclass(frozen=True)
class Comparison:
    shots: Annotated[str, _option(_DRAWS, "K,...", "Labelled slides a class, or all.", default=True)] = "4,16"
    draws: Annotated[int, _option(_DRAWS, "N", "Draws of the shots. Close methods need 50.", default=True)] = 5
    paper: Annotated[bool, _option(_DRAWS, None, "Both of the paper's tables.", "--paper")] = False
    method: Annotated[str, _option(_HEAD, "NAME,...", _any_of(Method), default="all")] = ""
    aggregator: Annotated[str, _option(_HEAD, "NAME,...", _any_of(Aggregator), default="abmil")] = ""
    init: Annotated[str, _option(_HEAD, "NAME,...", _any_of(Init), default="zero-shot")] = ""
    top_k: Annotated[str, _option(_HEAD, "K,...", "Also zero-shot from each class's K best tiles.")] = ""
    split_by: Annotated[SplitBy, _option(_DRAWS, None, "What is held out whole.", default=True)] = "patient"
    folds: Annotated[int | None, _option(_DRAWS, "K", "Cross-validate.", default="one split of 70 to 30")] = None
    split_column: Annotated[str | None, _option(_DRAWS, "NAME", "A column of train, val and test, or of folds.")] = None
    seed: Annotated[int, _option(_DRAWS, "N", "The same seed gives the same split and draws.", default=True)] = 0


@dataclass(frozen=True)
class Model:
    encoder: Annotated[
        str | None,
        _option(
            _TILES,
            "NAME",
            "One of `zsmil encoders`, hf-hub:ID, local-dir:PATH or timm:NAME.",
            default="that of the features or head, else keep",
        ),
    ] = None
    weights: Annotated[Path | None, _option(_TILES, "PATH", "The encoder's file or folder, if not the hub's.")] = None


@dataclass(frozen=True)
class Work(Model):
    features_from: Annotated[
        str | None, _option(_TILES, "ENCODER[:unprojected]", "What made features that do not say so themselves.")
    ] = None
    mpp: Annotated[float | None, _option(_TILES, "UM", "Microns per pixel of the tiles.", default="0.5")] = None
    tile_size: Annotated[int | None, _option(_TILES, "PX", "The side of a tile in pixels.", default="256")] = None
    max_tiles: Annotated[
        int | None, _option(_TILES, "N", "A quick first look: encode an even sample of each slide.", default="all")
    ] = None
    out: Annotated[
        Path | None, _option(_WORK, "DIR", "The working folder.", default="zsmil/ in a project, else SOURCE-zsmil")
    ] = None
    device: Annotated[str, _option(_WORK, "NAME", "auto (every GPU), cpu, mps or cuda:0,cuda:2.", default=True)] = (
        "auto"
    )
    ray: Annotated[str | None, _option(_WORK, "ADDRESS", "Encode on a Ray cluster: HOST:PORT or auto.")] = None
    workers: Annotated[int | None, _option(_WORK, "N", "Worker processes.", default="one a core")] = None

    def options(self, on_event: OnEvent) -> "Options":
        return cast("Options", vars(self) | {"on_event": on_event})


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and hand the command the dataclass."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in parameters if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [field for p in parameters for field in (fields[p.name].values() if p.name in groups else [p])]

    @wraps(command)
    def flattened(**values: object) -> None:
        from zsmil_core.shared.files import local_path

        with reporting(debug=False):
            for name, value in values.items():
                if isinstance(value, Path):
                    local_path(f"--{name}", value)
        grouped = {name: groups[name](**{field: values.pop(field) for field in fields[name]}) for name in groups}
        command(**grouped, **values)

    flattened.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    flattened.__annotations__ = {p.name: p.annotation for p in flat}
    return flattened
