"""FastKAN's layer of Gaussians, and FasterKAN's, which has the same tensors for the basis 1 - tanh^2."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Function, Graph, Nodes, Radial, Sum, Term, dense_terms
from polyverify.readers.edges import base_terms
from polyverify.readers.reader import Reader
from polyverify.readers.torch_layers import norm_kind

MARKER = "spline_linear.weight"
BASES = {"gaussian": "FastKAN's Gaussian", "switch": "FasterKAN's 1 - tanh^2"}
_USUAL_DENOMINATOR = 0.33  # the default in FasterKAN versions that do not store it


def count_inputs(reader: Reader) -> int:
    """How many inputs the layer takes. Its weights have a column for each input and centre."""
    return reader.tensors[MARKER].shape[1] // len(reader.take("rbf.grid", None))


def read_layer(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add the layer to the graph.

    Each edge is Σ w[k] · basis(norm(x) - centre[k]), plus a weight times base(x) if there is a base branch.
    """
    centres = reader.take("rbf.grid", None)
    weights = reader.take(MARKER, None, len(sources) * len(centres))
    width = len(weights)
    has_base = reader.has("base_linear.weight", "use_base_update")
    basis_terms = _gaussian_terms if _basis(reader, has_base) == "gaussian" else _switch_terms
    by_input = weights.reshape(width, len(sources), len(centres)).swapaxes(0, 1)
    terms = list(basis_terms(reader, _normalised(reader, graph, sources), centres, by_input))
    if not has_base:
        return graph.add(Sum(width, tuple(terms)))
    base_weights = reader.take("base_linear.weight", width, len(sources)).T
    terms += base_terms(graph, sources, reader.base("base_activation"), base_weights)
    bias = reader.take("base_linear.bias", width) if "base_linear.bias" in reader.tensors else None
    return graph.add(Sum(width, tuple(terms), bias))


def _normalised(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add the layer's norm, if it has one. An Identity in its place is harmless; anything else stays unexplained."""
    norm = reader.within("layernorm.")
    kind = None if reader.attribute("use_layernorm") is False else norm_kind(norm)
    return kind.read_layer(norm, graph, sources) if kind else sources


def _number(reader: Reader, name: str) -> float | None:
    """A number that is stored as a tensor or as a plain attribute."""
    if stored := reader.find(name):
        return float(reader.take(name, *[1] * len(stored.shape)).item())
    return None if (recorded := reader.attribute(name)) is None else float(recorded)


def _basis(reader: Reader, has_base: bool) -> str:
    """The key of `BASES`: as the user names it, or else as the module's class and tensors suggest."""
    if reader.options.basis is not None:
        if (name := reader.options.basis.strip().lower()) not in BASES:
            raise InputError(f"The basis {name[:40]!r} is unknown; pass --basis with {' or '.join(BASES)}.")
        reader.assume(f"the basis is {BASES[name]}, as given")
        return name
    kind = reader.module("rbf.").kind or ""
    is_faster = "Switch" in kind or _number(reader, "rbf.inv_denominator") is not None
    name = reader.choose("--basis", ["switch", "gaussian"] if is_faster else ["gaussian", "switch"])
    if is_faster or not (kind.endswith("RadialBasisFunction") if kind else has_base):
        reader.doubt(
            f"The basis {reader.label('rbf')} may be FastKAN's or one of the versions of FasterKAN's",
            f"the basis is {BASES[name]}",
            f"name it with --basis {' or --basis '.join(BASES)}",
        )
    elif name != "gaussian":
        reader.guess(f"the basis is {BASES[name]}")
    return name


def _gaussian_terms(reader: Reader, sources: Nodes, centres: Floats, weights: Floats) -> Iterator[Term]:
    """FastKAN's edges, on the basis exp(-((x - centre) / width)²)."""
    width = _number(reader, "rbf.denominator")
    basis = Radial(tuple(centres.tolist()), _grid_step(reader, centres) if width is None else abs(width))
    yield from dense_terms(sources, basis, weights)


def _grid_step(reader: Reader, centres: Floats) -> float:
    """The mean distance between the centres, which is FastKAN's default width."""
    steps = np.diff(centres)
    if not steps.size:
        raise InputError("A grid of one Gaussian does not give its width; save the whole module.")
    if np.ptp(steps) > 0.1 * abs(steps.mean()):  # loose enough for a uniform grid in bfloat16
        reader.doubt("The Gaussians' centres were trained, which hides their width", "it is their mean step")
    reader.guess("the Gaussians' width is the grid step, which the file does not record")
    return float(abs(centres[-1] - centres[0]) / len(steps))


def _switch_terms(reader: Reader, sources: Nodes, centres: Floats, weights: Floats) -> Iterator[Term]:
    """FasterKAN's edges, on the basis 1 - tanh²((x - centre) · factor)."""
    for flag in ("rbf.train_grid", "rbf.train_inv_denominator"):
        reader.explain(flag)
    stored = _number(reader, "rbf.inv_denominator")
    if stored is None:
        stored = 1 / (_number(reader, "rbf.denominator") or _USUAL_DENOMINATOR)
    # One widely copied version stores the factor and then leaves it out of its forward pass.
    factor = float(reader.choose("FasterKAN's factor", [repr(stored), "1.0"]))
    reader.guess(f"the basis of {reader.label()} is 1 - tanh^2((x - centre) * {factor})")
    if any(Fraction(centre) * Fraction(factor) != centre * factor for centre in centres.tolist()):
        reader.assume("each of FasterKAN's centres times its factor is rounded to float64")
    bases = [Function("sech2", factor, -centre * factor) for centre in centres.tolist()]
    targets = tuple(range(weights.shape[1]))
    for source, rows in zip(sources, weights, strict=True):
        yield from (Term(source, targets, basis, rows[:, k, None]) for k, basis in enumerate(bases))
