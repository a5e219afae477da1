"""From networks and a certificate's choices to a program (proofs/propagation.md).

Affine layers become exact views. A node of the second network that is linked to one of the first is rescaled
onto its partner's axis, and a node that repeats one of the first is that node.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.interval import Interval, Ints
from polyverify.checker.bounds.cells import Partition
from polyverify.checker.bounds.edge_table import EdgeTable
from polyverify.checker.bounds.program import (
    FormulaNode,
    Operation,
    ProductGap,
    Program,
    State,
    SumGaps,
    SumNodes,
)
from polyverify.checker.bounds.sums import Drift, OutgoingEdges
from polyverify.checker.network.edges import Term, targets_of
from polyverify.checker.network.graph import Closed, Network, Sum, View
from polyverify.checker.network.strict_json import Json, fields, indices, integer, real, reals, require

MAX_RESOLUTION = 1 << 16
_MAX_TABLES = 1 << 22  # resolution times edges, for any resolution above 256


@dataclass(frozen=True)
class Link:
    """A guess that a node of the second network is near scale * partner + shift. Any guess is sound."""

    partner: int
    scale: float = 1.0
    shift: float = 0.0


@dataclass(frozen=True)
class Choices:
    """`domain(node, enclosure)` gives the range on which a hidden node's edges are tabulated.

    In it, the second network's nodes are numbered after the first's. Outside it, nothing is concluded.
    """

    resolution: int
    variables: Sequence[int]
    links: Mapping[int, Link]
    domain: Callable[[int, Interval], Sequence[float]]


def read_choices(proof: Json, networks: Sequence[Network]) -> Choices:
    fields(proof, "resolution variables links ranges")
    variables = indices(proof["variables"], networks[0].inputs).tolist()
    links = {
        integer(node, 0, networks[-1].nodes - 1): Link(
            integer(partner, 0, networks[0].nodes - 1), real(a), real(b)
        )
        for node, partner, a, b in proof["links"]
    }

    def domain(node: int, _: Interval) -> Sequence[float]:
        require(str(node) in proof["ranges"], f"the range of node {node} is missing")
        ends = reals(proof["ranges"][str(node)], None)
        require(len(ends) in (2, 4) and (np.diff(ends) >= 0).all(), "a range is malformed")
        return list(ends.tolist())

    resolution = integer(proof["resolution"], 1, MAX_RESOLUTION)
    if resolution > 256:
        sums = (block for network in networks for block in network.blocks.values() if isinstance(block, Sum))
        edges = sum(len(targets_of(fan)) for layer in sums for fan in _by_source(layer.terms).values())
        require(resolution * edges <= _MAX_TABLES, "the resolution is too fine for so many edges")
    return Choices(resolution, variables, links, domain)


def lower(networks: Sequence[Network], box: Interval, choices: Choices) -> Program:
    for network in networks:
        network.require_domain(box)
    require(len({len(network.outputs) for network in networks}) == 1, "the models differ in their outputs")
    lowering = _Lowering(box, choices)
    views = [lowering.network(networks[0], 0, {})]
    views += [lowering.network(network, networks[0].nodes, choices.links) for network in networks[1:]]
    outputs = [[own[node] for node in network.outputs] for own, network in zip(views, networks, strict=True)]
    return Program(box, choices.variables, lowering.operations, views, outputs, lowering.root)


def _by_source(terms: Iterable[Term]) -> dict[int, list[Term]]:
    fans: dict[int, list[Term]] = {}
    for term in terms:
        if len(term.targets):
            fans.setdefault(term.source, []).append(term)
    return fans


def _renumbered(terms: Iterable[Term], rows: Ints) -> list[Term]:
    """Send target j to rows[j], and leave out the edges for which that is negative."""
    moved = (replace(term, targets=rows[term.targets]) for term in terms)
    return [term.select(term.targets >= 0) for term in moved if (term.targets >= 0).any()]


def _without(terms: Sequence[Term], edges: Counter[Hashable]) -> list[Term]:
    """Take the given edges out, each as often as it is counted."""
    left, rest = edges.copy(), []
    for term in terms:
        keep = []
        for identity in term.identities():
            keep.append(left[identity] <= 0)
            left[identity] -= 1
        rest += [term.select(np.array(keep))] if any(keep) else []
    return rest


def _edges(terms: Iterable[Term], bases: set[Hashable]) -> Counter[Hashable]:
    return Counter(identity for term in terms if term.basis in bases for identity in term.identities())


class _Lowering:
    def __init__(self, box: Interval, choices: Choices) -> None:
        self.box, self.choices = box, choices
        self.operations: list[Operation] = []
        self.root = State.of(box[:, None], ())
        self._seen: dict[Hashable, list[View]] = {}
        self._sums: dict[int, tuple[int, Sum]] = {}  # by node: its layer's first node, and the layer on bases
        self._factors: dict[int, list[View]] = {}
        self._first_views: list[View] = []

    def network(self, network: Network, offset: int, links: Mapping[int, Link]) -> list[View]:
        views = [View(node) for node in range(network.inputs)]
        for node, block in network.blocks.items():
            if isinstance(block, View):
                views.append(views[block.base].then(block.a, block.b))
            elif isinstance(block, Closed):
                views += self._closed(offset + node, block, views, links.get(node))
            else:
                terms = []
                for term in block.terms:
                    view = views[term.source].then(term.a, term.b)
                    terms.append(replace(term, source=view.base, a=view.a, b=view.b))
                own = {row: links[node + row] for row in range(len(block.bias)) if node + row in links}
                idle = tuple((views[source].base, targets) for source, targets in block.idle)
                views += self._sum(offset + node, Sum(tuple(terms), block.bias, idle), own)
        self._first_views = self._first_views or views
        return views

    def _add(self, operation: Operation) -> None:
        self.operations.append(operation)
        operation.run(self.root)

    def _closed(self, node: int, block: Closed, views: Sequence[View], link: Link | None) -> list[View]:
        steps = tuple(
            replace(s, parameter=views[s.parameter]) if s.operation == "input" else s for s in block.steps
        )
        if steps not in self._seen:
            self._seen[steps], self._factors[node] = [View(node)], [views[factor] for factor in block.factors]
            self._add(FormulaNode(node, steps))
            if link:
                partner = self._first_views[link.partner].base
                factors = list(zip(self._factors[partner], self._factors[node], strict=True))
                require(len(factors) > 0, "only sums and products can be linked")
                self._add(ProductGap(node, partner, factors))
        return self._seen[steps]

    def _partition(self, source: int, terms: Sequence[Term]) -> Partition:
        if source < len(self.box.lo):
            domain: Sequence[float] = float(self.box.lo[source]), float(self.box.hi[source])
        else:
            reached = self.root.values[source].bounds
            domain = self.choices.domain(
                source, reached.hull(self.root.values[self.root.partners.get(source, source)].bounds)
            )
        return Partition(domain, terms, self.choices.resolution)

    def _fan(self, source: int, terms: Sequence[Term]) -> OutgoingEdges:
        return OutgoingEdges(source, EdgeTable(self._partition(source, terms), terms))

    def _sum(self, first: int, layer: Sum, links: Mapping[int, Link]) -> list[View]:
        contents = (
            (t.source, t.basis, t.a, t.b, *(x.tobytes() for x in (t.targets, t.coefficients, t.factors)))
            for t in layer.terms
        )
        key = layer.bias.tobytes(), *contents, *((source, rows.tobytes()) for source, rows in layer.idle)
        if key in self._seen:
            return self._seen[key]
        own = [links.get(row, Link(-1)) for row in range(len(layer.bias))]
        views = self._seen[key] = [
            View(first + row, Fraction(link.scale), Fraction(link.shift)) for row, link in enumerate(own)
        ]
        bias = [(Fraction(b) - view.b) / view.a for b, view in zip(layer.bias.tolist(), views, strict=True)]
        scales = np.array([link.scale for link in own])
        terms = [replace(term, divisors=scales[term.targets]) for term in layer.terms]
        fans = [self._fan(source, fan) for source, fan in _by_source(terms).items()]
        EdgeTable.prepare(fan.table for fan in fans)
        self._add(SumNodes(first, Interval.stack(map(Interval.exact, bias)), fans, layer.idle))
        if not self._first_views:
            self._sums.update((view.base, (first, layer)) for view in views)
        elif links:
            partners = {row: self._first_views[link.partner].base for row, link in links.items()}
            self._add(self._gaps(first, terms, bias, partners))
        return views

    def _gaps(
        self, first: int, terms: Sequence[Term], bias: Sequence[Fraction], partners: Mapping[int, int]
    ) -> SumGaps:
        rows, nodes = np.array(list(partners)), np.array(list(partners.values()))
        start, layer = self._sums[nodes[0]]
        inside = (start <= nodes) & (nodes < start + len(layer.bias))
        require(inside.all() and len(set(nodes)) == len(nodes), "a layer's links do not fit one layer")
        new_rows, old_rows = np.full(len(bias), -1), np.full(len(layer.bias), -1)
        new_rows[rows] = old_rows[nodes - start] = np.arange(len(rows))
        new, old = _by_source(_renumbered(terms, new_rows)), _by_source(_renumbered(layer.terms, old_rows))
        fans, drifts = [], []
        for source, after in new.items():
            partner = self.root.partners.get(source, source)
            fan, drift = self._change(source, partner, old.pop(partner, []), after)
            fans += [fan] if fan else []
            drifts += [drift] if drift else []
        fans += [
            self._fan(source, [replace(t, divisors=-t.divisors) for t in gone])
            for source, gone in old.items()
        ]
        EdgeTable.prepare(sorted((own.table for own in fans + drifts), key=lambda table: id(table.partition)))
        gaps = (bias[row] - Fraction(layer.bias[node - start]) for row, node in partners.items())
        return SumGaps(first + rows, nodes, Interval.stack(map(Interval.exact, gaps)), fans, drifts)

    def _change(
        self, source: int, partner: int, before: list[Term], after: list[Term]
    ) -> tuple[OutgoingEdges | None, Drift | None]:
        """The change of the edges from one source, in which equal edges cancel exactly, and their drift."""
        bases: set[Hashable] = {
            term.basis for term in before if any(term.basis == new.basis for new in after)
        }
        kept = _edges(before, bases) & _edges(after, bases)
        removed, added = (_without(terms, kept) if kept else terms for terms in (before, after))
        partition, fan, drift = self._partition(source, before + after), None, None
        if changes := added + [replace(term, divisors=-term.divisors) for term in removed]:
            fan = OutgoingEdges(source, EdgeTable(partition, changes))
        if before and partner != source:
            drift = Drift(source, partner, EdgeTable(partition, before))
        return fan, drift
