"""Writing a draft as a model with as few numbers as its edges allow."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.draft import DraftModel
from polyverify.compression.shrinking.rewiring import rewired
from polyverify.compression.shrinking.shapes import Curve, Fixed, Part, Shape, Span
from polyverify.model import BSpline, Graph, Model, Pieces, Sum, Term

_MOST_CANCELLATION = 1e7  # tuned: how much larger a polynomial's terms may be than its values


def _needs_origin(degree: int, span: Span) -> bool:
    """Whether powers of x itself would cancel so badly on the span that an origin is worth its number."""
    lo, hi = span
    return bool((1 + 2 * abs(lo + hi) / (hi - lo)) ** degree > _MOST_CANCELLATION)


@lru_cache(maxsize=4096)
def _to_powers(degree: int, lo: float, hi: float) -> Floats:
    """Row k holds the power coefficients of T_(k+1) on [lo, hi]."""
    line, rows = np.array([-(lo + hi), 2]) / (hi - lo), np.zeros((degree + 1, degree + 1))
    rows[0, 0], rows[1, :2] = 1, line
    for k in range(2, degree + 1):
        rows[k] = 2 * np.convolve(rows[k - 1], line)[:-1] - rows[k - 2]
    return rows[1:]


def _curves_term(source: int, rows: Sequence[int], curves: Sequence[Curve], span: Span, bias: Floats) -> Term:
    """Curves of one shape as a term. The constants of polynomials in powers of x are added to `bias`."""
    shape, coefficients = curves[0].shape, np.array([curve.coefficients for curve in curves])
    if shape.intervals > 1:
        return Term(source, tuple(rows), shape.on(*span), np.pad(coefficients, ((0, 0), (1, 0))))
    origin = 0.5 * sum(span) if _needs_origin(shape.degree, span) else 0.0
    powers = coefficients @ _to_powers(shape.degree, span[0] - origin, span[1] - origin)
    bias[list(rows)] += powers[:, 0]
    powers[:, 0] = 0
    return Term(source, tuple(rows), Pieces(shape.degree, (), origin), powers)


def _pykan_term(source: int, rows: Sequence[int], curves: Sequence[Curve], span: Span, bias: Floats) -> Term:
    """The same splines in pykan's basis, whose uniform knots go on beyond the span."""
    shape, (lo, hi) = curves[0].shape, span
    steps = np.arange(-shape.degree, shape.intervals + shape.degree + 1) / shape.intervals
    basis, u = (
        BSpline(shape.degree, tuple((lo + (hi - lo) * steps).tolist())),
        np.linspace(-1, 1, 4 * shape.size + 4),
    )
    values = np.array([curve(u) for curve in curves]).T
    coefficients = np.linalg.lstsq(basis.matrix(lo + (hi - lo) * (u + 1) / 2), values)[0].T
    return Term(source, tuple(rows), basis, coefficients)


def _fixed_terms(source: int, edges: Sequence[tuple[int, Fixed]]) -> list[Term]:
    """The terms of fixed edges, with those of one basis joined."""
    groups: dict[Hashable, list[tuple[int, Term]]] = {}
    for row, part in edges:
        for place, term in enumerate(part.edge.terms):
            groups.setdefault((place, term.basis, len(term.factors)), []).append((row, term))
    terms = []
    for group in groups.values():
        rows, members = zip(*group, strict=True)
        factors = tuple(np.concatenate(own) for own in zip(*(term.factors for term in members), strict=True))
        terms.append(
            Term(source, rows, members[0].basis, np.vstack([t.coefficients for t in members]), factors)
        )
    return terms


def _absorbs_bias(draft: DraftModel, nodes: Sequence[int], bias: Floats) -> bool:
    """Polynomials are as short in x - bias as in x, so nodes that feed nothing else need no bias."""
    others = (layer for layer in draft.skeleton.layers if not isinstance(layer, Sum))
    if not set(nodes).isdisjoint(
        [*draft.skeleton.outputs, *(node for layer in others for node in layer.sources)]
    ):
        return False
    shifts = dict(zip(nodes, bias.tolist(), strict=True))
    return all(
        isinstance(part, Curve)
        and part.shape.intervals == 1
        and not _needs_origin(part.shape.degree + 3, _shifted(draft.spans[source], shifts[source]))
        for (source, _), part in draft.edges.items()
        if source in shifts
    )


def _shifted(span: Span, shift: float) -> Span:
    return span[0] - shift, span[1] - shift


def to_model(draft: DraftModel, form: str = "any", keep_axes: bool = False) -> tuple[Model, dict[int, int]]:
    """The model, and its number for each node of the draft that is left. `keep_axes` leaves their values alone."""
    draft, graph = draft.pruned(), Graph(draft.skeleton.inputs)
    numbers, spans = {node: node for node in graph.inputs}, dict(draft.spans)
    for layer, nodes in draft.skeleton.placed():
        kept = [node for node in nodes if node in draft.live]
        if kept and isinstance(layer, Sum):
            row, bias, terms = {node: row for row, node in enumerate(kept)}, draft.bias[kept], []
            for source, fan in draft.fans.get(nodes.start, {}).items():
                terms += _fan_terms(
                    numbers[source], [(row[j], part) for j, part in fan.items()], spans[source], bias, form
                )
            if not keep_axes and form == "any" and _absorbs_bias(draft, kept, bias):
                spans.update(
                    (node, _shifted(spans[node], b)) for node, b in zip(kept, bias.tolist(), strict=True)
                )
                bias[:] = 0
            numbers.update(zip(kept, graph.add(Sum(len(kept), tuple(terms), bias)), strict=True))
        elif kept and not isinstance(layer, Sum):
            made = graph.add(rewired(layer, [node - nodes.start for node in kept], numbers))
            numbers.update(zip(kept, made, strict=True))
    return graph.model([numbers[node] for node in draft.skeleton.outputs]), numbers


def _fan_terms(
    source: int, fan: Sequence[tuple[int, Part]], span: Span, bias: Floats, form: str
) -> list[Term]:
    """One term for each shape. Constants that arise are added to `bias`."""
    by_shape: dict[Shape, list[tuple[int, Curve]]] = {}
    for row, part in fan:
        if isinstance(part, Curve):
            by_shape.setdefault(part.shape, []).append((row, part))
    write = _pykan_term if form == "pykan" else _curves_term
    terms = [
        write(source, [row for row, _ in own], [c for _, c in own], span, bias) for own in by_shape.values()
    ]
    return terms + _fixed_terms(source, [(row, part) for row, part in fan if isinstance(part, Fixed)])
