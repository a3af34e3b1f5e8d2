"""What the loaders of transformers' own models share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers.utils import logging

from zsmil_core.encoders.checkpoints import State, check_keys


def built(kind: Any, config: Any, state: State) -> nn.Module:
    """Return the model with these weights. transformers knows which keys its versions renamed, but is lenient."""
    copies = {key: value.to(torch.float32, copy=True) for key, value in state.items()}
    with _quietly():
        model, report = kind.from_pretrained(
            None, config=config, state_dict=copies, dtype=torch.float32, output_loading_info=True
        )
    check_keys(sorted(report["missing_keys"]), sorted(report["unexpected_keys"]))
    return model  # type: ignore[no-any-return]


class Output(nn.Module):
    """One of a model's named outputs."""

    def __init__(self, model: nn.Module, name: str) -> None:
        super().__init__()
        self.model, self.name = model, name

    def forward(self, inputs: Tensor) -> Tensor:
        output: Tensor = getattr(self.model(inputs, return_dict=True), self.name)
        return output


@contextmanager
def _quietly() -> Iterator[None]:
    verbosity = logging.get_verbosity()
    logging.set_verbosity(logging.log_levels["error"])
    hook = logging.set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **options | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(verbosity)
