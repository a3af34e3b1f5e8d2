"""A task: classes, and the words that describe each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import yaml

from zsmil_core.mil.background import general_background, negative_class
from zsmil_core.shared.errors import RefusedError, cause_of
from zsmil_core.shared.files import read_text
from zsmil_core.shared.names import name_key

BUILT_IN = Path(__file__).with_name("tasks")
TEMPLATES = (
    "{}",
    "a tissue section of {}",
    "a section of {} stained with H&E",
    "{} seen through a microscope",
    "a pathology slide that shows {}",
    "a high-power field of {}",
    "the histology is that of {}",
    "this tissue contains {}",
)


@dataclass(frozen=True)
class Task:
    """`classes` maps each class to its descriptions. Each description fills the `{}` of each template.

    If no class has any, they are learnt from their labelled tiles alone. `name` keeps one task's calls apart from
    another's in a QuPath project, and is by default made of the classes. `background` describes tissue that is none
    of the classes, and `negative` names the class that is the absence of the others. With no `background`, a general
    one is used, and a class called normal or benign is the negative.
    """

    classes: Mapping[str, Sequence[str]]
    templates: Sequence[str] = TEMPLATES
    name: str = ""
    background: Sequence[str] | None = None
    negative: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or " vs ".join(self.classes))
        named = {name_key(name): name for name in self.classes}.get(name_key(self.negative or ""), self.negative)
        object.__setattr__(
            self, "negative", named or (negative_class(self.classes) if self.background is None else None)
        )
        if fault := self._fault():
            raise RefusedError(f"Task {self.name}: {fault}.")

    @property
    def has_words(self) -> bool:
        return any(self.classes.values())

    @property
    def prompts(self) -> dict[str, tuple[str, ...]]:
        return {name: self._filled(descriptions) for name, descriptions in self.classes.items()}

    @property
    def background_kinds(self) -> Sequence[str]:
        return general_background(self.classes, self.negative) if self.background is None else self.background

    @property
    def background_prompts(self) -> list[tuple[str, ...]]:
        """An ensemble for each kind of tissue that is none of the classes."""
        return [self._filled([words]) for words in self.background_kinds]

    def _filled(self, descriptions: Sequence[str]) -> tuple[str, ...]:
        return tuple(template.replace("{}", words) for words in descriptions for template in self.templates)

    def _fault(self) -> str | None:
        keys = [name_key(name) for name in self.classes]
        if len(keys) < 2:
            return "it has fewer than two classes. Add one for what else a slide can be"
        if not self.templates or not all("{}" in template for template in self.templates):
            return "each template needs a {} where the description goes"
        if self.negative not in (None, *self.classes):
            return f"negative: {self.negative} is not one of the classes. Correct it"
        if isinstance(self.background, str) or not all(map(str.strip, self.background or ())):
            return "background needs a list of descriptions, none of them empty"
        described: dict[frozenset[str], str] = {}
        for (name, descriptions), key in zip(self.classes.items(), keys, strict=True):
            if key in ("", "attention") or keys.count(key) > 1:
                return f"the class name {name!r} is empty, reserved or used twice. Rename it"
            if not self.has_words and not isinstance(descriptions, str):
                continue
            if isinstance(descriptions, str) or not descriptions or not all(map(str.strip, descriptions)):
                return f"class {name} needs a list of descriptions, none of them empty"
            if (first := described.setdefault(frozenset(map(name_key, descriptions)), name)) != name:
                return f"classes {first} and {name} are described alike. Say what sets them apart"
        return None


class _TaskFile(msgspec.Struct, forbid_unknown_fields=True):
    classes: dict[str, list[str] | str]
    templates: list[str] | str = msgspec.field(default_factory=lambda: list(TEMPLATES))
    name: str = ""
    background: list[str] | str | None = None
    negative: str | None = None


class _TextLoader(yaml.BaseLoader):
    """Every value stays text (`no`, `01`), and a repeated key is an error where YAML would keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[object, object]:
        keys = [key.value for key, _ in node.value]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"{twice[0]!r} appears twice")
        return {**super().construct_mapping(node, deep)}


def built_in_tasks() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.yaml"))}


def load_task(name_or_path: str | Path) -> Task:
    """Return a built-in task, or the one in a YAML file."""
    built_in = built_in_tasks()
    path = built_in.get(str(name_or_path).lower(), Path(name_or_path))
    if not path.is_file():
        raise RefusedError(f"--task {name_or_path} is neither a file nor one of {', '.join(built_in)}.")
    try:
        content = yaml.load(read_text(path).replace("\N{NO-BREAK SPACE}", " "), _TextLoader)
        keys = {name_key(key): value for key, value in content.items()} if isinstance(content, dict) else content
        file = msgspec.convert(keys, _TaskFile)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise RefusedError(
            f"{path} is not a task ({cause_of(error)}). It needs `classes:`, and under it lines such as "
            "`LUAD: [lung adenocarcinoma]`."
        ) from error
    classes = {name.strip(): _listed(words) for name, words in file.classes.items()}
    background = None if file.background is None else _listed(file.background)
    return Task(classes, _listed(file.templates), file.name or path.stem, background, file.negative)


def _listed(words: list[str] | str) -> list[str]:
    return [words] if isinstance(words, str) else words


def task_from_classes(options: Sequence[str]) -> Task:
    """Return the task of `NAME=description` options. A repeated name adds a synonym; a bare name describes itself."""
    names: dict[str, str] = {}
    classes: dict[str, list[str]] = {}
    for option in options:
        name, equals, words = (part.strip() for part in option.partition("="))
        classes.setdefault(names.setdefault(name_key(name), name), []).append(words if equals else name)
    return Task(classes)


def task_from_labels(labels: Sequence[str]) -> Task:
    """Return the task whose classes are these labels. They are its prompts too, unless any of them is a code.

    A code has no word of its own: `0`, `G2`, `LUAD`, or `grade 2` beside `grade 3`. One code makes codes of all,
    since a tile is far closer to any mean of tiles than to any text.
    """

    def words(label: str) -> frozenset[str]:
        return frozenset(w.casefold() for w in re.findall(r"[^\W\d_]{3,}", label) if len(w) > 4 or not w.isupper())

    found = [words(label) for label in labels]
    are_words = all(found) and len(set(found)) == len(found)
    return Task({label: [label.replace("_", " ")] if are_words else [] for label in labels})
