"""Distances and bounds of format version 1, restated as inequalities with their trees.

That format evaluated a witness in floats only. Its decimal form now counts too, which can lower the value
that it attains in the last digits; and no slope is stated any more in an input that the box fixes.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from polyverify.arrays import Bools, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import lower, read_choices
from polyverify.checker.bounds.quantity import upper_bounds
from polyverify.checker.claims.bounds import BoundsQuestions, BoundsVerifier, trend
from polyverify.checker.claims.distance import distance_inequalities, distances_at
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import fields, parse, require
from polyverify.checker.proof.inequality import Inequality, monotone_sides
from polyverify.checker.proof.stated_domain import StatedDomain
from polyverify.migration.trees import on_fine_enough_tables, refined

_LAST_DIGITS = 1e-11  # of the outputs' true size: a witness that misses by more was false


def _proofs(inequalities: Mapping[str, Inequality], tree: Json) -> list[Json]:
    """The proof of some inequalities from one old tree: an entry of `trees`, or none if the whole box settles
    them.
    """
    domain = next(iter(inequalities.values())).domain
    program = domain.program
    uppers = upper_bounds(program, program.root, [each.quantity for each in inequalities.values()])[:, 0]
    by_name = dict(zip(inequalities, uppers, strict=True))
    left = [name for name, inequality in inequalities.items() if not by_name[name] <= inequality.limit]
    if not left:
        return []
    quantities = [inequalities[name].quantity for name in left]
    limits = np.array([[inequalities[name].limit] for name in left])

    def holds(boxes: Interval) -> Bools:
        return np.asarray((domain.upper_bounds(program.run(boxes), quantities) <= limits).all(axis=0))

    def is_monotone(boxes: Interval, directions: Ints) -> Bools:
        return np.asarray(monotone_sides(program, quantities[0], boxes, directions).all(axis=0))

    faces = is_monotone if len(inequalities) == 1 else None
    return [{"proves": left, "tree": refined(tree, domain.box, program.batch_size, holds, faces)}]


def upgrade_distance(claim: Json, proof: Json, models: list[Json]) -> tuple[Json, Json]:
    """A distance's claim and proof in the present format. Keys that are no part of the distance stay."""
    require(not {"where", "gap", "floor"} & claim.keys(), "a key has no meaning in format version 1")
    first, second = map(Network, models)
    stated, witness = StatedDomain(claim, first), claim["witness"]
    point, output = np.array([witness["x"]], dtype=float), witness["output"]
    shown = float(distances_at(first, second, point).lo[output, 0])
    if 0 < witness["value"] - shown <= _LAST_DIGITS * max(first(point).magnitude[output, 0], shown, 1e-3):
        claim = claim | {"witness": witness | {"value": shown}}

    def attempt(choices: Json) -> Json:
        program = lower([first, second], stated.box, read_choices(choices, [first, second]))
        inequalities = distance_inequalities(stated.on(program), np.array(claim["bounds"]))
        return {"choices": choices, "trees": _proofs(inequalities, proof["tree"])}

    rest = {key: value for key, value in proof.items() if key != "tree"}
    return claim, rest | on_fine_enough_tables(proof["choices"], attempt)


def _restated_bounds(claim: Json, network: Network) -> Json:
    """A claim of `bounds` with the present format's keys, attained values, and slopes in fixed inputs."""
    require(not {"where", "of", "gap", "floor"} & claim.keys(), "a key has no meaning in format version 1")
    claim = claim | {"where": None, "of": None, "gap": None, "floor": 0.0}
    questions = BoundsQuestions(claim, network)
    outputs = []
    for node, found in zip(questions.nodes, claim["outputs"], strict=True):
        values = questions.stated.witnessed([found["argmin"], found["argmax"]])[node]
        (least, low), (high, most) = found["min"], found["max"]
        room = _LAST_DIGITS * max(values.magnitude.max(), 1e-3)
        low = float(values.hi[0]) if 0 < values.hi[0] - low <= room else low
        high = float(values.lo[1]) if 0 < high - values.lo[1] <= room else high
        outputs.append(found | {"min": [least, low], "max": [high, most]})
    if not questions.free.all():
        stated = [[trend(*pair) for pair in row] for row in claim["slopes"]]
        require(claim["monotone"] == stated, "a trend is misstated")
        free = questions.free.tolist()
        claim["slopes"] = [
            [p if f else [None, None] for p, f in zip(row, free, strict=True)] for row in claim["slopes"]
        ]
        claim["monotone"] = [[trend(*pair) for pair in row] for row in claim["slopes"]]
    return claim | {"outputs": outputs}


def _slopes_hold(verifier: BoundsVerifier, boxes: Interval) -> Bools:
    """Whether each box keeps to the claim's slopes and Lipschitz constants."""
    ends = np.array(verifier.claim["slopes"], dtype=float)[..., None]  # a missing end becomes NaN
    lipschitz = np.array(verifier.claim["lipschitz"], dtype=float)[:, None]
    slopes, lengths = verifier.questions.slopes_on(verifier.program, boxes)
    beyond = ((slopes.lo < ends[:, :, 0]) | (slopes.hi > ends[:, :, 1])).any(axis=1)
    return np.asarray(~(beyond | (lengths > lipschitz)).any(axis=0))


def upgrade_bounds(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """A certificate of `bounds`, with a proof for each inequality that the present checker derives from it."""
    old = fields(certificate["proof"], "choices extremes slopes grids")
    network = Network(parse(files["model.json"]))
    certificate = _restated_bounds(certificate, network)

    def attempt(choices: Json) -> Json:
        verifier = BoundsVerifier(certificate, choices, network)
        verifier.extremes()
        trees = []
        for name, inequality in verifier.inequalities.items():
            key, output = name.split()
            trees += _proofs({name: inequality}, old["extremes"][int(output)][key])
        verifier.inequalities.clear()
        verifier.grids()
        trees += _proofs(verifier.inequalities, old["grids"]) if verifier.inequalities else []
        program = verifier.program
        slopes = refined(old["slopes"], program.box, program.batch_size, partial(_slopes_hold, verifier))
        return {"choices": choices, "trees": trees, "slopes": slopes}

    return certificate | {"proof": on_fine_enough_tables(old["choices"], attempt)}


def upgrade_distances(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """The distance of a `certify` or `compress` claim, or of the compression that an export repeats."""
    names = ("a.json", "b.json") if certificate["kind"] == "certify" else ("original.json", "compressed.json")
    proof = certificate["proof"]
    if certificate["kind"] != "export":
        certificate, proof = upgrade_distance(certificate, proof, [parse(files[name]) for name in names])
    elif certificate["compression"]:
        models = [parse(files[name]) for name in names]
        claim, inner = upgrade_distance(certificate["compression"], proof["compression"], models)
        certificate, proof = certificate | {"compression": claim}, proof | {"compression": inner}
    return certificate | {"proof": proof}
