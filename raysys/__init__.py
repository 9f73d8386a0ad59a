"""Click prediction with a graph attention network injected into a language model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from raysys.errors import InputError, InputWarning

if TYPE_CHECKING:
    from raysys.ctr.predictor import Predictor
    from raysys.impute.estimator import Imputer
    from raysys.pipeline.train import train
    from raysys.studies.compare import compare
    from raysys.studies.later_log import evaluate

__all__ = ["Imputer", "InputError", "InputWarning", "Predictor", "compare", "evaluate", "train"]

# Imported on first use: torch and Ray take seconds to load.
_HOMES = {
    "Imputer": "raysys.impute.estimator",
    "Predictor": "raysys.ctr.predictor",
    "compare": "raysys.studies.compare",
    "evaluate": "raysys.studies.later_log",
    "train": "raysys.pipeline.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'raysys' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
