"""Two models are within `bound` of each other (docs/certificates/distance.md)."""

from polyverify.checker.claims.distance import CLAIM, OPTIONAL, PROOF, verify_distance
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import fields, require
from polyverify.checker.proof.evidence import Evidence


def _in_one_order(ours: list[str], theirs: list[str], letter: str) -> bool:
    """Whether no name means one column in the first model and another in the second."""
    counted = [f"{letter}{place}" for place in range(len(ours))]
    if set(ours) != set(theirs) and counted in ([name.lower() for name in names] for names in (ours, theirs)):
        return True  # x0, x1, ... only count a checkpoint's columns, which may be a table's x1, x2, ...
    places = {name: place for place, name in enumerate(ours)}
    return all(places.get(name, place) == place for place, name in enumerate(theirs))


def read_pair(evidence: Evidence) -> tuple[Network, Network]:
    """The two models of a comparison."""
    evidence.only_files("a.json", "b.json")
    first, second = (Network(evidence.model(name)) for name in ("a.json", "b.json"))
    in_order = map(_in_one_order, first.names, second.names, "xy")
    require(all(in_order), "the models give one name to different columns")
    return first, second


def verify(evidence: Evidence) -> None:
    """Check a claim of `certify`, or raise Rejected."""
    first, second = read_pair(evidence)
    claim, proof = evidence.claim(CLAIM, OPTIONAL), fields(evidence.certificate["proof"], PROOF)
    verify_distance(claim, proof, first, second, evidence.progress)
