"""The Lagrangian rule: bound a quantity by a sum of maxima in one variable each (proofs/lagrangian.md).

Write each variable's equation as 0 = constant + (terms in other variables) - variable. Add any multiples of
them to the quantity, and collect the terms by variable:

    quantity = Σ multiplier·constant + Σ over the variables v of L_v(v) ≤ Σ multiplier·constant + Σ max L_v.

The multipliers are hints: any choice gives a true bound. A `VariableTerms`, or *block*, makes up one L_v.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.ball import Ball
from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.bounds.cells import Partition
from polyverify.checker.bounds.edge_table import EdgeTable
from polyverify.checker.bounds.equations import Equations, Variable
from polyverify.checker.bounds.lowering import MAX_RESOLUTION
from polyverify.checker.bounds.program import Program, State
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.bounds.variable_terms import DifferenceTables, VariableTerms
from polyverify.checker.network.strict_json import fields, integer, listed, require

MAX_VARIABLES = 1 << 14
MAX_TABLE_ENTRIES = 1 << 24  # cells times rows, for one relaxation
_BATCH_CELLS = 1 << 15  # tuned: boxes times the cells of the largest block
_Weights = tuple[tuple[int, float], ...]  # (row, weight) pairs


@dataclass(frozen=True)
class CellCounts:
    """About how many cells each variable's tables have: the `usual` number, or one of its own. Any is sound."""

    usual: int
    own: Mapping[int, int] = field(default_factory=dict)


def read_cells(content: Any) -> CellCounts:
    """A certificate's cell counts, within limits."""
    own = {
        integer(number, 0, 1 << 30): integer(count, 1, MAX_RESOLUTION)
        for number, count in listed(fields(content, "usual own")["own"])
    }
    return CellCounts(integer(content["usual"], 1, MAX_RESOLUTION), own)


@dataclass(frozen=True, eq=False)
class _VariableTables:
    """A variable's cells, and on them its edges and its paired edges."""

    cells: Partition
    edges: EdgeTable | None
    paired: EdgeTable | None

    @staticmethod
    def of(variable: Variable, resolution: int) -> "_VariableTables":
        """Tabulate a variable's edges on its range. Quadratic edges need only one cell for each piece."""
        domain = variable.bounds if variable.before is None else variable.bounds.hull(variable.before)
        require(np.isfinite(domain.magnitude) & domain.defined, "a node has no finite range")
        marks = [float(domain.lo), *np.clip(variable.focus, domain.lo, domain.hi).tolist(), float(domain.hi)]
        terms = variable.edges + variable.paired
        degrees = (term.basis.polynomial_degree for term in terms)
        exact = all(degree is not None and degree <= 2 for degree in degrees)
        cells = Partition(marks, terms, 1 if exact else resolution)
        return _VariableTables(
            cells, *(EdgeTable(cells, own) if own else None for own in (variable.edges, variable.paired))
        )


