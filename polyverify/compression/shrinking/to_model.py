"""Writing a draft as a model with as few numbers as its edges allow."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.draft import DraftModel
from polyverify.compression.shrinking.even_grid import EvenGrid, on_grids
from polyverify.compression.shrinking.shapes import Curve, Fixed, Part, Shape, Span
from polyverify.fitting.minimax import power_series
from polyverify.model import BSpline, Graph, Model, Pieces, Sum, Term
from polyverify.model.graph import renumbered_layer
from polyverify.model.layers import selected

_MOST_CANCELLATION = 1e7  # tuned: how much larger a polynomial's terms may be than its values


def _needs_origin(degree: int, span: Span) -> bool:
    """Whether powers of x itself would cancel so badly on the span that an origin is worth its number."""
    lo, hi = span
    return bool((1 + 2 * abs(lo + hi) / (hi - lo)) ** degree > _MOST_CANCELLATION)


@lru_cache(maxsize=4096)
def _to_powers(degree: int, lo: float, hi: float) -> Floats:
    """Row k holds the power coefficients of T_(k+1) on [lo, hi]."""
    return power_series(np.eye(degree + 1)[1:], np.array([-(lo + hi) / (hi - lo)]), np.array([2 / (hi - lo)]))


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
    basis = BSpline(shape.degree, tuple((lo + (hi - lo) * steps).tolist()))
    u = np.linspace(-1, 1, 4 * shape.size + 4)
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
        factors = tuple(map(np.concatenate, zip(*(term.factors for term in members), strict=True)))
        coefficients = np.vstack([term.coefficients for term in members])
        terms.append(Term(source, rows, members[0].basis, coefficients, factors))
    return terms


def _absorbs_bias(draft: DraftModel, nodes: Sequence[int], bias: Floats) -> bool:
    """Polynomials are as short in x - bias as in x, so nodes that feed nothing else need no bias."""
    others = (layer for layer in draft.skeleton.layers if not isinstance(layer, Sum))
    read = {*draft.skeleton.outputs, *(node for layer in others for node in layer.sources)}
    if not read.isdisjoint(nodes):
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
    """The span of a node once `shift` is taken off its value."""
    return float(span[0] - shift), float(span[1] - shift)


def to_model(draft: DraftModel, form: str = "any", keep_axes: bool = False) -> Model:
    """The draft without what no output reads. With `keep_axes`, its hidden nodes keep their values."""
    return numbered_model(draft, form, keep_axes)[0]


def numbered_model(draft: DraftModel, form: str, keep_axes: bool) -> tuple[Model, dict[int, int]]:
    """As `to_model`, with the model's number for each node of the draft that is left."""
    draft = draft.pruned()
    graph = Graph(draft.skeleton.inputs)
    numbers = {node: node for node in graph.inputs}
    spans = dict(draft.spans)
    for layer, nodes in draft.skeleton.placed():
        if not (kept := [node for node in nodes if node in draft.live]):
            continue
        if isinstance(layer, Sum):
            rows = {node: row for row, node in enumerate(kept)}
            bias = draft.bias[kept]
            terms = []
            grids = {}
            for source, fan in draft.fans.get(nodes.start, {}).items():
                by_row = [(rows[target], part) for target, part in fan.items()]
                terms += _fan_terms(numbers[source], by_row, spans[source], bias, form)
                if form == "any" and (grid := EvenGrid.of(layer.fans.get(source, ()))):
                    grids[numbers[source]] = grid
            if not keep_axes and form == "any" and _absorbs_bias(draft, kept, bias):
                spans |= {node: _shifted(spans[node], bias[row]) for node, row in rows.items()}
                bias[:] = 0
            made = graph.add(on_grids(Sum(len(kept), tuple(terms), bias), grids, graph))
        else:
            made = graph.add(
                renumbered_layer(selected(layer, [node - nodes.start for node in kept]), numbers)
            )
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
    terms = []
    for edges in by_shape.values():
        rows, curves = zip(*edges, strict=True)
        terms.append(write(source, rows, curves, span, bias))
    return terms + _fixed_terms(source, [(row, part) for row, part in fan if isinstance(part, Fixed)])
