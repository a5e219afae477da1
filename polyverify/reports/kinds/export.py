"""The report of `export`."""

from collections.abc import Iterator

import numpy as np

from polyverify.claim_shapes import ExportClaim, stated
from polyverify.digits import above
from polyverify.model import Model
from polyverify.reports.document import Report, Section, TextTable, Tile, attempted, estimate, proved
from polyverify.reports.kinds import certify, compress
from polyverify.reports.pictures.network import single_network
from polyverify.reports.pictures.samples import Sample, scattered
from polyverify.reports.scope import scope
from polyverify.results import Bundle

_TARGETS = {
    "c": ("C", "the compiled {dtype} function"),
    "onnx": ("ONNX", "the {dtype} ONNX graph"),
    "pykan": ("pykan", "the {dtype} checkpoint"),
}
_ASSUMED = {
    "c": "The compiler and the processor keep to IEEE 754, in the ways that {name}.h lists.",
    "onnx": "The runtime rounds as IEEE 754 says, and fuses, reorders or approximates nothing.",
    "pykan": "The stored numbers are evaluated in exact arithmetic. The rounding of torch is not covered.",
}
_INTEGERS = (
    "Each input is rounded to the nearest integer, by the scale and the offset in {name}.h. "
    "That rounding is covered, as is every operation, and nothing overflows."
)
_GUARD_PASSES = "The status is 0. Some inputs that only just meet the conditions are refused."
_COSTS = {
    "data_bytes": "Bytes of data",
    "stack_bytes": "Bytes of stack",
    "multiplications": "Multiplications",
}
_OPERATIONS = "The status is 0. The rounding of every operation is covered."
_INPUTS = {
    "rounded": "Each input is rounded to the nearest {dtype} number. That rounding is covered.",
    "exact": "The inputs reach the export exactly as they are. Rounding them to {dtype} is not covered.",
}


def _eps(claim: ExportClaim) -> list[float] | None:
    """The export's own tolerance, or else that of the compression that was exported."""
    earlier = claim["compression"]
    return claim["eps"] or (earlier["eps"] if earlier else None)


def _exceeds(claim: ExportClaim) -> bool:
    """Only an export that promises no tolerance of its own can be above the compression's."""
    return bool((eps := _eps(claim)) and (np.array(claim["bounds"]) > eps).any())


def _statement(claim: ExportClaim, model: Model) -> str:
    """The claim in words, with the cases in which the code gives a status other than 0."""
    exported = _TARGETS[claim["target"]][1].format_map(claim)
    sentences = [certify.statement(claim, model, "the original model", exported)]
    if claim["bands"]:
        band = above(max(claim["bands"]), 2)
        sentences.append(
            f"Where a hard gate's constraint is within {band} of 0, it may give status 2 instead."
        )
    if claim.get("where"):
        sentences.append(
            "It refuses every other input, and some that are within rounding of failing the conditions."
            " The bound is for status 0."
        )
    if _exceeds(claim):
        sentences.append("This bound is above the tolerance of the compression.")
    return " ".join(sentences)


def covered_box(claim: ExportClaim) -> list[list[float]]:
    """The inputs that give status 0. Where an end was rounded inward, the box's own end may not."""
    if claim["dtype"] == "int16":
        return list(claim["box"])
    if claim["inputs"] == "exact" or claim["target"] == "pykan":
        return list(claim["accepted"])
    box, accepted = np.array(claim["box"]), np.array(claim["accepted"])
    return list(np.where(box.astype(claim["dtype"]) == accepted, box, accepted).tolist())


def assumptions(claim: ExportClaim) -> list[str]:
    """What the bound takes for granted about the compiler or the runtime, and about the inputs."""
    if claim["dtype"] == "int16":
        status = [_GUARD_PASSES] if claim.get("where") else []
        return [*status, _INTEGERS.format_map(claim)]
    operations = [] if claim["target"] == "pykan" else [_OPERATIONS]
    texts = [_ASSUMED[claim["target"]], *operations, _INPUTS[claim["inputs"]]]
    return [text.format_map(claim) for text in texts]


def _compression_tiles(claim: ExportClaim) -> Iterator[Tile]:
    """Several outputs differ in their units, and have their own rows instead."""
    if len(claim["bounds"]) > 1:
        return
    if earlier := claim["compression"]:
        yield Tile("Before export", proved(f"≤ {certify.bound_text(earlier)}"), "the compression's bound")
    if _exceeds(claim):
        yield certify.tolerance_tile(stated(_eps(claim)), "no longer shown to be met")


def _sections(bundle: Bundle, model: Model) -> Iterator[Section]:
    """The report's parts: the type and the costs, the bounds, and then the compression or the bare network."""
    claim = bundle.claim_as(ExportClaim)
    if reason := bundle.notes.get("why_float64"):
        yield Section("Why float64", text=f"The search passed over float32: {reason}. This is not checked.")
    if advice := bundle.notes.get("coarse_input"):
        yield Section("A coarse input", text=f"By an estimate that is not checked, {advice}.")
    if after := bundle.notes.get("costs_after"):
        before = bundle.notes["costs_before"]
        rows = [
            (label, estimate(before[key], ","), estimate(after[key], ",")) for key, label in _COSTS.items()
        ]
        text = "These counts are not checked. The compiler's own code and stack frame come on top."
        yield Section("One call", text=text, table=TextTable(("Cost", "Original in float32", "Export"), rows))
    yield from certify.by_output(claim | {"eps": _eps(claim)}, model)
    yield from certify.whole_witness(claim, model)
    if earlier := claim["compression"]:
        text = "The parts below compare the original with the compressed model, before the export's rounding."
        yield Section("The compression that was exported", text=text)
        models = [model, bundle.model("compressed.json")]
        proof = bundle.certificate["proof"]["compression"]
        yield from compress.sections(earlier, proof, bundle.notes.get("compression") or {}, models)
    else:
        box = np.array(claim["box"])
        yield from attempted(
            "The network", lambda: single_network(Sample(model, scattered(box, [model]), 0), box)
        )


def describe(bundle: Bundle) -> Report:
    """The report of a bundle of `export`."""
    claim = bundle.claim_as(ExportClaim)
    model = bundle.model("original.json")
    if not _exceeds(claim):
        claim["eps"] = _eps(claim)
    files = dict.fromkeys(claim["covers"], "Exported")
    files |= {name: role for name, role in compress.FILES.items() if name in bundle.files}
    return Report(
        f"Export to {_TARGETS[claim['target']][0]}",
        _statement(claim, model),
        scope(bundle, covered_box(claim), model.input_names, files, assumptions(claim)),
        certify.tightness(claim, model),
        [*certify.tiles(claim), *_compression_tiles(claim)],
        sections=list(_sections(bundle, model)),
    )
