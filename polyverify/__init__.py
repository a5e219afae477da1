"""Proofs about trained Kolmogorov-Arnold networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polyverify.checking import check as check
    from polyverify.classification.robust import robust as robust
    from polyverify.compression.compress import compress as compress
    from polyverify.compression.mergeable import mergeable as mergeable
    from polyverify.errors import InputError as InputError
    from polyverify.exporters.export import export as export
    from polyverify.gates.audit import audit as audit
    from polyverify.model import Model as Model
    from polyverify.model.region import Region as Region
    from polyverify.partitioning.regions import regions as regions
    from polyverify.readers.load import load as load
    from polyverify.spaces.space import space as space
    from polyverify.training.result import Trained as Trained
    from polyverify.training.train import train as train
    from polyverify.verification.bounds import Bounds as Bounds
    from polyverify.verification.bounds import bounds as bounds
    from polyverify.verification.certify import certify as certify
    from polyverify.verification.distance import Distance as Distance

__version__ = "0.1.0"

# Imported on first use, so that `check` loads the checker and nothing else.
_HOMES = {
    "Bounds": "verification.bounds",
    "Distance": "verification.distance",
    "InputError": "errors",
    "Model": "model",
    "Region": "model.region",
    "Trained": "training.result",
    "audit": "gates.audit",
    "bounds": "verification.bounds",
    "certify": "verification.certify",
    "check": "checking",
    "compress": "compression.compress",
    "export": "exporters.export",
    "load": "readers.load",
    "mergeable": "compression.mergeable",
    "regions": "partitioning.regions",
    "space": "spaces.space",
    "robust": "classification.robust",
    "train": "training.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'polyverify' has no attribute {name!r}")
    return getattr(import_module(f"polyverify.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
