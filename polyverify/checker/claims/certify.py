"""Two models are within `bound` of each other (docs/certificates/distance.md)."""

from polyverify.checker.distance import CLAIM, verify_distance
from polyverify.checker.evidence import Evidence
from polyverify.checker.network import Network
from polyverify.checker.reading import fields


def verify(evidence: Evidence) -> None:
    evidence.only_files("a.json", "b.json")
    first, second = (Network(evidence.model(name)) for name in ("a.json", "b.json"))
    verify_distance(
        evidence.claim(CLAIM), fields(evidence.certificate["proof"], "choices tree"), first, second
    )
