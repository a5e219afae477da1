"""Each edge's pieces as polynomials of one degree, with a proved remainder in place of SiLU and the like."""

import numpy as np

from polyverify.arrays import Json
from polyverify.checker.claims.edge_fit import deviations_as_written
from polyverify.errors import InputError
from polyverify.fitting.minimax import exchange
from polyverify.fitting.outgoing_edges import exact_term, fans_of
from polyverify.fitting.piecewise import PieceGrid, Runs
from polyverify.model import Model
from polyverify.search.branch_and_bound import claimable
from polyverify.search.preparation import Prepared


def edge_polynomials(model: Model, prepared: Prepared, degree: int) -> tuple[Json, Json]:
    """Fit each piece of each edge on the proved range of its source. Gives that part of the claim, and its proof."""
    program, entries = prepared.program, []
    resolution = 4 * prepared.choices["resolution"]
    for fan in fans_of(model, prepared.networks[0]):
        source = fan.exact.source
        proved = program.root.bounds(program.views[0][source])
        ends = [float(proved.lo[0]), float(proved.hi[0])]
        refusal = InputError(f"The edges from node {source} have no proved range; give a smaller box.")
        if not np.isfinite(ends).all():
            raise refusal
        for borders, rows in fan.groups(*ends):
            grid = PieceGrid.over(borders, degree)
            runs = Runs([grid] * len(rows), list(fan.values(rows, grid.x)), degree, exchange)
            found = runs.mergers([list(range(len(borders)))] * len(rows))  # every border stays
            mergers = {
                fan.start + row: merger for row, merger in zip(rows.tolist(), found, strict=True) if merger
            }
            if len(mergers) < len(rows):
                raise refusal
            (term,), targets = map(exact_term, fan.new_terms(mergers)), fan.targets[rows]
            remainders = deviations_as_written(fan.exact.only(targets), [term], targets, ends, resolution)
            if not np.isfinite(remainders).all():
                raise refusal
            entries.append(
                {
                    "layer": fan.exact.first,
                    "source": source,
                    "targets": targets.tolist(),
                    "interval": ends,
                    "knots": borders[1:-1].tolist(),
                    "origin": next(iter(mergers.values())).basis.origin,
                    "coefficients": [merger.coefficients.tolist() for merger in mergers.values()],
                    "remainders": claimable(remainders).tolist(),
                }
            )
    return {"edges": entries}, {"resolution": resolution}
