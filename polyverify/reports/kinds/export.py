"""An export to C, ONNX or pykan."""

from collections.abc import Iterator

import numpy as np

from polyverify.arrays import Json
from polyverify.digits import above
from polyverify.model import Model
from polyverify.reports.document import Report, Section, Tile, Value, attempted, proved
from polyverify.reports.kinds import certify, compress
from polyverify.reports.pictures.network import own_network
from polyverify.reports.pictures.samples import Sample, scattered
from polyverify.reports.scope import scope
from polyverify.reports.wording import eps_text
from polyverify.results import Bundle

_STATUS = "The bound holds wherever the status is 0. It leaves out the rounding of your own data to {dtype}."
# What is exported, what it is called in a sentence, and what its bound assumes.
_TARGETS = {
    "c": (
        "C",
        "the compiled {dtype} function",
        (
            "The compiler and the processor keep to IEEE 754 as {name}.h lists: they round to nearest, and do not"
            " fuse, reorder or flush to zero. Every such rounding is then covered.",
            _STATUS,
        ),
    ),
    "onnx": (
        "ONNX",
        "the {dtype} ONNX graph",
        (
            "The runtime rounds every operator as IEEE 754 prescribes, and does not fuse, reorder or approximate"
            " them. Every such rounding is then covered.",
            _STATUS,
        ),
    ),
    "pykan": (
        "pykan",
        "the {dtype} checkpoint",
        (
            "The checkpoint's stored numbers are evaluated in exact arithmetic. The rounding of torch is not covered.",
        ),
    ),
}


def _compression_tiles(claim: Json) -> Iterator[Tile]:
    if earlier := claim["compression"]:
        yield Tile("Before export", proved(f"≤ {certify.bound_text(earlier)}"), "the compression's bound")
        if eps := earlier["eps"]:
            met = (np.array(claim["bounds"]) <= eps).all()
            text = eps_text(eps[0]) if len(set(eps)) == 1 else "one for each output"
            yield Tile(
                "Tolerance", Value(text, "given"), "still met" if met else "NOT shown to be met after export"
            )


def _sections(bundle: Bundle, model: Model) -> Iterator[Section]:
    claim = bundle.claim
    yield from certify.by_output(claim | {"eps": (claim["compression"] or {}).get("eps")}, model)
    if earlier := claim["compression"]:
        text = "The parts below compare the original with the compressed model, before the export's rounding."
        yield Section("The compression that was exported", text=text)
        models = [model, bundle.model("compressed.json")]
        proof = bundle.certificate["proof"]["compression"]
        yield from compress.sections(earlier, proof, bundle.notes.get("compression") or {}, models)
    else:
        box = np.array(claim["box"])
        yield from attempted(
            "The network", lambda: own_network(Sample(model, scattered(box, [model]), 0), box)
        )


def describe(bundle: Bundle) -> Report:
    claim, model = bundle.claim, bundle.model("original.json")
    target, subject, assumed = _TARGETS[claim["target"]]
    assumptions = [text.format_map(claim) for text in assumed]
    statement = certify.statement(claim, model, "the original model", subject.format_map(claim))
    if claim["bands"]:
        statement += (
            f" The exception is where a hard gate's constraint is within {above(max(claim['bands']), 2)} of 0;"
            " there it may give status 2."
        )
    files = dict.fromkeys(claim["covers"], "Exported")
    files |= {name: role for name, role in compress.FILES.items() if name in bundle.files}
    return Report(
        f"Export to {target}",
        claim["verdict"],
        statement,
        scope(bundle, claim["accepted"], model.input_names, files, assumptions),
        certify.tightness(claim, model),
        [*certify.tiles(claim), *_compression_tiles(claim)],
        sections=list(_sections(bundle, model)),
    )
