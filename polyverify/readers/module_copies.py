"""Copies of a live torch module, so that the user's own is never run or modified."""

from collections import OrderedDict
from typing import Any

import numpy as np
import torch

from polyverify.model.frames import as_floats
from polyverify.readers.checkpoint import Checkpoint, flatten
from polyverify.readers.pickles import Pickled
from polyverify.readers.tensors import Tensor


def _as_tensor(value: Any) -> Tensor | None:
    """A live torch tensor as the readers take it, or None for any other value."""
    if not isinstance(value, torch.Tensor):
        return None
    return Tensor(tuple(value.shape), lambda: np.array(as_floats(value)))


def _record(value: Any, memo: dict[int, Any]) -> Any:
    """The module as a whole-module pickle shows it, so that both go through the same layer readers."""
    if id(value) in memo:
        return memo[id(value)]
    if isinstance(value, torch.nn.Module):
        memo[id(value)] = record = Pickled(f"{type(value).__module__}.{type(value).__name__}", [])
        record.state = _record(vars(value), memo)
        return record
    if isinstance(value, dict):
        return {key: _record(item, memo) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_record(item, memo) for item in value]
    if callable(value):
        return Pickled(f"{getattr(value, '__module__', '')}.{getattr(value, '__name__', '')}")
    return value.item() if isinstance(value, np.generic) else value


def snapshot(module: Any) -> Checkpoint:
    """The module's tensors and attributes, as if it had been saved whole and read from the file."""
    return flatten(_record(module, {}), _as_tensor)


def inference_copy(module: Any, dtype: Any) -> Any:
    """A copy on the CPU, set for inference. `deepcopy` fails on the activations that pykan caches."""
    trained_type = next((weight.dtype for weight in module.parameters()), torch.get_default_dtype())
    memo: dict[int, Any] = {}

    def copied(value: Any) -> Any:
        """The copy of a module, a tensor or a container. What is shared stays shared."""
        if id(value) in memo:
            return memo[id(value)]
        if isinstance(value, torch.nn.Module):
            memo[id(value)] = part = object.__new__(type(value))
            vars(part).update(copied(vars(value)), training=False)
            if "device" in vars(part):
                vars(part)["device"] = "cpu"
            if type(part).__name__ == "RMSNorm" and vars(part).get("eps", 0) is None:
                vars(part)["eps"] = torch.finfo(trained_type).eps  # the default depends on the type
            return part
        if isinstance(value, torch.Tensor):
            new_type = dtype if value.is_floating_point() else None
            memo[id(value)] = value.detach().to("cpu", new_type, copy=True)
            return memo[id(value)]
        if type(value) in (dict, OrderedDict):
            return type(value)((key, copied(item)) for key, item in value.items())
        if type(value) in (list, tuple, set):
            return type(value)(map(copied, value))
        return value

    return copied(module)
