"""Matching the entries' labels to a task's classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from zsmil_core.shared.entries import Entry
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import counted, some_of
from zsmil_core.shared.names import is_missing, name_key


def with_class_labels(entries: Sequence[Entry], classes: Sequence[str]) -> list[Entry]:
    """Return the entries with each label spelled as its class is. A label that is no class is refused."""
    by_key = {name_key(name): name for name in classes}
    matched = [replace(entry, label=by_key.get(name_key(entry.label or ""))) for entry in entries]
    unknown = [old for old, new in zip(entries, matched, strict=True) if not new.label and not is_missing(old.label)]
    if unknown:
        counts = Counter(entry.label for entry in unknown)
        listed = some_of([f"{label!r} on {counted(count, 'slide')}" for label, count in counts.items()])
        near = get_close_matches(name_key(unknown[0].label or ""), by_key, n=1)
        raise RefusedError(
            f"Some labels are not among the classes {', '.join(classes)}: {listed}, first on {unknown[0].id}. "
            + (f"Is {by_key[near[0]]} meant? " if near else "")
            + "Correct them, leave them empty, add the class to the task, or leave those slides out with --where."
        )
    return matched
