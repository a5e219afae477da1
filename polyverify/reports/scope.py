"""The box, the conditions, the files and the assumptions that a claim rests on."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from polyverify.claim_shapes import DomainKeys
from polyverify.claim_texts import reads_model, where_texts
from polyverify.digits import exact
from polyverify.free_text import assumptions_in, training_in
from polyverify.reports.document import File, Premises
from polyverify.reports.wording import sentence, shortened
from polyverify.results import Bundle

EXACT = "Models are evaluated in exact arithmetic. The rounding of a program that runs them is not covered."


def _sides(box: Sequence[Sequence[float]], names: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """The box as rows of (inputs, low, high). Neighbouring inputs with the same range share a row."""
    for (lo, hi), group in groupby(zip(box, names, strict=True), key=lambda pair: pair[0]):
        alike = [shortened(name) for _, name in group]
        label = ", ".join(alike) if len(alike) <= 6 else f"{alike[0]} to {alike[-1]} ({len(alike):,} inputs)"
        yield label, exact(lo), exact(hi)


def scope(
    bundle: Bundle,
    box: Sequence[Sequence[float]],
    names: Sequence[str],
    roles: Mapping[str, str],
    assumptions: Sequence[str] = (EXACT,),
) -> Premises:
    """What a bundle's claim rests on. `roles` names the files that it is about, and says what each is."""
    files = []
    assumed = list(assumptions)
    roles_by_record: dict[tuple[str, ...], str] = {}  # a compressed model repeats its original's record
    for name, role in roles.items():
        origin = bundle.certificate["sources"].get(name, {})
        # A compressed model repeats its original's sources.
        sources = {} if name == "compressed.json" else origin.get("files", {})
        files.append(File(name, role, bundle.certificate["sha256"][name], list(sources.items())))
        assumed += map(sentence, assumptions_in(origin))
        if record := tuple(map(sentence, training_in(origin))):
            roles_by_record.setdefault(record, role)
    remark = "Nothing is claimed for inputs that fail one of these conditions."
    if len(roles) > 1 and reads_model(bundle.claim_as(DomainKeys), bundle.names):
        remark += f" They read the values of {files[0].name}."
    return Premises(
        list(_sides(box, names)) if box else [],
        files,
        list(dict.fromkeys(assumed)),
        conditions=where_texts(bundle.claim_as(DomainKeys), bundle.names),
        conditions_remark=remark,
        training=[(role, record) for record, role in roles_by_record.items()],
    )
