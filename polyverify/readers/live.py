"""A torch module in memory, read by following its own forward pass, which then also confirms the reading.

KAN layers are not followed inside: their readers stand in for them.
"""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from polyverify.arrays import Floats
from polyverify.data.files import parsing
from polyverify.errors import InputError
from polyverify.model import Graph, Model
from polyverify.model.frames import as_floats
from polyverify.readers import roots
from polyverify.readers.confirmation import settle
from polyverify.readers.guesses import ReadingChoices
from polyverify.readers.kinds import PYKAN_NETWORKS, kan_kind
from polyverify.readers.module_copies import inference_copy, snapshot
from polyverify.readers.reader import Options, Reader
from polyverify.readers.samples import Observed, probed
from polyverify.readers.torch_layers import LayerKind
from polyverify.readers.tracing import KeepTraced, Traced, Tracer, Unfollowed

_BATCH = 32  # pykan keeps several (batch, inputs, outputs) arrays
_SMALL_WIDTHS = range(1, 65)


def read_module(module: Any, options: Options) -> Model:
    """The model that the module computes, or the part that a prefix picks. The module is never changed."""
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError("The module is a TorchScript program; give the module that it was made from.")
    module = getattr(module, "_orig_mod", module)  # what torch.compile wraps
    quietly = warnings.catch_warnings(action="ignore")  # pykan warns about the statistics of small batches
    with parsing("The module", "KAN"), torch.no_grad(), torch.random.fork_rng(devices=[]), quietly:
        live = _LiveModule(module, replace(options, tested=True))
        return settle(live.read, live.observe)


def _first(result: Any) -> Any:
    """The outputs among a module's results. A lone pykan layer, or a wrapper, gives diagnostics after them."""
    return result[0] if isinstance(result, tuple | list) else result


def _library_class(module: Any) -> Any:
    """pykan's own class, if the module is of a subclass, whose forward pass may do more."""
    return next((kind for kind in type(module).__mro__[1:] if kind.__module__.startswith("kan.")), None)


def _forward(module: Any, x: Floats, call: Callable[..., Any] | None = None) -> tuple[list[Any], str]:
    """The results for batches of x, in float64 if the module allows that, and the precision used."""

    def run(dtype: Any) -> list[Any]:
        copy = inference_copy(module, dtype)
        batches = torch.tensor(x, dtype=dtype).split(_BATCH)
        return [call(copy, batch) if call else copy(batch) for batch in batches]

    try:
        return run(torch.float64), "float64"
    except RuntimeError:  # some layers make float32 tensors of their own
        return run(torch.float32), "float32"


