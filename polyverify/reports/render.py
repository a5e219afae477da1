"""A bundle as a page."""

import html as markup
import json

from polyverify.results import Bundle


def html(bundle: Bundle) -> str:
    claim = markup.escape(json.dumps(bundle.claim, indent=1))
    return f'<!doctype html><meta charset="utf-8"><title>polyverify</title><pre>{claim}</pre>'
