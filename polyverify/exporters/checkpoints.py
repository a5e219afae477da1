"""A model as the tensors of a pykan checkpoint."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import Link
from polyverify.checker.claims.export.inputs import Inputs
from polyverify.checker.network.graph import Network
from polyverify.errors import InputError
from polyverify.exporters.costs import model_costs
from polyverify.exporters.job import Draft, Job, NoBound
from polyverify.exporters.pinning import nested
from polyverify.exporters.programs import NO_FINITE_BOUND
from polyverify.exporters.pykan_files import SYMBOLIC, Layer, print_pykan
from polyverify.exporters.rounding import SMALL_SHARE, Plan, RoundingSearch
from polyverify.model import BSpline, Formula, Function, Model, Origin, Pieces, Product, Sum, Term
from polyverify.progress import staged
from polyverify.proving.distance import Comparison
from polyverify.readers.load import load
from polyverify.search.branch_and_bound import Limits, claimable
from polyverify.search.sampling import random_points

_CACHED_ROWS = 256
_MOST_BOXES = 1 << 13  # tuned


def _unfit(cause: str) -> InputError:
    return InputError(
        f"pykan cannot hold this model, since {cause}; compress with --form pykan, or export to c or onnx."
    )


@dataclass(frozen=True)
class _Stage:
    """One of pykan's layers, by the model's nodes. Each subnode is an affine copy of a node in `own`."""

    layer: Sum
    own: range
    sources: Sequence[int]
    subnodes: Sequence[int]
    nodes: Sequence[int]
    arities: Sequence[int]


def _stages(model: Model) -> list[_Stage]:
    if any(isinstance(layer, Formula) for layer in model.layers):
        raise _unfit("it has a gate or a formula")
    groups = {
        node: group
        for layer, nodes in model.placed()
        if isinstance(layer, Product)
        for node, group in zip(nodes, layer.groups, strict=True)
    }
    inputs, sums = range(model.inputs), model.sums()
    if not sums or any(source not in inputs for source in sums[0][0].sources):
        # pykan feeds the inputs straight to its first layer, so scaled inputs need a layer of their own.
        sums.insert(
            0,
            (Sum(len(inputs), tuple(Term(i, (i,), Function("x"), np.ones((1, 1))) for i in inputs)), inputs),
        )
    stages, nodes = [], list(model.outputs)
    for depth, (layer, own) in reversed(list(enumerate(sums))):
        factors = [groups.get(model.views[node][0], (node,)) for node in nodes]
        arities, subnodes = [len(group) for group in factors], [node for group in factors for node in group]
        if any(model.views[node][0] not in own for node in subnodes):
            raise _unfit("an edge or a product skips a layer")
        if sorted(arities, key=lambda arity: arity > 1) != arities:
            raise _unfit("a product comes before a sum among its outputs")
        used = sorted(layer.sources, key=lambda node: len(groups.get(model.views[node][0], "x")) > 1)
        sources = (used or [sums[depth - 1][1][0]]) if depth else list(inputs)
        stages.append(_Stage(layer, own, sources, subnodes, nodes, [arity for arity in arities if arity > 1]))
        nodes = sources
    return stages[::-1]


def _padded(knots: Sequence[float], count: int) -> Floats:
    """Further knots, whose splines get the coefficient 0."""
    step = (knots[-1] - knots[0]) / (len(knots) - 1) or 1.0
    return np.append(knots, knots[-1] + step * np.arange(1, count - len(knots) + 1))


class _Tensors:
    """The edges of one layer, by source and by the layer's own node."""

    def __init__(self, stage: _Stage) -> None:
        splines = [term.basis for term in stage.layer.terms if isinstance(term.basis, BSpline)]
        self.degree, shape = splines[0].degree if splines else 3, (len(stage.sources), stage.layer.width)
        if not self.degree or any(basis.degree != self.degree for basis in splines):
            raise _unfit("the splines of a layer differ in degree, or have degree 0")
        self.count = max([2 * self.degree + 2, *(len(basis.knots) for basis in splines)])
        self.grids: dict[int, tuple[float, ...]] = {}
        self.coef, self.base = np.zeros((*shape, self.count - self.degree - 1)), np.zeros(shape)
        self.names, self.affine = np.full(shape, "0", dtype=object), np.zeros((*shape, 3))
        self.bias = np.zeros(shape[1]) if stage.layer.bias is None else stage.layer.bias.copy()
        places = {source: i for i, source in enumerate(stage.sources)}
        for term in stage.layer.terms:
            self._add(places[term.source], list(term.targets), term)

    def _add(self, i: int, targets: list[int], term: Term) -> None:
        basis, weights = term.basis, term.weights
        if isinstance(basis, Pieces) and not basis.knots and basis.degree <= 1:
            self.bias[targets] += weights[:, 0]
            basis, weights = Function("x", 1.0, -basis.origin), weights[:, 1:]
        if not weights.any():
            return
        if isinstance(basis, BSpline):
            if self.grids.setdefault(i, basis.knots) != basis.knots:
                raise _unfit("the splines that leave a node differ in their knots")
            self.coef[i, targets, : basis.size] += weights
        elif basis == Function("silu"):
            self.base[i, targets] += weights[:, 0]
        elif isinstance(basis, Function) and basis.name in SYMBOLIC and (self.names[i, targets] == "0").all():
            self.names[i, targets], self.affine[i, targets] = basis.name, (basis.a, basis.b, 0)
            self.affine[i, targets, 2] = weights[:, 0]
        else:
            raise _unfit("an edge is not one B-spline, SiLU and one of pykan's symbolic functions")


