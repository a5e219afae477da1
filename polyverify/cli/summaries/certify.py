"""What `polyverify certify` prints."""

from polyverify.claim_shapes import DistanceClaim
from polyverify.claim_texts import where_clause
from polyverify.cli.summaries.common import verdict_line, where_lines
from polyverify.cli.terminal import Lines
from polyverify.digits import exact, point_text
from polyverify.headlines import bound_text, bound_texts, witness_value_text
from polyverify.proving.distance import Distance
from polyverify.results import Result


def witness_text(result: Result) -> str:
    """The difference that is proved at the witness, and that input in full."""
    claim = result.bundle.claim_as(DistanceClaim)
    witness = claim["witness"]
    where = f" in {result.bundle.names.output_names[witness['output']]}" if len(claim["bounds"]) > 1 else ""
    return f"at least {witness_value_text(claim)}{where} at {point_text(witness['x'])}"


def by_output(result: Distance) -> str:
    """A clause with each output's bound, if there are several."""
    return (
        f"; by output {', '.join(bound_texts(result.bundle.claim_as(DistanceClaim)))}"
        if len(result.bounds) > 1
        else ""
    )


def distance_lines(result: Distance) -> Lines:
    claim = result.bundle.claim_as(DistanceClaim)
    yield verdict_line(result)
    yield from where_lines(result)
    if (eps := claim["eps"]) is not None:
        yield "eps", exact(eps[0]) if len(set(eps)) == 1 else f"by output {', '.join(map(exact, eps))}"
    domain = f"the box{where_clause(claim, result.bundle.names)}"
    yield "bound", f"{bound_text(claim)} for every input in {domain}{by_output(result)}"
    yield "witness", witness_text(result)
