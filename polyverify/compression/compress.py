"""`compress`: a smaller model, with a proof of how far it is from the original."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from polyverify.claim_texts import spelled_condition
from polyverify.compression.guarantees import Guarantee, Guarantees
from polyverify.compression.kept_class import KeptClass
from polyverify.compression.kept_requirements import KeptRequirements
from polyverify.compression.merging.merge import merge
from polyverify.compression.outcome import Compression
from polyverify.compression.shrinking.best import best
from polyverify.compression.shrinking.task import Task
from polyverify.compression.sweep import swept
from polyverify.data.observations import TargetLike
from polyverify.errors import InputError
from polyverify.model.boxes import BoxLike
from polyverify.model.conditions import Condition, conjuncts, variables_of
from polyverify.progress import Deadline, Progress, silent
from polyverify.proving.agreement import counted_rows
from polyverify.proving.inquiry import populated
from polyverify.readers.load import ModelLike, load_for_proof
from polyverify.results import ProofError
from polyverify.search.branch_and_bound import Limits
from polyverify.statements.requirements import Expressions, Requirements, Specification, parse_where
from polyverify.statements.scope import RowsLike, Scope
from polyverify.statements.time_needed import require_time
from polyverify.statements.tolerances import Tolerance
from polyverify.workers import Workers

_REPORT_SHARE = 0.05  # of the time-out, kept for starting up and for writing the bundle
_LEAST_PASSES = 12  # measured: tabulations of the model that comparing it with itself and checking take


def _wants_integers(dtype: str | None, max_bytes: int | None) -> bool:
    """Whether the options ask for integer code. Any type but int16 is refused."""
    if dtype is not None and str(dtype).strip().lower() != "int16":
        raise InputError(f"The type {str(dtype)[:40]!r} is not int16; export chooses among the float types.")
    return dtype is not None or max_bytes is not None


def _confined(scope: Scope, condition: Condition | None, seed: int) -> Scope:
    """The scope within the user's conditions on the inputs. A compressed model could not test any others."""
    parts = conjuncts(condition)
    kept = [part for part in parts if max(variables_of(part), default=0) < scope.model.inputs]
    remarks = [
        f"The claim holds without the condition {spelled_condition(part, scope.model)}, since the compressed "
        "model cannot test the original's outputs. `space` gives a region of the inputs to use in its place."
        for part in parts
        if part not in kept
    ]
    return scope.confined(*kept, inputs_only=True, seed=seed).with_remarks(remarks)