def _layer(model: Model, stage: _Stage, job: Job) -> tuple[Layer, Floats]:
    """A layer of the checkpoint, and the biases that moved from its sums to its subnodes."""
    tensors, views = _Tensors(stage), model.views
    bases, scales, shifts = map(np.array, zip(*(views[node] for node in stage.subnodes), strict=True))
    rows, plain = bases - stage.own.start, np.linspace(-1, 1, tensors.count).tolist()
    maps = np.array([(1.0, 0.0) if views[node][0] in stage.own else views[node][1:] for node in stage.nodes])
    numbers = {
        "grid": [_padded(tensors.grids.get(i, plain), tensors.count) for i in range(len(stage.sources))],
        "coef": tensors.coef[:, rows],
        "scale_base": tensors.base[:, rows],
        "affine": tensors.affine[:, rows].transpose(1, 0, 2),
        "subnode_scale": scales,
        "subnode_bias": scales * tensors.bias[rows] + shifts,
        "node_scale": maps[:, 0],
        "node_bias": maps[:, 1],
    }
    rounded = {key: job.precision.nearest(value) for key, value in numbers.items()}
    if not all(np.isfinite(tensor).all() for tensor in rounded.values()):
        raise NoBound("a number of the model is beyond the range of the type")
    layer = Layer(tensors.degree, stage.arities, tensors.names[:, rows].T.tolist(), rounded)
    return layer, tensors.bias[rows]


def _links(
    model: Model, stored: Model, stages: Sequence[_Stage], biases: Sequence[Floats]
) -> Iterator[tuple[int, Link]]:
    stored_products = (
        node for layer, nodes in stored.placed() if isinstance(layer, Product) for node in nodes
    )
    for stage, bias, (_, nodes) in zip(stages, biases, stored.sums(), strict=True):
        copies = {model.views[subnode][0]: row for row, subnode in enumerate(stage.subnodes)}
        if stage.own.start:
            yield from ((nodes[row], Link(base, 1.0, -float(bias[row]))) for base, row in copies.items())
        products = stage.nodes[len(stage.nodes) - len(stage.arities) :]
        for node in products:
            yield next(stored_products), Link(model.views[node][0])


def checkpoint_origin(files: Mapping[str, bytes]) -> Origin:
    return Origin(
        "pykan 0.2", tuple((name, hashlib.sha256(data).hexdigest()) for name, data in files.items())
    )


def read_back(files: Mapping[str, bytes], name: str) -> Model:
    """The model that a checkpoint's files hold."""
    with TemporaryDirectory() as folder:
        for file, content in files.items():
            Path(folder, file).write_bytes(content)
        return replace(load(Path(folder, f"{name}_state")), origin=checkpoint_origin(files))


def write_checkpoint(job: Job) -> Draft:
    """The writer is not trusted: the proof is about its files as they are read back."""
    stages, precision = _stages(job.model), job.precision
    with np.errstate(all="ignore"):
        layers, biases = zip(*(_layer(job.model, stage, job) for stage in stages), strict=True)
        inputs = Inputs.of(Interval(*job.box.T), precision.nearest(job.box), precision, widen=True)
        if not np.isfinite(inputs.box.magnitude).all():
            raise NoBound("the box is beyond the range of the type")
        rows = random_points(job.box, _CACHED_ROWS, np.random.default_rng(0))
        files = print_pykan(layers, job.name, precision, rows)
        stored = read_back(files, job.name)
        rounding = RoundingSearch(job, Plan([stored], inputs)).run()
    if rounding is None:
        raise NoBound(NO_FINITE_BOUND)
    comparison = Comparison(job.model, stored, job.box, dict(_links(job.model, stored, stages, biases)))
    small = np.minimum(SMALL_SHARE * job.proved, 0.5 * (job.room - rounding.added))
    aim = np.maximum(small, 4 * comparison.seen + 1e-300)
    limits = Limits(_MOST_BOXES, job.deadline.share(0.6))
    proposal = comparison.prove(aim, None, limits, staged(job.progress, "Bounding the conversion"))
    bounds = claimable((Interval(job.proved) + np.array(proposal.claim["bounds"]) + rounding.added).hi)
    network, seen = Network(stored.content), stored.evaluate(precision.nearest(job.points))
    claim = {
        "covers": list(files),
        "accepted": job.box.tolist(),
        "bounds": bounds.tolist(),
        "witness": job.witness(job.points, lambda x: network(precision.nearest(x)), seen),
        "bands": [],
    }
    proof = {
        "checkpoint": stored.content,
        "distance": nested(proposal),
        "rounding": {key: rounding.proof[key] for key in ("flows", "tree")},
    }
    notes = {
        "boxes": proposal.notes["boxes"] + rounding.notes["boxes"],
        "timed_out": proposal.notes["timed_out"] or rounding.notes["timed_out"],
    }
    size = np.dtype(precision.dtype).itemsize
    data_bytes = size * sum(tensor.size for layer in layers for tensor in layer.tensors.values())
    return Draft(
        claim, proof, notes, replace(model_costs(stored, size), data_bytes=data_bytes), lambda _: files
    )
