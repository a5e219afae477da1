"""The keys of each kind of claim, as docs/certificates specifies them, for the type checker to see.

A claim is a dictionary at run time, since it is stored as JSON. The checker does not use these shapes: it reads
untrusted files, and tests each key itself. An end that is None is unbounded.
"""

from typing import NotRequired, TypedDict, TypeVar

Point = list[float]
Sides = list[list[float]]  # [lo, hi] for each input
Ends = list[float | None]  # [lo, hi]
Steps = list[list[object]]  # a formula, as model/stored_conditions.py writes it


class ConditionPart(TypedDict, total=False):
    """A comparison of `smaller` with `larger`; or parts of which `all` hold, or `any` one."""

    smaller: Steps
    larger: Steps
    strict: bool
    all: list["ConditionPart"]
    any: list["ConditionPart"]


Conditions = list[ConditionPart]  # all of them hold

_Value = TypeVar("_Value")


def stated(value: _Value | None) -> _Value:
    """Tell the type checker that an optional entry is present, as a witness is in a refuted claim."""
    assert value is not None
    return value


class DomainKeys(TypedDict):
    """The inputs that a claim is about: those of the box that meet the conditions."""

    box: Sides
    where: NotRequired[Conditions | None]


def domain_keys(box: Sides, where: Conditions | None) -> DomainKeys:
    """The keys that state a claim's domain. Without conditions, `where` is left out."""
    return {"box": box} if where is None else {"box": box, "where": where}


class DomainClaim(DomainKeys):
    """What most kinds of claim start with."""

    verdict: str


class RequirementEntry(TypedDict, total=False):
    """A `condition`; or an `output` in a `relation` to a `limit`, or with a trend in an `input`."""

    condition: Conditions
    output: int
    relation: str
    limit: float
    input: int


class JudgedEntry(RequirementEntry):
    """A requirement with its verdict, and the points that refute it."""

    verdict: str
    points: list[Point]


class ExtremesEntry(TypedDict):
    """Enclosures of one output's extremes, and the inputs that attain a value in them."""

    min: list[float]
    max: list[float]
    argmin: Point
    argmax: Point


class GridEntry(TypedDict):
    """Whether a hidden node stays in its grid, or leaves it at `x`."""

    node: int
    grid: list[float]
    status: str
    x: Point | None


class SlopeKeys(TypedDict):
    """The slopes and trends by output and input, and each output's Lipschitz constant."""

    slopes: list[list[Ends]]
    lipschitz: list[float | None]
    monotone: list[list[str]]


class QuestionKeys(DomainKeys):
    """The domain of `bounds`, and the formulas that stand in for the outputs."""

    of: list[Steps] | None


class BoundsClaim(DomainClaim, QuestionKeys, SlopeKeys):
    """The claim of `bounds` (bounds.md)."""

    gap: float | None
    floor: float
    outputs: list[ExtremesEntry]
    grids: list[GridEntry]
    requirements: list[JudgedEntry]


class WitnessEntry(TypedDict):
    """At `x`, two models differ by at least `value` in one output."""

    x: Point
    output: int
    value: float


class DistanceClaim(DomainClaim):
    """The claim of `certify`, which those of `compress` and `export` extend (distance.md)."""

    bound: float
    bounds: list[float]
    eps: list[float] | None
    witness: WitnessEntry
    gap: NotRequired[float | None]
    floor: NotRequired[float | None]


class OverturnedEntry(TypedDict):
    """At `x`, the first of `classes` leads by at least `value`, yet the other model prefers the second."""

    x: Point
    classes: list[int]
    value: float


class MarginKeys(TypedDict):
    """The margin beyond which two models pick the same class, and how their scores are read."""

    margin: float
    witness: OverturnedEntry | None
    heads: list[str | None]
    threshold: float | None


class MarginEntry(MarginKeys):
    """A margin, with the `limit` that was asked for."""

    limit: float | None


class AgreementClaim(DomainClaim, MarginEntry):
    """The claim of `certify --same-class` (classes.md)."""

    gap: float | None
    floor: float | None


class MinimalityEntry(TypedDict):
    """Which merged edges have the fewest pieces (minimality.md)."""

    proved: int
    undecided: int
    kept: int
    status: str
    ranges: dict[str, list[float] | None]
    degrees: list[int]
    budgets: list[float]


