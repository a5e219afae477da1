"""Enclosing sums of edges, and how far they move when their sources move (proofs/propagation.md)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyverify.checker.arithmetic.ball import Ball
from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.bounds.cells import covering_ball
from polyverify.checker.bounds.edge_table import EdgeTable
from polyverify.checker.bounds.enclosures import Enclosure
from polyverify.checker.bounds.taylor_model import MOST_MIXED, TaylorModel

_ONE = TaylorModel.flat(Interval(1.0))


@dataclass(frozen=True)
class Contribution:
    """What one source adds to the sorted `targets`: within `bounds`, and `constant` + Σ weight·model."""

    targets: Ints
    bounds: Interval
    constant: Ball
    parts: Sequence[tuple[Floats, TaylorModel]] = ()

    def or_flat(self) -> "Contribution":
        """Fall back on the bounds, edge by edge, where the Taylor model would say less."""
        flat = Ball.of(self.bounds)
        error = sum((np.abs(weight) * model.error for weight, model in self.parts), self.constant.radius)
        keep = error < flat.radius
        if keep.all():
            return self
        parts = [(np.where(keep, weight, 0.0), model) for weight, model in self.parts]
        return Contribution(self.targets, self.bounds, self.constant.where(keep, flat), parts)


def total(bias: Interval, contributions: Sequence[Contribution], boxes: int) -> Enclosure:
    """Add contributions to a bias of shape (targets,): the result has shape (targets, boxes)."""
    shape = len(bias.lo), boxes
    bounds = Interval(np.tile(bias.lo[:, None], boxes), np.tile(bias.hi[:, None], boxes))
    parts = [TaylorModel.flat(bias[:, None]).multiple()]
    for own in contributions:
        place = (slice(None) if len(own.targets) == shape[0] else own.targets,)
        bounds[place] += own.bounds
        parts.append(TaylorModel((), own.constant).multiple(place=place))
        parts += [model.multiple(weight, place=place) for weight, model in own.parts]
    return Enclosure.of(bounds, TaylorModel.sum(parts, shape))


@dataclass(frozen=True, eq=False)
class OutgoingEdges:
    """The edges from node `source` into one layer, which is called a *fan*."""

    source: int
    table: EdgeTable

    def at(self, x: Enclosure) -> Contribution:
        """The edges' quadratic c₀ + c₁u + c₂(2u² - 1) on the source's bounds, at its Taylor model."""
        if not x.model.variables:
            bounds = self.table.range(x.bounds)
            return Contribution(self.table.targets, bounds, Ball.of(bounds))
        bounds, window = self.table.quadratic(x.bounds)
        u = x.model.normalised(*covering_ball(window.lo, window.hi))
        ball, (_, line, square) = window.ball, window.ball.midpoint
        if len(u.variables) <= MOST_MIXED:
            parts = [(line, u), (2 * square, u * u), (-square, _ONE)]
        else:  # without mixed terms, little of u² would be left
            ball, parts = ball.truncated(2), [(line, u)]
        return Contribution(self.table.targets, bounds, Ball(ball.midpoint[:1], ball.radius), parts).or_flat()


@dataclass(frozen=True, eq=False)
class Drift:
    """g(b) - g(a) for the first network's edges g, where node `source` is b and node `partner` is a."""

    source: int
    partner: int
    table: EdgeTable

    def between(self, a: Enclosure, b: Enclosure, gap: Enclosure) -> Contribution:
        """(The mean of g' from a to b)·gap, plus the jumps on the way. The gap is b - a."""
        way, distance = a.bounds.hull(b.bounds), gap.bounds.magnitude
        if gap.model.variables:
            slopes, window = self.table.derivative_quadratic(way)
        else:
            slopes, window = self.table.derivative_range(way), None
        bounds = slopes.or_entire() * gap.bounds
        jumps = self.table.jumps(way)
        if jumps is None:
            jumps = np.zeros_like(bounds.lo)
        else:
            jumps = np.where(distance == 0, 0.0, jumps)
            bounds = bounds + Interval(-jumps, jumps)
        bounds = bounds.only(self.table.partition.contains(way))
        if window is None:
            return Contribution(self.table.targets, bounds, Ball.of(bounds))
        # g' is within `radius` of a line, and a line's mean is its value at (a + b)/2.
        line = window.ball.truncated(2)
        u = a.model.mean(b.model).normalised(*covering_ball(window.lo, window.hi))
        parts = [
            (line.midpoint[0], gap.model),
            (line.midpoint[1], gap.model * u),
            (line.radius, TaylorModel.flat(Interval(-distance, distance))),
        ]
        constant = Ball(np.zeros((1, *jumps.shape)), jumps)
        return Contribution(self.table.targets, bounds, constant, parts).or_flat()
