"""How a result's models fit observed rows. All of it is measured, and none of it is a bound."""

from collections.abc import Mapping
from dataclasses import dataclass

from polyverify.arrays import Json


@dataclass(frozen=True)
class MeasuredErrors:
    """One model's errors on one target column. A figure that is not finite is None.

    Attributes
    ----------
    rmse, max_error : float or None
        The root mean square and the largest error, in the target's units.
    r2 : float or None
        The coefficient of determination, which a constant target leaves undefined.
    """

    rmse: float | None
    max_error: float | None
    r2: float | None


@dataclass(frozen=True)
class MeasuredTarget:
    """The fit to one column of values.

    Attributes
    ----------
    column : str
        Its name.
    output : int
        The output that predicts it.
    errors : mapping of str to MeasuredErrors
        For each model, by its file in the bundle, such as "compressed.json".
    """

    column: str
    output: int
    errors: Mapping[str, MeasuredErrors]


@dataclass(frozen=True)
class MeasuredClasses:
    """The fit to a column of classes.

    Attributes
    ----------
    column : str
        Its name.
    accuracy : mapping of str to float
        For each model, by its file in the bundle: the share of the rows whose top score is their class's.
    changed : int
        The rows on which the models pick different classes.
    """

    column: str
    accuracy: Mapping[str, float]
    changed: int


@dataclass(frozen=True)
class MeasuredFit:
    """How a result's models fit the rows of `box_from`. Only the rows in the claim's domain count.

    Attributes
    ----------
    table, sha256 : str or None
        The file of the rows and its digest, if they came from one.
    rows, rows_in_box : int
        How many rows there are, and how many of them lie in the domain.
    conditioned : bool
        Whether conditions confine the domain within the box.
    targets : tuple of MeasuredTarget
        One for each column of values.
    classes : MeasuredClasses or None
        In their place, if the target holds classes.
    """

    table: str | None
    sha256: str | None
    rows: int
    rows_in_box: int
    conditioned: bool
    targets: tuple[MeasuredTarget, ...]
    classes: MeasuredClasses | None

    @staticmethod
    def of(note: Json) -> "MeasuredFit":
        """Read a certificate's note `fit`."""
        return MeasuredFit(
            table=note["table"],
            sha256=note["sha256"],
            rows=note["rows"],
            rows_in_box=note["rows_in_box"],
            conditioned=note.get("conditioned", False),
            targets=tuple(map(_target, note.get("targets", ()))),
            classes=MeasuredClasses(**note["classes"]) if "classes" in note else None,
        )


def _target(note: Json) -> MeasuredTarget:
    """Read one entry of that note's `targets`."""
    errors = {file: MeasuredErrors(**figures) for file, figures in note["errors"].items()}
    return MeasuredTarget(note["column"], note["output"], errors)
