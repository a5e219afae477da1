"""Pickles as inert data. The opcodes are interpreted here, so nothing is imported or called."""

import pickletools
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from polyverify.errors import InputError

MAX_OPERATIONS = 5_000_000


@dataclass(eq=False, repr=False)
class Pickled:
    """A class or function that a file names or, with `args`, the call of one that the file asks for."""

    name: str
    args: list[Any] | None = None
    state: Any = None
    items: dict[Any, Any] = field(default_factory=dict)

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    def __repr__(self) -> str:
        return self.name


_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_SHORT_TUPLES = {"EMPTY_TUPLE": 0, "EMPTY_LIST": 0, "EMPTY_SET": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("STRING", "BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"),
    *("UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"),
}


def unpickle(stream: IO[bytes], ids: list[Any] | None = None) -> Any:
    """The next pickle of the stream. Tuples and sets become lists, and every object a `Pickled`.

    `ids` collects the persistent ids, by which torch refers to its storages.
    """
    stack: list[Any] = []
    outer: list[list[Any]] = []
    memo: dict[Any, Any] = {}
    for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
        if count > MAX_OPERATIONS:
            raise InputError(
                f"The checkpoint's pickle is past the limit of {MAX_OPERATIONS} operations; "
                "save the model's state dict alone."
            )
        match name := opcode.name:
            case "PUT" | "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "MARK":
                outer.append(stack)
                stack = []
            case "TUPLE" | "LIST" | "FROZENSET" | "APPENDS" | "ADDITEMS" | "SETITEMS" | "DICT" | "POP_MARK":
                marked, stack = stack, outer.pop()
                _collect(name, marked, stack)
            case "BINPERSID":
                if ids is not None:
                    ids.append(stack[-1])
                stack.append(Pickled("persistent", stack.pop()))
            case _:
                _operate(name, argument, stack)
    return stack.pop()


def _pop(stack: list[Any], count: int) -> list[Any]:
    return [stack.pop() for _ in range(count)][::-1]


def _collect(name: str, values: list[Any], stack: list[Any]) -> None:
    """Carry out an opcode that puts several values into a container."""
    if name in ("TUPLE", "LIST", "FROZENSET"):
        stack.append(values)
    elif name in ("APPENDS", "ADDITEMS") and isinstance(stack[-1], list):
        stack[-1].extend(values)
    elif name in ("SETITEMS", "DICT"):
        if name == "DICT":
            stack.append({})
        target = stack[-1].items if isinstance(stack[-1], Pickled) else stack[-1]
        for key, value in zip(values[::2], values[1::2], strict=True):
            target[Pickled("tuple", key) if isinstance(key, list) else key] = value


def _operate(name: str, argument: Any, stack: list[Any]) -> None:
    """Carry out an opcode that needs only the stack."""
    match name:
        case _ if name in _LITERALS:
            stack.append(argument)
        case _ if name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        case _ if name in _SHORT_TUPLES:
            stack.append(_pop(stack, _SHORT_TUPLES[name]))
        case "EMPTY_DICT":
            stack.append({})
        case "APPEND":
            _collect("APPENDS", _pop(stack, 1), stack)
        case "SETITEM":
            _collect("SETITEMS", _pop(stack, 2), stack)
        case "GLOBAL":
            stack.append(Pickled(argument.replace(" ", ".")))
        case "STACK_GLOBAL":
            stack.append(Pickled(".".join(part[:200] for part in _pop(stack, 2))))
        case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
            callee, args, *_ = _pop(stack, 3 if name == "NEWOBJ_EX" else 2)
            stack.append(Pickled(_callee_name(callee), args))
        case "BUILD":
            state = stack.pop()
            stack[-1].state = state
        case "POP":
            stack.pop()
        case "DUP":
            stack.append(stack[-1])
        case _ if name not in ("PROTO", "FRAME", "STOP"):
            raise ValueError(f"it uses the pickle operation {name}")


def _callee_name(callee: Pickled) -> str:
    """dill, cloudpickle and torch's old container store some classes as a call that holds the name."""
    match callee.short_name, callee.args:
        case "_create_type" | "_make_skeleton_class", [_, str(name), *_]:
            return name
        case "persistent", ["module", Pickled(name=name), *_]:
            return name
    return callee.name


def mapping(value: Any) -> dict[Any, Any]:
    """The entries of a dict or of a recorded OrderedDict; none for anything else."""
    return value if isinstance(value, dict) else value.items if isinstance(value, Pickled) else {}


def raw_bytes(value: Any) -> bytes:
    """Recorded bytes. Protocol 2 stores them as a call that encodes text."""
    data = value.args[0].encode("latin-1") if isinstance(value, Pickled) and value.args else value
    if not isinstance(data, bytes | bytearray):
        raise ValueError("an array has no bytes")
    return bytes(data)


def scalar(value: Any) -> Any:
    """A recorded NumPy scalar as a Python number or string; anything else as it is."""
    match value:
        case Pickled(short_name="scalar", args=[Pickled(args=[str(code), *_], state=[_, order, *_]), data]):
            if code[:1] in tuple("biufU") and code[1:].isdigit() and order in ("<", ">", "|"):
                return np.frombuffer(raw_bytes(data), order + code)[0].item()
    return value
