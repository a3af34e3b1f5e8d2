"""Classify whole-slide pathology images from a handful of labels.

Each name is imported when it is first used, so that a worker or `zsmil --help` does not wait for all of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zsmil_core.cohort.reading import read_cohort as read_cohort
    from zsmil_core.evaluating import evaluate as evaluate
    from zsmil_core.evaluation.protocol import Protocol as Protocol
    from zsmil_core.exploring.searching import search as search
    from zsmil_core.exploring.suggesting import suggest as suggest
    from zsmil_core.features.bag_file import read_bag as read_bag
    from zsmil_core.job import Summary as Summary
    from zsmil_core.mil.head import load_head as load_head
    from zsmil_core.mil.task import Task as Task
    from zsmil_core.shared.errors import RefusedError as RefusedError
    from zsmil_core.shared.errors import ZsmilError as ZsmilError
    from zsmil_core.shared.events import Notice as Notice
    from zsmil_core.shared.events import Progress as Progress
    from zsmil_core.workflow import encode as encode
    from zsmil_core.workflow import plan as plan
    from zsmil_core.workflow import predict as predict
    from zsmil_core.workflow import run as run
    from zsmil_core.workflow import save_prototypes as save_prototypes
    from zsmil_core.workflow import train as train
else:
    _MODULES = {
        "read_cohort": "cohort.reading",
        "read_bag": "features.bag_file",
        "load_head": "mil.head",
        "Protocol": "evaluation.protocol",
        "evaluate": "evaluating",
        "search": "exploring.searching",
        "suggest": "exploring.suggesting",
        "Summary": "job",
        "Task": "mil.task",
        **dict.fromkeys(("RefusedError", "ZsmilError"), "shared.errors"),
        **dict.fromkeys(("Notice", "Progress"), "shared.events"),
        **dict.fromkeys(("encode", "plan", "predict", "run", "save_prototypes", "train"), "workflow"),
    }
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
