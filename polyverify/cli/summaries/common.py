"""The lines that every command prints."""

from polyverify.arrays import Floats
from polyverify.claim_shapes import DomainKeys
from polyverify.claim_texts import reads_model, where_texts
from polyverify.cli.terminal import Lines
from polyverify.model import Model
from polyverify.model.boxes import box_text
from polyverify.results import Result

_MOST_CONDITIONS = 8
_LONGEST_CONDITION = 400  # characters


def verdict_line(result: Result) -> tuple[str, str]:
    """The verdict, with what was achieved."""
    if result.timed_out:
        return "verdict", f"{result.headline} (the time-out ended the search)"
    return "verdict", result.headline


def where_lines(result: Result) -> Lines:
    """The conditions that confine the claim within its box. Those that would fill the screen are counted."""
    claim, names = result.bundle.claim_as(DomainKeys), result.bundle.names
    texts = where_texts(claim, names)
    shown = [text for text in texts if len(text) <= _LONGEST_CONDITION][:_MOST_CONDITIONS]
    yield from (("and where" if place else "where", text) for place, text in enumerate(shown))
    if hidden := len(texts) - len(shown):
        yield (
            "and where" if shown else "where",
            f"{hidden:,} {'more ' * bool(shown)}that --json gives as where_text",
        )
    if reads_model(claim, names) and "model.json" not in result.bundle.files:
        yield "", "the conditions read the values of the first model"


def context_lines(box: Floats, *models: Model) -> Lines:
    """The box and the assumptions, which every claim rests on."""
    yield "box", box_text(box, models[0].input_names)
    for assumption in dict.fromkeys(text for model in models for text in model.origin.assumptions):
        yield "assumed", assumption
