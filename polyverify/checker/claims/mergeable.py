"""Both bounds on how near a polynomial can come to one edge (docs/certificates/mergeable.md)."""

import numpy as np

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import MAX_RESOLUTION
from polyverify.checker.claims.edge_fit import (
    ExactEdges,
    deviations_as_written,
    edges_of,
    least_errors,
    polynomial_term,
    surely_inside,
)
from polyverify.checker.network.bases import MAX_DEGREE
from polyverify.checker.network.graph import Network, Sum
from polyverify.checker.network.strict_json import as_written, box, fields, integer, real, reals, require
from polyverify.checker.proof.evidence import Evidence

FILE = "edge.json"
TARGET = np.zeros(1, dtype=np.int64)


def only_edge(network: Network) -> ExactEdges:
    layer = network.blocks.get(1)
    single = network.nodes == 2 and network.outputs == [1] and isinstance(layer, Sum) and not layer.bias.any()
    require(single, "the model is not a single edge")
    return edges_of(network).get((1, 0), ExactEdges(1, 0, ()))


def verdict(lower: float, upper: float, eps: float) -> str:
    limit = as_written(Interval(eps))
    return "proved" if upper <= limit.lo else "refuted" if lower > limit.hi else "undecided"


def verify(evidence: Evidence) -> None:
    evidence.only_files(FILE)
    claim = evidence.claim("verdict interval degree eps lower upper origin coefficients")
    proof, network = fields(evidence.certificate["proof"], "resolution points"), Network(evidence.model(FILE))
    edge, domain = only_edge(network), box([claim["interval"]], 1)
    network.require_domain(domain)
    network.require_no_conditions()
    degree, lower, upper = integer(claim["degree"], 0, MAX_DEGREE), real(claim["lower"]), real(claim["upper"])

    rows = reals(claim["coefficients"], degree + 1)[None, None]
    polynomial = polynomial_term([0], (), real(claim["origin"]), rows)
    resolution = integer(proof["resolution"], 1, MAX_RESOLUTION)
    error = deviations_as_written(edge.terms, [polynomial], TARGET, claim["interval"], resolution)
    require(error <= upper, "the polynomial is not shown to be within the upper bound")

    if lower > 0:
        points = reals(proof["points"], degree + 2)[None]
        inner = surely_inside(domain)
        require((inner.lo <= points) & (points <= inner.hi), "a point lies outside the interval")
        require(least_errors(points, edge.values(TARGET, points)) >= lower, "the lower bound is overstated")
    require(claim["verdict"] == verdict(lower, upper, real(claim["eps"])), "the verdict does not follow")
