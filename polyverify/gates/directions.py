"""Guesses at directions in which constraints that meet take given signs. The checker verifies the slopes."""

from itertools import combinations, islice, product
from typing import Any

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.gate import Gate, RationalPoint
from polyverify.checker.claims.audit.survey import Survey
from polyverify.checker.claims.audit.zeros import MAX_MOVING_ATOMS, SignSurvey, moves_along

_SUBSETS = 60  # tuned: sets of atoms whose signs a guess aims at while it ignores the others


def _normals(slopes: Interval, widths: Floats) -> Floats:
    """Each atom's gradient in units of the box's sides, scaled to size 1: shape (cells, atoms, inputs)."""
    middle = (0.5 * slopes.lo + 0.5 * slopes.hi) * widths
    normals = np.where(np.isfinite(middle).all(axis=0), middle, 0)
    return np.asarray(np.nan_to_num(normals / np.abs(normals).max(axis=1, keepdims=True)).transpose(2, 0, 1))


def _guesses(normals: Floats, wanted: Floats, thorough: bool) -> Floats:
    """Directions in which the atoms may take each column of wanted signs.

    One is the signed sum of the normals. If `thorough`, the others are least-squares solutions for subsets of
    the atoms.
    """
    atoms, inputs = normals.shape[1:]
    guesses = [normals.transpose(0, 2, 1) @ wanted]
    if thorough:
        subsets = (s for size in range(1, min(atoms, inputs + 1)) for s in combinations(range(atoms), size))
        for subset in map(list, [range(atoms), *islice(subsets, _SUBSETS)]):
            guesses.append(np.linalg.pinv(normals[:, subset]) @ np.unique(wanted[subset], axis=1))
    return np.concatenate(guesses, axis=2).transpose(1, 2, 0)


def guess_directions(widths: Floats, _: Ints, slopes: Interval, rising: Floats | None) -> Floats:
    """The checker's `Directions`, once the box's `widths` are given: shape (inputs, directions, cells).

    The search ends early if all literals of a monotone circuit rise.
    """
    normals = _normals(slopes, widths)
    scale = (normals.any(axis=1).T * widths)[:, None]
    found = []
    if rising is not None:
        for thorough in (False, True):
            found = [_guesses(normals, rising, thorough) * scale]
            if _raises_all(moves_along(slopes, found[0]), rising).any(axis=0).all():
                return found[0]
    atoms = len(slopes.lo)
    if atoms <= MAX_MOVING_ATOMS:
        patterns = np.array([(1, *rest) for rest in product((1.0, -1.0), repeat=atoms - 1)]).T
        found.append(_guesses(normals, patterns, True) * scale)
    return np.concatenate(found, axis=1)


def _raises_all(moves: Any, rising: Floats) -> Bools:
    """Where a move or its opposite has the `rising` signs: shape (directions, cells)."""
    return np.asarray(np.abs((moves * rising[:, None]).sum(axis=0)) == len(rising))


def _useful(slopes: Interval, guesses: Floats, rising: Floats | None) -> list[Floats]:
    """For each cell, the guesses that add a move to those along the axes: shape (directions, inputs)."""
    axes = len(guesses)
    moves = moves_along(slopes, guesses)
    enough = np.zeros(moves.shape[1:], dtype=bool) if rising is None else _raises_all(moves, rising)
    found = []
    for cell in range(moves.shape[2]):
        if enough[:, cell].any():
            kept = enough[:, cell].argmax(0, keepdims=True)
        else:
            signs = moves[:, :, cell]
            leading = signs[(signs != 0).argmax(axis=0), np.arange(signs.shape[1])]
            kept = np.unique(signs * leading, axis=1, return_index=True)[1]  # a move brings its opposite
            kept = kept[leading[kept] != 0]
        found.append(guesses[:, kept[kept >= axes] - axes, cell].T)
    return found


def listed_directions(gate: Gate, numbers: Ints, leaves: Interval) -> list[Any]:
    """The certificate's `directions` for a batch of leaves: each one's number with the directions it needs."""
    listed: dict[int, Floats] = {}

    def record(cells: Ints, slopes: Interval, rising: Floats | None) -> Floats:
        guesses = guess_directions(gate.widths, cells, slopes, rising)
        listed.update(zip(cells.tolist(), _useful(slopes, guesses, rising), strict=True))
        return guesses

    SignSurvey(gate, leaves).settled(record, bend=False)
    return [[int(numbers[cell]), vectors.tolist()] for cell, vectors in listed.items() if len(vectors)]


def corner_plane(gate: Gate, point: RationalPoint, radius: float) -> Floats:
    """Two small vectors near a corner, each of which changes one of the two atoms there and not the other."""
    survey = Survey(gate, gate.roots[1:], gate.neighbourhood(point, radius))
    slopes = survey.atoms.slopes[survey.live[:, 0]]
    if len(slopes.lo) != 2:
        return np.zeros((len(point), 2))
    plane = np.linalg.pinv(_normals(slopes, gate.widths)[0])
    return np.asarray(np.nan_to_num(plane * gate.widths * (radius / 4 / np.abs(plane).max())))
