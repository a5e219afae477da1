"""Hard gates, steps and signs, which integer code follows by soft ones.

Inputs on both sides of a gate round to the same integers, so the code errs by at least half of any jump there.
Where the outputs jump by less than that allows, a steep sigmoid stands in for each step. It is only a target for
the fit: the distance is proved from the original, with its hard gates.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.digits import below, point_text
from polyverify.errors import InputError
from polyverify.model import Formula, Function, Layer, Model, Sum, Term
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.formula import Step, Steps
from polyverify.search.sampling import sign_changes

_SOFT = {"step": "sigmoid", "sgn": "tanh"}
_SHARPNESSES = 16.0 * 4.0 ** np.arange(5)  # a soft gate's slope, times the spread of its argument
_SOFTENING_SHARE = 0.3  # tuned: of the allowed error, what soft gates may take before sharper ones are tried
_MOST_CROSSINGS = 512
_OFFSETS = np.geomspace(1e-5, 0.3, 12)  # shares of a segment: where a soft gate is compared with the hard one


def _is_hard(part: Step | Term) -> bool:
    """Whether a formula's step, or a term, is a function that jumps."""
    if isinstance(part, Term):
        return isinstance(part.basis, Function) and part.basis.name in _SOFT
    return part[0] == "call" and part[2] in _SOFT


def has_hard_gates(model: Model) -> bool:
    """Whether any formula or edge has a step or a sign."""
    return bool(len(_arguments(model, np.zeros((1, model.inputs)))))


def _arguments(model: Model, points: Floats) -> Floats:
    """What each hard gate takes the sign of, in the order of the layers: shape (gates, points)."""
    values, arguments = model.values(points), []
    for layer in model.layers:
        if isinstance(layer, Formula):
            results = layer.trace(values)
            arguments += [results[step[1]] for step in filter(_is_hard, layer.steps)]
        for term in filter(_is_hard, layer.terms if isinstance(layer, Sum) else ()):
            assert isinstance(term.basis, Function)
            arguments.append(term.basis.a * values[term.source] + term.basis.b)
    return np.reshape(arguments, (-1, len(points)))


def _soft_layer(layer: Layer, slopes: Iterator[float]) -> Layer:
    """The layer with a soft gate for each hard one, whose argument is multiplied by the next of the `slopes`."""
    steps = Steps()

    def soft_step(step: Step, places: Sequence[int]) -> int:
        if not _is_hard(step):
            return steps.add(step[0], *places, *step[1 + len(places) :])
        sharpened = steps.add("mul", steps.add("const", next(slopes)), places[0])
        return steps.add("call", sharpened, _SOFT[step[2]])

    def soft_term(term: Term) -> Term:
        hard, slope = term.basis, next(slopes)
        assert isinstance(hard, Function)
        return replace(term, basis=Function(_SOFT[hard.name], slope * hard.a, slope * hard.b))

    if isinstance(layer, Sum):
        return replace(layer, terms=tuple(soft_term(own) if _is_hard(own) else own for own in layer.terms))
    return steps.formula(layer.walk(soft_step)[-1]) if isinstance(layer, Formula) else layer


def _require_small_jumps(domain: ConditionedBox, pairs: Floats, eps: Floats) -> None:
    """Refuse a model if an output differs by more than twice its eps within one of the pairs of points."""
    model = domain.model
    pairs = pairs[:, domain.contains(pairs[0]) & domain.contains(pairs[1])]
    jumps = np.abs(model.evaluate(pairs[1]) - model.evaluate(pairs[0]))
    if (jumps > 2 * eps).any():
        place, output = np.unravel_index(np.nanargmax(jumps / eps), jumps.shape)
        raise InputError(
            f"A hard gate makes {model.output_names[output]} jump by about {below(jumps[place, output], 3)} near "
            f"{point_text([float(f'{x:.6g}') for x in pairs[0, place]], 8)}. Inputs on both sides of it round to the "
            "same integers, so no int16 code can be within less than half of that; make the gate soft, keep clear "
            "of it with --box or --where, or leave out --dtype: float code gives a status near a gate."
        )


def softened(domain: ConditionedBox, points: Floats, units: Floats, are_limits: bool) -> Model:
    """The domain's model with the same nodes and the softest gates that cost little of each output's unit of error.

    `points` is a sample of the box. If the units `are_limits` to the error, a jump that breaks them is refused.
    """
    model = domain.model
    if not has_hard_gates(model):
        return model
    ends = np.roll(points, 1, axis=0)
    pairs, directions = sign_changes(lambda x: _arguments(model, x) >= 0, points, ends, _MOST_CROSSINGS)
    if are_limits:
        _require_small_jumps(domain, pairs, units)
    nearby = pairs[0] + np.append(_OFFSETS, -_OFFSETS)[:, None, None] * directions
    sample = np.vstack([points, *nearby])
    sample = sample[domain.contains(sample)]
    spreads = np.ptp(_arguments(model, points), axis=1)
    choices = []
    for sharpness in _SHARPNESSES:
        slopes = iter((sharpness / np.where(spreads > 0, spreads, 1.0)).tolist())
        choices.append(replace(model, layers=tuple(_soft_layer(layer, slopes) for layer in model.layers)))
    wanted = model.evaluate(sample)
    errors = np.array(
        [np.nanmax(np.abs(own.evaluate(sample) - wanted) / units, initial=0) for own in choices]
    )
    # Half a jump remains however sharp the gate is.
    allowed = errors.min() + _SOFTENING_SHARE * max(1 - errors.min(), 0.1 * errors.min())
    return choices[int((errors <= allowed).argmax())]
