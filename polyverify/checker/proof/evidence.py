"""A certificate with the files that it names."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from polyverify.checker.network.strict_json import Json, fields, parse, require, same

FORMAT = "polyverify-certificate"
VERSION = 2
# Every other top-level key is part of the claim. Nothing under `notes` is checked.
ENVELOPE = ("format", "version", "kind", "sha256", "sources", "proof", "notes")

Progress = Callable[[str, float], None]  # what is being checked, and the share that is done


def silent(message: str, share: float) -> None:
    """Report to nobody."""


@dataclass(frozen=True)
class Evidence:
    """What a claim's module is given. It may tell `progress` how far it is; no verdict depends on that."""

    certificate: Json
    files: Mapping[str, bytes]
    progress: Progress = silent

    def __post_init__(self) -> None:
        digests = self.certificate["sha256"]
        for name, digest in digests.items():
            require(name in self.files, f"{name} is missing")
            found = hashlib.sha256(self.files[name]).hexdigest()
            require(found == digest, f"{name} does not match its SHA-256")
        require(self.files.keys() <= digests.keys(), "a file has no SHA-256")

    def claim(self, required: str, optional: str = "") -> Json:
        """The claim, which may have only the keys that the caller names and goes on to check."""
        return fields(claim_of(self.certificate), required, optional)

    def only_files(self, *names: str) -> None:
        """A file that nothing checks would seem to be vouched for."""
        require(self.files.keys() <= set(names), "a file is no part of this kind of claim")

    def model(self, name: str) -> Json:
        """A native model file, whose origin the certificate must repeat under `sources`."""
        content: Json = parse(self.files[name])
        require(
            same(content["origin"], self.certificate["sources"][name]), f"the source of {name} is misstated"
        )
        return content


def claim_of(certificate: Json) -> Json:
    """The part of a certificate that is stated, and so must be checked: all but its `ENVELOPE`."""
    return {key: value for key, value in certificate.items() if key not in ENVELOPE}


def worst_verdict(verdicts: Collection[str]) -> str:
    """The verdict of a claim that has several parts."""
    return next((worst for worst in ("refuted", "undecided") if worst in verdicts), "proved")
