"""Each edge's pieces as polynomials of one degree, with a proved remainder in place of SiLU and the like."""

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.checker.claims.edge_fit import deviations_as_written
from polyverify.claim_shapes import EdgesEntry
from polyverify.errors import InputError
from polyverify.fitting.minimax import exchange
from polyverify.fitting.outgoing_edges import Fan, exact_term, fans_of
from polyverify.fitting.piecewise import PieceGrid, Runs
from polyverify.model import Model
from polyverify.search.branch_and_bound import claimable
from polyverify.search.preparation import Prepared


def _group(fan: Fan, borders: Floats, rows: Ints, degree: int, resolution: int) -> EdgesEntry | None:
    """The fit of those of a fan's edges that share these borders, or None if it has no finite remainder."""
    grid = PieceGrid.over(borders, degree)
    runs = Runs([grid] * len(rows), list(fan.values(rows, grid.x)), degree, exchange)
    found = runs.mergers([list(range(len(borders)))] * len(rows))  # every border stays
    mergers = {fan.start + row: merger for row, merger in zip(rows.tolist(), found, strict=True) if merger}
    if len(mergers) < len(rows):
        return None
    terms = list(map(exact_term, fan.new_terms(mergers)))
    targets, ends = fan.targets[rows], borders[[0, -1]].tolist()
    remainders = deviations_as_written(fan.exact.only(targets), terms, targets, ends, resolution)
    if not np.isfinite(remainders).all():
        return None
    return {
        "layer": fan.exact.first,
        "source": fan.exact.source,
        "targets": targets.tolist(),
        "interval": ends,
        "knots": borders[1:-1].tolist(),
        "origin": next(iter(mergers.values())).basis.origin,
        "coefficients": [merger.coefficients.tolist() for merger in mergers.values()],
        "remainders": claimable(remainders).tolist(),
    }


def edge_polynomials(model: Model, prepared: Prepared, degree: int) -> tuple[list[EdgesEntry], int]:
    """Fit each piece of each edge on the proved range of its source. Also gives the resolution of the proof."""
    program = prepared.program
    resolution = 4 * prepared.choices["resolution"]
    entries = []
    for fan in fans_of(model, prepared.networks[0]):
        proved = program.root.bounds(program.views[0][fan.exact.source])
        groups = fan.groups(proved.lo.item(), proved.hi.item()) if np.isfinite(proved.magnitude) else []
        fits = [fit for borders, rows in groups if (fit := _group(fan, borders, rows, degree, resolution))]
        if not groups or len(fits) < len(groups):
            raise InputError(
                f"The edges from node {fan.exact.source} have no proved range; give a smaller box."
            )
        entries += fits
    return entries, resolution
