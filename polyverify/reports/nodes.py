"""Hidden nodes in words: their names, and which of them leave the grids of their edges."""

from polyverify.claim_shapes import BoundsClaim, GridEntry, Point, stated
from polyverify.digits import above, below, resolving
from polyverify.model import Formula, Model, Sum
from polyverify.model.bases import BSpline, Radial
from polyverify.reports.wording import shortened


def node_names(model: Model, mark: str = "") -> dict[int, str]:
    """A short name for each node. A hidden one is h (sum), p (product) or f (formula), then layer.place and
    `mark`.
    """
    names = dict(enumerate(shortened(name, 16) for name in model.input_names))
    depth = 0
    for layer, nodes in model.placed():
        if model.views[nodes.start][0] == nodes.start:
            depth += 1
            letter = "h" if isinstance(layer, Sum) else "f" if isinstance(layer, Formula) else "p"
            names |= {node: f"{letter}{depth}.{node - nodes.start + 1}{mark}" for node in nodes}
    bases = zip((model.views[node][0] for node in model.outputs), model.output_names, strict=True)
    return names | {base: shortened(name, 16) for base, name in bases if base >= model.inputs}


def telling_grids(claim: BoundsClaim, model: Model) -> list[GridEntry]:
    """The claim's grids that matter: those past which an edge dies away, and not those that extrapolate."""
    sources = {term.source for term in model.terms() if isinstance(term.basis, BSpline | Radial)}
    return [entry for entry in claim["grids"] or () if entry and entry["node"] in sources]


def leaving_nodes(grids: list[GridEntry], model: Model) -> list[tuple[str, str, Point]]:
    """For each node that is proved to leave its grid: its name, the grid, and an input at which it does."""
    names = node_names(model)
    found = []
    for entry in grids:
        if entry["status"] == "leaves":
            lo, hi = entry["grid"]
            step = 1e-6 * (hi - lo)
            # Rounded inward, so that the node leaves the grid as printed.
            text = f"{above(lo, resolving(lo, step))} to {below(hi, resolving(hi, step))}"
            base, scale, shift = model.views[entry["node"]]
            if (scale, shift) != (1, 0):
                text += " (after its scale and shift)"
            found.append((names[base], text, stated(entry["x"])))
    return found
