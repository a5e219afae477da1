"""A model whose pinned nodes carry rounding errors, as a model with more inputs (proofs/code.md).

A pinned node takes the value that the code computed for it: its exact value plus a disturbance. Each
disturbance becomes an input, so that an ordinary distance claim covers all of them at once.
"""

from collections.abc import Sequence

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.network.strict_json import Json


class Pins(dict[int, float]):
    """For each pinned node, the radius of its disturbance."""

    def extended_box(self, box: Interval) -> Floats:
        """A box of inputs followed by the range of each disturbance, in shape (inputs + pins, 2)."""
        radii = np.array(list(self.values()))
        return np.column_stack([np.append(box.lo, -radii), np.append(box.hi, radii)])

    def disturbed(self, model: Json, added: bool = True) -> tuple[Json, list[int]]:
        """The model file with one more input for each pin, and the new number of each node.

        Each new input is `added` to its pin. Otherwise nothing reads it, and the function stays as it is.
        """
        inputs = model["inputs"]
        disturbances = {node: inputs + place for place, node in enumerate(self)} if added else {}
        numbers = list(range(inputs))
        count = inputs + len(self)
        layers = []
        for given in model["layers"]:
            layer, width = _renumbered(given, numbers)
            if layer["kind"] in ("product", "formula"):
                # Only a sum can take a disturbance, so one follows that copies these nodes.
                layers.append(layer)
                layer = {"kind": "sum", "width": width, "terms": [_copy(count + j, j) for j in range(width)]}
                count += width
            if layer["kind"] == "sum":
                nodes = enumerate(range(len(numbers), len(numbers) + width))
                layer["terms"] += [_copy(disturbances[node], j) for j, node in nodes if node in disturbances]
            layers.append(layer)
            numbers += range(count, count + width)
            count += width
        outputs = [numbers[node] for node in model["outputs"]]
        graph = {"inputs": inputs + len(self), "layers": layers, "outputs": outputs}
        return model | graph | {"input_names": [], "box": None, "confined": False}, numbers


def _copy(source: int, target: int) -> Json:
    """A term that adds the node `source` to a sum's `target` as it is."""
    return {"source": source, "targets": [target], "basis": "function", "name": "x", "coefficients": [[1.0]]}


def _renumbered(layer: Json, numbers: Sequence[int]) -> tuple[Json, int]:
    """A layer that reads the nodes by their new numbers, and how many nodes it makes."""
    match layer["kind"]:
        case "sum":
            terms = [term | {"source": numbers[term["source"]]} for term in layer["terms"]]
            return layer | {"terms": terms}, layer["width"]
        case "product":
            groups = [[numbers[node] for node in group] for group in layer["groups"]]
            return layer | {"groups": groups}, len(groups)
        case "formula":
            steps = [["input", numbers[step[1]]] if step[0] == "input" else step for step in layer["steps"]]
            return layer | {"steps": steps}, 1
    return layer | {"sources": [numbers[node] for node in layer["sources"]]}, len(layer["sources"])
