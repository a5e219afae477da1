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
        """The name of the class or function without its package."""
        return self.name.rpartition(".")[2]

    def __repr__(self) -> str:
        return self.name


_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_SEQUENCES = {
    "TUPLE",
    "TUPLE1",
    "TUPLE2",
    "TUPLE3",
    "LIST",
    "FROZENSET",
    "EMPTY_TUPLE",
    "EMPTY_LIST",
    "EMPTY_SET",
}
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
    for done, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
        if done > MAX_OPERATIONS:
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
            case "DUP":
                stack.append(stack[-1])
            case _ if name in _LITERALS:
                stack.append(argument)
            case _ if name != "STOP":
                # pickletools lists what each opcode takes. Its last two may be a mark and all that follows that.
                taken = opcode.stack_before
                operands = []
                if pickletools.markobject in taken:
                    taken = taken[:-2]
                    operands, stack = stack, outer.pop()
                for _ in taken:
                    operands.insert(0, stack.pop())
                if name == "BINPERSID" and ids is not None:
                    ids += operands
                if opcode.stack_after:
                    stack.append(_result(name, argument, operands))
    return stack.pop()


def _result(name: str, argument: Any, operands: list[Any]) -> Any:
    """What an opcode leaves on the stack in place of its operands. Objects and calls are only recorded."""
    match name, operands:
        case _ if name in _SEQUENCES:
            return operands
        case _ if name in _CONSTANTS:
            return _CONSTANTS[name]
        case "APPEND" | "APPENDS" | "ADDITEMS", [target, *items]:
            if isinstance(target, list):
                target.extend(items)
            return target
        case "EMPTY_DICT" | "DICT", items:
            return _result("SETITEMS", None, [{}, *items])
        case "SETITEM" | "SETITEMS", [target, *items]:
            entries = target.items if isinstance(target, Pickled) else target
            for key, value in zip(items[::2], items[1::2], strict=True):
                entries[Pickled("tuple", key) if isinstance(key, list) else key] = value
            return target
        case "GLOBAL", []:
            return Pickled(argument.replace(" ", "."))
        case "STACK_GLOBAL", [module, member]:
            return Pickled(".".join([module[:200], member[:200]]))
        case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX", [callee, args, *_]:
            return Pickled(_callee_name(callee), args)
        case "BINPERSID", [identity]:
            return Pickled("persistent", identity)
        case "BUILD", [target, state]:
            target.state = state
            return target
    raise ValueError(f"it uses the pickle operation {name}")


def _callee_name(callee: Pickled) -> str:
    """The name of what a record calls. dill, cloudpickle and old torch store some classes as a call with the name."""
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
