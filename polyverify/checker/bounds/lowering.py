"""From networks and a certificate's choices to a program (proofs/propagation.md).

Affine layers become exact views. A linked node of the second network is rescaled onto its partner's axis. Two
rules save work and lose nothing: a layer or formula that repeats an earlier one on the same views *is* that
one, and an edge that both linked layers have cancels.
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
    FormulaGap,
    FormulaNode,
    NormNodes,
    Operation,
    Program,
    State,
    SumGaps,
    SumNodes,
)
from polyverify.checker.bounds.sums import Drift, OutgoingEdges
from polyverify.checker.network.edges import ZERO, Term, targets_of
from polyverify.checker.network.formula import Step
from polyverify.checker.network.graph import Closed, Network, Sum, View
from polyverify.checker.network.norms import Norm, find_norms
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
    """How to enclose the networks (docs/certificates/README.md). Wrong choices can only make bounds loose.

    `domain(node, enclosure)` gives the range on which a hidden node's edges are tabulated. In it, the
    second network's nodes are numbered after the first's. Outside it, nothing is concluded.
    """

    resolution: int
    variables: Sequence[int]
    links: Mapping[int, Link]
    domain: Callable[[int, Interval], Sequence[float]]


def read_choices(proof: Json, networks: Sequence[Network]) -> Choices:
    """A certificate's choices, within limits that keep the tables' memory bounded."""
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
    """Tabulate the edges of one network, or of two that are compared, and enclose them on the whole box."""
    for network in networks:
        network.require_domain(box)
    require(len({len(network.outputs) for network in networks}) == 1, "the models differ in their outputs")
    lowering = _Lowering(box, choices)
    views = [lowering.network(networks[0], 0, {})]
    views += [lowering.network(network, networks[0].nodes, choices.links) for network in networks[1:]]
    outputs = [[own[node] for node in network.outputs] for own, network in zip(views, networks, strict=True)]
    return Program(box, choices.variables, lowering.operations, views, outputs, lowering.root)


def _by_source(terms: Iterable[Term]) -> dict[int, list[Term]]:
    """The terms that have edges, grouped by the node that they read."""
    fans: dict[int, list[Term]] = {}
    for term in terms:
        if len(term.targets):
            fans.setdefault(term.source, []).append(term)
    return fans


def _renumbered(terms: Iterable[Term], rows: Ints) -> list[Term]:
    """Send target j to rows[j], and leave out the edges for which that is negative."""
    moved = (replace(term, targets=rows[term.targets]) for term in terms)
    return [term.select(term.targets >= 0) for term in moved if (term.targets >= 0).any()]


def _negated(terms: Iterable[Term]) -> list[Term]:
    """The terms with the opposite sign, exactly."""
    return [replace(term, divisors=-term.divisors) for term in terms]


def _without(terms: Sequence[Term], edges: Counter[Hashable]) -> list[Term]:
    """Take the given edges out, each as often as it is counted."""
    left, rest = edges.copy(), []
    for term in terms:
        keep = []
        for identity in term.identities():
            keep.append(left[identity] <= 0)
            left[identity] -= 1
        if any(keep):
            rest.append(term.select(np.array(keep)))
    return rest


def _difference(before: list[Term], after: list[Term]) -> list[Term]:
    """after - before, for terms of one source. Equal edges cancel exactly."""
    shared = {term.functions for term in before} & {term.functions for term in after}
    old, new = (
        Counter(edge for term in terms if term.functions in shared for edge in term.identities())
        for terms in (before, after)
    )
    if equal := old & new:
        before, after = _without(before, equal), _without(after, equal)
    return after + _negated(before)


def _paired(first: Step, second: Step) -> Step:
    """The step of a `FormulaGap`. Constants that differ are read as inputs, through views of scale 0."""
    require(
        (first.operation, first.operands) == (second.operation, second.operands), "linked formulas differ"
    )
    if first.operation == "input":
        return Step("input", (), (first.parameter, second.parameter))
    if first.operation == "const" and first != second:
        return Step("input", (), (View(0, ZERO, first.parameter), View(0, ZERO, second.parameter)))
    require(first == second, "linked formulas differ")
    return first


class _Lowering:
    """Makes the operations in order. It runs each on the whole box, since a table needs its source's range."""

    def __init__(self, box: Interval, choices: Choices) -> None:
        self.box, self.choices = box, choices
        self.operations: list[Operation] = []
        self.root = State.of(box[:, None], ())
        self._seen: dict[Hashable, list[View]] = {}  # the nodes of each layer and formula, by its content
        self._first_views: list[View] = []
        # By a node of the first network: its layer's start and edges.
        self._sums: dict[int, tuple[int, Sum]] = {}
        self._norms: dict[tuple[int, ...], NormNodes] = {}  # by their quotients
        self._formulas: dict[int, tuple[Step, ...]] = {}

    def network(self, network: Network, offset: int, links: Mapping[int, Link]) -> list[View]:
        """Add a network whose node n gets the number offset + n, and give each of its nodes as a view."""
        views = [View(node) for node in range(network.inputs)]
        norms = {max(norm.quotients): norm for norm in find_norms(network)}
        for node, block in network.blocks.items():
            if isinstance(block, View):
                views.append(views[block.base].then(block.a, block.b))
            elif isinstance(block, Closed):
                steps = (
                    Step("input", (), views[s.parameter]) if s.operation == "input" else s
                    for s in block.steps
                )
                views += self._formula(offset + node, tuple(steps), links.get(node))
                if node in norms:
                    self._norm(norms[node], views)
            else:
                terms = []
                for term in block.terms:
                    view = views[term.source].then(term.a, term.b)
                    terms.append(replace(term, source=view.base, a=view.a, b=view.b))
                by_row = {row: links[node + row] for row in range(len(block.bias)) if node + row in links}
                idle = tuple((views[source].base, targets) for source, targets in block.idle)
                views += self._sum(offset + node, Sum(tuple(terms), block.bias, idle), by_row)
        self._first_views = self._first_views or views
        return views

    def _add(self, operation: Operation) -> None:
        """Append an operation, and run it on the whole box."""
        self.operations.append(operation)
        operation.run(self.root)

    def _formula(self, node: int, steps: tuple[Step, ...], link: Link | None) -> list[View]:
        """Add a formula whose inputs are views, with its gap if it is linked. A repeat is the earlier node."""
        if steps not in self._seen:
            self._seen[steps], self._formulas[node] = [View(node)], steps
            self._add(FormulaNode(node, steps))
            if link:
                partner = self._first_views[link.partner].base
                require(len(self._formulas.get(partner, ())) == len(steps), "linked formulas differ")
                self._add(FormulaGap(node, partner, tuple(map(_paired, self._formulas[partner], steps))))
        return self._seen[steps]

    def _norm(self, norm: Norm, views: Sequence[View]) -> None:
        """Narrow a norm's quotients, unless they repeat those of an earlier one."""
        quotients = tuple(views[node].base for node in norm.quotients)
        if quotients in self._norms:
            return
        partner = self._norms.get(tuple(self.root.partners.get(node, -1) for node in quotients))
        if partner and (partner.norm.factor, partner.norm.eps) != (norm.factor, norm.eps):
            partner = None
        parts = [views[node] for node in norm.parts]
        self._norms[quotients] = NormNodes(norm, parts, views[norm.inverse].base, quotients, partner)
        self._add(self._norms[quotients])

    def _partition(self, source: int, terms: Sequence[Term]) -> Partition:
        """Cells on an input's side of the box, or on the range that was chosen for a node and its partner."""
        if source < len(self.box.lo):
            domain: Sequence[float] = float(self.box.lo[source]), float(self.box.hi[source])
        else:
            values, partner = self.root.values, self.root.partners.get(source, source)
            domain = self.choices.domain(source, values[source].bounds.hull(values[partner].bounds))
        return Partition(domain, terms, self.choices.resolution)

    def _fan(self, source: int, terms: Sequence[Term]) -> OutgoingEdges:
        """Tabulate the edges that leave one node."""
        return OutgoingEdges(source, EdgeTable(self._partition(source, terms), terms))

    def _sum(self, first: int, layer: Sum, links: Mapping[int, Link]) -> list[View]:
        """Add a layer whose terms read no views. A node h with a link is replaced by (h - shift) / scale."""
        contents = (
            (t.source, t.functions, *(x.tobytes() for x in (t.targets, t.coefficients, t.factors)))
            for t in layer.terms
        )
        key = layer.bias.tobytes(), *contents, *((source, rows.tobytes()) for source, rows in layer.idle)
        if key in self._seen:
            return self._seen[key]
        axes = [links.get(row, Link(-1)) for row in range(len(layer.bias))]
        views = [
            View(first + row, Fraction(axis.scale), Fraction(axis.shift)) for row, axis in enumerate(axes)
        ]
        self._seen[key] = views
        bias = [(Fraction(b) - view.b) / view.a for b, view in zip(layer.bias.tolist(), views, strict=True)]
        scales = np.array([axis.scale for axis in axes])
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
        """For the rows of a layer that have `partners`. The edges of both layers are renumbered by link."""
        rows, nodes = np.array(list(partners)), np.array(list(partners.values()))
        start, layer = self._sums[nodes[0]]
        inside = (start <= nodes) & (nodes < start + len(layer.bias))
        require(inside.all() and len(set(nodes)) == len(nodes), "a layer's links do not fit one layer")
        new_rows, old_rows = np.full(len(bias), -1), np.full(len(layer.bias), -1)
        new_rows[rows] = old_rows[nodes - start] = np.arange(len(rows))
        new, old = _by_source(_renumbered(terms, new_rows)), _by_source(_renumbered(layer.terms, old_rows))
        fans = []
        drifts = []
        tables = []
        for source, after in new.items():
            partner = self.root.partners.get(source, source)
            before = old.pop(partner, [])
            partition = self._partition(source, before + after)
            if changes := _difference(before, after):
                fans.append(OutgoingEdges(source, EdgeTable(partition, changes)))
                tables.append(fans[-1].table)
            if before and partner != source:
                drifts.append(Drift(source, partner, EdgeTable(partition, before)))
                tables.append(drifts[-1].table)
        removed = [self._fan(source, _negated(before)) for source, before in old.items()]
        EdgeTable.prepare(tables + [fan.table for fan in removed])
        gaps = (bias[row] - Fraction(layer.bias[node - start]) for row, node in partners.items())
        return SumGaps(first + rows, nodes, Interval.stack(map(Interval.exact, gaps)), fans + removed, drifts)
