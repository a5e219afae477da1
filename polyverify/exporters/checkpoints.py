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
from polyverify.exporters.programs import NO_FINITE_BOUND
from polyverify.exporters.pykan_files import SYMBOLIC, StoredLayer, print_pykan
from polyverify.exporters.rounding import SMALL_SHARE, Plan, RoundingSearch
from polyverify.model import BSpline, Formula, Function, Model, Origin, Pieces, Product, Sum, Term
from polyverify.progress import staged
from polyverify.proving.distance import Comparison
from polyverify.readers.load import load
from polyverify.search.branch_and_bound import Limits
from polyverify.search.sampling import random_points

_CACHED_ROWS = 256
_MOST_BOXES = 1 << 13  # tuned


def _unfit(cause: str) -> InputError:
    """The error for a model whose form pykan lacks."""
    return InputError(
        f"pykan cannot hold this model, since {cause}; compress with --form pykan, or export to c or onnx."
    )


@dataclass(frozen=True)
class _Stage:
    """One of pykan's layers, by the model's nodes.

    The edges of `layer` lead from the `sources` to the `sums`. Each of pykan's `subnodes` is an affine copy of
    a sum. Its `nodes` are the first subnodes as they are, and then products of `arities` subnodes each.
    """

    layer: Sum
    sums: range
    sources: Sequence[int]
    subnodes: Sequence[int]
    nodes: Sequence[int]
    arities: Sequence[int]


def _stages(model: Model) -> list[_Stage]:
    """The model as pykan's layers, found from the outputs backwards. Raises InputError if it has another form."""
    if any(isinstance(layer, Formula) for layer in model.layers):
        raise _unfit("it has a gate or a formula")
    groups = dict(_products(model))
    inputs = range(model.inputs)
    layers = model.sums()
    if not layers or any(source not in inputs for source in layers[0][0].sources):
        # pykan feeds the inputs straight to its first layer, so scaled inputs need a layer of their own.
        copies = tuple(Term(i, (i,), Function("x"), np.ones((1, 1))) for i in inputs)
        layers.insert(0, (Sum(len(inputs), copies), inputs))
    stages = []
    nodes = list(model.outputs)
    for depth, (layer, sums) in reversed(list(enumerate(layers))):
        factors = [groups.get(model.views[node][0], (node,)) for node in nodes]
        arities = [len(group) for group in factors]
        subnodes = [node for group in factors for node in group]
        if any(model.views[node][0] not in sums for node in subnodes):
            raise _unfit("an edge or a product skips a layer")
        if sorted(arities, key=lambda arity: arity > 1) != arities:
            raise _unfit("a product comes before a sum among its outputs")
        used = sorted(layer.sources, key=lambda node: len(groups.get(model.views[node][0], (node,))) > 1)
        sources = (used or [layers[depth - 1][1][0]]) if depth else list(inputs)
        products = [arity for arity in arities if arity > 1]
        stages.append(_Stage(layer, sums, sources, subnodes, nodes, products))
        nodes = sources
    return stages[::-1]


def _padded(knots: Sequence[float], count: int) -> Floats:
    """The knots continued evenly up to `count`, since a layer's grids have one length. New splines get the weight
    0.
    """
    step = (knots[-1] - knots[0]) / (len(knots) - 1) or 1.0
    return np.append(knots, knots[-1] + step * np.arange(1, count - len(knots) + 1))


class _Tensors:
    """The edges of one layer in pykan's three parts (spline, SiLU and symbolic), by source and by sum."""

    def __init__(self, stage: _Stage) -> None:
        splines = [term.basis for term in stage.layer.terms if isinstance(term.basis, BSpline)]
        self.degree = splines[0].degree if splines else 3
        shape = len(stage.sources), stage.layer.width
        if not self.degree or any(basis.degree != self.degree for basis in splines):
            raise _unfit("the splines of a layer differ in degree, or have degree 0")
        self.count = max([2 * self.degree + 2, *(len(basis.knots) for basis in splines)])
        self.grids: dict[int, tuple[float, ...]] = {}
        self.coef = np.zeros((*shape, self.count - self.degree - 1))
        self.base = np.zeros(shape)
        self.names = np.full(shape, "0", dtype=object)
        self.affine = np.zeros((*shape, 3))
        self.bias = np.zeros(shape[1]) if stage.layer.bias is None else stage.layer.bias.copy()
        places = {source: i for i, source in enumerate(stage.sources)}
        for term in stage.layer.terms:
            self._add(places[term.source], list(term.targets), term)

    def _add(self, i: int, targets: list[int], term: Term) -> None:
        """Put a term that leaves source `i` into the part that can hold it."""
        basis, weights = term.basis, term.weights
        if isinstance(basis, Pieces) and not basis.knots and basis.degree <= 1:
            self.bias[targets] += weights[:, 0]
            basis = Function("x", 1.0, -basis.origin)
            weights = weights[:, 1:]
        if not weights.any():
            return
        if isinstance(basis, BSpline):
            if self.grids.setdefault(i, basis.knots) != basis.knots:
                raise _unfit("the splines that leave a node differ in their knots")
            self.coef[i, targets, : basis.size] += weights
        elif basis == Function("silu"):
            self.base[i, targets] += weights[:, 0]
        elif isinstance(basis, Function) and basis.name in SYMBOLIC and (self.names[i, targets] == "0").all():
            self.names[i, targets] = basis.name
            self.affine[i, targets, :2] = basis.a, basis.b
            self.affine[i, targets, 2] = weights[:, 0]
        else:
            raise _unfit("an edge is not one B-spline, SiLU and one of pykan's symbolic functions")


