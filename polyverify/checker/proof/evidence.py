"""A certificate with the files that it names."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from polyverify.checker.network.strict_json import Json, fields, parse, require, same

FORMAT = "polyverify-certificate"
VERSION = 2
# Every other top-level key is part of the claim. Nothing under `notes` is checked.
ENVELOPE = ("format", "version", "kind", "sha256", "sources", "proof", "notes")


@dataclass(frozen=True)
class Evidence:
    certificate: Json
    files: Mapping[str, bytes]

    def __post_init__(self) -> None:
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}
        for name, digest in self.certificate["sha256"].items():
            require(digests.pop(name, None) == digest, f"{name} is missing or does not match its SHA-256")
        require(not digests, "a file has no SHA-256")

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
    return {key: value for key, value in certificate.items() if key not in ENVELOPE}
