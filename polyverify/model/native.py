"""The native model file, as `docs/model-format.md` specifies it."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from polyverify.arrays import Json
from polyverify.errors import InputError
from polyverify.model.bases import Basis, BSpline, Chebyshev, Clamped, Function, Pieces, Radial
from polyverify.model.formula import Formula
from polyverify.model.layers import Affine, Layer, Product, Standardise, Sum
from polyverify.model.network import FeedForward, Origin
from polyverify.model.stored_conditions import condition_from, stored_conditions, stored_formula
from polyverify.model.terms import Term

FORMAT = "polyverify-model"
VERSION = 1
TRAINING = "training: "  # marks the record of training among the assumptions, the one list of free text

_Model = TypeVar("_Model", bound=FeedForward)
_BASES: dict[str, type[Basis]] = {
    kind.__name__.lower(): kind for kind in (BSpline, Clamped, Pieces, Function, Radial, Chebyshev)
}
_NODE_MAPS: dict[str, type[Affine | Standardise]] = {"affine": Affine, "standardise": Standardise}
_DEFAULTS = {"origin": 0.0, "a": 1.0, "b": 0.0}
_FIELD_TYPES: dict[str, type] = {"degree": int, "intervals": int, "name": str}  # a basis's others are floats
_KEYS = {
    *("format", "version", "inputs", "outputs", "input_names", "output_names"),
    *("box", "confined", "where", "origin", "knots", "layers"),
}


def to_json(model: FeedForward) -> Json:
    """The content of the model's file. Each knot is stored once, and terms refer to it by number."""
    knots: dict[float, int] = {}
    layers = [_write_layer(layer, knots) for layer in model.layers]
    return {
        "format": FORMAT,
        "version": VERSION,
        "inputs": int(model.inputs),
        "outputs": list(map(int, model.outputs)),
        "input_names": list(model.input_names),
        "output_names": list(model.output_names),
        "box": None if model.box is None else model.box.tolist(),
        "confined": bool(model.confined),
        **({} if model.where is None else {"where": stored_conditions(model.where)}),
        "origin": {
            "format": model.origin.format,
            "files": dict(model.origin.files),
            "assumptions": [*model.origin.assumptions, *(TRAINING + line for line in model.origin.training)],
        },
        "knots": list(knots),
        "layers": layers,
    }


def _write_layer(layer: Layer, knots: dict[float, int]) -> Json:
    """`knots` numbers the knots that are written so far, and gains the new ones."""
    content: Json = {"kind": type(layer).__name__.lower()}
    match layer:
        case Sum():
            content["width"] = int(layer.width)
            content["terms"] = [_write_term(term, knots) for term in layer.terms]
            return content if layer.bias is None else content | {"bias": layer.bias.tolist()}
        case Product():
            return content | {"groups": [list(map(int, group)) for group in layer.groups]}
        case Formula():
            return content | {"steps": stored_formula(layer)}
    return content | {key: np.asarray(value).tolist() for key, value in dataclasses.asdict(layer).items()}


def _write_term(term: Term, knots: dict[float, int]) -> Json:
    """A term as JSON, with the fields of its basis beside its own. A field at its default is left out."""
    basis = term.basis
    content: Json = {"source": term.source, "targets": list(term.targets)}
    content["basis"] = type(basis).__name__.lower()
    for key in (field.name for field in dataclasses.fields(basis)):
        if key == "knots":
            if isinstance(basis, Clamped) and _is_uniform(basis):
                content["intervals"] = len(basis.knots) - 1
            content[key] = [knots.setdefault(float(knot), len(knots)) for knot in stored_knots(basis)]
        elif getattr(basis, key) != _DEFAULTS.get(key):
            content[key] = _FIELD_TYPES.get(key, float)(getattr(basis, key))
    # A first column of zeros is left out of the file.
    anchored = basis.size > 1 and not term.coefficients[:, 0].any()
    content["coefficients"] = term.coefficients[:, int(anchored) :].tolist()
    return content | ({"factors": [factor.tolist() for factor in term.factors]} if term.factors else {})


def stored_knots(basis: Basis) -> tuple[float, ...]:
    """The knots of a basis that the file holds: of a uniform spline, only the ends."""
    if isinstance(basis, Clamped) and _is_uniform(basis):
        return basis.grid_range
    return basis.knots if isinstance(basis, BSpline | Clamped | Pieces | Radial) else ()


def _is_uniform(basis: Clamped) -> bool:
    """Whether the ends and the number of intervals give every knot again, bit for bit."""
    try:
        return basis == Clamped.uniform(basis.degree, *basis.grid_range, len(basis.knots) - 1)
    except InputError:  # evenly spaced knots would coincide
        return False


