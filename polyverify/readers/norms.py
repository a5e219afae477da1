"""torch's LayerNorm, RMSNorm and BatchNorm, with a number of edges linear in their width."""

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Formula, Function, Graph, Nodes, Sum, dense_terms
from polyverify.readers.reader import Reader

DEFAULT_EPS = 1e-5
ROUNDED_DEVIATION = "BatchNorm divides by sqrt(running_var + eps), rounded to float64"
_FLOAT32_EPS, _FLOAT64_EPS = 2.0**-23, 2.0**-52  # RMSNorm's default is that of its input's type
_RMS_EPS = (_FLOAT32_EPS, _FLOAT64_EPS, 1e-8, 1e-6, DEFAULT_EPS)
_OTHER_EPS = (DEFAULT_EPS, 1e-6, 1e-3)


def rms_norm(graph: Graph, nodes: Nodes, eps: float) -> Nodes:
    """Add x / sqrt(mean(x²) + eps), over the nodes, to the graph."""
    if not eps > 0:
        raise InputError("A norm's eps is not positive, so it can divide by 0; use a positive one.")
    # A sum of squares has no negative lower bound, so the root's pole stays out of reach.
    squares = graph.add(Sum(1, dense_terms(nodes, Function("x^2"), np.ones((len(nodes), 1, 1)))))
    (shifted,) = graph.affine(graph.divide(squares, len(nodes)), bias=eps)
    # A formula is enclosed on each box afresh. An edge's table could not follow the root down to eps.
    inverse = graph.add(Formula((("input", shifted), ("call", 0, "1/sqrt(x)"))))
    return graph.multiply(nodes, inverse * len(nodes))


def layer_norm(graph: Graph, nodes: Nodes, eps: float) -> Nodes:
    """Add (x - mean) / sqrt(variance + eps), over the nodes, to the graph."""
    total = graph.weighted_sums([[(node, 1) for node in nodes]])
    (mean,) = graph.divide(total, len(nodes))
    return rms_norm(graph, graph.weighted_sums([[(node, 1), (mean, -1)] for node in nodes]), eps)


def batch_norm(graph: Graph, nodes: Nodes, mean: Floats, variance: Floats, eps: float) -> Nodes:
    """Add (x - mean) / sqrt(variance + eps) to the graph, with the running statistics, as at inference."""
    if not (variance + eps > 0).all():
        raise InputError("A BatchNorm's variance plus eps is not positive; use an earlier checkpoint.")
    return graph.divide(nodes, np.sqrt(variance + eps), offset=mean)


def count_inputs(reader: Reader) -> int:
    """How many values a norm takes, by its tensors or else by its recorded shape."""
    tensor = reader.find("weight") or reader.find("running_mean")
    return tensor.shape[-1] if tensor else int(reader.attribute("normalized_shape")[-1])


def _rescaled(reader: Reader, graph: Graph, nodes: Nodes) -> Nodes:
    """Add a norm's learned scale and bias, each of which is optional."""
    reader.explain("")
    scale = reader.take("weight", len(nodes)) if "weight" in reader.tensors else 1.0
    bias = reader.take("bias", len(nodes)) if "bias" in reader.tensors else 0.0
    return graph.affine(nodes, scale, bias)


def _eps(reader: Reader, norm: str) -> float:
    """The norm's eps as the module records it, or else as a guess."""
    if (recorded := reader.attribute("eps")) is not None:
        return float(recorded)
    eps = float(reader.choose(f"{norm}'s eps", list(map(repr, _OTHER_EPS))))
    reader.guess(f"each norm of its shape is a {norm} with eps {eps}")
    return eps


def read_layer_norm(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add a saved LayerNorm to the graph."""
    return _rescaled(reader, graph, layer_norm(graph, sources, _eps(reader, "LayerNorm")))


def read_rms_norm(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add a saved RMSNorm to the graph. Without a recorded eps, torch's default is guessed."""
    if (eps := reader.attribute("eps")) is None:
        eps = float(reader.choose("RMSNorm's eps", [repr(_FLOAT32_EPS), repr(_FLOAT64_EPS)], False))
        reader.guess(f"RMSNorm has eps {eps}, torch's default for the type of its input")
    return _rescaled(reader, graph, rms_norm(graph, sources, float(eps)))


def read_unbiased_norm(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add a norm whose state dict shows a weight and no bias, which RMSNorm and LayerNorm both allow."""
    answers = {f"RMSNorm with eps {eps}": (rms_norm, eps) for eps in _RMS_EPS}
    answers[f"LayerNorm with eps {DEFAULT_EPS}"] = layer_norm, DEFAULT_EPS
    answer = reader.choose("a norm without bias as", list(answers), has_default=False)
    reader.doubt(
        f"The module {reader.label()} has a weight and no bias, so it may be an RMSNorm or a LayerNorm",
        f"each norm without a bias is {answer}",
    )
    normalise, eps = answers[answer]
    return _rescaled(reader, graph, normalise(graph, sources, eps))


def read_batch_norm(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add a saved BatchNorm to the graph. It needs its running statistics."""
    if "running_mean" not in reader.tensors:
        raise InputError(
            f"The BatchNorm {reader.label()} keeps no running statistics, so an output depends on the rest "
            "of its batch; train with track_running_stats=True."
        )
    mean, variance = (reader.take(name, len(sources)) for name in ("running_mean", "running_var"))
    reader.explain("num_batches_tracked")
    reader.assume(ROUNDED_DEVIATION)
    return _rescaled(reader, graph, batch_norm(graph, sources, mean, variance, _eps(reader, "BatchNorm")))
