"""Typed numbers as certificates store them. A stored float stands for its shortest decimal form."""

import math
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np

Exact = Decimal | Fraction
_LONGEST = 400  # characters; a float written out in full has about 310


def exact_value(number: Any) -> Exact:
    """The value that a number or its text stands for. Raises ValueError or TypeError if it is neither."""
    if isinstance(number, Decimal | Fraction):
        return number
    if isinstance(number, Integral):
        return Decimal(int(number))
    text = number.strip().replace("−", "-") if isinstance(number, str) else repr(float(number))
    if len(text) > _LONGEST:
        raise ValueError("the number is too long")
    try:
        value = Decimal(text)
    except InvalidOperation:
        raise ValueError(f"{text!r} is no number") from None
    return Decimal("NaN") if value.is_snan() else value


def is_storable(value: Exact) -> bool:
    """Whether some float stands for exactly this value."""
    return Decimal(repr(float(value))) == value


def stored(value: Exact, towards: float) -> float:
    """The float that stands for `value`, or else the next one in the direction of `towards`, ±inf."""
    nearest = float(value)
    if not math.isfinite(nearest) or is_storable(value):
        return nearest
    lies_above = Decimal(repr(nearest)) > value
    return nearest if lies_above == (towards > 0) else math.nextafter(nearest, towards)


def short_decimal(value: float, step: float, rounding: str) -> float:
    """A number with few digits, less than `step` from the value, in the direction of a `decimal` rounding."""
    if not step > 1e-14 * abs(value):
        return float(value)
    last_digit = Decimal(1).scaleb(Decimal(step).adjusted())
    return float(Decimal(repr(float(value))).quantize(last_digit, rounding)) + 0.0  # never -0.0


short_decimals = np.vectorize(short_decimal, otypes=[float])  # the same for arrays, which broadcast
