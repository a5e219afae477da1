"""What `polyverify certify` prints."""

from polyverify.cli.summaries.common import verdict_line
from polyverify.cli.terminal import Lines
from polyverify.digits import above, below, point_text
from polyverify.results import Result
from polyverify.verification.distance import Distance


def witness_text(result: Result) -> str:
    witness, several = result.bundle.claim["witness"], len(result.bundle.claim["bounds"]) > 1
    where = f" in output {witness['output'] + 1}" * several
    return f"{below(witness['value'])}{where} at {point_text(witness['x'])}"


def by_output(result: Distance) -> str:
    return f"; by output {', '.join(map(above, result.bounds))}" if len(result.bounds) > 1 else ""


def distance_lines(result: Distance) -> Lines:
    eps = result.bundle.claim["eps"]
    yield verdict_line(result)
    if eps is not None:
        yield "eps", ", ".join(f"{value:.6g}" for value in dict.fromkeys(eps))
    yield "bound", f"{above(result.bound)} for every input in the box{by_output(result)}"
    yield "witness", witness_text(result)
