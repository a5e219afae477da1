"""What `train` returns."""

import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from polyverify.arrays import Json
from polyverify.model import Model
from polyverify.storage import PathLike
from polyverify.training.diagnosis import Structure

if TYPE_CHECKING:
    from polyverify import Bounds, Distance

MEASURED_ROWS = 100_000  # the most on which the training and validation errors are measured


@dataclass(frozen=True)
class EdgeScore:
    """An edge's RMS effect on the outputs, relative to their spread. `branch` indexes `Trained.widths`."""

    branch: int
    layer: int
    source: int
    target: int
    score: float


@dataclass(frozen=True)
class Symbolic:
    """The snapped formula: a SymPy expression for each output, with the symbols `gates` for the gates.

    `model` computes it. `distance` is its proved distance from the network, or None if no bound was found.
    """

    expressions: tuple[Any, ...]
    gates: tuple[str, ...]
    model: Model
    test_rmse: float | None
    distance: "Distance | None"

    def to_json(self) -> Json:
        return {
            "expressions": [str(expression) for expression in self.expressions],
            "gates": list(self.gates),
            "test_rmse": self.test_rmse,
            "distance": None if self.distance is None else self.distance.to_json(),
        }


@dataclass(frozen=True)
class Trained:
    """A trained model. The errors are in the targets' units, and are measurements and not bounds.

    `widths` has one entry for each branch, the ungated one first. A κ of inf is the hard gate.
    `learned` is false if the model predicts no better than the targets' mean; the result is then false too.
    `kind` is linear, additive, network or committee. If `cross_validated`, every row counts in `validation_rmse`.
    A classifier has `classes`; its model gives logits, and its RMSEs are those of the probabilities.
    `trends` is the proof of what `monotone` asked for; unless it is proved, the result is false.
    """

    model: Model
    variant: str
    widths: tuple[tuple[int, ...], ...]
    grid: int
    regions: tuple[str, ...]
    kappas: tuple[float, ...]
    rows: dict[str, int]
    train_rmse: float
    validation_rmse: float
    test_rmse: float | None
    test_rmse_by_output: tuple[float, ...]
    edge_scores: tuple[EdgeScore, ...]
    structure: tuple[Structure, ...]
    formula: Symbolic | None
    remarks: tuple[str, ...]
    timed_out: bool
    learned: bool
    kind: str
    cross_validated: bool
    classes: tuple[str, ...]
    train_accuracy: float | None
    test_accuracy: float | None
    trends: "Bounds | None" = None

    def __bool__(self) -> bool:
        return self.learned and (self.trends is None or self.trends.verdict == "proved")

    @property
    def diagnosis(self) -> str | None:
        """The agnostic variant's finding for all regions and outputs together."""
        kinds = {part.kind for part in self.structure} - {"smooth"}
        return None if not self.structure else "mixed" if len(kinds) > 1 else min(kinds, default="smooth")

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the model's file."""
        self.model.save(path, overwrite)

    def to_json(self) -> Json:
        """JSON has no infinity, so a hard gate's κ is the text "inf"."""
        content = {key: value for key, value in vars(self).items() if key != "model"}
        return content | {
            "inputs": self.model.input_names,
            "targets": self.model.output_names,
            "box": self.model.content["box"],
            "numbers": self.model.numbers,
            "kappas": [kappa if kappa < math.inf else "inf" for kappa in self.kappas],
            "edge_scores": [asdict(edge) for edge in self.edge_scores],
            "diagnosis": self.diagnosis,
            "structure": [asdict(part) for part in self.structure],
            "formula": self.formula and self.formula.to_json(),
            "trends": None if self.trends is None else self.trends.to_json(),
        }

    def __repr__(self) -> str:
        return f"Trained({self.kind}, widths={self.widths}, grid={self.grid}, test_rmse={self.test_rmse})"
