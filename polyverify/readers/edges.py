"""Terms that several formats share."""

from collections.abc import Iterator, Sequence

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import BSpline, Graph, Nodes, Term, named_curve
from polyverify.readers.activations import activate, as_curve


def base_terms(
    graph: Graph, sources: Nodes, activation: str, weights: Floats, *factors: Floats
) -> list[Term]:
    """The terms of a KAN's base branch: `weights[i, j] * activation(source i)` for every target j.

    An activation that is no single edge adds nodes of its own to the graph. `factors` are indexed as the
    weights.
    """
    if not weights.size:
        return []
    curve = as_curve(activation)
    if curve is None:
        sources = activate(graph, sources, activation)
        curve = named_curve("x")
    targets = tuple(range(weights.shape[1]))
    terms = []
    for i, source in enumerate(sources):
        scales = tuple(factor[i] for factor in factors)
        for basis, row in curve:
            if row == [1.0]:
                terms.append(Term(source, targets, basis, weights[i, :, None], scales))
            else:  # the weights stay a factor, since multiplying them in would round
                coefficients = np.tile(row, (len(targets), 1))
                terms.append(Term(source, targets, basis, coefficients, (weights[i], *scales)))
    return terms


def spline_terms(
    sources: Sequence[int], knots: Floats, coefficients: Floats, *factors: Floats
) -> Iterator[Term]:
    """The terms of a layer's B-splines. Edges that leave one node with the same knots share a term.

    Arrays are indexed [in, out]; `knots` has one row per input, or one per edge.
    """
    degree = knots.shape[-1] - coefficients.shape[-1] - 1
    width = coefficients.shape[1]
    if degree < 0:
        raise InputError(
            f"A layer has {knots.shape[-1]} knots for {coefficients.shape[-1]} coefficients, too few; "
            "give a checkpoint of the unmodified library."
        )
    if not width:  # the layer is pruned away
        return
    for i, source in enumerate(sources):
        groups: dict[tuple[float, ...], list[int]] = {}
        if knots.ndim == 2:
            groups[tuple(knots[i].tolist())] = list(range(width))
        else:
            for j, row in enumerate(knots[i].tolist()):
                groups.setdefault(tuple(row), []).append(j)
        for shared, targets in groups.items():
            scales = tuple(factor[i, targets] for factor in factors)
            yield Term(source, tuple(targets), BSpline(degree, shared), coefficients[i, targets], scales)


def require_distinct(knots: Floats, degree: int, library: str) -> None:
    """Refuse repeated knots. Only pykan 0.2 takes 0/0 as 0; elsewhere one repeated knot makes every output NaN."""
    if degree > 0 and (np.diff(knots) == 0).any():
        raise InputError(f"A grid repeats a knot, for which {library} gives NaN; use an earlier checkpoint.")
