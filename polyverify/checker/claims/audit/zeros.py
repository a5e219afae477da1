"""Cells on which the gate and the region agree, and the gate has no stray zero (proofs/zeros.md).

A move is a sign for each atom, or 0 for unknown, such that arbitrarily near any point of the cell there is a
point where all the atoms that vanished at the first have those signs.
"""

from collections.abc import Sequence
from itertools import combinations, islice, product

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, down, up
from polyverify.checker.claims.audit.circuits import Signs
from polyverify.checker.claims.audit.subject import Subject, Survey, alike, strict_signs

MAX_MOVING_ATOMS = 6
_SUBSETS = 60
_PRODUCTS = 1 << 20  # tuned: slopes times directions held at once


def survey_signs(subject: Subject, cells: Interval) -> Survey:
    """On cells that are a little wider, so that each holds a neighbourhood of its own points."""
    return Survey(subject, subject.roots, Interval(down(cells.lo, 2.0**-500), up(cells.hi, 2.0**-500)))


def _directions(slopes: Interval, widths: Floats, wanted: Floats) -> Floats:
    """Guesses at directions that give the `wanted` signs: shape (inputs, directions, cells)."""
    middle = (0.5 * slopes.lo + 0.5 * slopes.hi) * widths
    usable = np.isfinite(middle).all(axis=0)
    normals = np.where(usable, middle, 0)
    normals = np.nan_to_num(normals / np.abs(normals).max(axis=1, keepdims=True)).transpose(2, 0, 1)
    atoms, inputs = normals.shape[1:]
    guesses = [normals.transpose(0, 2, 1) @ wanted]
    subsets = (s for size in range(1, min(atoms, inputs + 1)) for s in combinations(range(atoms), size))
    for subset in map(list, [range(atoms), *islice(subsets, _SUBSETS)] if atoms > 1 else ()):
        guesses.append(np.linalg.pinv(normals[:, subset]) @ np.unique(wanted[subset], axis=1))
    return np.asarray(np.concatenate(guesses, axis=2).transpose(1, 2, 0) * (usable * widths)[:, None])


