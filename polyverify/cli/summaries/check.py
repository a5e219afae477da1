"""What `polyverify check` prints."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from polyverify.checking import Accepted, Check
from polyverify.claim_texts import Named, required_text, spelled_condition
from polyverify.cli.summaries.bounds import bounds_lines
from polyverify.cli.summaries.certify import distance_lines
from polyverify.cli.summaries.classes import agreement_lines
from polyverify.cli.summaries.compress import compression_lines
from polyverify.cli.summaries.regions import regions_lines, stated_edge_lines
from polyverify.cli.summaries.robust import robustness_lines
from polyverify.cli.summaries.space import space_lines
from polyverify.cli.terminal import Lines
from polyverify.compression.outcome import Compression
from polyverify.digits import above, below, enclosure, exact, point_text
from polyverify.errors import InputError
from polyverify.model.boxes import box_text
from polyverify.model.stored_conditions import condition_from
from polyverify.partitioning.regions import Regions
from polyverify.proving.distance import Distance
from polyverify.results import Bundle, Result
from polyverify.robustness.robust import Robustness
from polyverify.spaces.result import DesignSpace
from polyverify.verification.bounds import Bounds

# What the numbers under these keys are, in any claim. Any other number prints as it is.
_UPPER_BOUNDS = ("bound", "bounds", "bands", "upper")
_LOWER_BOUNDS = ("lower", "value")
_ENCLOSURES = ("volume", "reach")
_BOXES = ("box", "accepted")
_MOST_ENTRIES = 12


def _text(key: str, value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_text(name, own)}" for name, own in value.items() if own is not None)
    if isinstance(value, float):
        if key in _UPPER_BOUNDS:
            return f"at most {above(value)}"
        return f"at least {below(value)}" if key in _LOWER_BOUNDS else exact(value)
    if not isinstance(value, list):
        return str(value)
    if key in _BOXES:
        return box_text(np.array(value))
    if value and key not in _UPPER_BOUNDS and all(isinstance(own, float) for own in value):
        return f"in {enclosure(value)}" if key in _ENCLOSURES and len(value) == 2 else point_text(value)
    return "; ".join(_text(key, own) for own in value) or "none"


def _with_texts(claim: dict[str, Any], names: Named) -> dict[str, Any]:
    """The claim, and any within it, with texts in place of the steps of its conditions and requirements."""
    worded = {
        key: _with_texts(value, names) if isinstance(value, dict) else value for key, value in claim.items()
    }
    if claim.get("where"):
        worded["where"] = spelled_condition(condition_from(claim["where"]), names)
    if claim.get("requirements"):
        worded["requirements"] = [
            f"{required_text(own, names)}: {own['verdict']}" for own in claim["requirements"]
        ]
    return worded


def _keyed_lines(claim: dict[str, Any]) -> Lines:
    """Any claim, one key to a line."""
    for key, value in claim.items():
        label = key.replace("_", " ")
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield from ((label, _text(key, entry)) for entry in value[:_MOST_ENTRIES])
            if len(value) > _MOST_ENTRIES:
                yield label, f"and {len(value) - _MOST_ENTRIES:,} more with --json"
        elif isinstance(value, dict) and "verdict" in value:
            yield from ((f"{label} {inner}", text) for inner, text in _keyed_lines(value))
        elif value is not None and not (key == "bounds" and value == [claim.get("bound")]):
            yield label, _text(key, value)


def _worded_lines(bundle: Bundle) -> Iterator[tuple[str, str]]:
    """The lines of the command that made the bundle."""
    if bundle.kind == "robust":
        yield from robustness_lines(Robustness(bundle))
        return
    if bundle.kind == "bounds":
        model = bundle.model("model.json")
        yield from bounds_lines(Bounds(bundle), model)
    elif bundle.kind == "regions":
        model = bundle.model("model.json")
        yield from regions_lines(Regions(bundle), model)
        yield from stated_edge_lines(bundle.claim.get("edges", []))
    elif bundle.kind == "space":
        model = bundle.model("model.json")
        yield from space_lines(DesignSpace(bundle))
    elif bundle.kind == "classes":
        model = bundle.model("a.json")
        yield from agreement_lines(Result(bundle))
    elif bundle.kind == "certify":
        model = bundle.model("a.json")
        yield from distance_lines(Distance(bundle))
    else:
        model = bundle.model("original.json")
        yield from compression_lines(Compression(bundle))
    yield "box", box_text(np.array(bundle.claim["box"]), model.input_names)


def _claim_lines(accepted: Accepted) -> Lines:
    # Without its notes, the bundle can show nothing that the checker has not derived.
    bundle = Bundle(accepted.certificate | {"notes": {}}, accepted.files)
    if bundle.kind in ("bounds", "certify", "classes", "compress", "regions", "robust", "space"):
        with suppress(InputError):  # the checker reads some models that the rest of the package refuses
            return list(_worded_lines(bundle))
    return _keyed_lines(_with_texts(bundle.claim, bundle.names))


def check_lines(result: Check) -> Lines:
    """The checker's verdict, the claim in words, and what that claim rests on."""
    yield "check", result.verdict
    if result.accepted is None:
        yield "reason", result.reason
        return
    yield "kind", result.claim["kind"]
    yield from _claim_lines(result.accepted)
    yield from (("assumed", text) for text in result.assumptions)
    yield from (("not checked", f"training: {text}") for text in result.training)
    yield from (("not checked", text) for text in result.remarks)
    if result.matched:
        yield "against", f"the checkpoint as read is the bundle's {result.matched}"
    yield from result.reports.items()