class FurtherKeys(TypedDict, total=False):
    """What a compression may state besides its distance and its sizes."""

    requirements: list[JudgedEntry]
    keep_class: MarginEntry
    pieces_before: int
    pieces_after: int
    minimality: MinimalityEntry


class ProposedClaim(DistanceClaim, FurtherKeys):
    """A distance as a search proposes it, to which a compression may add."""


class CompressionClaim(ProposedClaim):
    """The claim of `compress` (distance.md)."""

    numbers_before: int
    numbers_after: int


class ExportClaim(DistanceClaim):
    """The claim of `export` (export.md). Only integer code has the scales and offsets (integers.md)."""

    target: str
    dtype: str
    name: str
    covers: list[str]
    inputs: str
    accepted: Sides
    bands: list[float]
    compression: CompressionClaim | None
    input_scale: NotRequired[list[float]]
    input_offset: NotRequired[list[float]]
    output_scale: NotRequired[list[float]]
    output_offset: NotRequired[list[float]]


class MergeableClaim(TypedDict):
    """The claim of `mergeable` (mergeable.md)."""

    verdict: str
    interval: list[float]
    degree: int
    eps: float
    lower: float
    upper: float
    origin: float
    coefficients: list[float]


# What is proved around one row. `class` is a keyword, so this cannot be written as a class.
RowEntry = TypedDict(
    "RowEntry",
    {"verdict": str, "class": int | None, "row": Point, "x": Point | None, "radius": NotRequired[Ends]},
)


class RobustClaim(TypedDict):
    """The claim of `robust` (robust.md). Only one without a `radius` has `gap` and `most`."""

    verdict: str
    radius: float | None
    units: list[float]
    box: Sides | None
    eps: list[float] | None
    head: str | None
    threshold: float | None
    gap: NotRequired[float]
    most: NotRequired[float]
    rows: list[RowEntry]


class FailureEntry(TypedDict):
    """Bounds on the distance from `origin` to the nearest input that fails, and one that does."""

    origin: Point
    distance: Ends
    x: Point | None


class PieceEntry(TypedDict):
    """The points of a box that meet some conditions, all of which lie in a design space."""

    box: Sides
    conditions: Conditions


class SpecificationKeys(DomainKeys):
    """What `space` is asked, before any search."""

    require: Conditions
    gap: float | None
    around: Point | None


class DesignSpaceKeys(TypedDict):
    """What its searches find."""

    volume: list[float]
    largest_box: Sides | None
    nearest_failure: FailureEntry | None
    pieces: list[PieceEntry]


class SpaceClaim(DomainClaim, SpecificationKeys, DesignSpaceKeys):
    """The claim of `space` (space.md)."""


class EdgesEntry(TypedDict):
    """Polynomials for the edges that leave one node, with their remainders."""

    layer: int
    source: int
    targets: list[int]
    interval: list[float]
    knots: list[float]
    origin: float
    coefficients: list[list[list[float]]]
    remainders: list[float]


class PolynomialKeys(TypedDict, total=False):
    """The outputs as polynomials on one cell. These keys come together or not at all."""

    at: Point
    cell: Sides
    polynomials: list[str]
    remainder: float
    remainders: list[float]
    eps: list[float] | None
    one_pattern: bool


class RegionsClaim(DomainClaim, PolynomialKeys):
    """The claim of `regions` (regions.md). A count that has too many digits is None."""

    cells: int | None
    cells_per_input: list[int]
    count_bound: int | None
    piece_counts: list[list[int]]
    boxes: NotRequired[dict[str, int]]
    edges: NotRequired[list[EdgesEntry]]


class GateKeys(TypedDict):
    """What an audit states of each gate, and of all of them together."""

    verdict: str
    margin: float | None
    volume: Ends
    reach: Ends
    blur: list[float | None]


class GateEntry(GateKeys):
    """The audit of one gate."""

    layer: int | None
    kappa: float | None
    signs_agree: bool
    least_kappa: Ends | None


class FindingDetails(TypedDict, total=False):
    """What some kinds of finding state besides their point: two keys each for three kinds."""

    side: int
    peak: list[float]
    step: int
    operand: int | None
    other: Point
    ratio: float


class FindingEntry(FindingDetails):
    """A fault of one of the gates, or a warning about it."""

    kind: str
    gate: int
    point: Point


class AuditClaim(GateKeys):
    """The claim of `audit` (audit.md)."""

    box: Sides
    tolerance: float
    wanted_reach: float | None
    findings: list[FindingEntry]
    gates: list[GateEntry]
