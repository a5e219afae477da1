"""`certify`: how far one model is from another, or from a closed form."""

from typing import TYPE_CHECKING, Any, Literal, overload

from polyverify.data.observations import TargetLike
from polyverify.errors import InputError
from polyverify.model.boxes import BoxLike
from polyverify.progress import Progress, silent, staged
from polyverify.proving.distance import Comparison, Distance
from polyverify.readers.load import ModelLike, load_for_proof
from polyverify.results import Bundle
from polyverify.search.branch_and_bound import Limits
from polyverify.statements.requirements import Expressions, parse_where
from polyverify.statements.scope import RowsLike, Scope
from polyverify.statements.tolerances import Tolerance, read_gap
from polyverify.verification.counterpart import FormulasLike, formula_model, renamed_model

if TYPE_CHECKING:
    from polyverify.proving.agreement import Agreement

DEFAULT_GAP = 0.05


@overload
def certify(
    a: ModelLike, b: ModelLike | None = None, *, same_class: Literal[True], **options: Any
) -> "Agreement": ...
@overload
def certify(
    a: ModelLike, b: ModelLike | None = None, *, same_class: Literal[False] = False, **options: Any
) -> Distance: ...
@overload
def certify(
    a: ModelLike, b: ModelLike | None = None, *, same_class: bool, **options: Any
) -> "Distance | Agreement": ...
def certify(  # type: ignore[misc]
    a: ModelLike,
    b: ModelLike | None = None,
    *,
    formula: "FormulasLike | None" = None,
    box: BoxLike | None = None,
    box_from: RowsLike | None = None,
    target: TargetLike | None = None,
    extrapolate: bool = False,
    as_read: bool = False,
    where: "Expressions | None" = None,
    near: RowsLike | None = None,
    eps: Tolerance | None = None,
    gap: float | str | None = None,
    same_class: bool = False,
    margin: float | str | None = None,
    threshold: float | str | None = None,
    timeout: float = 60,
    seed: int = 0,
    jobs: int = -1,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> "Distance | Agreement":
    """Bound the largest difference between two models, or prove or refute that it is at most `eps`.

    Parameters
    ----------
    a, b : Model or path
        The models, with the same numbers of inputs and outputs.
    formula : str or sequence, optional
        In place of `b`: a closed form for each output.
    box : str, array or mapping, optional
        The domain, such as "-1:1" or "flow=0:5". By default the model's own.
    box_from : path, data frame or array, optional
        Rows that give the sides that `box` leaves out, and the spans of which percentages are taken.
    target : str, sequence or array, optional
        Columns of `box_from`, or their values, to measure the `fit` on.
    extrapolate : bool
        Allow a box that lies largely outside the range that the model has seen.
    as_read : bool
        Accept the guesses that reading a model's file had to make.
    where : str or sequence of str, optional
        Conditions on the inputs and outputs that confine the domain.
    near : path, data frame or array, optional
        Confine the domain to a condition that is fitted to these rows.
    eps : float, str or sequence, optional
        The difference that is allowed: a number, a share of each output's span such as "1%", or one for each output.
    gap : float or str, optional
        How far the bound may lie above its witness. If there is no `eps` or `margin`, it is 5%, or 25% for classes.
    same_class : bool
        Prove instead that `b` picks the class of `a` wherever that leads by more than a margin.
    margin : float, optional
        With `same_class`: the margin to prove or refute. Without it, a small one is found.
    threshold : float, optional
        With `same_class`: where the class of a model with one output changes.
    timeout : float
        In seconds. When it passes, the result is the best so far, and its bounds still hold.
    seed : int
        The seed of the searches.
    jobs : int
        How many cores to use; -1 for all.
    scheduler : str, optional
        The address of a Dask scheduler to spread the search over.
    progress : callable, optional
        Is told what is happening, and the share that is done.

    Returns
    -------
    Distance or Agreement
        The bound and its witness, or with `same_class` the margin and its witness.

    Examples
    --------
    >>> from polyverify import Region, certify
    >>> sine = Region.implicit("sin(x)").model
    >>> result = certify(sine, formula="x - x**3 / 6", box="-1:1", eps=0.01)
    >>> result.verdict, round(result.witness.value, 4), result.bound <= 0.01
    ('proved', 0.0081, True)
    >>> certify(sine, formula="x", box="-1:1", eps=0.01).verdict
    'refuted'
    """
    limits = Limits.of(timeout, jobs, scheduler)
    if (b is None) == (formula is None):
        raise InputError(
            "There must be one thing to compare with; give a second model or a formula, not both."
        )
    if same_class and eps is not None:
        raise InputError("--eps is about the distance; with --same-class, give --margin in its place.")
    if not same_class and (margin is not None or threshold is not None):
        raise InputError("--margin and --threshold are about classes; give --same-class, or leave them out.")
    first = load_for_proof(a, as_read, takes_conditions=True)
    if b is None:
        second, remarks = formula_model(formula, first)
    else:
        second, remarks = renamed_model(load_for_proof(b, as_read, takes_conditions=True), first)
    scope = Scope.of(
        first, second, box=box, box_from=box_from, target=target, extrapolate=extrapolate, near=near
    )
    scope = scope.confined(parse_where(where, first), second.where, seed=seed).with_eps(eps)
    scope = scope.with_remarks(remarks)
    if same_class:
        from polyverify.proving.agreement import agreement

        return agreement(scope, second, threshold, margin, read_gap(gap), seed, limits, progress)
    slack = DEFAULT_GAP if gap is None and eps is None else read_gap(gap)
    progress("Searching for the worst input", 0)
    comparison = Comparison(first, second, scope.box, seed=seed, where=scope.where, known=scope.domain.known)
    proposal = comparison.prove(scope.eps, slack, limits, staged(progress, "Splitting the box"))
    if scope.eps is None and slack is not None:
        proposal = comparison.judged_by_gap(proposal, slack)
    progress("Checking", 1)
    files = {"a.json": first, "b.json": second}
    bundle = Bundle.seal("certify", proposal.claim, proposal.proof, files, proposal.notes)
    return scope.noted(Distance(bundle))