class Relaxations:
    """Makes a program's relaxations. They share the equations, tables and blocks that they have in common."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._equations: dict[int | None, Equations] = {}
        self._shared: dict[Hashable, Any] = {}

    def of(self, quantity: Quantity, conditions: Sequence[Quantity], cells: CellCounts) -> "Relaxation":
        """The relaxation for one quantity under some conditions, with tables of about so many cells."""
        if quantity.slope_input not in self._equations:
            self._equations[quantity.slope_input] = Equations(self._program, quantity.slope_input)
        if len(self._shared) > 4 * MAX_VARIABLES:
            self._shared.clear()
        return Relaxation(self._equations[quantity.slope_input], quantity, conditions, cells, self._shared)


class Relaxation:
    """The equations on which one quantity and some conditions (quantities that are at most 0) depend.

    Row 0 is the quantity. The other rows are the equations of the variables in `defined`, in order. A *box* has an
    interval for each variable in `numbers`: the inputs first, and all in ascending order.
    """

    def __init__(
        self,
        equations: Equations,
        quantity: Quantity,
        conditions: Sequence[Quantity],
        cells: CellCounts,
        shared: dict[Hashable, Any],
    ) -> None:
        self.equations, self._shared = equations, shared
        self._variables = variables = equations.variables
        goal = equations.define(equations.quantity(quantity))
        self.conditions = [equations.define(equations.quantity(condition)) for condition in conditions]
        self.range = variables[goal].bounds
        needed = self._ancestors([goal, *self.conditions]) - {goal}
        self.invariants = [
            n for n in equations.invariants if needed >= {*variables[n].linear, *variables[n].sources}
        ]
        needed.update(self.invariants)
        require(len(needed) <= MAX_VARIABLES, "the Lagrangian rule has too many variables")
        for own in (quantity, *conditions):
            require(own.values(equations.program.root).defined, "a node may be undefined")
        require(len(needed) > 0, "the quantity is constant")
        require(all(np.isfinite(variables[n].bounds.magnitude) for n in needed), "a node has no finite range")
        self.inputs = len(equations.program.box.lo)
        self.numbers = sorted({*range(self.inputs), *(n for n in needed if variables[n].original is None)})
        self.defined = sorted(n for n in needed if variables[n].constant is not None)
        self._places = {number: place for place, number in enumerate(self.numbers)}
        self._rows = {number: row for row, number in enumerate([goal, *self.defined])}
        self.constants = Interval.stack(variables[n].constant or Interval(0.0) for n in self._rows)
        self._linear: dict[int, dict[int, float]] = defaultdict(dict)
        for number, row in self._rows.items():
            for source, weight in (variables[number].linear | ({number: -1.0} if row else {})).items():
                self._linear[source][row] = weight
        partners = {n: self._partner(n) for n in sorted(needed)}
        taken = set(partners.values())
        self.sources = [(n, partner) for n, partner in partners.items() if n not in taken]
        tables = self._tables(cells)
        self.blocks = [self._block(*pair, own) for pair, own in zip(self.sources, tables, strict=True)]
        self.batch_size = max(8, min(_BATCH_CELLS // max(len(own.cells.lo) for own in tables), 4096))

    def _ancestors(self, roots: list[int]) -> set[int]:
        """These variables, and all that their equations depend on."""
        found = set(roots)
        while roots:
            variable = self._variables[number := roots.pop()]
            partners = (self._variables[s].partner for s in variable.sources if self._pairs_into(s, {number}))
            new = {n for n in (*variable.linear, *variable.sources, *partners) if n is not None} - found
            found |= new
            roots += new
        return found

    def _pairs_into(self, source: int, targets: Collection[int]) -> bool:
        """Whether a term of `source` and its partner enters the equation of one of the targets."""
        return any(t in targets for term in self._variables[source].paired for t in term.targets.tolist())

    def _partner(self, number: int) -> int | None:
        """A variable's partner, if some row of this relaxation reads the two together."""
        return self._variables[number].partner if self._pairs_into(number, self._rows) else None

    def _place(self, number: int) -> int:
        """Where a variable's interval stands in a box. A copy has its original's."""
        original = self._variables[number].original
        return self._places[number if original is None else original]

    def _tables(self, cells: CellCounts) -> list[_VariableTables]:
        """The tables of each of the `sources`, made now unless another relaxation has them."""
        keys = [(self.equations, number, cells.own.get(number, cells.usual)) for number, _ in self.sources]
        new = {
            key: _VariableTables.of(self._variables[key[1]], key[2])
            for key in keys
            if key not in self._shared
        }
        self._shared.update(new.items())
        tables: list[_VariableTables] = [self._shared[key] for key in keys]
        sizes = (
            len(own.cells.lo) * (1 + len(t.targets)) for own in tables for t in (own.edges, own.paired) if t
        )
        require(sum(sizes) <= MAX_TABLE_ENTRIES, "the tables of the Lagrangian rule are too large")
        EdgeTable.prepare(table for own in new.values() for table in (own.edges, own.paired) if table)
        return tables

    def _block(self, number: int, partner: int | None, tables: _VariableTables) -> VariableTerms:
        """All terms of one variable and its partner, by the rows of this relaxation."""
        # The row of each edge of a table, or -1 if its target is no part of this relaxation.
        edge_rows, paired_rows = (
            tuple(self._rows.get(target, -1) for target in table.targets.tolist()) if table else ()
            for table in (tables.edges, tables.paired)
        )
        linear, places = tuple(self._linear[number].items()), [self._place(number)]
        partner_linear: _Weights = ()
        if partner is not None:
            require(
                not self._variables[partner].edges + self._variables[partner].paired, "a partner feeds edges"
            )
            partner_linear, places = tuple(self._linear[partner].items()), [*places, self._place(partner)]
        differs = self._variables[number].before is not None
        key = tables, tuple(places), edge_rows, paired_rows, linear, partner_linear, differs
        if key not in self._shared:
            self._shared[key] = _assembled(*key)
        block: VariableTerms = self._shared[key]
        return block

    def _implied(self, condition: int) -> Iterator[tuple[int, Interval]]:
        """The condition's variable is at most 0. That limits, in turn, the one variable that it is affine in."""
        yield condition, Interval(-np.inf, 0.0)
        variable = self._variables[condition]
        limits = Interval(np.minimum(variable.bounds.lo, 0.0), 0.0)
        while variable.constant is not None and not variable.sources and len(variable.linear) == 1:
            ((number, weight),) = variable.linear.items()
            limits = (limits - variable.constant) / weight
            variable = self._variables[number]
            yield number, limits

    def box(self, state: State) -> Interval:
        """The variables' intervals where the inputs lie in the one box of a state, and the conditions hold."""
        equations = self.equations
        known = {node: value.bounds[0] for node, value in state.values.items()}
        known |= {
            equations.changes[node]: gap.bounds[0]
            for node, gap in state.gaps.items()
            if node in equations.changes
        }
        for number, limits in (pair for own in self.conditions for pair in self._implied(own)):
            both = limits.narrowed(known.get(number, Interval(np.nan)))
            if number in self.conditions or both.lo <= both.hi:
                known[number] = both
        whole = Interval.stack(self._variables[number].bounds for number in self.numbers)
        return whole.narrowed(Interval.stack(known.get(number, Interval(np.nan)) for number in self.numbers))

    def bound(self, multipliers: Floats, boxes: Interval, kept: Interval | None = None) -> Floats:
        """Upper bounds on multipliers[:, 0] times the quantity, for n boxes of shape (variables, n).

        With `kept`, a smaller box inside each, the bound is for the points that lie outside that one.
        """
        inner = boxes if kept is None else kept
        # Below, NaN marks a part that is empty. A contraction gives it too, if an interval's width overflows.
        require(~np.isnan([boxes.lo, boxes.hi, inner.lo, inner.hi]), "an end of a box is not a number")
        below, above = _outside(boxes, inner)
        parts = boxes[None] if kept is None else Interval.stack([kept, below, above])
        maxima = [block.maxima(multipliers, boxes, parts[:, block.variable]) for block in self.blocks]
        tops = np.stack([np.fmin.reduce(own.max(axis=(1, 2))) for own in maxima])
        total = (self.constants[:, None] * multipliers.T).sum() + Interval(tops).sum()
        if kept is None:
            return np.where((boxes.lo > boxes.hi).any(axis=0), -np.inf, total.hi)
        # Outside `kept`, some variable lies below or above its interval there, and its L is lower than its top.
        dropped = np.full((2, *boxes.lo.shape), np.inf)
        for block, own, top in zip(self.blocks, maxima, tops, strict=True):
            lower = {block.variable: own[:, :, 1:].max(axis=1)}
            if block.partner is not None and block.partner != block.variable:
                lower[block.partner] = _interpolated(
                    own.max(axis=2), boxes[block.partner], kept[block.partner]
                )
            for place, variants in lower.items():
                dropped[:, place] = np.fmin(dropped[:, place], (total - top + np.fmin.reduce(variants)).hi)
        return np.asarray(np.where([below.defined, above.defined], dropped, -np.inf).max(axis=(0, 1)))


