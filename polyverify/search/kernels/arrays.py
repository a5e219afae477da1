"""The arrays that the compiled search reads and works in."""

from typing import NamedTuple

import numpy as np

from polyverify.arrays import Bools, Floats, Ints

SINGLE, SLOPE, DIFFERENCE = 0, 1, 2  # the kinds of block, which use 1, 2 and 4 sheets
SHEETS = 4
uint = np.uint64  # an unsigned index needs no test for wrapping around, so that loops are vectorised


class Packed(NamedTuple):
    """A relaxation as flat arrays. A block's *sheets* are its values, slopes, and for differences g'' and g."""

    variable: Ints  # by block
    partner: Ints
    kind: Ints
    cell_start: Ints
    row_start: Ints  # by sheet: where its rows start in `rows` and `entry_start`
    rows: Ints
    entry_start: Ints
    entries: Floats  # (5, ...): the coefficients of 1, u and 2u² - 1, the error, and the size of the jump
    cells: Floats  # (4, cells): lo, hi, centre, radius
    drift: Floats  # by row of a block's slopes: the partner's own weight in that equation
    rough: Bools  # by cell: it has no second derivative
    constants: Floats  # (2, rows): midpoint and radius
    free: Ints  # the rows whose multipliers are searched
    row_variable: Ints
    widths: Floats  # by variable, at the root
    row_limits: Floats  # a condition's row is at most this
    defining_rows: Ints  # (2, blocks): of the variable and the partner, or -1
    lowest: float  # of the quantity
    inputs: int


class Target(NamedTuple):
    """A bound is to radius `goal`, which lies `margin` above the best witness."""

    goal: float
    margin: float
    most_excess: float  # far from the goal, bounds are still worked out as if they were only this far


class Workspace(NamedTuple):
    """What the loops keep of the box that they work on. Compiled code allocates nothing itself."""

    span: Ints  # (2, blocks): the first cell that meets the interval, and the one after the last
    ends: Floats  # (2, cells): the range of u
    weighted: Floats  # (sheets, 4, cells): the rows times the multipliers
    direction: Floats  # (2 sheets, 3, cells): the rows times the Newton step
    height: Floats  # (2, cells): the maximum of L, at each end of the partner
    place: Floats  # (2, cells): where it is attained, from -1 to 1 across the range of u
    extra: Floats  # (2, cells): what the bound adds to the polynomial
    offset: Floats  # (2, cells): what it adds to values + slopes·d
    share: Floats  # (2, cells): the weight in the smoothed maximum
    sloped: Floats  # by cell: 1 if the polynomial includes slopes·d
    extremes: Floats  # (3, cells): of the slope, its negative, and the negative second derivative
    top: Floats  # by block
    gradient: Floats
    penalty: Floats  # by row: what the tables' errors add to the bound for each unit of the multiplier
    hessian: Floats
    factor: Floats
    vectors: Floats  # (6, rows), scratch
    cooling: Floats  # one number: the temperature as a share of the excess over the goal
    scores: Floats  # (3, variables): for a split there, the cut's place, and the largest part of the score


def workspace(p: Packed) -> Workspace:
    """The scratch arrays for one call of `solve_boxes`."""
    cells, blocks, rows, free = p.cells.shape[1], len(p.kind), p.constants.shape[1], len(p.free)
    return Workspace(
        np.zeros((2, blocks), np.int64),
        np.zeros((2, cells)),
        np.zeros((4, 4, cells)),
        np.zeros((2, 3, cells)),
        np.zeros((2, cells)),
        np.zeros((2, cells)),
        np.zeros((2, cells)),
        np.zeros((2, cells)),
        np.zeros((2, cells)),
        np.zeros(cells),
        np.zeros((3, cells)),
        np.zeros(blocks),
        np.zeros(rows),
        np.zeros(rows),
        np.zeros((rows, rows)),
        np.zeros((free, free)),
        np.zeros((6, rows)),
        np.zeros(1),
        np.zeros((3, len(p.widths))),
    )