def compress(
    model: ModelLike,
    eps: Tolerance | None = None,
    *,
    box: BoxLike | None = None,
    box_from: RowsLike | None = None,
    target: TargetLike | None = None,
    extrapolate: bool = False,
    as_read: bool = False,
    where: "Expressions | None" = None,
    near: RowsLike | None = None,
    require: "Requirements" = (),
    keep_class: float | str | None = None,
    threshold: float | str | None = None,
    method: str = "best",
    max_size: int | None = None,
    dtype: str | None = None,
    max_bytes: int | None = None,
    sweep: bool = False,
    form: str = "any",
    degree: int | None = None,
    effort: float = 1.0,
    seed: int = 0,
    timeout: float = 60,
    jobs: int = -1,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Compression:
    """Find the smallest model within `eps` of the original, or the closest of a given size, and prove its error.

    Parameters
    ----------
    model : Model or path
        A model, a checkpoint or a native model file.
    eps : float, str or sequence, optional
        The error that is allowed: a number, a share of each output's span such as "1%", or one for each output.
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
        Conditions on the inputs that confine the domain. The compressed model refuses inputs outside it.
    near : path, data frame or array, optional
        Confine the domain to a condition that is fitted to these rows.
    require : str or sequence of str, optional
        Conditions and trends, as `bounds` takes them, to prove of the compressed model.
    keep_class : float, optional
        A margin. The compressed model picks the original's class wherever that leads by more; `eps` is then optional.
    threshold : float, optional
        With `keep_class`: where the class of a model with one output changes.
    method : {"best", "merge"}
        "best" may change the whole network. "merge" only joins neighbouring pieces of each edge.
    max_size : int, optional
        In place of `eps`: the most numbers that the compressed model may have.
    dtype : {"int16"}, optional
        Compress for integer code, whose size is counted in bytes.
    max_bytes : int, optional
        In place of `eps`: the most bytes of integer code.
    sweep : bool
        Also trace size against error, for the report and `to_json`.
    form : {"any", "pykan"}
        "pykan" keeps to models that pykan can load.
    degree : int, optional
        For "merge": the degree of the merged pieces.
    effort : float
        Scales the work of the search.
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
    Compression
        The compressed `model`, its proved `bound` with a `witness`, and the sizes before and after.

    Examples
    --------
    >>> from polyverify import compress
    >>> from polyverify.model import BSpline, Graph, Sum, Term
    >>> graph = Graph(1)
    >>> line = Term(0, (0,), BSpline(1, tuple(range(-1, 22))), [list(range(21))])  # y = x, in 20 pieces
    >>> model = graph.model(graph.add(Sum(1, (line,))))
    >>> result = compress(model, eps=0.01, box="0:20", effort=0.1)
    >>> result.verdict, result.bound <= 0.01, result.numbers_after < result.numbers_before / 5
    ('proved', True, True)
    >>> result.model([[7.0]]).round(1).tolist()
    [[7.0]]
    """
    deadline = Deadline.after(timeout).share(1 - _REPORT_SHARE)
    eps = "1%" if sweep and eps is None and max_size is None else eps
    if method not in ("best", "merge"):
        raise InputError(f"The method {method!r} is unknown; use best or merge.")
    if form not in ("any", "pykan"):
        raise InputError(f"The form {form!r} is unknown; use any or pykan.")
    if integers := _wants_integers(dtype, max_bytes):
        if max_size is not None or sweep or (method, form) != ("best", "any"):
            raise InputError("--dtype int16 takes no --max-size, --sweep, --form or --method; drop one.")
        max_size = max_bytes
    if threshold is not None and keep_class is None:
        raise InputError("--threshold says where the class changes; give --keep-class, or leave it out.")
    goals = sum(goal is not None for goal in (eps, max_size))
    if goals > 1 or (goals == 0 and keep_class is None):
        size_option = "--max-bytes" if integers else "--max-size"
        raise InputError(f"There must be one goal; give either --eps or {size_option}.")
    if not 0 < effort < np.inf:
        raise InputError(f"The effort {effort} is not positive and finite; give one such as 0.2 or 2.")
    if max_size is not None and max_size < 1:
        raise InputError(f"The size {max_size} is not positive; give one such as 50.")
    has_options_for_best = max_size or sweep or form != "any" or scheduler
    if has_options_for_best if method == "merge" else degree is not None:
        raise InputError(
            "--degree is for --method merge, and --max-size, --sweep, --form and --scheduler for best; drop one."
        )
    original = load_for_proof(model, as_read, takes_conditions=True)
    condition, required = parse_where(where, original), Specification.of(require, original)
    box = required.chosen_box(box, box_from)
    require_time(original, deadline, _LEAST_PASSES)
    workers = Workers(jobs, scheduler)
    # The number of BLAS threads changes the rounding, and with it the search's path.
    with threadpool_limits(1):
        scope = Scope.of(
            original, box=box, box_from=box_from, target=target, extrapolate=extrapolate, near=near
        )
        scope = _confined(scope, condition, seed).with_eps(eps)
        domain = populated(scope.domain, seed, Limits(deadline=deadline))
        guarantees: list[Guarantee] = []
        if required.requirements:
            required.require_free_inputs(domain.box, original)
            guarantees.append(KeptRequirements(required.requirements, domain, seed, scope.eps))
        kept_class = None if keep_class is None else KeptClass.of(domain, keep_class, threshold, seed)
        if kept_class is not None:
            if kept_class.head is None and goals == 0:
                scope = replace(scope, eps=kept_class.score_eps())
            guarantees.append(kept_class.within(scope.eps))
        task = Task(original, scope.box, scope.eps, max_size, effort, seed, deadline, workers, progress)
        task = replace(task, where=domain.where, known=domain.known, guarantees=Guarantees(tuple(guarantees)))
        if kept_class is not None and kept_class.head is not None:
            if required.requirements or integers or sweep or (method, form) != ("best", "any"):
                raise InputError(
                    f"With a final {kept_class.head}, --keep-class takes no --require, --dtype, --sweep, --form or "
                    "--method; drop that, or give the model of the scores, whose class is the same."
                )
            result = kept_class.restored(best(kept_class.for_scores(task), form), task)
        elif method == "merge":
            result = merge(task, degree)
        elif integers:
            from polyverify.compression.quantising.quantise import quantise

            result = quantise(task)
        elif sweep:
            result = best(replace(task, deadline=deadline.share(0.45)), form)
            result = swept(result, task, form, scope.spans.values)
        else:
            result = best(task, form)
    if missing := [own.key for own in guarantees if own.key not in result.bundle.claim]:
        raise ProofError(f"The method left {', '.join(missing)} out of its claim.")
    if kept_class is not None:
        margin = result.bundle.claim[kept_class.key]
        result = result.noted(**counted_rows(scope, original, result.model, margin))
    return scope.noted(result)