def from_json(content: Json, kind: type[_Model]) -> _Model:
    """The model, of the class `kind`, that a file's JSON describes."""
    if content.get("format") != FORMAT:
        raise InputError("This JSON is no polyverify model; give a model file.")
    version = content.get("version")
    if type(version) is not int or version < 1:
        raise InputError(
            f"The model's format version is {json.dumps(version)[:20]}, not a positive integer such as "
            f"{VERSION}; restore the file, or save the model again."
        )
    if version > VERSION:
        raise InputError(
            f"The model has format version {str(version)[:20]}, and this release reads up to {VERSION}; "
            "upgrade polyverify."
        )
    try:
        if unknown := content.keys() - _KEYS:
            raise KeyError(min(unknown)[:40])
        knots = dict(enumerate(_typed(content["knots"], float, 1)))  # a list would take a negative index too
        origin = content["origin"]
        texts = _typed(origin["assumptions"], str, 1)
        return kind(
            inputs=_typed(content["inputs"], int),
            layers=tuple(_read_layer(layer, knots) for layer in content["layers"]),
            outputs=_typed(content["outputs"], int, 1),
            box=None if content["box"] is None else _typed(content["box"], float, 2),
            confined=_typed(content["confined"], bool),
            where=condition_from(content["where"]) if "where" in content else None,
            input_names=_typed(content["input_names"], str, 1),
            output_names=_typed(content["output_names"], str, 1),
            origin=Origin(
                _typed(origin["format"], str),
                tuple((name, _typed(digest, str)) for name, digest in origin["files"].items()),
                tuple(text for text in texts if not text.startswith(TRAINING)),
                tuple(text.removeprefix(TRAINING) for text in texts if text.startswith(TRAINING)),
            ),
        )
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise InputError(f"The model file is malformed ({cause}); save the model again.") from error


def _typed(value: Any, kind: type, depth: int = 0) -> Any:
    """The value, if it has exactly this type: in a file, 1 is no float and true is no integer.

    With a `depth`, it must be lists of such values, nested so deeply, and they become tuples. Whether an index
    is in range and a float is finite is for the model's classes to check.
    """
    if depth:
        return tuple([_typed(item, kind, depth - 1) for item in _typed(value, list)])
    if type(value) is not kind:
        raise TypeError(f"{str(value)[:40]} is no {kind.__name__}")
    return value


def _read_layer(content: Json, knots: Mapping[int, float]) -> Layer:
    """A layer from its JSON. `knots` are the file's, to which terms refer by number."""
    fields = {key: value for key, value in content.items() if key != "kind"}
    match content["kind"]:
        case "sum":
            fields["terms"] = tuple(_read_term(term, knots) for term in content["terms"])
            fields["width"] = _typed(content["width"], int)
            fields["bias"] = _typed(content["bias"], float, 1) if "bias" in content else None
            return Sum(**fields)
        case "product":
            return Product(**fields | {"groups": _typed(content["groups"], int, 2)})
        case "formula":
            return Formula(**fields | {"steps": tuple(map(tuple, content["steps"]))})
    kind = _NODE_MAPS[content["kind"]]
    return kind(**{key: _typed(row, int if key == "sources" else float, 1) for key, row in fields.items()})


def _read_term(content: Json, knots: Mapping[int, float]) -> Term:
    """A term from its JSON. An unknown field is a TypeError, since the basis does not take it."""
    fields = dict(content)
    source = _typed(fields.pop("source"), int)
    targets = _typed(fields.pop("targets"), int, 1)
    coefficients = np.array(_typed(fields.pop("coefficients"), float, 2))
    factors = _typed(fields.pop("factors", []), float, 2)
    kind = _BASES[fields.pop("basis")]
    for key in fields.keys() - {"knots"}:
        _typed(fields[key], _FIELD_TYPES.get(key, float))
    if "knots" in fields:
        fields["knots"] = tuple(knots[index] for index in _typed(fields["knots"], int, 1))
    if kind is Clamped and "intervals" in fields:
        lo, hi = fields.pop("knots")
        basis: Basis = Clamped.uniform(lo=lo, hi=hi, **fields)
    else:
        basis = kind(**fields)
    if coefficients.ndim == 2 and coefficients.shape[1] == basis.size - 1 > 0:
        coefficients = np.pad(coefficients, ((0, 0), (1, 0)))
    return Term(source, targets, basis, coefficients, factors)
