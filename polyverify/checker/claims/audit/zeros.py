"""Cells on which the gate and the region agree, and the gate has no stray zero (proofs/zeros.md).

A move is a sign for each atom, or 0 for unknown, such that arbitrarily near any point of the cell there is a
point where all the atoms that vanished at the first have those signs.
"""

from collections.abc import Callable, Sequence
from itertools import combinations, permutations

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints, down, up
from polyverify.checker.claims.audit.circuits import Signs
from polyverify.checker.claims.audit.gate import Gate
from polyverify.checker.claims.audit.limits import CALL
from polyverify.checker.claims.audit.survey import Survey, alike, strict_signs

MAX_MOVING_ATOMS = 6
MAX_BENDING_ATOMS = 3
MAX_DIRECTIONS = 400  # for one cell; six atoms have 364 moves and their opposites
_PRODUCTS = 1 << 22  # tuned: slopes times directions held at once

# Gives directions to try on some cells of a survey, with shape (inputs, directions, cells). It is told the
# cells' numbers, the slopes of their live atoms, and the signs that would make a monotone circuit rise.
Directions = Callable[[Ints, Interval, Floats | None], Floats]


def moves_along(slopes: Interval, directions: Floats) -> Signs:
    """The sign of each atom's slope along the axes, and then along each direction: shape (atoms, moves, cells)."""
    return np.hstack([strict_signs(slopes), strict_signs((slopes[:, :, None] * directions).sum(1))])


def _normal(slopes: Interval, widths: Floats) -> Floats:
    """One atom's gradient at the middle of its enclosure, with the box's sides as units."""
    middle = np.nan_to_num((0.5 * slopes.lo + 0.5 * slopes.hi) * widths, posinf=0, neginf=0)
    return np.asarray(np.nan_to_num(middle / np.abs(middle).max(axis=0)) * widths)


def _bent_moves(gate: Gate, atoms: Sequence[int], slopes: Interval, cells: Interval) -> Signs:
    """Moves that need second derivatives: off a saddle, and into the cusp between two tangent atoms."""
    unit = np.eye(len(cells.lo))[:, :, None]
    count = cells.lo.shape[1]
    moves = []

    def record(signs: dict[int, Signs]) -> None:
        moves.append([np.broadcast_to(signs.get(i, 0), count) for i in range(len(atoms))])

    for line in [*unit, *(a + side * b for a, b in combinations(unit, 2) for side in (1, -1))]:
        for i, bend in enumerate(gate.terms.curvatures(atoms, cells, Interval(line * gate.widths))):
            record({i: strict_signs(bend)})
    for i, j in permutations(range(len(atoms)), 2):
        normal = _normal(slopes[i], gate.widths)
        rise = (slopes[i] * normal).sum()
        ratio = (slopes[j] * normal).sum() / rise
        for axis, line in enumerate(unit):
            tangent = line - slopes[i, axis] / rise * normal  # of {atom i = 0}
            curved = gate.terms.curvatures(atoms, cells, tangent)
            regular = np.abs(strict_signs(ratio))
            for side in (1, -1):
                record({i: side * regular, j: regular * strict_signs(curved[j] - ratio * curved[i])})
    return np.array(moves, dtype=np.int8).transpose(1, 0, 2)


def _suffice(gate: Gate, local: tuple[int, ...], atoms: Sequence[int], moves: Signs) -> Bools:
    """Where the moves give G both signs near each of its zeros, and R the sign of G near other points."""
    region, formula = local
    signs, count = gate.table(atoms)
    at = gate.circuits.evaluate(local, signs, count)
    codes = np.tensordot(3 ** np.arange(len(atoms)), moves + 1, 1)
    # Cells that have the same set of moves are judged together.
    present = np.zeros((3 ** len(atoms), codes.shape[1]), dtype=np.int8)
    present[codes, np.arange(codes.shape[1])] = 1
    passed = np.zeros(codes.shape[1], dtype=bool)
    for cells in alike(present):
        tried = np.unique(moves[:, :, cells[0]], axis=1)[:, :, None]
        moved = {a: np.where(signs[a] == 0, tried[i], signs[a]).ravel() for i, a in enumerate(atoms)}
        near = gate.circuits.evaluate(local, moved, tried.shape[1] * count)
        r, g = (near[root].reshape(tried.shape[1], count) for root in (region, formula))
        crossed = (g > 0).any(axis=0) & (g < 0).any(axis=0)
        passed[cells] = np.where(at[formula] == 0, crossed, (r == at[formula]).any(axis=0)).all()
    return passed


class SignSurvey(Survey):
    """A survey of R and G, on cells that are a little wider, so that each holds a neighbourhood of its own points."""

    def __init__(self, gate: Gate, cells: Interval) -> None:
        super().__init__(gate, gate.roots, Interval(down(cells.lo, 2.0**-500), up(cells.hi, 2.0**-500)))

    def settled(self, directions: Directions, bend: bool = True) -> Bools:
        """Where R and G are defined, R is 0 or has the sign of G, and G takes both signs near each of its zeros.

        Without `bend`, second derivatives are not tried.
        """
        passed = self.always(lambda r, g: (r == 0) | (r == g)) & self.gate.defined(self.cells)
        for local, members in self.groups.items():
            atoms = len(self.gate.circuits.atoms(local))
            if local[0] and not atoms:
                continue  # both have one strict sign on the whole cell
            cells = members[passed[members]]
            size = 1 + _PRODUCTS // (max(atoms, 1) * len(self.gate.axes) * MAX_DIRECTIONS)
            for start in range(0, len(cells), size):
                some = cells[start : start + size]
                passed[some] = self._crossed(local, some, directions, bend)
        return passed

    def _crossed(self, local: tuple[int, ...], cells: Ints, directions: Directions, bend: bool) -> Bools:
        """For cells on which R and G reduce to the circuits `local`: where enough moves are proved."""
        gate = self.gate
        atoms = gate.circuits.atoms(local)
        slopes = self.atoms.slopes[:, :, cells][[self.rows[atom] for atom in atoms]]
        polarities = gate.circuits.polarities(local[1]) if local[0] == local[1] else None
        rising = np.array([[polarities[atom]] for atom in atoms], dtype=float) if polarities else None
        passed = np.zeros(len(cells), dtype=bool)
        if rising is None and not 1 <= len(atoms) <= MAX_MOVING_ATOMS:
            return passed

        if len(atoms) == 1:
            moves = strict_signs(slopes)  # along the axes; for one atom, no other direction can do better
        else:
            further = directions(cells, slopes, rising)
            gate.work.spend(10 * CALL + len(atoms) * further.size)
            moves = moves_along(slopes, further)
        moves = np.hstack([moves, -moves])
        if rising is not None:
            passed |= (moves == rising[:, None]).all(axis=0).any(axis=0)
        if not passed.all() and len(atoms) <= MAX_MOVING_ATOMS:
            passed[~passed] = _suffice(gate, local, atoms, moves[:, :, ~passed])
        if not passed.all() and len(atoms) <= MAX_BENDING_ATOMS and bend:
            rest = ~passed
            bent = _bent_moves(gate, atoms, slopes[:, :, rest], self.cells[:, cells[rest]])
            passed[rest] = _suffice(gate, local, atoms, np.hstack([moves[:, :, rest], bent]))
        return passed
