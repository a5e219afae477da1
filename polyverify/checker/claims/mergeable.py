"""Both bounds on how near a polynomial can come to one edge (docs/certificates/mergeable.md)."""

from collections.abc import Sequence

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.bounds.lowering import MAX_RESOLUTION
from polyverify.checker.claims.edge_fit import (
    ExactEdges,
    deviations_as_written,
    edges_of,
    polynomial_term,
    surely_inside,
)
from polyverify.checker.network.bases import MAX_DEGREE
from polyverify.checker.network.graph import Network, Sum
from polyverify.checker.network.strict_json import as_written, box, fields, integer, real, reals, require
from polyverify.checker.proof.evidence import Evidence

FILE = "edge.json"


class SingleEdge:
    """A model of one edge, and the two bounds on how near polynomials come to it."""

    def __init__(self, network: Network) -> None:
        layer = network.blocks.get(1)
        single = (
            network.nodes == 2 and network.outputs == [1] and isinstance(layer, Sum) and not layer.bias.any()
        )
        require(single, "the model is not a single edge")
        self.edges = edges_of(network).get((1, 0), ExactEdges(1, 0, ()))

    def error_of(self, origin: float, powers: Floats, ends: Sequence[float], resolution: int) -> float:
        """An upper bound on the error of a polynomial in x - origin between two ends as written, or NaN."""
        term = polynomial_term([0], (), origin, powers[None, None])
        return float(deviations_as_written(self.edges.terms, [term], term.targets, ends, resolution)[0])

    def least_error(self, points: Floats) -> float:
        """The error that every polynomial of degree d has at one of d + 2 increasing points."""
        return float(self.edges.least_errors(np.zeros(1, dtype=np.int64), points[None])[0])


def verdict(lower: float, upper: float, eps: float) -> str:
    """What the two bounds on the least error say about eps as written."""
    limit = as_written(Interval(eps))
    return "proved" if upper <= limit.lo else "refuted" if lower > limit.hi else "undecided"


def verify(evidence: Evidence) -> None:
    """Check a bundle of `mergeable`."""
    evidence.only_files(FILE)
    claim = evidence.claim("verdict interval degree eps lower upper origin coefficients")
    proof, network = fields(evidence.certificate["proof"], "resolution points"), Network(evidence.model(FILE))
    edge, domain = SingleEdge(network), box([claim["interval"]], 1)
    network.require_domain(domain)
    network.require_no_conditions()
    degree = integer(claim["degree"], 0, MAX_DEGREE)
    lower, upper = real(claim["lower"]), real(claim["upper"])

    powers = reals(claim["coefficients"], degree + 1)
    resolution = integer(proof["resolution"], 1, MAX_RESOLUTION)
    error = edge.error_of(real(claim["origin"]), powers, claim["interval"], resolution)
    require(error <= upper, "the polynomial is not shown to be within the upper bound")

    if lower > 0:
        points = reals(proof["points"], degree + 2)
        inner = surely_inside(domain)
        require((inner.lo <= points) & (points <= inner.hi), "a point lies outside the interval")
        require(edge.least_error(points) >= lower, "the lower bound is overstated")
    require(claim["verdict"] == verdict(lower, upper, real(claim["eps"])), "the verdict does not follow")
