"""An export's certificate of format version 1."""

from collections.abc import Mapping

from polyverify.arrays import Json


def upgrade(certificate: Json, files: Mapping[str, bytes]) -> Json:
    return certificate
