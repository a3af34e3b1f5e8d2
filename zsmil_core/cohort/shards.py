"""One job's part of a cohort."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from zsmil_core.shared.entries import Entry
from zsmil_core.shared.errors import RefusedError


@dataclass(frozen=True)
class Shard:
    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise RefusedError(f"--shard {text} must be I/N, with I from 1 to N, such as 3/20.")
        return cls(int(found[1]), int(found[2]))

    def of(self, entries: Sequence[Entry]) -> list[Entry]:
        """Deal the slides out by id alone, so that jobs agree whenever they start. A slide's entries stay together."""
        paths = list(dict.fromkeys(entry.source.path for entry in sorted(entries, key=lambda entry: entry.id)))
        own = set(paths[self.number - 1 :: self.count])
        return [entry for entry in entries if entry.source.path in own]
