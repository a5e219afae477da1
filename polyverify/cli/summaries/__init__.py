"""A result in labelled lines for the terminal.

Each kind of claim has a module here, whose `lines(bundle)` gives what is particular to that kind. It must do
without the notes, since `check` prints the same lines from the checked claim alone.
"""

from importlib import import_module

import numpy as np

from polyverify.claim_shapes import DomainKeys
from polyverify.claim_texts import reads_model, where_texts
from polyverify.cli.summaries.fit import fit_lines
from polyverify.cli.terminal import Lines
from polyverify.free_text import assumptions_in
from polyverify.model.boxes import box_text
from polyverify.results import Bundle, Result

_MOST_CONDITIONS = 8
_LONGEST_CONDITION = 400  # characters


def verdict_lines(result: Result) -> Lines:
    """The verdict with what was achieved, and the conditions that confine it. Long ones are only counted."""
    bundle = result.bundle
    yield "verdict", result.headline + (" (the time-out ended the search)" if result.timed_out else "")
    claim = bundle.claim_as(DomainKeys)
    texts = where_texts(claim, bundle.names)
    shown = [text for text in texts if len(text) <= _LONGEST_CONDITION][:_MOST_CONDITIONS]
    if hidden := len(texts) - len(shown):
        shown.append(f"{hidden:,}{' more' if shown else ''} that --json gives as where_text")
    yield from (("and where" if place else "where", text) for place, text in enumerate(shown))
    if reads_model(claim, bundle.names) and "model.json" not in bundle.files:
        yield "", "the conditions read the values of the first model"


def kind_lines(bundle: Bundle) -> Lines:
    """The figures of the bundle's kind of claim. Only that kind's module is loaded."""
    yield from import_module(f"{__name__}.{bundle.kind}").lines(bundle)


def box_lines(bundle: Bundle) -> Lines:
    """The box that the claim is about, if it has one."""
    if box := bundle.claim.get("box"):
        yield "box", box_text(np.array(box), bundle.names.input_names)


def result_lines(result: Result) -> Lines:
    """All that a command prints of its result: the claim, the fit to data, and what the claim rests on."""
    bundle = result.bundle
    yield from verdict_lines(result)
    yield from kind_lines(bundle)
    if result.fit:
        yield from fit_lines(result.fit)
    yield from box_lines(bundle)
    yield from (("assumed", text) for text in assumptions_in(*bundle.certificate["sources"].values()))
