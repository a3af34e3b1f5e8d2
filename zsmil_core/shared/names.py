"""Comparing names that people typed."""

import unicodedata

# What text picks up in a word processor or a web page: typeset hyphens, and characters that do not show.
_PASTED = str.maketrans("\u2010\u2013\u2014\u2212", "----", "\u00ad\u200b\u200e\u200f\u2060\ufeff")
_MISSING = (
    *("", "na", "n/a", "#n/a", "<na>", "nan", "null", "-", "--", "'--", "?"),
    *("not reported", "[not available]", "[not applicable]", "[not evaluated]", "[unknown]"),
)


def name_key(name: str) -> str:
    """Return a name free of letter case, stray spaces, and the way its letters and hyphens are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).translate(_PASTED).casefold().split())


def column_key(name: str) -> str:
    """Return a column's name with only its letters and digits: `Slide ID` is `slide_id`."""
    return "".join(filter(str.isalnum, name_key(name)))


def is_missing(cell: str | None) -> bool:
    """Return whether a cell is one of the usual ways to write that there is no value."""
    return cell is None or name_key(cell) in _MISSING