def _straight_moves(slopes: Interval, widths: Floats, wanted: Floats) -> Signs:
    """Shape (atoms, moves, cells)."""
    size = max(1, _PRODUCTS // (slopes.lo[..., 0].size * wanted.shape[1] * min(2 ** len(wanted), _SUBSETS)))
    parts = (slopes[:, :, start : start + size] for start in range(0, slopes.lo.shape[2], size))
    moves = [strict_signs((part[:, :, None] * _directions(part, widths, wanted)).sum(1)) for part in parts]
    return np.concatenate([*(np.concatenate([move, -move], axis=1) for move in moves)], axis=2)


def _bent_moves(subject: Subject, atoms: Sequence[int], slopes: Interval, cells: Interval) -> Signs:
    """Moves that need second derivatives: off a saddle, and into the cusp between two tangent atoms."""
    unit, count, moves = np.eye(len(cells.lo))[:, :, None], cells.lo.shape[1], []

    def bends(direction: Interval) -> list[Interval]:
        found = subject.terms.curvatures([subject.atoms[atom].place for atom in atoms], cells, direction)
        return [bend * float(subject.atoms[atom].sign) for atom, bend in zip(atoms, found, strict=True)]

    def record(signs: dict[int, Signs]) -> None:
        moves.append([np.broadcast_to(signs.get(i, 0), count) for i in range(len(atoms))])

    for line in [*unit, *(a + side * b for a, b in combinations(unit, 2) for side in (1, -1))]:
        for i, bend in enumerate(bends(Interval(line * subject.widths))):
            record({i: strict_signs(bend)})
    for i, j in combinations(range(len(atoms)), 2):
        normal = _directions(slopes[[i]], subject.widths, np.ones((1, 1)))[:, 0]
        rise = (slopes[i] * normal).sum()
        ratio = (slopes[j] * normal).sum() / rise
        for axis, line in enumerate(unit):
            curved = bends(line - slopes[i, axis] / rise * normal)  # along a tangent of {atom i = 0}
            regular = np.abs(strict_signs(ratio))
            for side in (1, -1):
                record({i: side * regular, j: regular * strict_signs(curved[j] - ratio * curved[i])})
    return np.array(moves, dtype=np.int8).transpose(1, 0, 2)


def _suffice(subject: Subject, local: tuple[int, ...], atoms: Sequence[int], moves: Signs) -> Bools:
    """Where the moves give G both signs near each of its zeros, and R the sign of G near other points."""
    (region, gate), (signs, count) = local, subject.table(atoms)
    at = subject.circuits.evaluate(local, signs, count)
    codes = np.tensordot(3 ** np.arange(len(atoms)), moves + 1, 1)
    present = np.zeros((3 ** len(atoms), codes.shape[1]), dtype=np.int8)
    present[codes, np.arange(codes.shape[1])] = 1
    passed = np.zeros(codes.shape[1], dtype=bool)
    for cells in alike(present):
        own = np.unique(moves[:, :, cells[0]], axis=1)[:, :, None]
        moved = {
            atom: np.where(signs[atom] == 0, own[i], signs[atom]).ravel() for i, atom in enumerate(atoms)
        }
        near = subject.circuits.evaluate(local, moved, own.shape[1] * count)
        r, g = (near[root].reshape(own.shape[1], count) for root in (region, gate))
        crossed = (g > 0).any(axis=0) & (g < 0).any(axis=0)
        passed[cells] = np.where(at[gate] == 0, crossed, (r == at[gate]).any(axis=0)).all()
    return passed


def agreeing(survey: Survey) -> Bools:
    """R is 0 or has the sign of G."""
    return survey.always(lambda region, gate: (region == 0) | (region == gate))


def settled(survey: Survey) -> Bools:
    subject, passed = survey.subject, agreeing(survey) & survey.subject.defined(survey.cells)
    for local, members in survey.groups.items():
        cells, atoms = members[passed[members]], subject.circuits.atoms(local)
        if not len(cells) or (local[0] and not atoms):
            continue
        passed[cells] = False
        slopes = survey.atoms.slopes[[survey.rows[atom] for atom in atoms]][:, :, cells]
        if local[0] == local[1] and (rising := subject.circuits.polarities(local[1])):
            wanted = np.array([[rising[atom]] for atom in atoms], dtype=float)
            found = (
                (_straight_moves(slopes, subject.widths, wanted) == wanted[:, None]).all(axis=0).any(axis=0)
            )
            passed[cells] = found
            cells, slopes = cells[~found], slopes[:, :, ~found]
        if len(cells) and 1 <= len(atoms) <= MAX_MOVING_ATOMS:
            patterns = np.array([(1, *rest) for rest in product((1.0, -1.0), repeat=len(atoms) - 1)]).T
            moves = _straight_moves(slopes, subject.widths, patterns)
            passed[cells] = found = _suffice(subject, local, atoms, moves)
            if not found.all() and len(atoms) <= 3:
                bent = _bent_moves(subject, atoms, slopes[:, :, ~found], survey.cells[:, cells[~found]])
                passed[cells[~found]] = _suffice(
                    subject, local, atoms, np.hstack([moves[:, :, ~found], bent])
                )
    return passed


def margins(subject: Subject, cells: Interval) -> Floats:
    """At least |R| and |G| on each cell; inf where one may be undefined."""
    values = subject.terms.enclose(sorted({subject.region, subject.gate}), cells).values
    return np.asarray(values.or_entire().magnitude.max(axis=0))


def vacant(survey: Survey) -> Bools:
    """For a survey of R alone: where it is never positive in the box."""
    highest = survey.subject.terms.values(survey.subject.outlines[:1], survey.cells).hi[0]
    return np.asarray(survey.always(lambda sign: sign <= 0, inside=True) | (highest <= 0))
