"""A model's edges, grouped by the node that they leave, as the search and as the checker hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.checker.claims.edge_fit import ExactEdges, edges_of, polynomial_term
from polyverify.checker.network import edges as checked
from polyverify.checker.network.graph import Network
from polyverify.fitting.piecewise import Merger
from polyverify.model import BSpline, Function, Layer, Model, Pieces, Sum, Term


def live_part(term: Term, targets: Sequence[int] | Ints) -> list[Term]:
    """The term's edges into these targets, without those that are zero everywhere: as one term, or as none."""
    basis = term.basis
    rows = np.isin(term.targets, targets)
    if not isinstance(basis, Function) or basis.name in ("silu", "x"):  # the others may be undefined
        rows &= term.coefficients.any(axis=1) & np.all([rows, *term.factors], axis=0)
        rows &= not (isinstance(basis, BSpline) and basis.knots[0] == basis.knots[-1])
    if rows.all():
        return [term]
    return [term.select(np.flatnonzero(rows).tolist())] if rows.any() else []


@dataclass(frozen=True, eq=False)
class Fan:
    """The edges from one node into one layer. Over the whole model they are numbered from `start`."""

    exact: ExactEdges
    terms: Sequence[Term]
    start: int

    @cached_property
    def targets(self) -> Ints:
        """The node that each edge leads to, counted from the layer's first, in rising order."""
        return np.array(list(self.exact.by_target))

    @property
    def numbers(self) -> range:
        """The edges' numbers over the whole model."""
        return range(self.start, self.start + len(self.targets))

    @cached_property
    def sizes(self) -> Floats:
        """How many reals each edge stores, with its share of the knots."""
        sizes = np.zeros(len(self.targets))
        for term in self.terms:
            shared = len(set(getattr(term.basis, "knots", ()))) / len(term.targets)
            if isinstance(term.basis, Function):
                shared = ((term.basis.a != 1) + (term.basis.b != 0)) / len(term.targets)
            sizes[np.searchsorted(self.targets, term.targets)] += term.basis.size + len(term.factors) + shared
        return sizes

    def groups(self, lo: float, hi: float) -> list[tuple[Floats, Ints]]:
        """The borders of the pieces from lo to hi, each with the rows of the edges that have them."""
        rows: dict[tuple[float, ...], list[int]] = {}
        for row, knots in enumerate(self.exact.knots(lo, hi).values()):
            rows.setdefault(knots, []).append(row)
        return [(np.array([lo, *knots, hi]), np.array(group)) for knots, group in rows.items()]

    def values(self, rows: Ints, x: Floats) -> Floats:
        """Some of the edges at n points: shape (rows, n)."""
        targets = self.targets[rows]
        total = np.zeros((len(rows), len(x)))
        for place in {place for target in targets.tolist() for place in self._places[target]}:
            for term in live_part(self.terms[place], targets):
                with np.errstate(all="ignore"):
                    total[np.searchsorted(targets, term.targets)] += term(x).T
        return total

    @cached_property
    def _places(self) -> dict[int, list[int]]:
        """For each target, the places in `terms` of those that add to its edge."""
        places: dict[int, list[int]] = {target: [] for target in self.exact.by_target}
        for place, term in enumerate(self.terms):
            for target in term.targets:
                places[target].append(place)
        return places

    def new_terms(self, mergers: Mapping[int, Merger]) -> list[Term]:
        """The merged edges among this fan's, by edge number. Those with the same knots share a term."""
        alike: dict[Pieces, dict[int, Floats]] = {}
        for number, target in zip(self.numbers, self.targets.tolist(), strict=True):
            if number in mergers:
                alike.setdefault(mergers[number].basis, {})[target] = mergers[number].coefficients.ravel()
        source = self.exact.source
        return [Term(source, tuple(rows), basis, np.array([*rows.values()])) for basis, rows in alike.items()]


def exact_term(term: Term) -> checked.Term:
    """A term of merged edges, as the checker will read it."""
    assert isinstance(term.basis, Pieces)
    rows = term.coefficients.reshape(len(term.targets), -1, term.basis.degree + 1)
    return polynomial_term(term.targets, term.basis.knots, term.basis.origin, rows)


def fans_of(model: Model, network: Network) -> list[Fan]:
    """The model's fans, in the order in which a certificate lists edges. `network` is the checker's reading of it."""
    layers = {nodes.start: layer for layer, nodes in model.sums()}
    fans: list[Fan] = []
    for (first, source), edges in edges_of(network).items():
        parts = (live_part(term, list(edges.by_target)) for term in layers[first].fans[source])
        fans.append(Fan(edges, list(chain(*parts)), fans[-1].numbers.stop if fans else 0))
    return fans


def merged_layers(model: Model, fans: Sequence[Fan], mergers: Mapping[int, Merger]) -> list[Layer]:
    """The model's layers with some edges replaced. The other terms keep their order."""
    kept: dict[tuple[int, int], list[int]] = {}
    added: dict[int, list[Term]] = {}
    for fan in fans:
        pairs = zip(fan.numbers, fan.targets.tolist(), strict=True)
        unmerged = [target for number, target in pairs if number not in mergers]
        kept[fan.exact.first, fan.exact.source] = unmerged
        added.setdefault(fan.exact.first, []).extend(fan.new_terms(mergers))
    layers: list[Layer] = []
    for layer, nodes in model.placed():
        if isinstance(layer, Sum):
            parts = [live_part(term, kept.get((nodes.start, term.source), [])) for term in layer.terms]
            if new := added.get(nodes.start):
                layer = replace(layer, terms=(*chain(*parts), *new))
            else:  # with its terms whole, the checker knows the layer for the original's
                layer = replace(layer, terms=tuple(compress(layer.terms, parts)))
        layers.append(layer)
    return layers
