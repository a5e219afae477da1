"""The box, the files and the assumptions that a claim rests on."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from polyverify.reports.document import File, Scope
from polyverify.reports.wording import exact, sentence, shortened
from polyverify.results import Bundle

EXACT = "Models are evaluated in exact arithmetic. The rounding of a program that runs them is not covered."


def _sides(box: Sequence[Sequence[float]], names: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Neighbours with the same side share a row."""
    for (lo, hi), group in groupby(zip(box, names, strict=True), key=lambda pair: pair[0]):
        own = [shortened(name) for _, name in group]
        label = ", ".join(own) if len(own) <= 6 else f"{own[0]} to {own[-1]} ({len(own):,} inputs)"
        yield label, exact(lo), exact(hi)


def scope(
    bundle: Bundle,
    box: Sequence[Sequence[float]],
    names: Sequence[str],
    roles: Mapping[str, str],
    assumptions: Sequence[str] = (EXACT,),
) -> Scope:
    """`roles` says what the files are that the claim is about."""
    digests, origins = bundle.certificate["sha256"], bundle.certificate["sources"]
    files, assumed = [], list(assumptions)
    for name, role in roles.items():
        origin = origins.get(name, {})
        # A compressed model repeats its original's sources.
        sources = {} if name == "compressed.json" else origin.get("files", {})
        files.append(File(name, role, digests[name], list(sources.items())))
        assumed += map(sentence, origin.get("assumptions", []))
    return Scope(list(_sides(box, names)), files, list(dict.fromkeys(assumed)))
