"""`check`: judge a stored bundle of any released format version."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyverify.arrays import Json
from polyverify.checker.network.strict_json import Rejected, parse, same
from polyverify.checker.proof import bundle
from polyverify.checker.proof.evidence import VERSION
from polyverify.errors import InputError
from polyverify.escaping import printable
from polyverify.free_text import assumptions_in, remarks_in, training_in
from polyverify.headlines import headline
from polyverify.model.names import are_positional
from polyverify.progress import Progress, silent, staged
from polyverify.stamps import MATCHING, UNSTAMPED, report_standings
from polyverify.storage import PathLike
from polyverify.verdicts import Verdict

if TYPE_CHECKING:
    from polyverify.model import Model
    from polyverify.readers.load import ModelLike

# The files in which the kinds of claim keep a model that the user gave.
_ORIGINALS = ("original.json", "model.json", "a.json", "b.json", "edge.json")


@dataclass(frozen=True)
class Accepted:
    """A bundle that the checker accepted. `stored` is its certificate as on disk, before any migration."""

    certificate: Json
    stored: Json
    files: Mapping[str, bytes]
    claim: Json


@dataclass(frozen=True, repr=False)
class Check(bundle.Judgement):
    """What `check` found. It is true only if the bundle is accepted and its claim is proved.

    Attributes
    ----------
    verdict : Verdict
        `accepted` or `rejected`.
    claim : dict
        What was accepted, with its `kind` and a `verdict` of its own (docs/certificates).
    reason : str
        Why the bundle was rejected.
    assumptions : tuple of str
        What reading the sources had to assume or guess.
    training, remarks : tuple of str
        What `train` recorded in a model, and the certificate's own remarks. Nothing checks either.
    reports : mapping of str to str
        How each report in the folder stands to the certificate.
    matched : str or None
        The file of the bundle that `against` turned out to be.
    accepted : Accepted or None
        The certificate and the files that were checked.
    """

    verdict: Verdict
    assumptions: tuple[str, ...] = ()
    training: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    reports: Mapping[str, str] = field(default_factory=dict)
    matched: str | None = None
    accepted: Accepted | None = None

    def __repr__(self) -> str:
        if self.verdict != "accepted":
            return f"<Check rejected: {self.reason}>"
        kind = self.claim["kind"]
        achieved = headline(kind, self.claim)
        text = f"Check accepted; the claim of {kind} is {self.claim['verdict']}"
        return f"<{text}: {achieved}>" if achieved else f"<{text}>"


def home_of(folder: PathLike) -> Path:
    """A bundle's folder, which users may also name by its certificate."""
    return Path(folder).parent if Path(folder).name == "certificate.json" else Path(folder)


def _require_unconverted_line_ends(certificate: Json, files: Mapping[str, bytes]) -> None:
    """Reject a file that would match its digest but for CRLF line ends, and name that cause."""
    digests = certificate["sha256"] if isinstance(certificate["sha256"], dict) else {}
    for name, content in files.items():
        restored = content.replace(b"\r\n", b"\n")
        if restored != content and hashlib.sha256(restored).hexdigest() == digests.get(name):
            raise Rejected(
                f"the line ends of {name} were changed to CRLF, as Git does on Windows; change them back "
                "to LF, and mark the bundle's files `-text` in .gitattributes"
            )


def _is_same_function(first: Json, second: Json) -> bool:
    """Whether two models' files hold the same graph and numbers. Their names, boxes and origins may differ."""
    return all(same(first[key], second[key]) for key in ("inputs", "outputs", "knots", "layers"))


def _require_same_checkpoint(certificate: Json, files: Mapping[str, bytes]) -> None:
    """Reject an exported checkpoint unless it reads back as the native copy that the proof is about.

    The checker reads no pickle, so it cannot make this comparison itself.
    """
    from polyverify.exporters.checkpoints import read_back  # no other bundle loads a reader

    try:
        read = read_back({name: files[name] for name in certificate["covers"]}, certificate["name"]).content
    except InputError as error:
        raise Rejected(f"the exported checkpoint cannot be read: {error}") from error
    if not _is_same_function(certificate["proof"]["checkpoint"], read):
        raise Rejected("the exported checkpoint is not the model that the proof is about")


