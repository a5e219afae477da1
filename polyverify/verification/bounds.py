"""`bounds`: what a model can and cannot do on a box."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.program import Program
from polyverify.checker.claims.bounds import judge, overall
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import Rejected
from polyverify.data.observations import TargetLike
from polyverify.model.boxes import BoxLike
from polyverify.model.expressions import Expression
from polyverify.progress import Deadline, Progress, silent, staged
from polyverify.readers.load import ModelLike, load_for_proof
from polyverify.results import Bundle, Result
from polyverify.verification.branching import Limits
from polyverify.verification.excursions import grid_excursions
from polyverify.verification.extremes import Extremes
from polyverify.verification.preparation import Preparation
from polyverify.verification.requirements import claim_entries, parse_requirement
from polyverify.verification.sampling import survey
from polyverify.verification.scope import RowsLike, Scope
from polyverify.verification.slopes import Slopes
from polyverify.verification.tolerances import amount
from polyverify.verification.witness import Climber

_SIDE_EFFORT = 200_000  # tuned: boxes times edges for the slopes, and again for the grids


@dataclass(frozen=True)
class OutputRange:
    """`min` and `max` are (lo, hi) enclosures; the model's value at `argmin` and `argmax` lies within them."""

    min: tuple[float, ...]
    max: tuple[float, ...]
    argmin: tuple[float, ...]
    argmax: tuple[float, ...]


@dataclass(frozen=True)
class Bounds(Result):
    @property
    def outputs(self) -> tuple[OutputRange, ...]:
        entries = self.bundle.claim["outputs"]
        return tuple(OutputRange(**{key: tuple(value) for key, value in entry.items()}) for entry in entries)

    @property
    def slopes(self) -> Floats:
        """Enclosures of the partial derivatives: shape (outputs, inputs, 2), infinite where there may be a jump."""
        ends = np.array(self.bundle.claim["slopes"], dtype=float)
        return np.where(np.isnan(ends), [-np.inf, np.inf], ends)

    @property
    def lipschitz(self) -> tuple[float, ...]:
        """For each output, in the Euclidean norm of the inputs."""
        return tuple(np.inf if constant is None else constant for constant in self.bundle.claim["lipschitz"])

    @property
    def monotone(self) -> tuple[tuple[str, ...], ...]:
        """By output and input: increasing, decreasing, constant or unproved."""
        return tuple(map(tuple, self.bundle.claim["monotone"]))

    @property
    def grids(self) -> tuple[Json, ...]:
        """For each hidden node with a grid: whether it `stays`, `leaves` (at `x`) or is `undecided`."""
        return tuple(map(dict, self.bundle.claim["grids"]))

    @property
    def requirements(self) -> tuple[Json, ...]:
        return tuple(map(dict, self.bundle.claim["requirements"]))


def _judged(required: Json, suspect: Floats, claim: Json, network: Network) -> Json:
    entry = required | {"points": suspect.tolist()}
    try:
        return entry | {"verdict": judge(entry, claim, network)}
    except Rejected:  # the suspect points are no violation
        entry["points"] = []
        return entry | {"verdict": judge(entry, claim, network)}


def bounds(
    model: ModelLike,
    *,
    box: BoxLike | None = None,
    box_from: RowsLike | None = None,
    target: TargetLike | None = None,
    extrapolate: bool = False,
    as_read: bool = False,
    gap: float | str = 1e-3,
    require: "Expression | Iterable[Expression]" = (),
    timeout: float = 60,
    seed: int = 0,
    progress: Progress = silent,
) -> Bounds:
    """Enclose each output's extremes to within `gap` of its span, bound its slopes, and judge requirements."""
    deadline = Deadline.after(timeout)
    model = load_for_proof(model, as_read)
    scope = Scope.of(model, box=box, box_from=box_from, target=target, extrapolate=extrapolate)
    sides = scope.box
    share = amount(gap, "the gap")[0]
    texts = [require] if isinstance(require, str) or not isinstance(require, Iterable) else require
    requirements = [entry for text in texts for entry in claim_entries(parse_requirement(text, model), model)]

    progress("Searching for extremes", 0)
    points = survey([model], sides, np.random.default_rng(seed))
    record = Climber.both_ways([model], [model.outputs], sides, points)
    extremes = Extremes(model, record, share, requirements)
    preparation = Preparation([model], sides, points)

    def outputs_on(program: Program, boxes: Interval) -> Interval:
        state = program.run(boxes)
        return Interval.stack(state.bounds(view) for view in program.outputs[0])

    prepared, _ = preparation.sharp_enough(preparation.build(), outputs_on, extremes.margins)
    limits = Limits(deadline=deadline).sooner(4 * prepared.seconds)
    effort = _SIDE_EFFORT // preparation.edges

    with np.errstate(all="ignore"):
        grids, grid_tree = grid_excursions(
            model,
            prepared,
            points,
            Limits(effort, limits.share(0.1).deadline),
            staged(progress, "Following hidden nodes"),
        )
        slopes = Slopes(model, sides, points, requirements)
        slope_outcome = slopes.search(
            prepared,
            effort,
            limits.share(0.7 if any("input" in own for own in requirements) else 0.4),
            staged(progress, "Bounding slopes"),
        )
        extremes.search(
            prepared, limits.sooner(slope_outcome.replay_seconds), staged(progress, "Bounding extremes")
        )
        outputs, trees = extremes.claim(prepared)
        claim = {"box": sides.tolist(), "outputs": outputs, **slopes.claim(slope_outcome), "grids": grids}
        judged = []
        for required in requirements:
            if "limit" in required:
                suspect = np.array(
                    [outputs[required["output"]]["argmax" if "<" in required["relation"] else "argmin"]]
                )
            else:
                suspect = slopes.reversal(required)
            judged.append(_judged(required, suspect, claim, prepared.networks[0]))
    claim = {"verdict": overall([entry["verdict"] for entry in judged]), **claim, "requirements": judged}
    proof = {"choices": prepared.choices, "extremes": trees, "slopes": slope_outcome.tree, "grids": grid_tree}
    outcomes = [*extremes.outcomes, slope_outcome]
    notes = {"timed_out": any(o.timed_out for o in outcomes), "boxes": sum(o.boxes for o in outcomes)}
    progress("Checking", 1)
    return scope.noted(Bounds(Bundle.seal("bounds", claim, proof, {"model.json": model}, notes)))
