"""What `polyverify certify` prints, and the parts that every summary of a distance shares."""

from polyverify.claim_shapes import DistanceClaim
from polyverify.claim_texts import Named, where_clause
from polyverify.cli.terminal import Line, Lines
from polyverify.digits import exact, point_text
from polyverify.headlines import bound_text, bound_texts, witness_value_text
from polyverify.results import Bundle


def eps_lines(eps: list[float] | None) -> Lines:
    """The tolerance that was asked for, if any."""
    if eps:
        yield "eps", exact(eps[0]) if len(set(eps)) == 1 else f"by output {', '.join(map(exact, eps))}"


def bound_line(claim: DistanceClaim, qualifier: str) -> Line:
    """The bound with a phrase on what it covers, and each output's bound if there are several."""
    by_output = f"; by output {', '.join(bound_texts(claim))}" if len(claim["bounds"]) > 1 else ""
    return "bound", f"{bound_text(claim)} {qualifier}{by_output}"


def witness_line(claim: DistanceClaim, names: Named) -> Line:
    """The difference that is proved at the witness, and that input in full."""
    witness = claim["witness"]
    output = f" in {names.output_names[witness['output']]}" if len(claim["bounds"]) > 1 else ""
    return "witness", f"at least {witness_value_text(claim)}{output} at {point_text(witness['x'])}"


def lines(bundle: Bundle) -> Lines:
    """The tolerance, the bound and the witness."""
    claim = bundle.claim_as(DistanceClaim)
    yield from eps_lines(claim["eps"])
    yield bound_line(claim, f"for every input in the box{where_clause(claim, bundle.names)}")
    yield witness_line(claim, bundle.names)
