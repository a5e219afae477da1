"""torch's LayerNorm, RMSNorm and BatchNorm, with a number of edges linear in their width."""

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Formula, Function, Graph, Sum
from polyverify.readers import operations
from polyverify.readers.operations import Nodes
from polyverify.readers.reading import Reading

DEFAULT_EPS = 1e-5
ROUNDED_DEVIATION = "BatchNorm divides by sqrt(running_var + eps), rounded to float64"
_FLOAT32_EPS, _FLOAT64_EPS = 2.0**-23, 2.0**-52  # RMSNorm's default is that of its input's type
_RMS_EPS = (_FLOAT32_EPS, _FLOAT64_EPS, 1e-8, 1e-6, DEFAULT_EPS)
_OTHER_EPS = (DEFAULT_EPS, 1e-6, 1e-3)


def rms_norm(graph: Graph, nodes: Nodes, eps: float) -> Nodes:
    """Divide by the root of eps plus the mean square."""
    if not eps > 0:
        raise InputError("A norm's eps is not positive, so it can divide by 0; use a positive one.")
    # A sum of squares has no negative lower bound, so the root's pole stays out of reach.
    squares = graph.add(Sum(1, operations.dense_terms(nodes, Function("x^2"), np.ones((len(nodes), 1, 1)))))
    (shifted,) = operations.affine(graph, operations.divide(graph, squares, len(nodes)), bias=eps)
    # A formula is enclosed on each box afresh. An edge's table could not follow the root down to eps.
    inverse = graph.add(Formula((("input", shifted), ("call", 0, "1/sqrt(x)"))))
    return operations.multiply(graph, nodes, inverse * len(nodes))


def layer_norm(graph: Graph, nodes: Nodes, eps: float) -> Nodes:
    total = operations.signed_sums(graph, [[(node, 1) for node in nodes]])
    (mean,) = operations.divide(graph, total, len(nodes))
    return rms_norm(graph, operations.signed_sums(graph, [[(node, 1), (mean, -1)] for node in nodes]), eps)


def batch_norm(graph: Graph, nodes: Nodes, mean: Floats, variance: Floats, eps: float) -> Nodes:
    """As at inference, with the running statistics."""
    if not (variance + eps > 0).all():
        raise InputError("A BatchNorm's variance plus eps is not positive; use an earlier checkpoint.")
    return operations.standardise(graph, nodes, mean, np.sqrt(variance + eps))


def count_inputs(reading: Reading) -> int:
    tensor = reading.find("weight") or reading.find("running_mean")
    return tensor.shape[-1] if tensor else int(reading.attribute("normalized_shape")[-1])


def _rescaled(reading: Reading, graph: Graph, nodes: Nodes) -> Nodes:
    """The learned scale and bias, each of which is optional."""
    reading.explain("")
    scale = reading.take("weight", len(nodes)) if "weight" in reading.tensors else 1.0
    bias = reading.take("bias", len(nodes)) if "bias" in reading.tensors else 0.0
    return operations.affine(graph, nodes, scale, bias)


def _eps(reading: Reading, norm: str) -> float:
    if (recorded := reading.attribute("eps")) is not None:
        return float(recorded)
    eps = float(reading.choose(f"{norm}'s eps", list(map(repr, _OTHER_EPS))))
    reading.guess(f"each norm of its shape is a {norm} with eps {eps}")
    return eps


def read_layer_norm(reading: Reading, graph: Graph, sources: Nodes) -> Nodes:
    return _rescaled(reading, graph, layer_norm(graph, sources, _eps(reading, "LayerNorm")))


def read_rms_norm(reading: Reading, graph: Graph, sources: Nodes) -> Nodes:
    if (eps := reading.attribute("eps")) is None:
        eps = float(reading.choose("RMSNorm's eps", [repr(_FLOAT32_EPS), repr(_FLOAT64_EPS)], False))
        reading.guess(f"RMSNorm has eps {eps}, torch's default for the type of its input")
    return _rescaled(reading, graph, rms_norm(graph, sources, float(eps)))


def read_unbiased_norm(reading: Reading, graph: Graph, sources: Nodes) -> Nodes:
    """A state dict shows a weight and no bias, which RMSNorm and LayerNorm both allow."""
    answers = {f"RMSNorm with eps {eps}": (rms_norm, eps) for eps in _RMS_EPS}
    answers[f"LayerNorm with eps {DEFAULT_EPS}"] = layer_norm, DEFAULT_EPS
    answer = reading.choose("a norm without bias as", list(answers), has_default=False)
    reading.doubt(
        f"The module {reading.label()} has a weight and no bias, so it may be an RMSNorm or a LayerNorm",
        f"each norm without a bias is {answer}",
    )
    normalise, eps = answers[answer]
    return _rescaled(reading, graph, normalise(graph, sources, eps))


def read_batch_norm(reading: Reading, graph: Graph, sources: Nodes) -> Nodes:
    if "running_mean" not in reading.tensors:
        raise InputError(
            f"The BatchNorm {reading.label()} keeps no running statistics, so an output depends on the rest "
            "of its batch; train with track_running_stats=True."
        )
    mean, variance = (reading.take(name, len(sources)) for name in ("running_mean", "running_var"))
    reading.explain("num_batches_tracked")
    reading.assume(ROUNDED_DEVIATION)
    return _rescaled(reading, graph, batch_norm(graph, sources, mean, variance, _eps(reading, "BatchNorm")))
