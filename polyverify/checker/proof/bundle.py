"""The checker's entry: read a bundle and hand it to the module for its kind of claim."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

from polyverify.checker.arithmetic.interval import require_ieee
from polyverify.checker.network.strict_json import Json, Rejected, parse, require, same
from polyverify.checker.proof.evidence import FORMAT, VERSION, Evidence, Progress, claim_of, silent

MAX_FILE_BYTES = 1 << 30
# Each kind's module in `claims`, whose `verify(evidence)` returns or raises Rejected.
KINDS = {
    "audit": "audit.claim",
    "bounds": "bounds",
    "certify": "certify",
    "classes": "classes",
    "compress": "compress",
    "export": "export.claim",
    "mergeable": "mergeable",
    "regions": "regions.claim",
    "space": "space.claim",
    "robust": "robust",
}


class Unreadable(ValueError):
    """There is no certificate to judge."""


@dataclass(frozen=True)
class Judgement:
    """`accepted`, with the claim that the evidence supports, or `rejected`, with the reason.

    A reason may quote the bundle, so whoever shows it escapes it first.
    """

    verdict: str
    claim: Json
    reason: str = ""

    def __bool__(self) -> bool:
        """True only if the evidence is accepted and its claim is `proved`."""
        return self.verdict == "accepted" and self.claim["verdict"] == "proved"


def verify(certificate: Json, files: Mapping[str, bytes], progress: Progress = silent) -> Judgement:
    """Judge a certificate with its files. Whatever is malformed is rejected, and raises nothing."""
    require_ieee()
    try:
        require(same(certificate["version"], VERSION), f"the format version is not {VERSION}")
        require(certificate["kind"] in KINDS, "the kind of claim is unknown")
        missing = sorted(certificate["sources"].keys() - files.keys())
        require(not missing, f"the bundle lacks {', '.join(missing)[:200]}")
        claims = import_module(f"polyverify.checker.claims.{KINDS[certificate['kind']]}")
        with np.errstate(all="ignore"):
            claims.verify(Evidence(certificate, files, progress))
    except Rejected as error:
        return Judgement("rejected", {}, str(error))
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        return Judgement("rejected", {}, f"the bundle is malformed ({type(error).__name__}: {error})")
    return Judgement("accepted", {"kind": certificate["kind"]} | claim_of(certificate))


def _read(path: Path) -> bytes:
    """A file's bytes, if it is within the limit of size."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise Unreadable(f"{path} is past the limit of {MAX_FILE_BYTES} bytes; make a smaller bundle.")
    return path.read_bytes()


def read_bundle(folder: str | os.PathLike[str]) -> tuple[Json, dict[str, bytes]]:
    """The certificate, and those of its files that the folder holds. Nothing is checked yet."""
    home = Path(folder).parent if Path(folder).name == "certificate.json" else Path(folder)
    try:
        present = {entry.name: entry for entry in home.iterdir() if entry.is_file()}
        certificate = parse(_read(present["certificate.json"]))
        if certificate["format"] != FORMAT or certificate["version"] not in range(1, VERSION + 1):
            raise Unreadable(
                f"{home} holds no certificate of format version 1 to {VERSION}; upgrade polyverify."
            )
        return certificate, {name: _read(present[name]) for name in certificate["sha256"] if name in present}
    except Unreadable:
        raise
    except (OSError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise Unreadable(
            f"{home} holds no whole certificate.json; give a folder that polyverify wrote with -o."
        ) from error