class _LiveModule:
    """A module that can be traced under any answers, and run to give the outputs that test them."""

    def __init__(self, module: Any, options: Options) -> None:
        self._checkpoint = snapshot(inference_copy(module, torch.float64))
        prefix = (options.prefix or "").strip(".")
        self._root = roots.picked_root(self._checkpoint, prefix) if prefix else ""
        self._module = module.get_submodule(self._root[:-1])
        self._options = options
        self._inputs: tuple[int, bool] | None = None
        self._extra_results: dict[tuple[str, int], int | None] = {}

    def read(self, choices: ReadingChoices) -> Model:
        """The module's model under these answers.

        A module does not state its number of inputs, so the first that its code runs on is taken.
        """
        if self._inputs:
            return self._trace(choices, *self._inputs)
        failures: dict[int, Exception] = {}
        likely = self._likely_widths(choices)
        for width, spreads_input in [*((width, False) for width in likely), (1, True)]:
            try:
                model = self._trace(choices, width, spreads_input)
            except Exception as error:
                # A single column is broadcast by most code, so it gets further than other wrong widths.
                if isinstance(error, Unfollowed) or (isinstance(error, InputError) and width > 1):
                    raise
                failures[width] = error
            else:
                self._inputs = width, spreads_input
                return model
        if isinstance(failures[1], InputError):
            raise failures[1]
        matrices = (weight.shape[1] for weight in self._module.parameters() if weight.ndim > 1)
        width = self._options.inputs or next(matrices, 1)
        raise InputError(
            f"The module's forward pass fails on a batch of vectors ({str(failures.get(width))[:120]}); "
            "pick the KAN inside it with `prefix`."
        ) from failures.get(width)

    def _likely_widths(self, choices: ReadingChoices) -> list[int]:
        """The numbers of inputs to try: a stated one, then the tensors' sizes and all small numbers."""
        reader = Reader(self._checkpoint, self._options, choices).within(self._root)
        if (kind := kan_kind(reader)) and kind in PYKAN_NETWORKS and kind.count_inputs:
            stated = [kind.count_inputs(reader)]
        elif (columns := (self._options.columns or "").rpartition("/")[2].strip()).isdecimal():
            stated = [int(columns)]
        else:
            stated = [self._options.inputs] if self._options.inputs else []
        sizes = {size for tensor in reader.tensors.values() for size in tensor.shape if size}
        return list(dict.fromkeys([*stated, *sorted(sizes.union(_SMALL_WIDTHS))]))

    def _trace(self, choices: ReadingChoices, inputs: int, spreads_input: bool) -> Model:
        """Run a copy of the module on a traced input of this width, with readers in place of its KAN layers."""
        whole = Reader(self._checkpoint, self._options, choices)
        tracer = Tracer(Graph(inputs), whole.assume, spreads_input)
        module = inference_copy(self._module, torch.float64)
        kinds: list[LayerKind] = []  # of the KAN layers, as they run
        layers: list[str] = []
        for name, part in module.named_modules():
            path = f"{name}." if name else ""
            reader = whole.within(self._root + path)
            if not path.startswith(tuple(layers)) and (kind := kan_kind(reader)):
                layers.append(path)
                _replace_forward(part, self._stand_in(tracer, reader, kind, name, kinds))
        with KeepTraced():
            result = module(tracer.tensor(tracer.graph.inputs, (1, inputs)))
        if isinstance(result, tuple | list) and "" not in layers:
            whole.assume("the outputs are the first of the module's results")
        if not isinstance(outputs := _first(result), Traced):
            raise Unfollowed("a result that is no tensor computed from the input")
        if not any(kind in PYKAN_NETWORKS for kind in kinds):
            self._options.require_no_columns()
        roots.note_part(whole, self._root)
        return whole.model(tracer.graph, tracer.nodes(outputs), [kind.name for kind in kinds])

    def _stand_in(
        self, tracer: Tracer, reader: Reader, kind: LayerKind, name: str, kinds: list[LayerKind]
    ) -> Callable[..., Any]:
        """What runs in place of a KAN layer's forward pass."""
        layer = self._module.get_submodule(name)
        library_forward = (_library_class(layer) or type(layer)).forward

        def forward(x: Any, *arguments: Any, **keywords: Any) -> Any:
            """Add the layer to the graph by its reader, if it is called with nothing but a traced input."""
            signature = inspect.signature(library_forward)
            _, _, *given = signature.bind(layer, x, *arguments, **keywords).arguments.items()
            for key, value in given:
                if isinstance(value, torch.Tensor) or value != signature.parameters[key].default:
                    raise Unfollowed(f"the argument {key} of {reader.label()}")
            if not isinstance(x, Traced):
                raise Unfollowed(f"the layer {reader.label()} on a constant")
            extras = self._count_extra_results(name, library_forward, x.shape[-1])
            result = tracer.by_rows(x, lambda nodes: kind.read_layer(reader, tracer.graph, nodes))
            reader.require_all_explained()
            kinds.append(kind)
            return result if extras is None else (result, *[None] * extras)

        return forward

    def _count_extra_results(self, name: str, library_forward: Callable[..., Any], width: int) -> int | None:
        """How many diagnostics follow a layer's outputs, if it gives a tuple. A wrong width fails here."""
        if (name, width) not in self._extra_results:
            (result,), _ = _forward(self._module.get_submodule(name), np.zeros((2, width)), library_forward)
            if len(_first(result)) != 2:
                raise ValueError(f"{name} does not take {width} inputs")
            self._extra_results[name, width] = len(result) - 1 if isinstance(result, tuple) else None
        return self._extra_results[name, width]

    def observe(self, model: Model) -> Observed:
        """The oracle: the module's own outputs in and around the model's box."""

        def run(x: Floats) -> tuple[Floats, str]:
            results, precision = _forward(self._module, x)
            return as_floats(torch.cat([_first(result) for result in results])).reshape(len(x), -1), precision

        return probed(model, run, "module", "forward pass", "pick the KAN inside it with `prefix`")


def _replace_forward(layer: Any, forward: Callable[..., Any]) -> None:
    """Put another function in place of a layer's forward pass.

    Under a subclass of pykan's, only what `super().forward` reaches is replaced, so the rest is followed.
    """
    if library_class := _library_class(layer):
        stand_in = type("StandIn", (library_class,), {"forward": staticmethod(forward)})
        layer.__class__ = type(type(layer).__name__, (type(layer), stand_in), {})
    else:
        vars(layer)["forward"] = forward
