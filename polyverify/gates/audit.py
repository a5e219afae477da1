"""`audit`: does a gate open where its region says, and how far from the boundary is it blurred?"""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeGuard, cast

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.claims.audit.claim import file_names, gate_layers, summary
from polyverify.checker.claims.audit.gate import split_gate
from polyverify.checker.claims.audit.limits import MAX_WORK, Work
from polyverify.checker.network.formula import read_steps
from polyverify.claim_shapes import AuditClaim, GateKeys
from polyverify.errors import InputError
from polyverify.gates.audit_gate import GateSearch, Setting
from polyverify.gates.result import Audit
from polyverify.model import Formula, Model
from polyverify.model.boxes import BoxLike, as_box, parse_box
from polyverify.model.expressions import parse_formula, variables
from polyverify.model.formula import part
from polyverify.model.region import DEFAULT_KAPPA, Region, gate_of
from polyverify.progress import Deadline, Progress, Timer, silent
from polyverify.results import Bundle
from polyverify.statements.scope import RowsLike, Scope

_SEARCH_SHARE = 0.6  # of the time; the checker judges about half as many cells as the searches
_Target = tuple[Formula, Formula, int | None]  # a region, the gate that is meant to open on it, and its layer


def _is_region_text(subject: object) -> TypeGuard[str]:
    """Whether the first argument is a region's text, and no file's name.

    Text that compares is a region, and text with a file's suffix is none. The disk settles only what is left.
    """
    if not isinstance(subject, str):
        return False
    if re.search("[<>≤≥]", subject):
        return True
    return not (re.search(r"(\.[A-Za-z]\w*|_state)$", subject) or os.path.exists(subject))


def _example(names: list[str]) -> str:
    """A `--box` option that names these variables, for an error message."""
    return "--box=" + ",".join(f"{name}=-1:1" for name in names[:4])


def _variable_names(region: Region | str, used: list[str], box: BoxLike) -> list[str]:
    """The names of a region's inputs: in the box's order if it names them, so that points read as the user wrote
    it.
    """
    sides = parse_box(box) if isinstance(box, str) else box
    if isinstance(sides, Mapping):
        spelled = {name.casefold(): name for name in used if name not in sides}
        names = [name if name in used else spelled.pop(name.casefold(), name) for name in sides]
        return list(dict.fromkeys(names + used))
    ordered = sorted(used, key=lambda name: (name.rstrip("0123456789"), len(name), name))
    if isinstance(region, str) and used != ordered and len(np.unique(as_box(box, used), axis=0)) > 1:
        raise InputError(
            f"It is not clear which side of the box belongs to {used[0]}; name them, as in {_example(used)}."
        )
    return used


def _model_targets(model: Model, region: Region | None) -> list[_Target]:
    """Each gate on a model's inputs. Its region is the given one, or else where its own formula is positive."""
    targets: list[_Target] = []
    for number in gate_layers(model.content):
        gate = cast(Formula, model.layers[number])
        _, steps = split_gate(read_steps(model.content["layers"][number]["steps"], model.inputs))
        meant = part(gate.steps, len(steps) - 1) if region is None else region.formula(model.input_names)
        targets.append((meant, gate, number))
    if not targets:
        raise InputError(
            "The model has no gate on its inputs; train one with --region, or audit a --region alone."
        )
    if region is not None and len(targets) > 1:
        raise InputError(
            f"The model has {len(targets)} gates, so one region cannot describe it; leave the region out."
        )
    return targets


def _hidden_gates(model: Model) -> list[int]:
    """The layers that are gates on hidden nodes, whose regions no formula in the inputs describes."""
    return [
        number
        for number, layer in enumerate(model.layers)
        if isinstance(layer, Formula)
        and layer.steps[-1][::2] in (("call", "sigmoid"), ("call", "step"))
        and max(layer.sources, default=0) >= model.inputs
    ]


def _seal(searches: list[GateSearch], setting: Setting, model: Model | None) -> Audit:
    """Join the gates' claims and proofs into one bundle, and have it checked."""
    files = {} if model is None else {"model.json": model}
    count = len(setting.names)
    for number, search in enumerate(searches):
        for name, formula in zip(file_names(number), (search.region, search.whole), strict=True):
            files[name] = Model(count, (formula,), (count,), setting.box, input_names=tuple(setting.names))
    gates = [search.claim for search in searches]
    findings = [replace(f, gate=number) for number, search in enumerate(searches) for f in search.findings]
    claim: AuditClaim = {
        **cast(GateKeys, summary(gates)),
        "findings": [finding.claim() for finding in findings if finding.proved],
        "box": setting.box.tolist(),
        "tolerance": setting.tolerance,
        "wanted_reach": setting.wanted_reach,
        "gates": gates,
    }
    notes = {
        "components": searches[0].notes["components"],
        "timed_out": any(search.notes["timed_out"] for search in searches),
        "advice": [finding.advice() for finding in findings if finding.proved],
        "estimated_findings": [finding.to_json() for finding in findings if not finding.proved],
        "skipped_layers": [] if model is None else _hidden_gates(model),
        "gate_notes": [search.notes for search in searches],
    }
    return Audit(Bundle.seal("audit", claim, {"gates": [search.proof for search in searches]}, files, notes))


