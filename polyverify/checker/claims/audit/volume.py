"""The share of each cell that is proved inside the region, and outside it (proofs/volume.md)."""

import math
from collections.abc import Iterable
from fractions import Fraction
from itertools import product

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.claims.audit.limits import CALL
from polyverify.checker.claims.audit.subject import Subject, decimals
from polyverify.checker.claims.audit.survey import Survey

WHOLE = 1 << 30  # shares are whole numbers, so that their sums are exact
_SLANTED_AXES = 4
_LEAST_SLANT = 2.0**-10  # tuned: smaller ones would make the alternating sum cancel


def _below(level: Floats, slants: Floats) -> Ints:
    """A lower bound on the share of [-1, 1]^n on which the sum of slants[i] * t[i] is below `level`."""
    size = len(slants)
    total, scale = Interval(0.0), Interval(float(math.factorial(size) * 2**size))
    for corner in product((1.0, -1.0), repeat=size):
        height = Interval(np.minimum(level, size))
        for side, slant in zip(corner, slants, strict=True):
            height = height + side * slant
        power = Interval(np.maximum(height.lo, 0), np.maximum(height.hi, 0)) ** size
        total = total + power if math.prod(corner) > 0 else total - power
    for slant in slants:
        scale = scale * slant
    return np.asarray(np.floor(np.clip(np.nan_to_num((total / scale).lo), 0, 1) * WHOLE), dtype=np.int64)


def _atom_shares(middle: Interval, slopes: Interval, cells: Interval) -> tuple[Ints, Ints]:
    """The shares on which an atom is surely positive and surely negative. It lies between two planes."""
    rises = slopes * ((Interval(cells.hi) - cells.lo) * 0.5)
    size = rises.magnitude.max(axis=0)
    rises, middle = rises / size, middle / size
    guess = np.nan_to_num(0.5 * rises.lo + 0.5 * rises.hi)
    order = np.argsort(-np.abs(guess), axis=0)[:_SLANTED_AXES]
    kept = np.take_along_axis(guess, order, axis=0)
    slants, plane = np.maximum(np.abs(kept), _LEAST_SLANT), np.zeros_like(guess)
    np.put_along_axis(plane, order, np.copysign(slants, kept), axis=0)
    error = abs(rises - plane).sum().hi
    level = middle + Interval(-error, error)
    return _below(level.lo, slants), _below(-level.hi, slants)


def shares(survey: Survey) -> tuple[Ints, Ints]:
    """For a survey of R alone: lower bounds, in units of 1/WHOLE, on where R > 0 and where R < 0."""
    subject, atoms, (root,) = survey.subject, survey.atoms, survey.roots
    rows, cells = np.nonzero(survey.live)
    subject.work.spend(100 * CALL + 200 * len(cells))
    parts = np.zeros((2, *survey.live.shape), dtype=np.int64)
    slopes = Interval(atoms.slopes.lo[rows, :, cells].T, atoms.slopes.hi[rows, :, cells].T)
    parts[:, rows, cells] = _atom_shares(atoms.middle[rows, cells], slopes, survey.cells[:, cells])
    share: dict[int, Ints] = {}  # of the cell on which a circuit is positive

    def overlap(a: int, b: int) -> Ints:
        return np.maximum(share[a] + share[b] - WHOLE, 0)

    for node in subject.circuits.under([root]):
        kind, a, b = subject.circuits.nodes[node]
        if kind == "and":
            found = overlap(a, b), np.maximum(share[-a], share[-b])
        elif kind == "times":
            found = overlap(a, b) + overlap(-a, -b), overlap(a, -b) + overlap(-a, b)
        else:
            own = parts[:, survey.rows[a]] if kind == "atom" else np.zeros((2, 1), dtype=np.int64)
            found = own[0], own[1]
        share[-node] = np.where(survey.signs[node] < 0, WHOLE, found[1])
        share[node] = np.where(survey.signs[node] > 0, WHOLE, found[0])
    defined = subject.defined(survey.cells, gate=False)
    return share[root] * defined, share[-root] * defined


def sizes(subject: Subject, cells: Interval) -> Interval:
    """The volume of each cell, as a share of the box."""
    sides = (Interval(cells.hi) - cells.lo) / (Interval(subject.box.hi) - subject.box.lo)
    return math.prod((sides[axis] for axis in range(1, len(cells.lo))), start=sides[0])


def volume(subject: Subject, parts: Iterable[tuple[Interval, Ints, Ints]]) -> tuple[Fraction, Fraction]:
    """Enclose the region's volume, from the shares on batches of cells that partition the box."""
    lower = upper = Fraction(0)
    for cells, inside, outside in parts:
        size = sizes(subject, cells)
        lower += Fraction(float((size * inside.astype(float)).sum().lo)) / WHOLE
        upper += Fraction(float((size * (WHOLE - outside).astype(float)).sum().hi)) / WHOLE
    sides = [
        hi - lo for lo, hi in zip(decimals(subject.full_box.lo), decimals(subject.full_box.hi), strict=True)
    ]
    exact = Fraction(math.prod(sides[axis] for axis in subject.axes))
    rounded = math.prod(
        Fraction(hi) - Fraction(lo) for lo, hi in zip(subject.box.lo.flat, subject.box.hi.flat, strict=True)
    )
    others = Fraction(math.prod(sides)) / exact
    least = max(
        Fraction(0), lower * rounded - (rounded - exact)
    )  # the cells cover a little more than the box
    most = min(exact, upper * rounded)
    return least * others, most * others
