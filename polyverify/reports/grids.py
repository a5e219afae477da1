"""Hidden nodes that leave the grids of their edges, for the terminal and the report of `bounds`."""

from polyverify.claim_shapes import BoundsClaim, GridEntry
from polyverify.digits import above, below, resolving
from polyverify.model import Model
from polyverify.model.bases import BSpline, Radial


def telling_grids(claim: BoundsClaim, model: Model) -> list[GridEntry]:
    """The claim's grids past which an edge dies away. A clamped spline extrapolates, so its grid tells nothing."""
    terms = (term for layer, _ in model.sums() for term in layer.terms)
    sources = {term.source for term in terms if isinstance(term.basis, BSpline | Radial)}
    return [entry for entry in claim["grids"] or () if entry and entry["node"] in sources]


def grid_text(entry: GridEntry, model: Model) -> str:
    """The grid of a node that leaves it. It is rounded inward, so that the node leaves it as printed."""
    lo, hi = entry["grid"]
    step = 1e-6 * (hi - lo)
    text = f"{above(lo, resolving(lo, step))} to {below(hi, resolving(hi, step))}"
    _, scale, shift = model.views[entry["node"]]
    return text if (scale, shift) == (1, 0) else f"{text} (after its scale and shift)"
