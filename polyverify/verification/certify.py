"""`certify`: how far one model is from another, or from a closed form."""

from contextlib import suppress

from polyverify.errors import InputError
from polyverify.model import Formula, Graph, Model, Origin
from polyverify.model.boxes import BoxLike
from polyverify.model.expressions import parse_formula
from polyverify.model.names import identifier, name_key
from polyverify.progress import Deadline, Progress, silent, staged
from polyverify.readers.load import ModelLike, load_for_proof
from polyverify.results import Bundle, ProofError
from polyverify.verification.branching import Limits
from polyverify.verification.distance import Comparison, Distance
from polyverify.verification.scope import RowsLike, Scope
from polyverify.verification.tolerances import Tolerance, amount

DEFAULT_GAP = 0.05


def formula_model(formula: str | Formula | list[str | Formula], like: Model) -> Model:
    """Closed forms in the input names of `like`, one for each output; text separates them with semicolons."""
    parts = (
        formula.split(";")
        if isinstance(formula, str)
        else formula
        if isinstance(formula, list)
        else [formula]
    )
    parts = [part for part in parts if not isinstance(part, str) or part.strip()]
    if len(parts) != len(like.outputs):
        raise InputError(
            f"There are {len(parts)} formulas for {len(like.outputs)} outputs; give one each, separated by ';'."
        )
    graph = Graph(like.inputs)
    layers = (
        parse_formula(part.strip(), like.input_names) if isinstance(part, str) else part for part in parts
    )
    outputs = [graph.add(layer)[0] for layer in layers]
    return graph.model(
        outputs, input_names=like.input_names, output_names=like.output_names, origin=Origin("formula")
    )


def _require_comparable(a: Model, b: Model) -> None:
    shapes = [(model.inputs, len(model.outputs)) for model in (a, b)]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"The models have (inputs, outputs) {shapes[0]} and {shapes[1]}; give two that agree."
        )
    for letter, ours, theirs in (("x", a.input_names, b.input_names), ("y", a.output_names, b.output_names)):
        default = [f"{letter}{i}" for i in range(len(ours))]
        first, second = ([name_key(identifier(name)) for name in names] for names in (ours, theirs))
        moved = {name for name, other in zip(first, second, strict=True) if name != other} & set(second)
        # A checkpoint's x0, x1, ... only count its columns, and may well be a table's x1, x2, ...
        counted = any(names == default for names in (first, second))
        if ours != theirs and moved and (set(first) == set(second) or not counted):
            raise InputError(
                f"The models order their columns differently, {ours} and {theirs}; train both in one order."
            )


def certify(
    a: ModelLike,
    b: ModelLike | None = None,
    *,
    formula: str | Formula | list[str | Formula] | None = None,
    box: BoxLike | None = None,
    box_from: RowsLike | None = None,
    extrapolate: bool = False,
    as_read: bool = False,
    eps: Tolerance | None = None,
    gap: float | str | None = None,
    timeout: float = 60,
    seed: int = 0,
    progress: Progress = silent,
) -> Distance:
    """Bound sup |a - b| on the box to within `gap` of a witness, or prove or refute that it is at most `eps`."""
    deadline = Deadline.after(timeout)
    if (b is None) == (formula is None):
        raise InputError(
            "There must be one thing to compare with; give a second model or a formula, not both."
        )
    first = load_for_proof(a, as_read)
    second = formula_model(formula or "", first) if b is None else load_for_proof(b, as_read)
    _require_comparable(first, second)
    scope = Scope.of(first, second, box=box, box_from=box_from, extrapolate=extrapolate).with_eps(eps)
    slack = amount(gap, "the gap")[0] if gap is not None else DEFAULT_GAP if eps is None else None
    progress("Searching for the worst input", 0)
    comparison = Comparison(first, second, scope.box, seed=seed)
    proposal = comparison.prove(
        scope.eps, slack, Limits(deadline=deadline), staged(progress, "Splitting the box")
    )
    progress("Checking", 1)
    files = {"a.json": first, "b.json": second}
    with suppress(ProofError):
        bundle = Bundle.seal("certify", proposal.claim, proposal.proof, files, proposal.notes)
        return scope.noted(Distance(bundle))
    claim = comparison.replayed(proposal).claim
    return scope.noted(Distance(Bundle.seal("certify", claim, proposal.proof, files, proposal.notes)))
