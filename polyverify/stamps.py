"""Tying a report to the certificate that it was made for (docs/reports.md).

A report's last line is its stamp: the SHA-256 of what the certificate says, and that of the text above the stamp.
It shows up a report that was swapped or edited. It is no signature, since anyone can compute a new one.
"""

import hashlib
import json
import re
from pathlib import Path

from polyverify.arrays import Json
from polyverify.checker.network.strict_json import same
from polyverify.checker.proof.bundle import MAX_FILE_BYTES
from polyverify.storage import REPORTS

MATCHING = "its stamp matches this certificate"
UNSTAMPED = "not checked, since release 0.1.0 wrote no stamp; run `polyverify report` before you rely on it"
_OTHER = "was made for another certificate"
_EDITED = "was edited, or polyverify did not write it"

_STAMP = re.compile(rb"<!-- polyverify certificate ([0-9a-f]{64}) report ([0-9a-f]{64}) -->\n?\Z")
_OLD_TITLE = re.compile(rb"(?:<title>|\A# )(\w+)[^<\n]{0,100}: (proved|refuted|undecided)[<\n]")
# The first word of the title, for each kind. A report that could not be worded began with "Certificate".
_OLD_KINDS = {
    b"Audit": "audit",
    b"Bounds": "bounds",
    b"Compression": "compress",
    b"Distance": "certify",
    b"Export": "export",
    b"Merging": "mergeable",
    b"Regions": "regions",
}


def _digest(content: bytes) -> str:
    """The SHA-256 in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def _certificate_digest(certificate: Json) -> str:
    """The digest of all that a report tells of a certificate. The file's layout and the proof do not enter."""
    told = {key: value for key, value in certificate.items() if key != "proof"}
    return _digest(json.dumps(told, sort_keys=True).encode())


def stamped(report: str, certificate: Json) -> bytes:
    """A report in HTML or Markdown with its stamp, as a file's bytes. `certificate` is the one before any
    migration.
    """
    text = report.encode() + b"\n"
    stamp = f"<!-- polyverify certificate {_certificate_digest(certificate)} report {_digest(text)} -->\n"
    return text + stamp.encode()


def _old_standing(text: bytes, certificate: Json) -> str:
    """Judge a report without a stamp by its title's kind and verdict, and by the models' digests that it lists.

    Release 0.1.0 wrote such reports.
    """
    if not (title := _OLD_TITLE.search(text)):
        return _EDITED
    models = (certificate["sha256"][name].encode() for name in certificate["sources"])
    kind, verdict = _OLD_KINDS.get(title[1], certificate["kind"]), title[2].decode()
    alike = (kind, verdict) == (certificate["kind"], certificate["verdict"])
    return UNSTAMPED if alike and all(digest in text for digest in models) else _OTHER


def _standing(path: Path, certificate: Json) -> str:
    """MATCHING, UNSTAMPED, or a clause that says what is wrong with the report in this file."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            return _EDITED
        text = path.read_bytes().replace(b"\r\n", b"\n")  # Git may have converted the line ends
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    if not (stamp := _STAMP.search(text)):
        return _old_standing(text, certificate) if same(certificate["version"], 1) else _EDITED
    if stamp[2].decode() != _digest(text[: stamp.start()]):
        return _EDITED
    return MATCHING if stamp[1].decode() == _certificate_digest(certificate) else _OTHER


def report_standings(home: Path, certificate: Json) -> dict[str, str]:
    """For each report in the folder of an accepted certificate: MATCHING, UNSTAMPED, or what is wrong with it."""
    return {name: _standing(home / name, certificate) for name in REPORTS if (home / name).is_file()}
