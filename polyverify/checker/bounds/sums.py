"""Enclosing sums of edges, and how far they move when their sources move (proofs/propagation.md)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, Ints, inflate
from polyverify.checker.bounds.cells import Partition, Series, covering_ball
from polyverify.checker.bounds.enclosures import Enclosure
from polyverify.checker.bounds.forms import Form, combination
from polyverify.checker.bounds.tables import Slopes, Table, value_table
from polyverify.checker.network.edges import Term

_HALF, _ONE = np.array(0.5), np.array(1.0)


@dataclass(frozen=True)
class Share:
    """What one source adds to some targets: within `bounds`, and constant ± error + sum of weight * form."""

    targets: Ints
    bounds: Interval
    constant: Floats
    error: Floats
    parts: Sequence[tuple[Floats, Form]] = ()

    def or_flat(self) -> "Share":
        """Fall back on the bounds, edge by edge, where the form would say less."""
        centre, radius = self.bounds.ball()
        keep = sum((np.abs(weight) * form.error for weight, form in self.parts), self.error) < radius
        if keep.all():
            return self
        parts = [(np.where(keep, weight, 0.0), form) for weight, form in self.parts]
        constant, error = np.where(keep, self.constant, centre), np.where(keep, self.error, radius)
        return Share(self.targets, self.bounds, constant, error, parts)


def total(bias: Interval, shares: Sequence[Share], boxes: int) -> Enclosure:
    """Add shares to a bias of shape (targets,): the result has shape (targets, boxes)."""
    lo, hi, constant, error = (np.tile(row[:, None], boxes) for row in (bias.lo, bias.hi, *bias.ball()))
    reach, size, parts = np.maximum(-lo, hi), np.abs(constant), []
    for share in shares:
        dense = len(share.targets) == len(lo)  # targets are sorted and distinct
        rows = slice(None) if dense else share.targets
        lo[rows] += share.bounds.lo
        hi[rows] += share.bounds.hi
        reach[rows] += share.bounds.magnitude
        constant[rows] += share.constant
        error[rows] += share.error
        size[rows] += np.abs(share.constant)
        for weight, form in share.parts:
            if not dense:
                weight, compact = np.zeros_like(lo), weight
                weight[rows] = compact
            parts.append((weight, form))
    slack = np.where(reach == 0, 0.0, inflate(0.0, reach, len(shares)))  # zeros add up exactly
    form = combination(constant, inflate(error, size, len(shares)), parts)
    return Enclosure.of(Interval(lo - slack, hi + slack), form)


@dataclass(frozen=True, eq=False)
class Fan:
    """The edges from node `source` to the sorted `targets`."""

    source: int
    targets: Ints
    partition: Partition
    table: Table
    terms: Sequence[Term] = ()

    @staticmethod
    def of(
        source: int, targets: Ints, partition: Partition, series: Series, terms: Sequence[Term] = ()
    ) -> "Fan":
        return Fan(source, targets, partition, value_table(partition, series), terms)

    @cached_property
    def slopes(self) -> Slopes:
        return Slopes(self.partition, self.partition.series(self.terms, self.targets))

    def share_of_repeats(self, x: Enclosure, places: Ints) -> Share:
        """The share for `x[places]`, computed once for each distinct box."""
        share = self.share(x)
        form = combination(share.constant, share.error, share.parts)
        constant, error, lo, hi = (
            a.take(places, axis=1) for a in (form.terms[()], form.error, share.bounds.lo, share.bounds.hi)
        )
        parts = [
            (c.take(places, axis=1), Form({key: _ONE}, 0 * _ONE)) for key, c in form.terms.items() if key
        ]
        return Share(self.targets, Interval(lo, hi), constant, error, parts)

    def share(self, x: Enclosure) -> Share:
        span = self.partition.locate(x.bounds)
        bounds = self.table.range(span)
        if len(x.form.terms) == 1:
            return Share(self.targets, bounds, *bounds.ball())
        window = self.table.cover(span)
        c0, c1, c2, error = window.parts
        u = x.form.normalised(*covering_ball(window.lo, window.hi))
        constant = c0 - c2  # T2(u) = 2u² - 1
        parts = [(c1, u), (2 * c2, u * u)]
        return Share(self.targets, bounds, constant, inflate(error, np.abs(constant)), parts).or_flat()


@dataclass(frozen=True, eq=False)
class Drift:
    """g(b) - g(a) for the first network's edges g, where node `source` is b and node `partner` is a."""

    source: int
    partner: int
    targets: Ints
    partition: Partition
    slopes: Slopes
    terms: Sequence[Term]

    def share(self, a: Enclosure, b: Enclosure, difference: Enclosure) -> Share:
        span = self.partition.locate(a.bounds.hull(b.bounds))
        distance = difference.bounds.magnitude
        bounds = self.slopes.derivative.range(span).or_entire() * difference.bounds
        jumps = self.slopes.jumps(span)
        if jumps is not None:
            jumps = np.where(distance == 0, 0.0, jumps)
            bounds = bounds + Interval(-jumps, jumps)
        bounds = bounds.only(span[2])
        if len(difference.form.terms) == 1:
            return Share(self.targets, bounds, *bounds.ball())
        # The mean of g' from a to b: a line's mean is its value at (a + b)/2, and the rest is error.
        window = self.slopes.derivative.cover(span)
        c0, c1, c2, error = window.parts
        middle = combination(0 * _HALF, 0 * _HALF, [(_HALF, a.form), (_HALF, b.form)])
        u = middle.normalised(*covering_ball(window.lo, window.hi))
        error = inflate((np.abs(c2) + error) * distance + (0.0 if jumps is None else jumps), 0.0)
        parts = [(c0, difference.form), (c1, difference.form * u)]
        return Share(self.targets, bounds, np.zeros_like(error), error, parts).or_flat()