def _layer(stage: _Stage, job: Job) -> StoredLayer:
    """A layer of the checkpoint, in the job's type. pykan's sums have no bias, so that moves to the subnodes."""
    tensors = _Tensors(stage)
    views = job.model.views
    bases, scales, shifts = map(np.array, zip(*(views[node] for node in stage.subnodes), strict=True))
    rows = bases - stage.sums.start
    plain = np.linspace(-1, 1, tensors.count).tolist()  # the grid of a source that has no spline
    maps = np.array([(1.0, 0.0) if views[node][0] in stage.sums else views[node][1:] for node in stage.nodes])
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
    return StoredLayer(tensors.degree, stage.arities, tensors.names[:, rows].T.tolist(), rounded)


def _products(model: Model) -> Iterator[tuple[int, Sequence[int]]]:
    """Each product node, with its factors."""
    for layer, nodes in model.placed():
        if isinstance(layer, Product):
            yield from zip(nodes, layer.groups, strict=True)


def conversion(job: Job, stored: Model) -> Comparison:
    """The job's model beside its checkpoint, with each sum and product linked to the node that it copies."""
    model = job.model
    links = {}
    stored_products = _products(stored)
    for stage, (_, nodes) in zip(_stages(model), stored.sums(), strict=True):
        if stage.sums.start:  # a layer that only copies the inputs has no counterpart
            bias = _Tensors(stage).bias
            copies = {model.views[subnode][0]: row for row, subnode in enumerate(stage.subnodes)}
            for base, row in copies.items():
                links[nodes[row]] = Link(base, 1.0, -float(bias[base - stage.sums.start]))
        for node in stage.nodes[len(stage.nodes) - len(stage.arities) :]:
            links[next(stored_products)[0]] = Link(model.views[node][0])
    return Comparison(model, stored, job.box, links)


def read_back(files: Mapping[str, bytes], name: str) -> Model:
    """The model that a checkpoint's files hold, with their digests as its origin."""
    digests = tuple((file, hashlib.sha256(content).hexdigest()) for file, content in files.items())
    with TemporaryDirectory() as folder:
        for file, content in files.items():
            Path(folder, file).write_bytes(content)
        return replace(load(Path(folder, f"{name}_state")), origin=Origin("pykan 0.2", digests))


def write_checkpoint(job: Job) -> Draft:
    """The model as a checkpoint. This writer is not trusted: the proof is about its files as they are read back."""
    precision = job.precision
    with np.errstate(all="ignore"):
        layers = [_layer(stage, job) for stage in _stages(job.model)]
        inputs = Inputs.of(Interval(*job.box.T), precision.nearest(job.box), precision, widen=True)
        if not np.isfinite(inputs.box.magnitude).all():
            raise NoBound("the box is beyond the range of the type")
        rows = random_points(job.box, _CACHED_ROWS, np.random.default_rng(0))
        by_ending = print_pykan(layers, precision, rows)
        files = {job.name + ending: content for ending, content in by_ending.items()}
        stored = read_back(files, job.name)
        rounding = RoundingSearch(job, Plan([stored], inputs)).run()
    if rounding is None:
        raise NoBound(NO_FINITE_BOUND)
    comparison = conversion(job, stored)
    small = np.minimum(SMALL_SHARE * job.proved, 0.5 * (job.room - rounding.added))
    aim = np.maximum(small, 4 * comparison.seen + 1e-300)
    limits = Limits(_MOST_BOXES, job.deadline.share(0.6))
    distance = comparison.prove(aim, None, limits, staged(job.progress, "Bounding the conversion"))
    found = rounding.after(distance, job.proved)
    network = Network(stored.content)
    witness = job.witness(
        job.points, lambda x: stored.evaluate(precision.nearest(x)), lambda x: network(precision.nearest(x))
    )
    proof = {
        "checkpoint": stored.content,
        "distance": found.proof["distance"],
        "rounding": {key: found.proof[key] for key in ("flows", "tree")},
    }
    size = np.dtype(precision.dtype).itemsize
    data_bytes = size * sum(tensor.size for layer in layers for tensor in layer.tensors.values())
    costs = replace(model_costs(stored, size), data_bytes=data_bytes)
    return Draft(job.claim(by_ending, job.box, found.bounds, witness), proof, found.notes, costs, files)
