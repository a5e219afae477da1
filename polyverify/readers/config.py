"""pykan's `NAME_config.yml`, with its Python tags read as inert records."""

from typing import Any

import yaml

from polyverify.data.files import MAX_DEPTH, parsing
from polyverify.errors import InputError
from polyverify.readers.pickles import Pickled

MAX_CONFIG_BYTES = 1 << 24
_MAX_VALUE = 20_000

_Safe: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Safe):  # type: ignore[misc]
    """A safe YAML loader that keeps Python's tags as data."""

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Leave merge keys unexpanded, since they would copy their value. pykan writes none, and aliases cost
        nothing.
        """

    def python_object(self, tag: str, node: yaml.Node) -> Any:
        """The inert record of a node with a Python tag. Tuples and lists become lists."""
        kind, _, name = tag.partition(":")
        if isinstance(node, yaml.SequenceNode):
            items = self.construct_sequence(node, deep=True)
            return items if kind in ("tuple", "list") else Pickled(name, items)
        if isinstance(node, yaml.MappingNode):
            fields = self.construct_mapping(node, deep=True)
            return Pickled(name, fields.get("args", []), fields.get("state"))
        return Pickled(name)


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _Loader.python_object)


def read_config(name: str, data: bytes) -> dict[str, Any]:
    """The settings in pykan's YAML file, within limits on nesting and length."""
    with parsing(name, "pykan config", yaml.YAMLError):
        depth = 0
        for event in yaml.parse(data, _Loader):  # libyaml's composer would overflow the C stack
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or len(getattr(event, "value", "")) > _MAX_VALUE:
                raise InputError(
                    f"{name} is past the limit of {MAX_DEPTH} levels or {_MAX_VALUE} characters in a value; "
                    "give the file that pykan wrote."
                )
        config = yaml.load(data, _Loader)
        if not isinstance(config, dict) or "width" not in config:
            raise ValueError("it has no width")
        return config
