"""Which head is asked for. This module imports nothing heavy, since `--help` needs it."""

from dataclasses import dataclass

from zsmil_core.shared.choices import Aggregator, Init, Method, check_choice, check_range
from zsmil_core.shared.errors import RefusedError

COVERAGE = 0.8
"""How often, by default, the classes that are not ruled out are to hold the true one."""
METHOD_OF: dict[str, Method] = {"--aggregator": "zs-mil", "--init": "zs-mil", "--top-k": "zero-shot"}
"""The method that each option is for."""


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
        for (option, method), value in zip(METHOD_OF.items(), (self.aggregator, self.init, self.top_k), strict=True):
            if value and self.method not in (None, method):
                raise RefusedError(f"{option} is for --method {method}, not {self.method}. Leave one out.")
            if value:
                object.__setattr__(self, "method", method)
        if self.method == "zs-mil":
            object.__setattr__(self, "aggregator", self.aggregator or "abmil")
            object.__setattr__(self, "init", self.init or "zero-shot")

    def start(self, *, has_text: bool) -> str:
        """Return where the classifier starts. Without text, the bags' means take its place."""
        init = self.init or "zero-shot"
        return init if has_text or init != "zero-shot" else "means"
