"""The share of each cell that is proved inside the region, and outside it (proofs/volume.md)."""

import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.interval import Interval, Ints
from polyverify.checker.bounds.shares import WHOLE, relative_sizes, signed_shares
from polyverify.checker.claims.audit.limits import CALL
from polyverify.checker.claims.audit.subject import Subject, decimals
from polyverify.checker.claims.audit.survey import Survey


def shares(survey: Survey) -> tuple[Ints, Ints]:
    """For a survey of R alone: lower bounds, in units of 1/WHOLE, on where R > 0 and where R < 0."""
    subject, atoms, (root,) = survey.subject, survey.atoms, survey.roots
    rows, cells = np.nonzero(survey.live)
    subject.work.spend(100 * CALL + 200 * len(cells))
    parts = np.zeros((2, *survey.live.shape), dtype=np.int64)
    slopes = Interval(atoms.slopes.lo[rows, :, cells].T, atoms.slopes.hi[rows, :, cells].T)
    parts[:, rows, cells] = signed_shares(atoms.middle[rows, cells], slopes, survey.cells[:, cells])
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


def volume(subject: Subject, parts: Iterable[tuple[Interval, Ints, Ints]]) -> tuple[Fraction, Fraction]:
    """Enclose the region's volume, from the shares on batches of cells that partition the box."""
    lower = upper = Fraction(0)
    for cells, inside, outside in parts:
        size = relative_sizes(cells, subject.box)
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
