"""`polyverify inspect`."""

from collections import Counter

from polyverify.checker.network.graph import Network
from polyverify.checker.network.scores import head_of
from polyverify.claim_texts import spelled_condition
from polyverify.cli.options import AsJson, ModelPath, grouped
from polyverify.cli.reading import Reading
from polyverify.cli.terminal import Lines, finish
from polyverify.errors import listing
from polyverify.model import Function, Model, Term
from polyverify.model.boxes import box_text
from polyverify.model.conditions import conjuncts
from polyverify.readers.guesses import open_guesses

_LONGEST_BOX = 400


def _family(term: Term) -> str:
    """The name of a term's basis, such as "silu" or "bspline of degree 3"."""
    if isinstance(term.basis, Function):
        return term.basis.name
    name = type(term.basis).__name__.lower()
    degree = getattr(term.basis, "degree", None)
    return name if degree is None else f"{name} of degree {degree}"


def _terms(model: Model) -> dict[str, int]:
    """How many edges have a term of each family."""
    counts: Counter[str] = Counter()
    for term in model.terms():
        counts[_family(term)] += len(term.targets)
    return dict(counts)


def _lines(model: Model, head: str | None) -> Lines:
    """The model's origin, sizes and domain, and what reading it assumed."""
    yield "format", model.origin.format
    yield from (("file", f"{name} (SHA-256 {digest[:12]})") for name, digest in model.origin.files)
    yield "widths", " -> ".join(map(str, model.widths))
    yield "inputs", listing(model.input_names)
    yield "outputs", listing(model.output_names)
    yield "terms", ", ".join(f"{count} {family}" for family, count in _terms(model).items()) or "none"
    yield "numbers", str(model.numbers)
    if model.box is None:
        yield "box", "none by default; pass --box or --box-from to other commands"
    else:
        text = box_text(model.box, model.input_names)
        if len(text) > _LONGEST_BOX:
            text = f"{text[:_LONGEST_BOX].rpartition(',')[0]},… (see --json)"
        yield "box", text + (" (the model holds only here)" if model.confined else "")
        yield from (("where", spelled_condition(part, model)) for part in conjuncts(model.where))
    if head:
        yield "ends in", head
    yield from (("training", line) for line in model.origin.training)
    yield from (("assumed", assumption) for assumption in model.origin.assumptions)
    if open_guesses(model):
        yield "to prove", "confirm the guesses with --samples, or accept them with --as-read"


def _head(model: Model) -> str | None:
    """The name of a classifier's final sigmoid, softmax or log_softmax, as the checker recognises it."""
    last_terms = (term for layer, _ in model.sums()[-1:] for term in layer.terms)
    if not all(isinstance(term.basis, Function) for term in last_terms):  # spares the checker's reading
        return None
    head = head_of(Network(model.content))
    return head.name if head else None


@grouped()
def command(path: ModelPath, reading: Reading, as_json: AsJson = False) -> None:
    """Show a model's format, widths, size and default box, and what reading it assumed."""
    model = reading.load(path)
    stored = {key: model.content[key] for key in ("box", "confined", "input_names", "output_names")}
    stored["where_text"] = None if model.where is None else spelled_condition(model.where, model)
    sizes = {"widths": model.widths, "numbers": model.numbers, "terms": _terms(model)}
    head = _head(model)
    origin = model.content["origin"] | {"guesses": open_guesses(model), "head": head}
    finish(origin | sizes | stored, _lines(model, head), as_json)
