"""What every analysis returns: a bundle that the checker has accepted."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple, Self, TypeVar, cast

from polyverify.arrays import Json
from polyverify.checker.network.strict_json import Rejected, parse
from polyverify.checker.proof.bundle import verify
from polyverify.checker.proof.evidence import FORMAT, VERSION, claim_of
from polyverify.checking import Accepted, accept
from polyverify.claim_shapes import DomainKeys
from polyverify.claim_texts import ColumnNames, json_texts, where_clause
from polyverify.errors import InputError
from polyverify.escaping import printable
from polyverify.free_text import remarks_in
from polyverify.headlines import headline
from polyverify.measurements import MeasuredFit
from polyverify.model import Model
from polyverify.progress import Progress, silent
from polyverify.stamps import stamped
from polyverify.storage import PathLike, write_folder
from polyverify.verdicts import Verdict

_Shape = TypeVar("_Shape", bound=Mapping[str, object])
_FIRST_MODELS = "model.json", "a.json", "original.json", "region.json"


class ProofError(RuntimeError):
    """The checker rejected what a search proposed. That is a fault of the search, and nothing is claimed."""


def opened(folder: PathLike, progress: Progress = silent) -> Accepted:
    """Read and check a stored bundle for further work. One that the checker rejects is an `InputError`."""
    try:
        return accept(folder, progress)
    except Rejected as error:
        raise InputError(
            f"The checker rejects {folder} ({printable(str(error))}); make the bundle again."
        ) from None


@dataclass(frozen=True)
class Bundle:
    """A certificate and its files. Only `seal` and `open` make one, and both run the checker."""

    certificate: Json
    files: Mapping[str, bytes]

    @staticmethod
    def seal(
        kind: str, claim: Mapping[str, object], proof: Json, files: Mapping[str, Model | bytes], notes: Json
    ) -> "Bundle":
        """Make the certificate for a search's result, and have the checker accept it. Raises `ProofError` if not.

        `claim` is checked with the hints in `proof`. `notes` holds estimates and remarks, which nothing checks.
        """
        models = {name: item for name, item in files.items() if isinstance(item, Model)}
        contents = {
            name: item if isinstance(item, bytes) else item.to_bytes() for name, item in files.items()
        }
        certificate = {
            "format": FORMAT,
            "version": VERSION,
            "kind": kind,
            **claim,
            "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()},
            "sources": {name: model.content["origin"] for name, model in models.items()},
            "notes": notes,
            "proof": proof,
        }
        certificate = parse(_encode(certificate))  # check what will be stored
        if (result := verify(certificate, contents)).verdict != "accepted":
            raise ProofError(f"The checker rejected the search's own result: {result.reason}.")
        return Bundle(certificate, contents)

    @staticmethod
    def open(folder: PathLike) -> "Bundle":
        """A stored bundle, checked again."""
        accepted = opened(folder)
        return Bundle(accepted.certificate, accepted.files)

    @property
    def kind(self) -> str:
        """The kind of claim, such as `bounds`."""
        return str(self.certificate["kind"])

    @property
    def claim(self) -> Json:
        """The part of the certificate that the checker has accepted."""
        return claim_of(self.certificate)

    def claim_as(self, shape: type[_Shape]) -> _Shape:
        """The claim, typed as its kind's `shape` in `claim_shapes`. The checker has seen to its keys."""
        return cast(_Shape, self.claim)

    @property
    def notes(self) -> Json:
        """The estimates and remarks in the certificate, which nothing checks."""
        return dict(self.certificate["notes"])

    @cached_property
    def names(self) -> ColumnNames:
        """The names in which the claim's conditions are written, which are those of its first model."""
        file = next((name for name in _FIRST_MODELS if name in self.files), None)
        if file is None:
            return ColumnNames((), ())
        content = json.loads(self.files[file])
        return ColumnNames(
            content["input_names"] or [f"x{place}" for place in range(content["inputs"])],
            content["output_names"] or [f"y{place}" for place in range(len(content["outputs"]))],
        )

    def model(self, name: str) -> Model:
        """The model in one of the files."""
        return Model.from_json(json.loads(self.files[name]))

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write the certificate, the files and the report, whole or not at all."""
        certificate = _encode(self.certificate)
        report = stamped(_renderer().html(self), json.loads(certificate))
        files = {"certificate.json": certificate, **self.files, "report.html": report}
        write_folder(folder, files, overwrite)


def typed_claim(shape: type[_Shape]) -> cached_property[_Shape]:
    """A property for a kind of result: the claim that the checker accepted, with its keys typed as `shape`."""
    return cached_property(lambda result: result.bundle.claim_as(shape))


def _encode(certificate: Json) -> bytes:
    """The certificate as it is stored: JSON with one top-level key to a line, so that `head` shows the claim."""
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in certificate.items()
    )
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def _renderer() -> Any:
    """The module `reports.render`. Reports stand above the analyses, so a result loads them only when asked to."""
    return import_module("polyverify.reports.render")


class Between(NamedTuple):
    """Proved bounds on a quantity.

    Attributes
    ----------
    lower, upper : float
        The quantity lies between them. `upper` is inf if no upper bound was proved.
    """

    lower: float
    upper: float


@dataclass(frozen=True)
class Witness:
    """An input that shows how tight an upper bound is.

    Attributes
    ----------
    x : tuple of float
        The input.
    value : float
        A proved lower bound on the error there.
    """

    x: tuple[float, ...]
    value: float


@dataclass(frozen=True)
class Result:
    """A checked claim. It is true only if its verdict is `proved`, so `assert certify(...)` means what it says.

    Attributes
    ----------
    bundle : Bundle
        The certificate and its files, which `save` writes.
    """

    bundle: Bundle = field(repr=False)

    def __init_subclass__(cls) -> None:
        """Make each kind of result frozen too. It keeps the repr with the headline."""
        dataclass(frozen=True, repr=False)(cls)

    def __bool__(self) -> bool:
        return self.verdict == "proved"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.headline}>"

    @property
    def headline(self) -> str:
        """The verdict with any conditions on it, and what was achieved."""
        achieved = headline(self.bundle.kind, self.bundle.claim)
        verdict = self.verdict + where_clause(self.bundle.claim_as(DomainKeys), self.bundle.names)
        return f"{verdict}: {achieved}" if achieved else verdict

    @property
    def remarks(self) -> tuple[str, ...]:
        """Sentences for the user that are no part of the claim."""
        return tuple(remarks_in(self.bundle.notes))

    @property
    def fit(self) -> MeasuredFit | None:
        """How the models fit the rows of `box_from`, if a `target` was given. It is measured, not proved."""
        note = self.bundle.notes.get("fit")
        return None if note is None else MeasuredFit.of(note)

    @property
    def verdict(self) -> Verdict:
        """`proved`, `refuted` or `undecided`."""
        return Verdict(self.bundle.claim["verdict"])

    @property
    def timed_out(self) -> bool:
        """Whether the time-out ended the search. The claim holds all the same."""
        return bool(self.bundle.notes.get("timed_out"))

    def noted(self, **notes: Any) -> Self:
        """The same result with more notes, which nothing checks. `remarks` lists sentences to show the user."""
        certificate = self.bundle.certificate | {"notes": self.bundle.notes | notes}
        return replace(self, bundle=replace(self.bundle, certificate=certificate))

    def to_json(self) -> Json:
        """The claim, with its formulas as text too, and the notes; `unchecked` names the keys that are notes."""
        notes = self.bundle.notes
        claim = self.bundle.claim | json_texts(self.bundle.claim, self.bundle.names)
        return notes | claim | {"sources": self.bundle.certificate["sources"], "unchecked": list(notes)}

    def save(self, folder: PathLike, overwrite: bool = False, *, title: str | None = None) -> None:
        """Write the bundle, whole or not at all. `title` heads its report, and is kept among the notes."""
        titled = self.noted(title=title) if title else self
        titled.bundle.save(folder, overwrite)

    def plot(self) -> Any:
        """The main pictures, as a matplotlib figure."""
        return _renderer().figure(self.bundle)

    def _repr_html_(self) -> str:
        """The report, as a notebook shows it."""
        return str(_renderer().notebook(self.bundle))
