"""A saved model as one chain: its scaling, its layers of every kind, and the activations around them."""

from polyverify.errors import InputError
from polyverify.model import Graph, Model
from polyverify.model.network import MAX_NODES
from polyverify.readers import roots
from polyverify.readers.activations import activate
from polyverify.readers.kinds import PYKAN, PYKAN_NETWORKS
from polyverify.readers.order import ChainStep, Outline
from polyverify.readers.reader import Reader
from polyverify.readers.stored_scaling import StoredScaling
from polyverify.readers.unrecorded_activations import place_activations


def read_chain(whole: Reader) -> Model:
    """The whole function that a checkpoint holds, or the part alone that the user's prefix picks."""
    prefix = whole.options.prefix
    checkpoint = whole.checkpoint
    root = roots.whole_root(checkpoint) if prefix is None else roots.picked_root(checkpoint, prefix)
    reader = whole.within(root)
    outline = Outline(reader)
    activation_before = place_activations(reader, outline)
    layers = [(step.reader, step.kind) for step in outline.steps if step.kind]
    inputs = next(kind.count_inputs(layer) for layer, kind in layers if kind.count_inputs)
    if not 0 < inputs <= MAX_NODES:
        raise InputError(f"The model has {inputs} inputs; give one with 1 to the limit of {MAX_NODES}.")
    if layers[0][1] not in PYKAN_NETWORKS:
        reader.options.require_no_columns()

    scaling = StoredScaling(whole, outline, root if prefix is None else None)
    graph = Graph(inputs)
    nodes = scaling.scale_inputs(graph, graph.inputs)
    for number, step in enumerate(outline.steps):
        nodes = activate(graph, nodes, activation_before.get(number, "identity"))
        nodes = step.kind.read_layer(step.reader, graph, nodes) if step.kind else nodes
    nodes = scaling.unscale_outputs(graph, activate(graph, nodes, activation_before[len(outline.steps)]))

    reader.require_all_explained()
    _doubt_loose_tensors(reader, outline)
    if not (outline.is_sequential and all(map(_is_stock, outline.steps))):
        order = ", ".join(layer.label() if layer.prefix else kind.name for layer, kind in layers)
        reader.guess(
            f"the forward pass, which no file records, applies {order} and nothing that is not named"
        )
    if prefix is None:
        roots.require_nothing_beside(whole, root)
    else:
        roots.note_part(whole, root)
    return reader.model(graph, nodes, [kind.name for _, kind in layers])


def _is_stock(step: ChainStep) -> bool:
    """Whether the file shows that the step runs the code of torch or of pykan."""
    reader = step.reader
    if reader.module().kind is None:
        return step.kind is PYKAN and reader.checkpoint.config is not None
    return reader.module().is_torch or reader.module().is_pykan


def _doubt_loose_tensors(reader: Reader, outline: Outline) -> None:
    """Doubt each tensor that a module keeps as a plain attribute, since the forward pass may use it.

    pykan's own are only its caches.
    """
    networks = tuple(step.reader.prefix for step in outline.steps if step.kind in PYKAN_NETWORKS)
    for path, module in reader.modules.items():
        if (reader.prefix + path).startswith(networks):
            continue
        for key, value in module.attributes.items():
            if not reader.is_explained(f"{path}{key}") and reader.checkpoint.as_tensor(value):
                label = reader.label(f"{path}{key}")
                reader.doubt(f"The tensor {label} is unexplained", f"{label} has no effect")
