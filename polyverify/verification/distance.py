"""Finding the evidence for the distance between two models."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import Link
from polyverify.checker.bounds.program import Program
from polyverify.checker.claims.distance import distances_at, verdict
from polyverify.checker.proof.tree import leaves
from polyverify.model import Model
from polyverify.progress import Progress, silent
from polyverify.results import Result, Witness
from polyverify.verification.branching import (
    SINGLE_LEAF,
    Limits,
    Outcome,
    Problem,
    branch_and_bound,
    claimable,
)
from polyverify.verification.pairing import guess_links
from polyverify.verification.preparation import Preparation
from polyverify.verification.sampling import survey, unbounded
from polyverify.verification.witness import Climber

_SLACK = 1e-6  # tuned: the checker's batches are not the search's, so a small difference rounds otherwise


@dataclass(frozen=True)
class Distance(Result):
    """A proved bound on the largest output difference of two models, and an input that comes near it."""

    @property
    def bound(self) -> float:
        return float(self.bundle.claim["bound"])

    @property
    def bounds(self) -> tuple[float, ...]:
        """The bound for each output."""
        return tuple(self.bundle.claim["bounds"])

    @property
    def witness(self) -> Witness:
        witness = self.bundle.claim["witness"]
        return Witness(tuple(witness["x"]), witness["value"])

    @property
    def box(self) -> Floats:
        return np.array(self.bundle.claim["box"])


@dataclass(frozen=True)
class Proposal:
    """What the checker will be given. `check_seconds` is an estimate."""

    claim: Json
    proof: Json
    notes: Json
    check_seconds: float

    @property
    def holds(self) -> bool:
        return bool(self.claim["verdict"] == "proved")


def _differences(program: Program, boxes: Interval) -> Interval:
    return program.differences(program.run(boxes))


class Comparison:
    """Two models on a box, with the checker's program for them and the worst inputs seen so far."""

    def __init__(
        self, first: Model, second: Model, box: Floats, links: Mapping[int, Link] | None = None, seed: int = 0
    ) -> None:
        self.models, self.box = [first, second], box
        points = survey(self.models, box, np.random.default_rng(seed))
        self.record = Climber.both_ways(self.models, [first.outputs, second.outputs], box, points)
        self._preparation = Preparation(
            self.models, box, points, guess_links(first, second, points) if links is None else links
        )
        self.prepared = self._preparation.build()

    @property
    def seen(self) -> Floats:
        """The largest difference found for each output."""
        return np.asarray(np.maximum(self.record.best.reshape(2, -1).max(axis=0), 0))

    @property
    def layered(self) -> Floats:
        """The layer-by-layer bound for each output."""
        program = self.prepared.program
        with np.errstate(all="ignore"):
            return np.nan_to_num(program.differences(program.root).magnitude[:, 0], nan=np.inf, posinf=np.inf)

    def prove(
        self,
        eps: Floats | None,
        gap: float | None,
        limits: Limits,
        progress: Progress = silent,
        units: Floats | None = None,
    ) -> Proposal:
        """Aim at `eps` for each output, and at `gap` above the witness; at least one is given.

        Without `eps`, `units` says how the outputs' errors compare.
        """
        units = eps if eps is not None else np.ones(len(self.seen)) if units is None else units

        def aim() -> Floats:
            level = (self.seen / units).max()
            if eps is not None and level > 1 + 1e-6:
                return np.full(len(units), np.inf)  # refuted: any finite bound will do
            tight = np.inf if gap is None else level * (1 + gap)
            return np.asarray(units * (tight if eps is None else min(tight, 1)) * (1 - 2 * _SLACK))

        outcome = Outcome(self.layered, SINGLE_LEAF)
        if np.isinf(outcome.uppers).any():  # without a finite bound there is no result
            limits = replace(limits, boxes=max(limits.boxes, 1 << 14))
        if limits.boxes > 1 and not (outcome.uppers < aim()).all():
            self.prepared, blur = self._preparation.sharp_enough(
                self.prepared, _differences, aim() - self.seen
            )
            # Two forms of one function differ by nothing, and no relative gap can be met.
            floor = np.minimum(4 * blur, np.inf if eps is None else 0.99 * eps)
            problem = Problem(
                lambda boxes: (_differences(self.prepared.program, boxes).magnitude, None),
                self.record.explore,
                lambda: np.maximum(aim(), floor),
                units,
                lambda boxes, excess: (
                    limits.impatient and self._out_of_reach(boxes, excess, units, limits.boxes)
                ),
            )
            outcome = branch_and_bound(
                self.prepared, problem, limits.sooner(2 * self.prepared.seconds), progress
            )
            outcome = replace(outcome, uppers=outcome.uppers * (1 + _SLACK)).at_most(self.layered)
        if np.isinf(outcome.uppers).any():
            raise unbounded(self.models, self.record.at[0] if outcome.singular is None else outcome.singular)
        claim, proof = (
            self._claim(claimable(outcome.uppers), eps, units),
            {"choices": self.prepared.choices, "tree": outcome.tree},
        )
        notes = {"timed_out": outcome.timed_out, "boxes": outcome.boxes, "layer_errors": self._layer_errors()}
        return Proposal(claim, proof, notes, outcome.replay_seconds + 1.5 * self.prepared.seconds)

    def replayed(self, proposal: Proposal) -> Proposal:
        """With the bounds that the checker's own batches give on its tree."""
        program, eps = self.prepared.program, proposal.claim["eps"] and np.array(proposal.claim["eps"])
        with np.errstate(all="ignore"):
            batches = leaves(proposal.proof["tree"], program.box, self.prepared.batch)
            uppers = np.max([_differences(program, boxes).magnitude.max(axis=1) for boxes in batches], axis=0)
        if not np.isfinite(uppers := np.fmin(uppers, self.layered)).all():
            return proposal
        claim = self._claim(claimable(uppers), eps, np.ones(len(uppers)) if eps is None else eps)
        return replace(proposal, claim=proposal.claim | claim)

    def _out_of_reach(self, boxes: int, excess: float, eps: Floats, allowed: int) -> bool:
        """Tuned: the boxes still needed grow as a power of the bound's slack, and more so with more inputs."""
        shortfall = 1 + excess / max(1 - float((self.seen / eps).max()), 1e-9)
        growth = min(shortfall, 1e3) ** float(np.clip(len(self.box) / 4, 1, 1.5))
        return (
            16 * boxes > allowed
            and excess < np.inf
            and boxes * growth > (2 if 2 * boxes > allowed else 4) * allowed
        )

    def _claim(self, bounds: Floats, eps: Floats | None, units: Floats) -> Json:
        with np.errstate(all="ignore"):
            proved = np.nan_to_num(distances_at(self.prepared.networks, self.record.at).lo)
        output, place = map(int, np.unravel_index((proved / units[:, None]).argmax(), proved.shape))
        value = float(proved[output, place] * (1 - 1e-12))
        return {
            "verdict": verdict(bounds, eps, output, value),
            "bound": float(bounds.max()),
            "bounds": bounds.tolist(),
            "eps": None if eps is None else eps.tolist(),
            "box": self.box.tolist(),
            "witness": {"x": self.record.at[place].tolist(), "output": output, "value": value},
        }

    def _layer_errors(self) -> list[float | None]:
        """For each of the first model's layers of edges, the layer-by-layer bound on how far its linked nodes move."""
        root = self.prepared.program.root
        moved = {root.partners[node]: float(gap.bounds.magnitude[0]) for node, gap in root.gaps.items()}
        errors = ([moved[node] for node in nodes if node in moved] for _, nodes in self.models[0].sums())
        return [max(own) if own and np.isfinite(own).all() else None for own in errors]
