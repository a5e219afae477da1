"""A claim's conditions, quantities and requirements in the user's own names, for every display.

Each text means exactly what the claim does. One that is too long is never cut: it is counted or named instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from polyverify.arrays import Json
from polyverify.claim_shapes import BoundsClaim, DomainKeys, RequirementEntry, SpaceClaim
from polyverify.digits import exact
from polyverify.model.conditions import Condition, Or, atoms, condition_text, quantity_text, variables_of
from polyverify.model.network import FeedForward
from polyverify.model.stored_conditions import condition_from, formula_from
from polyverify.model.variables import Variables

_LONGEST_CLAUSE = 90  # characters of a condition that stands in a sentence
_MANY_COMPARISONS = 10  # so many never fit in one, and are not spelled out to find that
_LONGEST_LABEL = 40  # characters of a quantity that is its own label


@dataclass(frozen=True)
class ColumnNames:
    """A model's names, for a display that need not build the model."""

    input_names: Sequence[str]
    output_names: Sequence[str]


Named = ColumnNames | FeedForward  # a model, or only its names


def spelled_condition(condition: Condition, model: Named) -> str:
    """The condition as text, in the model's names. Node k of the model's file is called `node_k`."""
    count = max(variables_of(condition), default=0) + 1 - len(model.input_names) - len(model.output_names)
    nodes = (f"node_{node}" for node in range(count))
    return condition_text(condition, model.input_names, [*model.output_names, *nodes])


def where_texts(claim: DomainKeys, model: Named) -> list[str]:
    """The conditions of a claim's domain, all of which must hold."""
    return [spelled_condition(condition_from([part]), model) for part in claim.get("where") or ()]


def where_clause(claim: DomainKeys, model: Named) -> str:
    """The claim's conditions as a clause to follow "the box", such as " where x0 + x1 <= 1"; empty for none."""
    if (where := claim.get("where")) is None:
        return ""
    condition = condition_from(where)
    if len(list(atoms(condition))) < _MANY_COMPARISONS:
        text = spelled_condition(condition, model)
        if len(text) <= _LONGEST_CLAUSE:
            return f" where {text}"
    if len(where) == 1:
        return " where the stated condition holds"
    return f" where the {len(where):,} stated conditions hold"


def reads_model(claim: DomainKeys, model: Named) -> bool:
    """Whether the domain depends on a model's values, so that a claim about two must say on whose."""
    where = claim.get("where")
    return where is not None and max(variables_of(condition_from(where)), default=0) >= len(model.input_names)


def quantity_texts(claim: BoundsClaim, model: Named) -> list[str]:
    """The formulas that a claim of `bounds` has in place of the outputs."""
    formulas = map(formula_from, claim.get("of") or ())
    return [quantity_text(formula, model.input_names, model.output_names) for formula in formulas]


def bounded_names(claim: BoundsClaim, model: Named) -> list[str]:
    """A label for each entry of `outputs`: an output's name, a formula's text, or "quantity k" for a long one."""
    texts = quantity_texts(claim, model)
    labels = [
        text if len(text) <= _LONGEST_LABEL and text not in texts[:place] else f"quantity {place + 1}"
        for place, text in enumerate(texts)
    ]
    return labels or list(model.output_names)


def long_quantities(claim: BoundsClaim, model: Named) -> list[tuple[str, str]]:
    """The label and the text of each formula that is not its own label."""
    pairs = zip(bounded_names(claim, model), quantity_texts(claim, model), strict=False)
    return [(label, text) for label, text in pairs if label != text]


def required_text(required: RequirementEntry, model: Named) -> str:
    """An entry of a claim's `requirements`, as `--require` takes it."""
    if "condition" in required:
        return spelled_condition(condition_from(required["condition"]), model)
    start = f"{model.output_names[required['output']]} {required['relation']}"
    if "limit" in required:
        return f"{start} {required['limit']!r}"
    return f"{start} in {model.input_names[required['input']]}"


def specification_text(claim: SpaceClaim, model: Named) -> str:
    """The condition that a claim of `space` requires of the model, as text."""
    return spelled_condition(condition_from(claim["require"]), model)


def piece_texts(claim: SpaceClaim, model: Named) -> list[str]:
    """Each piece of a design space's region as a condition. It states its own box, so it stands alone."""
    words = Variables(model.input_names).words
    texts = []
    for piece in claim["pieces"]:
        parts = [
            f"{exact(lo)} <= {word} <= {exact(hi)}"
            for word, (lo, hi) in zip(words, piece["box"], strict=True)
        ]
        if piece["conditions"]:
            condition = condition_from(piece["conditions"])
            text = condition_text(condition, model.input_names, ())
            parts.append(f"({text})" if isinstance(condition, Or) else text)
        texts.append(" and ".join(parts))
    return texts


def region_text(claim: SpaceClaim, model: Named) -> str | None:
    """A design space's region as `audit` and `train --region` take it, or None if it has no piece."""
    texts = piece_texts(claim, model)
    return " or ".join(f"({text})" if len(texts) > 1 else text for text in texts) or None


def json_texts(claim: Json, model: Named) -> Json:
    """The texts that `--json` adds to a claim, which itself stores formulas and conditions as lists of steps."""
    texts: Json = {}
    if claim.get("where") is not None:
        texts["where_text"] = spelled_condition(condition_from(claim["where"]), model)
    if claim.get("of") is not None:
        texts["of_text"] = quantity_texts(cast(BoundsClaim, claim), model)
    if claim.get("requirements"):
        texts["requirements"] = [
            entry | {"text": required_text(entry, model)} for entry in claim["requirements"]
        ]
    if "pieces" in claim and "require" in claim:
        space = cast(SpaceClaim, claim)
        texts |= {"require_text": specification_text(space, model), "region": region_text(space, model)}
    return texts
