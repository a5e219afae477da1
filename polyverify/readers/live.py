"""A torch module in memory. It is never modified, and its own forward pass confirms the reading."""

import copy
from collections import OrderedDict
from typing import Any

import numpy as np
import torch

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.readers.checkpoint import Checkpoint, flatten
from polyverify.readers.pickles import Record
from polyverify.readers.samples import DOUBLE_PRECISION, SINGLE_PRECISION, Observed, Witness
from polyverify.readers.tensors import Tensor

_POINTS = 128
_BATCH = 32  # pykan keeps several (batch, inputs, outputs) arrays


def _as_tensor(value: Any) -> Tensor | None:
    if not isinstance(value, torch.Tensor):
        return None
    return Tensor(tuple(value.shape), lambda: np.array(value.detach().cpu().double().numpy()))


def _record(value: Any, memo: dict[int, Any]) -> Any:
    """The module as a whole-module pickle shows it, so that both take the same path."""
    if id(value) in memo:
        return memo[id(value)]
    if isinstance(value, torch.nn.Module):
        memo[id(value)] = record = Record(f"{type(value).__module__}.{type(value).__name__}", [])
        record.state = _record(vars(value), memo)
        return record
    if isinstance(value, dict):
        return {key: _record(item, memo) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_record(item, memo) for item in value]
    if callable(value):
        return Record(f"{getattr(value, '__module__', '')}.{getattr(value, '__name__', '')}")
    return value.item() if isinstance(value, np.generic) else value


def snapshot(module: Any) -> Checkpoint:
    return flatten(_record(module, {}), _as_tensor)


def _twin(value: Any, dtype: Any, memo: dict[int, Any]) -> Any:
    """A copy on the CPU. `deepcopy` fails on the activations that pykan caches with their gradients."""
    if id(value) in memo:
        return memo[id(value)]
    if isinstance(value, torch.nn.Module):
        memo[id(value)] = twin = copy.copy(value)
        vars(twin).update(_twin(vars(value), dtype, memo), training=False)
        if "device" in vars(twin):
            twin.device = "cpu"
        return twin
    if isinstance(value, torch.Tensor):
        memo[id(value)] = value.detach().to("cpu", dtype if value.is_floating_point() else None, copy=True)
        return memo[id(value)]
    if type(value) in (dict, OrderedDict):
        return type(value)((key, _twin(item, dtype, memo)) for key, item in value.items())
    if type(value) in (list, tuple, set):
        return type(value)(_twin(item, dtype, memo) for item in value)
    return value


def _points(model: Model) -> Floats:
    """Half in the box, and half around it, where clamping and extrapolating forks differ."""
    lo, hi = np.tile([-1.0, 1.0], (model.inputs, 1)).T if model.box is None else model.box.T
    unit = np.random.default_rng(0).uniform(-1, 1, (_POINTS, model.inputs))
    unit[_POINTS // 2 :] *= 3
    points: Floats = (lo + hi) / 2 + np.where(hi > lo, hi - lo, 1.0) / 2 * unit
    return points.astype(np.float32).astype(float)


def _forward(module: Any, x: Floats, dtype: Any) -> Floats:
    twin = _twin(module, dtype, {})
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        batches = [twin(batch) for batch in torch.tensor(x, dtype=dtype).split(_BATCH)]
    # A lone pykan layer, or a wrapper, gives the outputs first and diagnostics after them.
    outputs = [batch[0] if isinstance(batch, tuple) else batch for batch in batches]
    return np.array(torch.cat(outputs).double().reshape(len(x), -1).numpy())


def forward_witness(module: Any, prefix: str) -> Witness:
    """Unless the user picks a part with `prefix`, the reading must give what the whole module gives."""

    def observe(model: Model) -> Observed:
        part, x = module.get_submodule(prefix.strip(".")), _points(model)
        try:
            try:
                y, tolerance = _forward(part, x, torch.float64), DOUBLE_PRECISION
            except RuntimeError:  # some layers make float32 tensors of their own
                y, tolerance = _forward(part, x, torch.float32), SINGLE_PRECISION
        except Exception as error:
            raise InputError(
                f"The module's forward pass fails on a batch of shape {x.shape} ({str(error)[:120]}); "
                "pick the KAN inside it with `prefix`."
            ) from error
        if y.shape[1] != len(model.outputs):
            raise InputError(
                f"The module gives {y.shape[1]} outputs and its KAN {len(model.outputs)}; "
                "pick the KAN alone with `prefix`."
            )
        return Observed(x, y, "the module's own forward pass", tolerance)

    return observe
