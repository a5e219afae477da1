"""What the claims for all targets and types have in common."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.claims.distance import CLAIM, verify_distance
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import Json, as_written, fields, require, same
from polyverify.checker.proof.evidence import Evidence

Outputs = Callable[[Floats], Interval]  # what the export gives at one point, of shape (outputs, 1)


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A native model file, with the checker's reading of it."""

    content: Json

    @cached_property
    def network(self) -> Network:
        """The checker's parse of the file."""
        return Network(self.content)

    @cached_property
    def unconditioned(self) -> "ModelFile":
        """The same function on the whole of its box."""
        return ModelFile({key: value for key, value in self.content.items() if key != "where"})


def verify_nested(nested: Json, sides: list[list[float]], first: Network, second: Network) -> Floats:
    """Check a distance claim within the proof, about two networks on the box `sides`, and give its bounds."""
    claim = fields(fields(nested, "claim proof")["claim"], CLAIM)
    require(same(claim["box"], sides), "a box is misstated")
    verify_distance(claim, nested["proof"], first, second)
    return np.array(claim["bounds"])


def verify_total(claim: Json, exact: Floats, added: Floats) -> None:
    """Require the claim's bounds to cover `exact`, the distance before rounding, plus `added` (outputs, boxes)."""
    bounds = as_written(Interval(np.array(claim["bounds"]))).lo  # the bound holds as it is printed, too
    require((Interval(exact[:, None]) + added).hi <= bounds[:, None], "the bound does not hold")


def verify_printed(evidence: Evidence, claim: Json, files: Mapping[str, bytes]) -> None:
    """Require that the claim covers just these files, and that the bundle has them byte for byte."""
    require(same(claim["covers"], list(files)), "the covered files are misstated")
    for name, content in files.items():
        require(evidence.files.get(name) == content, f"{name} is not what the program prints")
