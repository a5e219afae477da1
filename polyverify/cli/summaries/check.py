"""What `polyverify check` prints."""

from polyverify.checking import Check
from polyverify.cli.summaries import box_lines, kind_lines, verdict_lines
from polyverify.cli.terminal import Lines
from polyverify.errors import InputError
from polyverify.results import Bundle, Result


def check_lines(result: Check) -> Lines:
    """The checker's verdict, the claim in words, and what that claim rests on."""
    yield "check", result.verdict
    if result.accepted is None:
        yield "reason", result.reason
        return
    # Without its notes, the bundle can show nothing that the checker has not derived.
    bundle = Bundle(result.accepted.certificate | {"notes": {}}, result.accepted.files)
    yield "kind", bundle.kind
    try:
        yield from [*verdict_lines(Result(bundle)), *kind_lines(bundle), *box_lines(bundle)]
    except InputError:  # the checker reads some models that the rest of the package refuses
        apology = "the claim cannot be put into words, so read it with --json"
        yield "verdict", f"{result.claim['verdict']}; {apology}"
    yield from (("assumed", text) for text in result.assumptions)
    yield from (("not checked", f"training: {text}") for text in result.training)
    yield from (("not checked", text) for text in result.remarks)
    if result.matched:
        yield "against", f"the checkpoint as read is the bundle's {result.matched}"
    yield from result.reports.items()
