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
    """How much one edge matters.

    Attributes
    ----------
    branch : int
        Its branch's place in `Trained.widths`.
    layer, source, target : int
        Its layer in that branch, and its two nodes' places in their layers.
    score : float
        Its RMS effect on the outputs, relative to their spread.
    """

    branch: int
    layer: int
    source: int
    target: int
    score: float


@dataclass(frozen=True)
class Symbolic:
    """The formula that a network was snapped to.

    Attributes
    ----------
    expressions : tuple
        A SymPy expression for each output.
    gates : tuple of str
        The symbols that stand for the gates in them.
    model : Model
        Computes the formula.
    test_rmse : float or None
        Its measured error on the test rows, if there are any.
    distance : Distance or None
        Its proved distance from the network, or None if no bound was found.
    """

    expressions: tuple[Any, ...]
    gates: tuple[str, ...]
    model: Model
    test_rmse: float | None
    distance: "Distance | None"

    def to_json(self) -> Json:
        """The formula as `--json` prints it."""
        return {
            "expressions": [str(expression) for expression in self.expressions],
            "gates": list(self.gates),
            "test_rmse": self.test_rmse,
            "distance": None if self.distance is None else self.distance.to_json(),
        }


@dataclass(frozen=True)
class Trained:
    """A trained model with its errors, which are in the targets' units and are measurements, not bounds.

    It is true if the model has `learned` and any `trends` are proved.

    Attributes
    ----------
    model
        In the table's own units and names. A classifier's gives logits.
    kind
        "linear", "additive", "network" or "committee".
    variant
        How the regions act, or "plain" without any.
    widths
        The layers' widths for each branch, the ungated one first.
    grid
        The number of intervals of an edge.
    regions, kappas
        Each region as text, and its gate's sharpness. A κ of inf is the hard gate.
    rows
        How many rows were for "train", "validation" and "test".
    train_rmse, validation_rmse, test_rmse
        Over all outputs; for a classifier, of the probabilities. Without test rows the last is None.
    test_rmse_by_output
        The test error of each output.
    cross_validated
        Whether every row counts in `validation_rmse`.
    classes, train_accuracy, test_accuracy
        A classifier's labels, and its shares of rows with the right one.
    edge_scores
        Each edge's effect on the outputs.
    structure
        For the agnostic variant, what each region does to each output.
    formula
        With `snap`, the closed form, if one was found.
    trends
        With `monotone`, the proof of the trends.
    learned
        Whether the model predicts better than the targets' mean.
    timed_out
        Whether the time-out cut a stage short.
    remarks
        What the user should know, such as the columns that were left out.

    Examples
    --------
    >>> import numpy as np
    >>> from polyverify import train
    >>> x = np.linspace(0, 1, 200)
    >>> result = train((x, 3 * x + 1))
    >>> bool(result), result.rows
    (True, {'train': 153, 'validation': 27, 'test': 20})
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
    timed_out: bool
    learned: bool
    kind: str
    cross_validated: bool
    classes: tuple[str, ...]
    train_accuracy: float | None
    test_accuracy: float | None
    formula: Symbolic | None = None
    trends: "Bounds | None" = None
    remarks: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.learned and (self.trends is None or self.trends.verdict == "proved")

    @property
    def diagnosis(self) -> str | None:
        """The agnostic variant's finding for all regions and outputs together."""
        kinds = {part.kind for part in self.structure} - {"smooth"}
        finding = "mixed" if len(kinds) > 1 else min(kinds, default="smooth")
        return finding if self.structure else None

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the model's file."""
        self.model.save(path, overwrite)

    def to_json(self) -> Json:
        """The result as `--json` prints it. JSON has no infinity, so a hard gate's κ is the text "inf"."""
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
