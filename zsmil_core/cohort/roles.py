"""What an annotation's class means for a task."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from zsmil_core.shared.entries import Region, Role
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.names import name_key

_ROLES: dict[str, Role] = {"background": "background", "ignore": "ignore", "region": "restrict", "unused": "unused"}
"""What `--map` can make of a name, other than a class."""
_STOCK = {"stroma": "background", "necrosis": "background", "ignore": "ignore", "region": "region"}
_TUMOUR = ("tumor", "tumour")


class Vocabulary:
    """The meaning of names: by the user's `--map` first, then the task's classes, then QuPath's stock classes."""

    def __init__(self, classes: Sequence[str], mapping: Mapping[str, str]) -> None:
        self._classes = {name_key(name): name for name in classes}
        self._by_parts = {_key(name.split(":")): key for key, name in self._classes.items()}
        self._mapping = {_key(name.split(":")): name_key(target) for name, target in mapping.items()}
        for name, target in mapping.items():
            if name_key(target) not in self._classes | _ROLES:
                raise RefusedError(f"--map {name}={target}: give one of {', '.join([*classes, *_ROLES])} after the =.")

    def class_of(self, label: str | None) -> str | None:
        """Return the class that an image's label stands for."""
        return self._classes.get(self._mapping.get(_key((label or "").split(":")), name_key(label or "")))

    def is_mapped(self, label: str) -> bool:
        return _key(label.split(":")) in self._mapping

    def assign(self, region: Region, image_label: str | None) -> Region:
        """Return the region with its role, or with the reason that it has none."""
        if region.shape is None:
            return region
        meaning = self._meaning(region.names)
        if meaning in self._classes:
            return replace(region, role="label", label=self._classes[meaning])
        if meaning in _TUMOUR and image_label:
            return replace(region, role="label", label=image_label)
        if meaning in _ROLES:
            return replace(region, role=_ROLES[meaning], why_unused="--map says so")
        why = "the image has no label" if meaning in _TUMOUR else "not a class of the task; see --map"
        return replace(region, why_unused=why if region.names else "no class")

    def _meaning(self, names: tuple[str, ...]) -> str | None:
        """Return the key of a class, a role or tumour. A derived class means what its parts mean."""
        parts = [name_key(name) for name in names]
        lineage = [_key(names[:length]) for length in range(len(names), 0, -1)]
        if lineage and lineage[0] in self._mapping:
            return self._mapping[lineage[0]]
        if parts and parts[-1].endswith("*") and parts[-1] not in self._classes:
            return "region" if parts[-1] == "region*" else "ignore"
        if mapped := next((self._mapping[key] for key in (*lineage, *parts) if key in self._mapping), None):
            return mapped
        if named := next((self._by_parts[key] for key in lineage if key in self._by_parts), None):
            return named
        if len(among := set(parts) & set(self._classes)) == 1:
            return among.pop()
        return (parts[0] if parts[0] in _TUMOUR else _STOCK.get(parts[0])) if parts and not among else None


def named_classes(labels: Sequence[str], regions: Sequence[Region], mapping: Mapping[str, str]) -> list[str]:
    """Return the classes that the labels themselves name, for a run with no task.

    Annotations add theirs only if the images' labels give fewer than two. `Tumor` is a class only if no image has a
    label for it to stand for.
    """
    mapped = {_key(name.split(":")): target for name, target in mapping.items()}

    def distinct(names: Sequence[str]) -> dict[str, str]:
        return {name_key(name): name for name in sorted(names, reverse=True) if name_key(name) not in _ROLES}

    classes = distinct([mapped.get(_key(label.split(":")), label) for label in labels])
    if len(classes) < 2:
        found = []
        for names in {region.names for region in regions if region.shape is not None and region.names}:
            base = name_key(names[0])
            if target := mapped.get(_key(names)) or mapped.get(base):
                found.append(target)
            elif not (names[-1].endswith("*") or base in _STOCK or (base in _TUMOUR and labels)):
                found.append(names[0])
        classes = distinct(found) | classes
    _check_spelling(list(classes.values()), {key for key, to in mapped.items() if key == _key(to.split(":"))})
    return [classes[key] for key in sorted(classes)]


def _check_spelling(classes: Sequence[str], meant: set[str]) -> None:
    """Refuse a class that is another but for punctuation, or for a slip inside a long word."""
    doubtful = [name for name in classes if _key(name.split(":")) not in meant]
    plain = {_plain(name): name for name in doubtful}
    for name in doubtful:
        forms = map(_plain, (name, *_slips(name_key(name))))
        if other := next((plain[form] for form in forms if plain.get(form, name) != name), None):
            raise RefusedError(
                f'The labels {name!r} and {other!r} are nearly the same. Correct one, or give --map "{name}={other}". '
                f'If they are two classes, give --map "{name}={name}".'
            )


def _slips(key: str) -> Iterator[str]:
    """Yield the name with a letter left out, or swapped with the next. First letters and a grade's numeral stay."""
    for word in re.finditer(r"([^\W\d_]+?)(?:[ivx]+[abc]?)?(?![^\W\d_])", key):
        for at in range(word.start() + 1, word.end(1)) if len(word[1]) > 5 else ():
            yield key[:at] + key[at + 1 :]
            yield key[:at] + key[at : at + 2][::-1] + key[at + 2 :]


def _plain(name: str) -> str:
    """Return a name without the marks that carry no meaning: `ER-` and `1.5` keep theirs."""
    return re.sub(r"[.,;]+$|[\s_]|(?<=[^\W\d])-(?=\w)", "", name_key(name))


def _key(parts: Sequence[str]) -> str:
    return ": ".join(map(name_key, parts))
