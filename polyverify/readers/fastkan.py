"""FastKAN's layer of Gaussians, and FasterKAN's, which has the same tensors for the basis 1 - tanh^2."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Function, Graph, Radial, Sum, Term
from polyverify.readers.edges import base_terms
from polyverify.readers.operations import Nodes, dense_terms
from polyverify.readers.reading import Reading
from polyverify.readers.torch_layers import norm_kind

MARKER = "spline_linear.weight"
BASES = {"gaussian": "FastKAN's Gaussian", "switch": "FasterKAN's 1 - tanh^2"}
_USUAL_DENOMINATOR = 0.33  # the default in FasterKAN versions that do not store it


def count_inputs(reading: Reading) -> int:
    return reading.tensors[MARKER].shape[1] // len(reading.take("rbf.grid", None))


def read_layer(reading: Reading, graph: Graph, sources: Nodes) -> Nodes:
    centres = reading.take("rbf.grid", None)
    weights = reading.take(MARKER, None, len(sources) * len(centres))
    width = len(weights)
    has_base = reading.has("base_linear.weight", "use_base_update")
    basis_terms = _gaussian_terms if _basis(reading, has_base) == "gaussian" else _switch_terms
    by_input = weights.reshape(width, len(sources), len(centres)).swapaxes(0, 1)
    terms = list(basis_terms(reading, _normalised(reading, graph, sources), centres, by_input))
    if not has_base:
        return graph.add(Sum(width, tuple(terms)))
    base_weights = reading.take("base_linear.weight", width, len(sources)).T
    terms += base_terms(graph, sources, reading.base("base_activation"), base_weights)
    bias = reading.take("base_linear.bias", width) if "base_linear.bias" in reading.tensors else None
    return graph.add(Sum(width, tuple(terms), bias))


def _normalised(reading: Reading, graph: Graph, sources: Nodes) -> Nodes:
    """An Identity in the norm's place is harmless, and anything else stays unexplained."""
    norm = reading.within("layernorm.")
    kind = None if reading.attribute("use_layernorm") is False else norm_kind(norm)
    return kind.read_layer(norm, graph, sources) if kind else sources


def _number(reading: Reading, name: str) -> float | None:
    """A number that is stored as a tensor or as a plain attribute."""
    if stored := reading.find(name):
        return float(reading.take(name, *[1] * len(stored.shape)).item())
    return None if (recorded := reading.attribute(name)) is None else float(recorded)


def _basis(reading: Reading, has_base: bool) -> str:
    if reading.options.basis is not None:
        if (name := reading.options.basis.strip().lower()) not in BASES:
            raise InputError(f"The basis {name[:40]!r} is unknown; pass --basis with {' or '.join(BASES)}.")
        reading.assume(f"the basis is {BASES[name]}, as given")
        return name
    kind = reading.module("rbf.").kind or ""
    is_faster = "Switch" in kind or _number(reading, "rbf.inv_denominator") is not None
    name = reading.choose("--basis", ["switch", "gaussian"] if is_faster else ["gaussian", "switch"])
    if is_faster or not (kind.endswith("RadialBasisFunction") if kind else has_base):
        reading.doubt(
            f"The basis {reading.label('rbf')} may be FastKAN's or one of the versions of FasterKAN's",
            f"the basis is {BASES[name]}",
            f"name it with --basis {' or --basis '.join(BASES)}",
        )
    elif name != "gaussian":
        reading.guess(f"the basis is {BASES[name]}")
    return name


def _gaussian_terms(reading: Reading, sources: Nodes, centres: Floats, weights: Floats) -> Iterator[Term]:
    width = _number(reading, "rbf.denominator")
    basis = Radial(tuple(centres.tolist()), _grid_step(reading, centres) if width is None else abs(width))
    yield from dense_terms(sources, basis, weights)


def _grid_step(reading: Reading, centres: Floats) -> float:
    steps = np.diff(centres)
    if not steps.size:
        raise InputError("A grid of one Gaussian does not give its width; save the whole module.")
    if np.ptp(steps) > 0.1 * abs(steps.mean()):  # loose enough for a uniform grid in bfloat16
        reading.doubt("The Gaussians' centres were trained, which hides their width", "it is their mean step")
    reading.guess("the Gaussians' width is the grid step, which the file does not record")
    return float(abs(centres[-1] - centres[0]) / len(steps))


def _switch_terms(reading: Reading, sources: Nodes, centres: Floats, weights: Floats) -> Iterator[Term]:
    for flag in ("rbf.train_grid", "rbf.train_inv_denominator"):
        reading.explain(flag)
    stored = _number(reading, "rbf.inv_denominator")
    if stored is None:
        stored = 1 / (_number(reading, "rbf.denominator") or _USUAL_DENOMINATOR)
    # One widely copied version stores the factor and then leaves it out of its forward pass.
    factor = float(reading.choose("FasterKAN's factor", [repr(stored), "1.0"]))
    reading.guess(f"the basis of {reading.label()} is 1 - tanh^2((x - centre) * {factor})")
    if any(Fraction(centre) * Fraction(factor) != centre * factor for centre in centres.tolist()):
        reading.assume("each of FasterKAN's centres times its factor is rounded to float64")
    bases = [Function("sech2", factor, -centre * factor) for centre in centres.tolist()]
    targets = tuple(range(weights.shape[1]))
    for source, rows in zip(sources, weights, strict=True):
        yield from (Term(source, targets, basis, rows[:, k, None]) for k, basis in enumerate(bases))
