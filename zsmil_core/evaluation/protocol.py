"""What an evaluation compares, and on which slides."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, get_args

from zsmil_core.mil.design import METHOD_OF, Design
from zsmil_core.shared.choices import Init, Method, SplitBy, check_choice, check_range
from zsmil_core.shared.errors import RefusedError

Shots = int | Literal["all"]
Part = Literal["validation", "test"]
Choices = str | int | Sequence[str | int]
"""One value, several, or a text with commas between them."""

ZERO_SHOT = Design("zero-shot")
_INITS: tuple[Init, ...] = (*get_args(Init)[1:], "zero-shot")
TABLE_1 = ZERO_SHOT, *(Design("zs-mil", "abmil", init) for init in _INITS)
TABLE_2 = ZERO_SHOT, *(Design("zs-mil", name, "zero-shot") for name in ("bgmp", "bgap", "abmil", "transmil"))


@dataclass(frozen=True)
class Protocol:
    """The options of `zsmil evaluate`, by the same names."""

    shots: Choices = "4,16"
    draws: int = 5
    method: Choices = ()
    aggregator: Choices = ()
    init: Choices = ()
    top_k: Choices = ()
    paper: bool = False
    split_by: SplitBy = "patient"
    folds: int | None = None
    split_column: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_range("--draws", self.draws, 1, 10_000)
        check_range("--folds", self.folds, 2, 10_000)
        check_range("--seed", self.seed, 0)
        check_choice("--split-by", self.split_by, SplitBy)
        if self.folds and self.split_column:
            raise RefusedError("Give either --folds or --split-column, not both.")
        if self.paper and any((self.method, self.aggregator, self.init, self.top_k)):
            raise RefusedError("--paper fixes the methods. Leave out --method, --aggregator, --init and --top-k.")
        if not self.shot_counts:
            raise RefusedError("--shots is empty. Give numbers such as 4,16, or all.")
        self.arms(has_text=True)

    @property
    def shot_counts(self) -> list[Shots]:
        counts: list[Shots] = ["all" if item == "all" else _count("--shots", item) for item in _listed(self.shots)]
        return sorted(set(counts), key=lambda count: float("inf") if count == "all" else count)

    def arms(self, *, has_text: bool) -> list[tuple[Design, Part]]:
        """Return each head to compare, with the slides that it is scored on."""
        arms: list[tuple[Design, Part]] = [(design, "test") for design in self._designs()]
        if self.paper:
            arms = [*((design, "validation") for design in TABLE_1), *((design, "test") for design in TABLE_2)]
        if not has_text and (self.top_k or "zero-shot" in _listed(self.method)):
            raise RefusedError("Without text prototypes there is no zero-shot. Leave it out of --method.")
        return [arm for arm in arms if has_text or arm[0].method != "zero-shot"]

    def _designs(self) -> list[Design]:
        methods = _listed(self.method) or get_args(Method)
        aggregators, inits = _listed(self.aggregator), _listed(self.init)
        tops = [_count("--top-k", item) for item in _listed(self.top_k)]
        for (option, method), given in zip(METHOD_OF.items(), (aggregators, inits, tops), strict=True):
            if given and method not in methods:
                raise RefusedError(f"{option} is for {method}. Add that to --method.")
        kinds: dict[str, list[Design]] = {
            "zero-shot": [Design("zero-shot", top_k=top) for top in (None, *tops)],
            "zs-mil": [Design("zs-mil", *pair) for pair in product(aggregators or [None], inits or [None])],
        }
        return [design for method in methods for design in kinds.get(method) or [Design(method)]]


def _listed(choices: Choices) -> list[Any]:
    items = [choices] if isinstance(choices, str | int) else choices
    return list(dict.fromkeys(part.strip().lower() for item in items for part in str(item).split(",") if part.strip()))


def _count(option: str, item: str) -> int:
    if not (item.isascii() and item.isdigit() and int(item)):
        raise RefusedError(f"{option} {item} is not a count. Give whole numbers from 1, with commas between them.")
    return int(item)
