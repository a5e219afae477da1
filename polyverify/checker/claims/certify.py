"""Two models are within `bound` of each other (docs/certificates/distance.md)."""

from polyverify.checker.claims.distance import CLAIM, verify_distance
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import fields
from polyverify.checker.proof.evidence import Evidence


def verify(evidence: Evidence) -> None:
    evidence.only_files("a.json", "b.json")
    first, second = (Network(evidence.model(name)) for name in ("a.json", "b.json"))
    verify_distance(
        evidence.claim(CLAIM), fields(evidence.certificate["proof"], "choices tree"), first, second
    )
