"""Proofs about trained Kolmogorov-Arnold networks. docs/api.md is the guide to these names."""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polyverify.checking import Check as Check
    from polyverify.checking import check as check
    from polyverify.compression.compress import compress as compress
    from polyverify.compression.mergeable import Mergeability as Mergeability
    from polyverify.compression.mergeable import mergeable as mergeable
    from polyverify.compression.outcome import Compression as Compression
    from polyverify.errors import InputError as InputError
    from polyverify.exporters.export import Export as Export
    from polyverify.exporters.export import export as export
    from polyverify.gates.audit import audit as audit
    from polyverify.gates.findings import Finding as Finding
    from polyverify.gates.result import Audit as Audit
    from polyverify.gates.result import EstimatedCount as EstimatedCount
    from polyverify.gates.result import GateAudit as GateAudit
    from polyverify.measurements import MeasuredClasses as MeasuredClasses
    from polyverify.measurements import MeasuredErrors as MeasuredErrors
    from polyverify.measurements import MeasuredFit as MeasuredFit
    from polyverify.measurements import MeasuredTarget as MeasuredTarget
    from polyverify.model import Model as Model
    from polyverify.model.region import Region as Region
    from polyverify.partitioning.cells import Cell as Cell
    from polyverify.partitioning.cells import Cells as Cells
    from polyverify.partitioning.regions import Regions as Regions
    from polyverify.partitioning.regions import regions as regions
    from polyverify.partitioning.symbolic import EdgeRegions as EdgeRegions
    from polyverify.proving.agreement import Agreement as Agreement
    from polyverify.proving.agreement import RowCounts as RowCounts
    from polyverify.proving.distance import Distance as Distance
    from polyverify.readers.load import load as load
    from polyverify.results import Between as Between
    from polyverify.results import ProofError as ProofError
    from polyverify.results import Result as Result
    from polyverify.results import Witness as Witness
    from polyverify.robustness.robust import Robustness as Robustness
    from polyverify.robustness.robust import RobustRow as RobustRow
    from polyverify.robustness.robust import robust as robust
    from polyverify.spaces.result import DesignSpace as DesignSpace
    from polyverify.spaces.result import NearestFailure as NearestFailure
    from polyverify.spaces.result import SampledShare as SampledShare
    from polyverify.spaces.space import space as space
    from polyverify.statements.requirements import JudgedRequirement as JudgedRequirement
    from polyverify.training.diagnosis import Structure as Structure
    from polyverify.training.result import EdgeScore as EdgeScore
    from polyverify.training.result import Symbolic as Symbolic
    from polyverify.training.result import Trained as Trained
    from polyverify.training.train import train as train
    from polyverify.verdicts import Verdict as Verdict
    from polyverify.verification.bounds import Bounds as Bounds
    from polyverify.verification.bounds import GridExcursion as GridExcursion
    from polyverify.verification.bounds import OutputRange as OutputRange
    from polyverify.verification.bounds import bounds as bounds
    from polyverify.verification.certify import certify as certify

__version__ = "0.2.0"

# Each name above is imported on first use, so that `check` loads the checker and little else. This file's own
# import statements say where it lives.
_HOMES = {
    statement.names[0].name: statement.module
    for statement in ast.walk(ast.parse(Path(__file__).read_bytes()))
    if isinstance(statement, ast.ImportFrom) and statement.module and statement.names[0].asname
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    """Import a public name when it is first asked for."""
    if name not in _HOMES:
        raise AttributeError(f"module 'polyverify' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    """The public names, for completion in an editor or a notebook."""
    return __all__
