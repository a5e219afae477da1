"""The lines that every command prints."""

from polyverify.arrays import Floats
from polyverify.cli.terminal import Lines
from polyverify.model import Model
from polyverify.model.boxes import box_text
from polyverify.results import Result


def verdict_line(result: Result) -> tuple[str, str]:
    """The verdict, with what was achieved."""
    if result.timed_out:
        return "verdict", f"{result.headline} (the time-out ended the search)"
    return "verdict", result.headline


def context_lines(box: Floats, *models: Model) -> Lines:
    """The box and the assumptions, which every claim rests on."""
    yield "box", box_text(box, models[0].input_names)
    for assumption in dict.fromkeys(text for model in models for text in model.origin.assumptions):
        yield "assumed", assumption
