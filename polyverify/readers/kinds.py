"""The kinds of KAN layer, each known by a tensor that marks it, and where they lie in a checkpoint."""

import re

from polyverify.errors import InputError
from polyverify.readers import chebykan, efficient_kan, fastkan, fourier, pykan
from polyverify.readers.checkpoint import Checkpoint
from polyverify.readers.reader import Reader
from polyverify.readers.torch_layers import LayerKind, inputs_along

PYKAN = LayerKind("pykan 0.2", pykan.count_network_inputs, pykan.read_network)
EARLY_PYKAN = PYKAN._replace(name="pykan 0.0")
PYKAN_NETWORKS = PYKAN, EARLY_PYKAN
LIBRARIES = "pykan, efficient-kan, FastKAN, FasterKAN, ChebyKAN or FourierKAN"  # for messages
_KINDS = {
    pykan.MARKER: PYKAN,
    efficient_kan.MARKER: LayerKind(
        "efficient-kan", inputs_along(efficient_kan.MARKER, 1), efficient_kan.read_layer
    ),
    fastkan.MARKER: LayerKind("FastKAN", fastkan.count_inputs, fastkan.read_layer),
    chebykan.MARKER: LayerKind("ChebyKAN", chebykan.count_inputs, chebykan.read_layer),
    fourier.MARKER: LayerKind("FourierKAN", inputs_along(fourier.MARKER, 2), fourier.read_layer),
    "scale_sp": LayerKind("pykan layers", inputs_along("scale_sp", 0), pykan.read_layer),
}
# Libraries that are not read, with the tensors that one of their layers has.
_REFUSED = {"WavKAN": ("wavelet_weights",), "BSRBF-KAN": ("spline_weight", "rbf.grid")}

_LAYER = re.compile(rf"(.*\.|)({'|'.join(map(re.escape, _KINDS))})")
_LISTS = r"(?:\w*layers|module_list)\."
_PLACE = re.compile(rf"(?<![^.])(?:(?:{_LISTS})?\d+|[^.]*[^.\d]\d{{1,9}})\.$")


def kan_kind(reader: Reader) -> LayerKind | None:
    """The kind of the module that the reader is narrowed to, if it is a KAN layer or a pykan network."""
    for library, names in _REFUSED.items():
        if all(name in reader.tensors for name in names):
            raise InputError(
                f"The layer {reader.label()} is of {library}, which polyverify does not read; "
                f"give a model of {LIBRARIES}."
            )
    kind = next((kind for marker, kind in _KINDS.items() if marker in reader.tensors), None)
    return EARLY_PYKAN if kind is PYKAN and pykan.is_early(reader) else kind


def kan_prefixes(checkpoint: Checkpoint) -> dict[str, str]:
    """The prefix of each KAN, such as `net.` for `net.layers.0.spline_weight`, with one of its tensors."""
    found: dict[str, str] = {}
    for name in checkpoint.tensors:
        if f".{name}".endswith(f".{pykan.MARKER}"):
            found.setdefault(name.removesuffix(pykan.MARKER), name)
        elif (layer := _LAYER.fullmatch(name)) and "act_fun" not in layer[1].split("."):
            found.setdefault(_PLACE.sub("", layer[1]), name)
    return found
