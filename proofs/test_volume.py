import math
from itertools import product

import pytest
import sympy
import z3

from proofs.prover import holds, size

z, t = sympy.symbols("z t")
ramp = sympy.Function("ramp")  # ramp(x, k) stands for max(x, 0)**k, whose integral is ramp(x, k + 1)/(k + 1)


def share(level, slants, factorial=math.factorial):
    corners = product((1, -1), repeat=len(slants))
    total = sum(math.prod(c) * ramp(level + sum(map(sympy.Mul, c, slants)), len(slants)) for c in corners)
    return total / (factorial(len(slants)) * 2 ** len(slants) * math.prod(slants))


@pytest.mark.parametrize("count", range(4))
def test_averaging_over_one_more_axis(count):
    *slants, last = sympy.symbols(f"a:{count + 1}", positive=True)
    primitive = share(z - last * t, slants).replace(ramp, lambda x, k: ramp(x, k + 1) / ((k + 1) * x.diff(t)))
    average = (primitive.subs(t, 1) - primitive.subs(t, -1)) / 2
    assert sympy.expand(average - share(z, [*slants, last])) == 0
    assert sympy.expand(average - share(z, [*slants, last], lambda k: k + 1)) != 0


def test_an_atom_lies_between_two_planes():
    slope, slant, error, x = z3.Reals("slope slant error x")
    claim = size(slope * x - slant * x) <= error
    assert holds(claim, size(slope - slant) <= error, size(x) <= 1)
    assert not holds(claim, size(slope - slant) <= error, size(x) <= 2)


def test_overlaps():
    parts = both, first, second, neither = z3.Reals("both first second neither")
    given = *(part >= 0 for part in parts), both + first + second + neither == 1
    assert holds(both >= (both + first) + (both + second) - 1, *given)
    assert not holds(both >= (both + first) * (both + second), *given)
