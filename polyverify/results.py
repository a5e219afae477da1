"""What every analysis returns: a bundle that the checker has accepted."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Self

from polyverify.arrays import Json
from polyverify.checker.network.strict_json import Rejected, parse
from polyverify.checker.proof.bundle import read_bundle, verify
from polyverify.checker.proof.evidence import FORMAT, VERSION, claim_of
from polyverify.errors import InputError
from polyverify.migration import upgraded
from polyverify.model import Model
from polyverify.model.native import from_json
from polyverify.storage import PathLike, write_folder


class ProofError(RuntimeError):
    """The checker rejected what a search proposed."""


@dataclass(frozen=True)
class Bundle:
    """A certificate and its files. Only `seal` and `open` make one, and both run the checker."""

    certificate: Json
    files: Mapping[str, bytes]

    @staticmethod
    def seal(
        kind: str, claim: Json, proof: Json, files: Mapping[str, Model | bytes], notes: Json
    ) -> "Bundle":
        """`claim` is checked with the help of `proof`. `notes` holds estimates and remarks, unchecked."""
        contents = {
            name: item.to_bytes() if isinstance(item, Model) else item for name, item in files.items()
        }
        certificate = {
            "format": FORMAT,
            "version": VERSION,
            "kind": kind,
            **claim,
            "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()},
            "sources": {
                name: item.content["origin"] for name, item in files.items() if isinstance(item, Model)
            },
            "notes": notes,
            "proof": proof,
        }
        certificate = parse(_encode(certificate))  # check what will be stored
        if (result := verify(certificate, contents)).verdict != "accepted":
            raise ProofError(f"The checker rejected the search's own result: {result.reason}.")
        return Bundle(certificate, contents)

    @staticmethod
    def open(folder: PathLike) -> "Bundle":
        try:
            certificate, files = read_bundle(folder)
            certificate = upgraded(certificate, files)
            reason = verify(certificate, files).reason
        except Rejected as error:
            reason = str(error)
        if reason:
            raise InputError(f"The checker rejects {folder} ({reason}); make the bundle again.")
        return Bundle(certificate, files)

    @property
    def kind(self) -> str:
        return str(self.certificate["kind"])

    @property
    def claim(self) -> Json:
        return claim_of(self.certificate)

    @property
    def notes(self) -> Json:
        return dict(self.certificate["notes"])

    def model(self, name: str) -> Model:
        return from_json(json.loads(self.files[name]))

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        report = _reports("render").html(self).encode()
        files = {"certificate.json": _encode(self.certificate), **self.files, "report.html": report}
        write_folder(folder, files, overwrite)


def _encode(certificate: Json) -> bytes:
    """One top-level key to a line, so that the claim can be read with `head`."""
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in certificate.items()
    )
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def _reports(module: str) -> Any:
    # Reports stand above the analyses, so a result reaches them by name and only when asked to.
    return import_module(f"polyverify.reports.{module}")


@dataclass(frozen=True)
class Witness:
    """An input, and a proved lower bound on the error there."""

    x: tuple[float, ...]
    value: float


@dataclass(frozen=True)
class Result:
    bundle: Bundle = field(repr=False)

    @property
    def verdict(self) -> str:
        return str(self.bundle.claim["verdict"])

    @property
    def timed_out(self) -> bool:
        return bool(self.bundle.notes.get("timed_out"))

    def noted(self, **notes: Any) -> Self:
        """The same result with more notes, which nothing checks. `remarks` lists sentences to show the user."""
        certificate = self.bundle.certificate | {"notes": self.bundle.notes | notes}
        return replace(self, bundle=replace(self.bundle, certificate=certificate))

    def to_json(self) -> Json:
        """The claim and the notes; `unchecked` names the keys that are notes."""
        notes = self.bundle.notes
        return (
            notes
            | self.bundle.claim
            | {"sources": self.bundle.certificate["sources"], "unchecked": list(notes)}
        )

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write the bundle, whole or not at all."""
        self.bundle.save(folder, overwrite)

    def plot(self) -> Any:
        """The main pictures, as a matplotlib figure."""
        return _reports("render").figure(self.bundle)

    def _repr_html_(self) -> str:
        return str(_reports("render").notebook(self.bundle))
