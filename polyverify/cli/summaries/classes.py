"""What `polyverify certify --same-class` prints, and `compress --keep-class` adds."""

from polyverify.claim_shapes import AgreementClaim, DomainKeys, MarginEntry
from polyverify.claim_texts import where_clause
from polyverify.class_texts import lead_meaning, margin_text, row_counts_text, witness_classes
from polyverify.cli.terminal import Lines
from polyverify.digits import point_text
from polyverify.results import Bundle


def margin_lines(bundle: Bundle, claim: MarginEntry, first: str, second: str) -> Lines:
    """The margin and its witness. `claim` is the part that has them, and `first` and `second` name the models."""
    domain = f"the box{where_clause(bundle.claim_as(DomainKeys), bundle.names)}"
    meaning = f"wherever {first} leads by more in {domain}, {second} picks the same class"
    yield "margin", f"{margin_text(claim)}: {meaning}"
    yield "lead", lead_meaning(claim)
    if claim["witness"] is None:
        yield "differ at", "no input that was found"
    else:
        picks = witness_classes(claim, bundle.names, first, second)
        yield "differ at", f"{point_text(claim['witness']['x'])}: {picks}"
    if counts := bundle.notes.get("row_counts"):
        yield "rows", f"{row_counts_text(counts)} (counted, not proved)"


def lines(bundle: Bundle) -> Lines:
    """The margin beyond which A and B pick the same class."""
    return margin_lines(bundle, bundle.claim_as(AgreementClaim), "A", "B")
