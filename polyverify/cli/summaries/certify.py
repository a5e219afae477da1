"""What `polyverify certify` prints."""

import json

from polyverify.cli.summaries.common import verdict_line
from polyverify.cli.terminal import Lines
from polyverify.digits import exact, point_text
from polyverify.headlines import bound_text, bound_texts, witness_value_text
from polyverify.results import Result
from polyverify.verification.distance import Distance


def _output_name(result: Result, output: int) -> str:
    """As the first model has it. Only the names are needed, so the model is not built."""
    files = result.bundle.files
    names = json.loads(files["a.json" if "a.json" in files else "original.json"])["output_names"]
    return str(names[output]) if names else f"y{output}"


def witness_text(result: Result) -> str:
    """The difference that is proved at the witness, and that input in full."""
    claim = result.bundle.claim
    witness = claim["witness"]
    where = f" in {_output_name(result, witness['output'])}" if len(claim["bounds"]) > 1 else ""
    return f"at least {witness_value_text(claim)}{where} at {point_text(witness['x'])}"


def by_output(result: Distance) -> str:
    """A clause with each output's bound, if there are several."""
    return f"; by output {', '.join(bound_texts(result.bundle.claim))}" if len(result.bounds) > 1 else ""


def distance_lines(result: Distance) -> Lines:
    claim = result.bundle.claim
    yield verdict_line(result)
    if (eps := claim["eps"]) is not None:
        yield "eps", exact(eps[0]) if len(set(eps)) == 1 else f"by output {', '.join(map(exact, eps))}"
    yield "bound", f"{bound_text(claim)} for every input in the box{by_output(result)}"
    yield "witness", witness_text(result)
