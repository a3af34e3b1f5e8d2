"""Which head is asked for."""

from dataclasses import dataclass

from zsmil_core.shared.choices import Aggregator, Init, Method, check_choice, check_range
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.prediction import Recipe


@dataclass(frozen=True)
class Design:
    """The options of the same names. An aggregator or an init implies `zs-mil`, and `top_k` implies `zero-shot`."""

    method: Method | None = None
    aggregator: Aggregator | None = None
    init: Init | None = None
    top_k: int | None = None

    def __post_init__(self) -> None:
        check_choice("--method", self.method, Method)
        check_choice("--aggregator", self.aggregator, Aggregator)
        check_choice("--init", self.init, Init)
        check_range("--top-k", self.top_k, 1)
        for option, value, method in (
            ("--aggregator", self.aggregator, "zs-mil"),
            ("--init", self.init, "zs-mil"),
            ("--top-k", self.top_k, "zero-shot"),
        ):
            if value and self.method not in (None, method):
                raise RefusedError(f"{option} is for --method {method}, not {self.method}. Leave one out.")
            if value:
                object.__setattr__(self, "method", method)

    def recipe(self, *, has_text: bool, seed: int) -> Recipe:
        init = self.init or "zero-shot"
        return Recipe(self.aggregator or "abmil", init if has_text or init != "zero-shot" else "means", seed=seed)
