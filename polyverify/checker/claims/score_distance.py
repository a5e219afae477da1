"""The distance of two models that end in the same head, from that of their scores (proofs/classes.md).

The exponentials in a head would make a direct proof loose, and may overflow.
"""

from collections.abc import Sequence
from fractions import Fraction

from polyverify.checker.bounds.lowering import lower, read_choices
from polyverify.checker.claims.distance import distance_inequalities
from polyverify.checker.network.graph import Network
from polyverify.checker.network.scores import Scores, stated_head
from polyverify.checker.network.strict_json import Json, fields, reals, require
from polyverify.checker.proof.evidence import Progress
from polyverify.checker.proof.inequality import verify_inequalities
from polyverify.checker.proof.stated_domain import StatedDomain

# The most that a head's outputs move when each score moves by up to 1.
STEEPEST = {"sigmoid": Fraction(1, 4), "softmax": Fraction(1, 2), "log_softmax": Fraction(2)}


def output_bound(head: str, score_bound: float) -> Fraction:
    """How far apart a head's outputs can be. Two probabilities never differ by more than 1."""
    bound = STEEPEST[head] * Fraction(score_bound)
    return bound if head == "log_softmax" else min(bound, Fraction(1))


def verify_score_distance(claim: Json, proof: Json, contents: Sequence[Json], progress: Progress) -> None:
    """A distance claim's bounds, on a domain whose conditions are the second model's and so read only inputs."""
    scores, networks = fields(proof["scores"], "head bounds"), [Network(content) for content in contents]
    for network in networks:
        head = stated_head(network, scores["head"])
        Scores(head.scores, head.start).drop_head(network)
    stated = StatedDomain(claim, networks[0])
    stated.require_within(networks[1])
    bounds = reals(scores["bounds"], len(networks[0].outputs))
    require(bounds >= 0, "a bound is negative")
    follows = output_bound(scores["head"], float(bounds.max())) <= min(claim["bounds"])
    require(follows, "a bound does not follow from those of the scores")
    program = lower(networks, stated.box, read_choices(proof["choices"], networks))
    verify_inequalities(program, distance_inequalities(stated.on(program), bounds), proof["trees"], progress)
