"""A compressed model is within `bound` of its original (docs/certificates/distance.md and minimality.md)."""

from collections.abc import Callable

from polyverify.checker.claims import minimality
from polyverify.checker.claims.bounds import verify_requirements
from polyverify.checker.claims.classes import verify_kept_class
from polyverify.checker.claims.distance import CLAIM, PROOF, verify_distance, verify_statement
from polyverify.checker.claims.score_distance import verify_score_distance
from polyverify.checker.network.graph import Network, count_reals
from polyverify.checker.network.strict_json import Json, fields, require, same
from polyverify.checker.proof.evidence import Evidence, Progress, claim_of

FILES = "original.json", "compressed.json"


def _verify_requirements(claim: Json, proof: Json, contents: list[Json], progress: Progress) -> None:
    """Check the claim's requirements on the compressed model."""
    verify_requirements(claim, proof["requirements"], Network(contents[1]), progress)


# What a claim may state besides the distance. The proof has an entry of the same key.
GUARANTEES: dict[str, Callable[[Json, Json, list[Json], Progress], None]] = {
    "requirements": _verify_requirements,
    "keep_class": verify_kept_class,
}
_REQUIRED = f"{CLAIM} numbers_before numbers_after"
_OPTIONAL = " ".join(["where", *GUARANTEES])


def verify_compression(evidence: Evidence, claim: Json, proof: Json) -> None:
    """Check a compression's claim, which stands alone or inside that of an export, against both model files."""
    merged = "minimality" in claim
    guarantees = [key for key in GUARANTEES if key in claim]
    if merged:
        fields(claim, f"{_REQUIRED} {minimality.CLAIM}", _OPTIONAL)
        fields(proof, " ".join([PROOF, "minimality", *guarantees]))
    else:
        fields(claim, _REQUIRED, _OPTIONAL)
        fields(proof, " ".join([PROOF, *guarantees]), "scores")
    contents = [evidence.model(name) for name in FILES]
    original, compressed = map(Network, contents)
    require(original.names == compressed.names, "the compressed model does not keep the original's names")
    sizes = [count_reals(content | {"box": None, "where": None}) for content in contents]
    require(same([claim["numbers_before"], claim["numbers_after"]], sizes), "a size is misstated")
    carried = contents[1]["confined"] and same(contents[1]["box"], claim["box"])
    require(carried, "the compressed model does not carry the claim's box")
    require(
        same(compressed.where, claim.get("where", [])), "the compressed model does not carry the conditions"
    )
    if "scores" in proof:
        verify_statement(claim, original, compressed)
        verify_score_distance(claim, proof, contents, evidence.progress)
    else:
        program = verify_distance(claim, proof, original, compressed, evidence.progress)
    if merged:  # on the networks as they are stored, without the conditions' nodes
        minimality.verify_minimality(claim, proof["minimality"], list(map(Network, contents)), program)
    for key in guarantees:
        GUARANTEES[key](claim, proof, contents, evidence.progress)


def verify(evidence: Evidence) -> None:
    """Check a bundle of `compress`."""
    evidence.only_files(*FILES)
    verify_compression(evidence, claim_of(evidence.certificate), evidence.certificate["proof"])
