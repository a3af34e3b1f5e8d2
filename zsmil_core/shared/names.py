"""Comparing names that people typed."""

import unicodedata


def name_key(name: str) -> str:
    """Return a name free of letter case, stray spaces, and the way its accents are encoded."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def column_key(name: str) -> str:
    """Return a column's name with only its letters and digits: `Slide ID` is `slide_id`."""
    return "".join(filter(str.isalnum, name_key(name)))


def is_missing(cell: str | None) -> bool:
    """Return whether a cell is one of the usual ways to write that there is no value."""
    return cell is None or name_key(cell) in ("", "na", "n/a", "#n/a", "nan", "null", "-", "--", "'--", "?")
