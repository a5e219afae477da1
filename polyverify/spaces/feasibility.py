"""Making sure that a design space has points, and naming the cause if it has none or misses the set point."""

from polyverify.arrays import Floats
from polyverify.claim_shapes import Conditions
from polyverify.claim_texts import spelled_condition
from polyverify.errors import InputError
from polyverify.model.conditions import Atom, quantity_text
from polyverify.model.stored_conditions import condition_from
from polyverify.proving.domains import DomainProver, EmptyDomain, require_values, stated_domain
from polyverify.search.branch_and_bound import Limits
from polyverify.spaces.specification import UNDEFINED, ScaledSpecification

_LONGEST = 120  # characters of a condition in a message


def _text(specification: ScaledSpecification, parts: Conditions) -> str:
    """Some parts of the specification as the user would write them, cut short for a message."""
    text = spelled_condition(condition_from(parts), specification.original)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"


def _value_at(specification: ScaledSpecification, part: int, point: Floats) -> str:
    """Words for a message on how a point stands to a part, such as "purity is about 0.83".

    They are empty unless the part compares a formula with a number.
    """
    model, condition = specification.original, condition_from([specification.parts[part]])
    if not isinstance(condition, Atom) or bool(condition.smaller.sources) == bool(condition.larger.sources):
        return ""
    side = condition.smaller if condition.smaller.sources else condition.larger
    values = model.values(point[None])[model.variable_nodes]
    value = side.forward(values)[0, 0]
    names = model.input_names, [*model.output_names, *(f"node_{node}" for node in range(model.nodes))]
    return f"{quantity_text(side, *names)[:_LONGEST]} is about {value:.6g}"


def _points_inside(specification: ScaledSpecification, limits: Limits) -> Floats:
    """Points of the design space, by the prover's search. If there are none, name the first part that is not met."""
    model, parts = specification.original, specification.parts
    stated = stated_domain(model, {"box": specification.box.tolist(), "where": parts})
    prover = DomainProver([model], stated, specification.survey)
    try:
        prover.move_inside(limits)
    except EmptyDomain as empty:
        if empty.place < len(specification.where):
            raise
        what = _text(specification, [parts[empty.place]])
        if empty.place:
            what += f" together with {_text(specification, parts[: empty.place])}"
        cause = f"No input was found that meets {what} with any room to spare"
        if empty.proved:
            cause = f"It is proved that no input in the box meets {what}"
        value = _value_at(specification, empty.place, empty.nearest)
        best = f" At the best input found, {value}." if value else ""
        raise InputError(f"{cause}; loosen it, or widen the box.{best}") from None
    return prover.points


def _require_met_at(specification: ScaledSpecification, point: Floats) -> None:
    """Refuse a set point that does not meet every part with room to spare."""
    values, _ = specification.whole.stated.values_at(point[None])
    for part, condition in enumerate(specification.conditions):
        if not values[condition.node].hi[0] < 0:
            fault = "fails" if condition.fails(values)[0] else "has no room to spare in"
            value = _value_at(specification, part, point)
            raise InputError(
                f"The set point {fault} {_text(specification, [specification.parts[part]])}"
                f"{f' ({value})' if value else ''}; move it inside, or leave out --around."
            )


def _require_values(specification: ScaledSpecification) -> None:
    """Refuse a part that has no value at a sampled point where those before it hold."""
    for part, excesses in enumerate(specification.sample_excesses):
        reached = (specification.sample_excesses[:part] <= 0).all(axis=0)
        text = _text(specification, [specification.parts[part]])
        require_values(text, specification.sample[reached & (excesses == UNDEFINED)])


def populate(specification: ScaledSpecification, around: Floats | None, limits: Limits) -> None:
    """Give the specification points `inside`. Raises InputError if there are none, or the set point is none."""
    _require_values(specification)
    if around is not None:
        _require_met_at(specification, around)
    known = specification.survey[:0] if around is None else around[None]
    specification.explore(known)
    if not (specification.excess(specification.inside[:100]) < 0).any():
        specification.explore(_points_inside(specification, limits))
