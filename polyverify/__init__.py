"""Proofs about trained Kolmogorov-Arnold networks. docs/api.md is the guide to these names."""

from importlib import import_module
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

# Imported on first use, so that `check` loads the checker and nothing else.
_NAMES_BY_MODULE = {
    "checking": ["Check", "check"],
    "proving.agreement": ["Agreement", "RowCounts"],
    "robustness.robust": ["RobustRow", "Robustness", "robust"],
    "compression.compress": ["compress"],
    "compression.mergeable": ["Mergeability", "mergeable"],
    "compression.outcome": ["Compression"],
    "errors": ["InputError"],
    "exporters.export": ["Export", "export"],
    "gates.audit": ["audit"],
    "gates.findings": ["Finding"],
    "gates.result": ["Audit", "EstimatedCount", "GateAudit"],
    "measurements": ["MeasuredClasses", "MeasuredErrors", "MeasuredFit", "MeasuredTarget"],
    "model": ["Model"],
    "model.region": ["Region"],
    "partitioning.cells": ["Cell", "Cells"],
    "partitioning.regions": ["Regions", "regions"],
    "partitioning.symbolic": ["EdgeRegions"],
    "readers.load": ["load"],
    "results": ["Between", "ProofError", "Result", "Witness"],
    "spaces.result": ["DesignSpace", "NearestFailure", "SampledShare"],
    "spaces.space": ["space"],
    "training.diagnosis": ["Structure"],
    "training.result": ["EdgeScore", "Symbolic", "Trained"],
    "training.train": ["train"],
    "verdicts": ["Verdict"],
    "verification.bounds": ["Bounds", "GridExcursion", "OutputRange", "bounds"],
    "verification.certify": ["certify"],
    "proving.distance": ["Distance"],
    "statements.requirements": ["JudgedRequirement"],
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'polyverify' has no attribute {name!r}")
    return getattr(import_module(f"polyverify.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
