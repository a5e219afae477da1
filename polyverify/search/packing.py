"""A relaxation's tables as the flat arrays that the compiled search reads."""

from dataclasses import dataclass
from graphlib import TopologicalSorter
from weakref import WeakKeyDictionary

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lagrangian import Relaxation
from polyverify.checker.bounds.variable_terms import VariableTerms
from polyverify.search.kernels.arrays import DIFFERENCE, SHEETS, SINGLE, SLOPE, Packed

_ROUNDINGS = 2048  # ulps of room for the checker's rounding and the search's; more for a large relaxation
_LARGEST = 1e30  # of a table's entry, so that single-precision multipliers can balance it


@dataclass(frozen=True)
class _Sheets:
    """One block's `count` sheets, row after row, as (5, count·rows·cells); and its cells without a bend."""

    entries: Floats
    count: int
    rough: Bools


_made: WeakKeyDictionary[VariableTerms, dict[float, _Sheets | None]] = WeakKeyDictionary()


def _sheets(block: VariableTerms, rounding: float) -> _Sheets | None:
    """None if the tables are not finite, or too large."""
    tables, jumps = [block.values, block.slopes], np.zeros_like(block.values.radius)
    if (differences := block.differences) is not None:
        tables += [differences.bends, differences.values]
        jumps = jumps if differences.jumps is None else differences.jumps.radius * (1 + rounding)
    sheets = np.array(
        [
            [*ball.midpoint, ball.radius + rounding * (ball.size + ball.radius), jumps]
            for ball in tables
            if ball is not None
        ]
    )
    rough = np.zeros(len(block.partition.lo), dtype=bool)
    if differences is not None:
        rough = ~np.isfinite(sheets[2]).all(axis=(0, 1))
        sheets[2][:, :, rough] = 0
    if not (np.abs(sheets) < _LARGEST).all():
        return None
    return _Sheets(sheets.swapaxes(0, 1).reshape(5, -1), len(sheets), rough)


def _forward_order(blocks: list[VariableTerms], defining_rows: Ints) -> list[int]:
    """The blocks, each after those that feed the equations of its variable and its partner."""
    reader = {row: place for place, rows in enumerate(defining_rows.tolist()) for row in rows if row >= 0}
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(len(blocks)), ()))
    for place, block in enumerate(blocks):
        for later in {reader[row] for row in block.rows.tolist() if row} - {place}:
            sorter.add(later, place)
    return list(sorter.static_order())


def _fixed_multipliers(blocks: list[VariableTerms], own_rows: Ints, limits: Floats) -> dict[int, float]:
    """A variable that is read linearly, and only by rows with fixed multipliers, is best cancelled out."""
    fixed = {0: 1.0}
    for block, row in zip(reversed(blocks), own_rows[::-1].tolist(), strict=True):
        readers = [other for other in block.rows.tolist() if other != row]
        if row < 0 or limits[row] < np.inf or block.partner is not None or not fixed.keys() >= set(readers):
            continue
        _, line, square = block.values.midpoint[:, block.rows != row]
        weights = line / block.partition.radius
        if not square.any() and np.allclose(weights, weights[:, :1], 1e-9, 0):
            fixed[row] = float(np.float32(weights[:, 0] @ [fixed[other] for other in readers]))
    return fixed


def packed(relaxation: Relaxation, box: Interval) -> tuple[Packed, Floats] | None:
    """The arrays for a search from this box, and its first multipliers; or None if the tables are of no use."""
    rows_of = {number: row for row, number in enumerate(relaxation.defined, 1)}
    defining = np.array([[rows_of.get(number or -1, -1) for number in pair] for pair in relaxation.sources])
    order = _forward_order(relaxation.blocks, defining)
    blocks, defining = [relaxation.blocks[place] for place in order], defining[order]
    count = len(rows_of) + 1

    rounding = _ROUNDINGS * (1 + (count + len(blocks)) // 400) * 2.0**-53
    sheets = []
    for block in blocks:
        known = _made.setdefault(block, {})
        if rounding not in known:
            known[rounding] = _sheets(block, rounding)
        if (own := known[rounding]) is None:
            return None
        sheets.append(own)
    sheet_counts, row_counts = np.array(
        [[own.count for own in sheets], [len(block.rows) for block in blocks]]
    )
    cell_counts = np.array([len(block.partition.lo) for block in blocks])
    partner_weights = [
        np.zeros(len(block.rows)) if block.differences is None else block.differences.partner_weights
        for block in blocks
    ]

    variables, partners = np.array([[block.variable, block.partner or 0] for block in blocks]).T.copy()
    row_variable = np.zeros(count + 1, dtype=np.int64)  # the last entry takes the variables without a row
    row_variable[defining] = np.column_stack([variables, partners])
    limits = np.full(count, np.inf)
    limits[[rows_of[number] for number in relaxation.conditions]] = 0.0
    # Nothing reads an invariant either, and a finite limit keeps its multiplier free. It is never reached.
    limits[[rows_of[number] for number in relaxation.invariants]] = _LARGEST
    fixed = _fixed_multipliers(blocks, defining[:, 0], limits)
    widths = np.maximum(box.hi - box.lo, 0)
    # The equation of a variable that is known already has nothing to add.
    fixed = dict.fromkeys(np.flatnonzero(widths[row_variable[:-1]] < 1e-200).tolist(), 0.0) | fixed
    multipliers = np.zeros(count)
    multipliers[list(fixed)] = list(fixed.values())
    middle, radius = relaxation.constants.ball()
    partitions = [block.partition for block in blocks]
    arrays = Packed(
        variable=variables,
        partner=partners,
        kind=np.select([sheet_counts == 1, sheet_counts == 2], [SINGLE, SLOPE], DIFFERENCE),
        cell_start=np.append(0, cell_counts.cumsum()),
        row_start=np.append(0, (row_counts[:, None] * (np.arange(SHEETS) < sheet_counts[:, None])).cumsum()),
        rows=np.concatenate(
            [np.tile(block.rows, own.count) for block, own in zip(blocks, sheets, strict=True)]
        ),
        entry_start=np.append(0, np.repeat(cell_counts, sheet_counts * row_counts).cumsum()),
        entries=np.ascontiguousarray(np.hstack([own.entries for own in sheets])),
        cells=np.hstack([[cells.lo, cells.hi, cells.centre, cells.radius] for cells in partitions]),
        drift=np.concatenate(list(map(np.tile, partner_weights, sheet_counts))),
        rough=np.concatenate([own.rough for own in sheets]),
        constants=np.array([middle, radius + rounding * np.abs(middle)]),
        free=np.array([row for row in range(count) if row not in fixed], dtype=np.int64),
        row_variable=row_variable[:-1],
        widths=widths,
        row_limits=limits,
        defining_rows=np.ascontiguousarray(defining.T),
        lowest=float(relaxation.range.lo),
        inputs=relaxation.inputs,
    )
    return arrays, multipliers
