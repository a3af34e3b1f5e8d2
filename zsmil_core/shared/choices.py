"""The choices that options offer. This module imports nothing heavy, since `--help` needs it."""

from typing import Any, Literal, get_args

from zsmil_core.shared.errors import RefusedError

Method = Literal["zero-shot", "zs-mil", "anchored"]
Aggregator = Literal["bgap", "bgmp", "abmil", "transmil"]
Init = Literal["zero-shot", "kaiming-uniform", "kaiming-normal", "xavier-uniform", "xavier-normal"]
Heatmaps = Literal["all", "doubtful", "none"]
SplitBy = Literal["patient", "site"]


def check_choice(option: str, value: object, choices: Any) -> None:
    """Refuse a value that is given and is not one of a `Literal`'s."""
    if value is not None and value not in get_args(choices):
        raise RefusedError(f"{option} {value} is not known. Give one of {', '.join(get_args(choices))}.")


def check_range(option: str, value: int | None, least: int, most: int = 2**32 - 1) -> None:
    if value is not None and not least <= value <= most:
        raise RefusedError(f"{option} {value} is out of range. Give {least} to {most}.")