def accept(folder: PathLike, progress: Progress = silent) -> Accepted:
    """Read a bundle, migrate it and run the checker. Raises Rejected. Its reports are not looked at."""
    stored, files = bundle.read_bundle(folder)
    _require_unconverted_line_ends(stored, files)
    progress("Checking", 0)
    certificate = stored
    if not same(stored["version"], VERSION):
        from polyverify.migration import upgraded  # slow to load, and only older bundles need it

        certificate = upgraded(stored, files)
    result = bundle.verify(certificate, files, staged(progress, "Checking"))
    if result.verdict != "accepted":
        raise Rejected(result.reason)
    # The migration has compared an older bundle's checkpoint already.
    if certificate is stored and result.claim.get("target") == "pykan":
        _require_same_checkpoint(certificate, files)
    return Accepted(certificate, stored, files, result.claim)


def _matching_file(model: "Model", accepted: Accepted) -> str:
    """The name of the bundle's file that holds the same function as `model`. Raises Rejected if none does."""
    originals = {name: parse(accepted.files[name]) for name in _ORIGINALS if name in accepted.files}
    if not originals:
        raise InputError("This bundle holds no model to compare a checkpoint with; leave out --against.")
    read = parse(model.to_bytes())
    equal = [name for name, original in originals.items() if _is_same_function(original, read)]
    if not equal:
        raise Rejected(
            f"the checkpoint as read is not {' or '.join(originals)}; if it is the right file, give the "
            "reading options that the bundle was made with"
        )
    # Names decide what a requirement or a box means. A checkpoint that has none cannot contradict them.
    letters = {"input_names": "x", "output_names": "y"}
    named = [key for key, letter in letters.items() if not are_positional(read[key], letter)]
    for name in equal:
        if all(originals[name][key] == read[key] for key in named):
            return name
    raise Rejected(f"the checkpoint names its inputs or outputs otherwise than {equal[0]} does")


def check(
    folder: PathLike, *, against: "ModelLike | None" = None, progress: Progress = silent, **reading: Any
) -> Check:
    """Derive a bundle's claim again from its files, and confirm that any report there was made for it.

    Parameters
    ----------
    folder : path
        What a result's `save` wrote, or the certificate in it.
    against : Model or path, optional
        A checkpoint or a model that the bundle's original must be.
    progress : callable, optional
        Is told what is happening, and the share that is done.
    **reading
        The options of `load`, for reading `against`.

    Returns
    -------
    Check
        `accepted` with the claim, or `rejected` with the reason.

    Examples
    --------
    >>> from polyverify import Region, bounds, check
    >>> model = Region.implicit("x**2").model
    >>> bounds(model, box="-1:1", require="y0 <= 0.5").save("square")
    >>> found = check("square", against=model)
    >>> found.verdict, found.claim["verdict"], bool(found)
    ('accepted', 'refuted', False)
    """
    model = None
    if against is not None:
        from polyverify.readers.load import load  # a plain check loads no reader

        model = load(against, **reading)
    elif reading:
        raise InputError(
            f"{min(reading)} says how to read a checkpoint; give one as `against`, or leave it out."
        )
    try:
        accepted = accept(folder, progress)
        reports = report_standings(home_of(folder), accepted.stored)
        for name, standing in reports.items():
            if standing not in (MATCHING, UNSTAMPED):
                raise Rejected(f"{name} {standing}; `polyverify report` writes it again")
        matched = None if model is None else _matching_file(model, accepted)
    except Rejected as error:
        return Check(Verdict.REJECTED, {}, printable(str(error)))
    origins = list(accepted.certificate["sources"].values())
    of_checkpoint = None if model is None else model.content["origin"]
    return Check(
        Verdict.ACCEPTED,
        accepted.claim,
        assumptions=tuple(assumptions_in(*origins, of_checkpoint)),
        training=tuple(training_in(*origins)),
        remarks=tuple(remarks_in(accepted.certificate.get("notes"))),
        reports=reports,
        matched=matched,
        accepted=accepted,
    )