def _assembled(
    tables: _VariableTables,
    places: tuple[int, ...],
    edge_rows: tuple[int, ...],
    paired_rows: tuple[int, ...],
    linear: _Weights,
    partner_linear: _Weights,
    differs: bool,
) -> VariableTerms:
    """A block from its variable's tables, and the weights that equations give to that variable and its partner."""
    rows = np.array(sorted({*edge_rows, *paired_rows, *dict(linear + partner_linear)} - {-1}), dtype=np.int64)
    cells, paired = tables.cells, tables.paired
    zero = np.zeros_like(cells.centre)

    def in_rows(table: Ball | None, own_rows: tuple[int, ...]) -> Ball:
        """A table of edges with each in its row of the block, and 0 in the other rows."""
        ball = Ball(np.zeros((3, len(rows), len(zero))), np.zeros((len(rows), len(zero))))
        if table is not None:
            used = np.array(own_rows) >= 0
            into = np.searchsorted(rows, np.array(own_rows)[used])
            ball.midpoint[:, into], ball.radius[into] = table.midpoint[:, used], table.radius[used]
        return ball

    def by_row(weights: _Weights) -> Floats:
        return np.array([dict(weights).get(row, 0.0) for row in rows.tolist()])

    def plus_line(ball: Ball, weights: _Weights, constant: Floats, slope: Floats) -> Ball:
        """The table plus each row's weight times the line constant + slope·u."""
        line = Ball(np.stack([constant, slope, zero])[:, None], zero[None])
        return ball + line.scaled(by_row(weights)[:, None]) if weights else ball

    values = plus_line(
        in_rows(tables.edges.values if tables.edges else None, edge_rows), linear, cells.centre, cells.radius
    )
    if len(places) == 1 or paired is None:
        return VariableTerms(places[0], cells, rows, values)
    slopes = plus_line(in_rows(paired.derivatives, paired_rows), partner_linear, zero + 1, zero)
    sizes = paired.jumps(Interval(np.append(cells.centre[0], cells.centre[:-1]), cells.centre))
    jumps = None if sizes is None else in_rows(Ball(np.zeros((3, *sizes.shape)), sizes), paired_rows)
    if not differs:
        require(jumps is None or not jumps.radius.any(), "an edge may jump, so it has no slope")
        return VariableTerms(places[0], cells, rows, values, places[1], slopes)
    own, bends = (in_rows(table, paired_rows) for table in (paired.values, paired.second_derivatives))
    differences = DifferenceTables(own, bends, jumps, by_row(partner_linear))
    return VariableTerms(places[0], cells, rows, values, places[1], slopes, differences)


def _outside(boxes: Interval, kept: Interval) -> tuple[Interval, Interval]:
    """The closed parts of each interval below and above the kept one, or NaN where there is none."""
    return Interval(boxes.lo, kept.lo).only(kept.lo > boxes.lo), Interval(kept.hi, boxes.hi).only(
        kept.hi < boxes.hi
    )


def _interpolated(ends: Floats, whole: Interval, kept: Interval) -> Floats:
    """For lines with these values (variants, 2, n) at the ends of `whole`: their maxima below and above `kept`."""
    share = (Interval(np.stack([kept.lo, kept.hi])) - whole.lo) / (Interval(whole.hi) - whole.lo)
    return np.maximum(ends, ((1 - share) * ends[:, :1] + share * ends[:, 1:]).hi)
