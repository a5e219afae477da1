"""Tampering with bundles."""

import copy
import hashlib
import json

from polyverify.checker.proof.bundle import verify


def forged(bundle, change=None, files=None, **claims):
    """The checker's result for a copy with other claims, a changed certificate, or rehashed files.

    `change` and the values of `files` edit parsed JSON in place; a value of `files` may also be new bytes.
    """
    certificate, contents = copy.deepcopy(bundle.certificate) | claims, dict(bundle.files)
    if change:
        change(certificate)
    for name, edit in (files or {}).items():
        if callable(edit):
            content = json.loads(contents[name])
            edit(content)
            edit = json.dumps(content).encode()
        contents[name] = edit
        certificate["sha256"][name] = hashlib.sha256(edit).hexdigest()
    return verify(certificate, contents)
