"""A compressed model is within `bound` of its original (docs/certificates/distance.md and minimality.md)."""

from polyverify.checker.claims import minimality
from polyverify.checker.claims.distance import CLAIM, PROOF, verify_distance
from polyverify.checker.network.graph import Network, count_reals
from polyverify.checker.network.strict_json import Json, fields, require, same
from polyverify.checker.proof.evidence import Evidence

FILES = "original.json", "compressed.json"


def verify_compression(evidence: Evidence, claim: Json, proof: Json) -> None:
    merged = "minimality" in claim
    fields(claim, f"{CLAIM} numbers_before numbers_after {minimality.CLAIM * merged}")
    fields(proof, f"{PROOF} minimality" if merged else PROOF)
    contents = [evidence.model(name) for name in FILES]
    original, compressed = map(Network, contents)
    require(original.names == compressed.names, "the compressed model does not keep the original's names")
    sizes = [count_reals(content | {"box": None}) for content in contents]
    require(same([claim["numbers_before"], claim["numbers_after"]], sizes), "a size is misstated")
    carried = contents[1]["confined"] and same(contents[1]["box"], claim["box"])
    require(carried, "the compressed model does not carry the claim's box")
    program = verify_distance(claim, proof, original, compressed, evidence.progress)
    if merged:
        minimality.verify_minimality(claim, proof["minimality"], [original, compressed], program)


def verify(evidence: Evidence) -> None:
    evidence.only_files(*FILES)
    claim = evidence.claim(f"{CLAIM} numbers_before numbers_after", minimality.CLAIM)
    verify_compression(evidence, claim, evidence.certificate["proof"])
