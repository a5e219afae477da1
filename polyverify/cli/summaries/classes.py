"""What `polyverify certify --same-class` prints, and `compress --keep-class` adds."""

from polyverify.claim_shapes import AgreementClaim, DomainKeys, MarginEntry
from polyverify.claim_texts import where_clause
from polyverify.class_texts import lead_meaning, margin_text, row_counts_text, witness_classes
from polyverify.cli.summaries.common import verdict_line, where_lines
from polyverify.cli.terminal import Lines
from polyverify.digits import point_text
from polyverify.results import Result


def margin_lines(result: Result, claim: MarginEntry, first: str, second: str) -> Lines:
    """`claim` is the result's, or the part of it that has the margin. `first` and `second` name the models."""
    names = result.bundle.names
    domain = f"the box{where_clause(result.bundle.claim_as(DomainKeys), names)}"
    yield (
        "margin",
        f"{margin_text(claim)}: wherever {first} leads by more in {domain}, {second} picks the same class",
    )
    yield "lead", lead_meaning(claim)
    if claim["witness"] is None:
        yield "differ at", "no input that was found"
    else:
        yield (
            "differ at",
            f"{point_text(claim['witness']['x'])}: {witness_classes(claim, names, first, second)}",
        )
    if counts := result.bundle.notes.get("row_counts"):
        yield "rows", f"{row_counts_text(counts)} (counted, not proved)"


def agreement_lines(result: Result) -> Lines:
    yield verdict_line(result)
    yield from where_lines(result)
    yield from margin_lines(result, result.bundle.claim_as(AgreementClaim), "A", "B")
