"""On this domain, this quantity is at most that limit: the statement behind every range, distance and requirement.

An inequality is settled by the program's enclosures on the whole box, or else by a proof tree, each of whose
nodes names the rule that applies to it (docs/certificates/trees.md).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints
from polyverify.checker.bounds.confined import confined_upper_bound
from polyverify.checker.bounds.lagrangian import Relaxation, Relaxations, read_cells
from polyverify.checker.bounds.program import Program, State
from polyverify.checker.bounds.quantity import Quantity, backward_upper_bounds, upper_bounds
from polyverify.checker.network.strict_json import Json, fields, listed, require, texts
from polyverify.checker.proof.evidence import Progress, silent
from polyverify.checker.proof.tree import Kind, ProofTree


@dataclass(frozen=True, eq=False)
class Domain:
    """The points of a `box` of inputs at which all `conditions` are at most 0."""

    program: Program
    box: Interval
    conditions: tuple[Quantity, ...] = ()

    def __post_init__(self) -> None:
        whole = self.program.box
        require((whole.lo <= self.box.lo) & (self.box.hi <= whole.hi), "a domain leaves the program's box")

    @cached_property
    def state(self) -> State:
        """Every node's enclosure on the box."""
        return self.program.root if self.box is self.program.box else self.program.run(self.box[:, None])

    def allows_faces(self, quantities: Sequence[Quantity]) -> bool:
        """Whether a tree for these quantities may shrink a box to a face along which they are monotone.

        That takes a single sum of nodes, whose maximum nothing but the box confines.
        """
        first = quantities[0]
        is_plain_sum = not first.differences and first.slope_input is None
        return len(quantities) == 1 and is_plain_sum and not self.conditions

    def upper_bounds(self, state: State, quantities: Sequence[Quantity]) -> Floats:
        """The Taylor rule on the boxes of a state: shape (quantities, boxes), and -∞ where a condition fails."""
        uppers = upper_bounds(self.program, state, quantities)
        conditions = [condition.enclosure(state) for condition in self.conditions]
        for row, quantity in enumerate(quantities):
            if conditions and quantity.slope_input is None:
                confined = confined_upper_bound(quantity.enclosure(state), conditions)
                uppers[row] = np.minimum(uppers[row], confined)
        for condition in conditions:
            uppers = np.where(condition.bounds.lo > 0, -np.inf, uppers)
        return uppers


@dataclass(frozen=True)
class Inequality:
    """Everywhere in the `domain`, the `quantity` has a value, and that is at most `limit`."""

    domain: Domain
    quantity: Quantity
    limit: float


def monotone_sides(program: Program, quantity: Quantity, boxes: Interval, directions: Ints) -> Bools:
    """Where the quantity is proved not to fall in the given direction of a side, or no direction is given."""
    slopes = quantity.gradient(program, program.run(boxes))
    return np.asarray(np.where(directions > 0, slopes.lo >= 0, slopes.hi <= 0) | (directions == 0))


def _verify_by_taylor_models(content: Json, inequalities: Sequence[Inequality], progress: Progress) -> None:
    """Check a tree over the inputs, on each of whose leaves the enclosures must prove all the inequalities."""
    domain, quantities = inequalities[0].domain, [claimed.quantity for claimed in inequalities]
    require(all(claimed.domain is domain for claimed in inequalities), "a tree serves two domains")
    limits = np.array([[claimed.limit] for claimed in inequalities])
    tree, done = ProofTree(content, domain.box), 0
    for batch in tree.walk(domain.program.batch_size):
        if batch.kind == Kind.FACE:
            require(domain.allows_faces(quantities), "this tree allows no faces")
            directions = tree.rows("faces", batch.nodes).T
            monotone = monotone_sides(domain.program, quantities[0], batch.boxes, directions)
            require(monotone, "a box is shrunk along a side on which the function is not proved monotone")
        else:
            require(batch.kind == Kind.LEAF, "the tree uses a rule that it does not declare")
            uppers = domain.upper_bounds(domain.program.run(batch.boxes), quantities)
            require(uppers <= limits, "a bound does not hold on a box of the tree")
        done += len(batch.nodes)
        progress(f"{done:,} boxes", min(2 * done / len(tree.kinds), 1))


def _verify_by_multipliers(
    content: Json, relaxation: Relaxation, inequality: Inequality, progress: Progress
) -> None:
    """Check a tree over all the variables, whose multipliers must bound each leaf and what each contraction drops."""
    tree, done = ProofTree(content, relaxation.box(inequality.domain.state), len(relaxation.defined)), 0
    for batch in tree.walk(relaxation.batch_size):
        require(batch.kind in (Kind.CONTRACT, Kind.LAGRANGIAN, Kind.EMPTY), "the tree mixes two rules")
        # With no weight on the quantity, the equations add up to 0 at every point of the domain.
        weight = np.full(len(batch.nodes), float(batch.kind != Kind.EMPTY))
        multipliers = np.column_stack([weight, tree.rows("multipliers", batch.nodes)])
        bounds = relaxation.bound(multipliers, batch.boxes, *tree.children(batch))
        if batch.kind == Kind.EMPTY:
            require(bounds < 0, "a box is not proved empty")
        elif batch.kind == Kind.CONTRACT:
            require(bounds <= inequality.limit, "a bound does not hold on what a contraction drops")
        else:
            require(bounds <= inequality.limit, "a bound does not hold on a box of the tree")
        done += len(batch.nodes)
        progress(f"{done:,} branches", min(2 * done / len(tree.kinds), 1))


def verify_inequalities(
    program: Program, inequalities: Mapping[str, Inequality], proofs: object, progress: Progress = silent
) -> None:
    """Each of the `proofs` has a `tree`, and names what it `proves`. With `cells`, it uses the Lagrangian rule."""
    unproved, relaxations = dict(inequalities), Relaxations(program)
    for proof in listed(proofs):
        names = texts(fields(proof, "proves tree", "cells")["proves"])
        require(
            len(names) > 0 and set(names) <= unproved.keys(), "a tree proves what the claim does not state"
        )
        group = [unproved.pop(name) for name in names]
        if "cells" in proof:
            require(len(group) == 1, "multipliers prove one inequality only")
            cells = read_cells(proof["cells"])
            relaxation = relaxations.of(group[0].quantity, group[0].domain.conditions, cells)
            _verify_by_multipliers(proof["tree"], relaxation, group[0], progress)
        else:
            _verify_by_taylor_models(proof["tree"], group, progress)
    quantities = [claimed.quantity for claimed in unproved.values()]
    uppers = upper_bounds(program, program.root, quantities)[:, 0]
    if not (uppers <= [claimed.limit for claimed in unproved.values()]).all():
        uppers = backward_upper_bounds(program, quantities)
    for (name, inequality), upper in zip(unproved.items(), uppers, strict=True):
        require(upper <= inequality.limit, f"a bound does not hold on the whole box ({name})")
