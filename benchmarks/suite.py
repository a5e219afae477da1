"""The folder of trained models that benchmarks read: one subfolder each, with a `case.json`."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from polyverify.arrays import Json


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("suite", type=Path, help="the folder that holds models/")
    parser.add_argument("names", nargs="*", help="only these models")
    return parser


def cases(options: argparse.Namespace, task: str) -> Iterator[Json]:
    for path in sorted((options.suite / "models").glob("*/case.json")):
        case = json.loads(path.read_text(encoding="utf-8"))
        if task in case["tasks"] and (not options.names or path.parent.name in options.names):
            yield case | {"name": path.parent.name, "path": path.with_name(case["file"])}