def _sides(model: Model, box: BoxLike | None, box_from: RowsLike | None) -> Floats:
    """The box to audit on. A gate is a closed form, so no box is too far from what its model has seen."""
    return Scope.of(model, box=box, box_from=box_from, extrapolate=True).box


def audit(
    subject: Region | Model | str | os.PathLike[str],
    box: BoxLike | None = None,
    *,
    box_from: RowsLike | None = None,
    gate: str | Region | None = None,
    region: str | Region | None = None,
    kappa: float | None = None,
    alpha: float | None = None,
    tolerance: float = 0.01,
    reach: float | None = None,
    timeout: float = 60.0,
    as_read: bool = False,
    progress: Progress = silent,
) -> Audit:
    """Prove that a gate opens where its region says, or find a fault, and measure its blur.

    Parameters
    ----------
    subject
        A region, as text or as a `Region`; or a model or its file, all of whose gates are then audited.
    box
        The domain. A model has a default, and a region has none.
    box_from
        A table, a frame or an array whose rows give the sides that `box` leaves out.
    gate
        A formula G that is meant to have the region's sign. The gate is σ(κG), and by default G is the
        region's own formula.
    region
        For a model, the region that its gate is meant to open on.
    kappa
        The gate's sharpness, by default 200. With `math.inf` the gate is hard.
    alpha
        The α of the region's R-operations, in (-1, 1].
    tolerance
        The gate counts as sharp within this of 0 or 1, and else as blurred.
    reach
        Also find the least κ whose blur ends within this distance of the boundary.
    timeout
        In seconds. When it passes, the enclosures are wider and still hold.
    as_read
        Accept the guesses that reading a model's file had to make.
    progress
        Is told what is happening, and the share that is done.

    Returns
    -------
    Audit
        The verdict, the findings and the figures, all but `components` accepted by the checker.

    Examples
    --------
    >>> import math
    >>> from polyverify import audit
    >>> result = audit("0 <= x <= 0.3 or 0.3 <= x <= 0.7", "x=-1:1", kappa=math.inf)
    >>> result.verdict, result.findings[0].kind, result.findings[0].point
    ('refuted', 'stray-zero', (0.3,))
    """
    deadline = Deadline.after(timeout).share(_SEARCH_SHARE)
    if not 0 < tolerance < 0.5:
        raise InputError(f"The tolerance is {tolerance}; give a number above 0 and below 0.5.")
    if reach is not None and not 0 < reach < math.inf:
        raise InputError(f"The wanted reach is {reach}; give a positive distance.")
    if not (isinstance(subject, Region) or _is_region_text(subject)):
        from polyverify.readers.load import load_for_proof

        subject = load_for_proof(subject, as_read)
    if isinstance(subject, Model):
        if (gate, kappa, alpha) != (None, None, None):
            raise InputError("A model brings its own gate, κ and α; leave those options out.")
        model, names = subject, list(subject.input_names)
        targets = _model_targets(model, Region.parse(region) if isinstance(region, str) else region)
        sides = _sides(model, box, box_from)
    else:
        if region is not None:
            raise InputError("Two regions are given; pass the second one as the gate.")
        model = None
        meant = Region.parse(subject) if isinstance(subject, str) else subject
        meant = meant if alpha is None else meant.with_alpha(alpha)
        given = meant if gate is None else gate
        further = variables(given) if isinstance(given, str) else given.names
        used = list(dict.fromkeys(meant.names + further))
        if box_from is not None:
            used = used if box is None else _variable_names(subject, used, box)
            stand_in = Model(len(used), (), (0,), input_names=tuple(used))
            box = dict(zip(used, _sides(stand_in, box, box_from).tolist(), strict=True))
        if box is None:
            raise InputError(f"A region has no default box; pass one, as in {_example(used)}.")
        names = _variable_names(subject, used, box)
        formula = parse_formula(given, names) if isinstance(given, str) else given.formula(names)
        targets = [(meant.formula(names), gate_of(formula, DEFAULT_KAPPA if kappa is None else kappa), None)]
        sides = as_box(box, names)
    work = Work(math.inf)
    setting = Setting(names, sides, float(tolerance), None if reach is None else float(reach), progress, work)
    # However long the time-out, the searches stop at half of the work that the checker allows their proofs.
    timer = Timer(deadline, lambda: work.spent >= MAX_WORK / 2)
    searches = []
    with np.errstate(all="ignore"):
        for number, target in enumerate(targets):
            progress("Checking signs and zeros", 0.0)
            searches.append(GateSearch(*target, setting, timer.share(1 / (len(targets) - number))))
            searches[-1].run()
    progress("Checking the proof", 0.9)
    return _seal(searches, setting, model)
