"""A saved model as one chain: its scaling, its layers of every kind, and the activations around them."""

from polyverify.errors import InputError
from polyverify.model import Graph, Model
from polyverify.model.network import MAX_NODES
from polyverify.readers import roots
from polyverify.readers.activations import activate
from polyverify.readers.kinds import EARLY_PYKAN, PYKAN
from polyverify.readers.order import Outline, Step
from polyverify.readers.reading import Reading
from polyverify.readers.statistics import StoredScaling
from polyverify.readers.unrecorded import place_activations


def read_chain(whole: Reading, prefix: str | None) -> Model:
    """The whole function that a checkpoint holds, or with `prefix` that part alone."""
    checkpoint = whole.checkpoint
    root = roots.whole_root(checkpoint) if prefix is None else roots.picked_root(checkpoint, prefix)
    reading = whole.within(root)
    outline = Outline(reading)
    activation_before = place_activations(reading, outline)
    layers = [(step.reading, step.kind) for step in outline.steps if step.kind]
    inputs = next(kind.count_inputs(layer) for layer, kind in layers if kind.count_inputs)
    if not 0 < inputs <= MAX_NODES:
        raise InputError(f"The model has {inputs} inputs; give one with 1 to the limit of {MAX_NODES}.")
    if layers[0][1] not in (PYKAN, EARLY_PYKAN):
        reading.options.require_no_columns()

    scaling = StoredScaling(whole, outline, root if prefix is None else None)
    graph = Graph(inputs)
    nodes = scaling.scale_inputs(graph, graph.inputs)
    for number, step in enumerate(outline.steps):
        nodes = activate(graph, nodes, activation_before.get(number, "identity"))
        nodes = step.kind.read_layer(step.reading, graph, nodes) if step.kind else nodes
    nodes = scaling.unscale_outputs(graph, activate(graph, nodes, activation_before[len(outline.steps)]))

    reading.require_all_explained()
    _doubt_loose_tensors(reading, outline)
    if not (outline.is_sequential and all(map(_is_stock, outline.steps))):
        order = ", ".join(layer.label() if layer.prefix else kind.name for layer, kind in layers)
        reading.guess(
            f"the forward pass, which no file records, applies {order} and nothing that is not named"
        )
    if prefix is None:
        roots.require_nothing_beside(whole, root)
    else:
        roots.note_part(whole, root)
    return reading.model(graph, nodes, [kind.name for _, kind in layers])


def _is_stock(step: Step) -> bool:
    """Whether the file shows that the step runs the code of torch or of pykan."""
    reading = step.reading
    if reading.module().kind is None:
        return step.kind is PYKAN and reading.checkpoint.config is not None
    return reading.module().is_torch or reading.module().is_pykan


def _doubt_loose_tensors(reading: Reading, outline: Outline) -> None:
    """Tensors kept as plain attributes may enter the forward pass. pykan's own are only its caches."""
    networks = tuple(step.reading.prefix for step in outline.steps if step.kind in (PYKAN, EARLY_PYKAN))
    for path, module in reading.modules.items():
        if (reading.prefix + path).startswith(networks):
            continue
        for key, value in module.attributes.items():
            if not reading.is_explained(f"{path}{key}") and reading.checkpoint.as_tensor(value):
                label = reading.label(f"{path}{key}")
                reading.doubt(f"The tensor {label} is unexplained", f"{label} has no effect")
