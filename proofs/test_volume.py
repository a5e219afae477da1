import math
from itertools import product

import numpy as np
import pytest
import sympy

from polyverify.checker.bounds import shares

z, t = sympy.symbols("z t")
ramp = sympy.Function("ramp")  # ramp(x, k) stands for max(x, 0)**k, whose integral is ramp(x, k + 1)/(k + 1)


def share(level, slants, factorial=math.factorial):
    corners = product((1, -1), repeat=len(slants))
    total = sum(math.prod(c) * ramp(level + sum(map(sympy.Mul, c, slants)), len(slants)) for c in corners)
    return total / (factorial(len(slants)) * 2 ** len(slants) * math.prod(slants))


@pytest.mark.parametrize("count", range(6))
def test_averaging_over_one_more_axis(count):
    *slants, last = sympy.symbols(f"a:{count + 1}", positive=True)
    primitive = share(z - last * t, slants).replace(ramp, lambda x, k: ramp(x, k + 1) / ((k + 1) * x.diff(t)))
    average = (primitive.subs(t, 1) - primitive.subs(t, -1)) / 2
    assert sympy.expand(average - share(z, [*slants, last])) == 0
    assert sympy.expand(average - share(z, [*slants, last], lambda k: k + 1)) != 0


@pytest.mark.parametrize("count", range(1, 6))
def test_the_checker_rounds_this_share_down(count):
    random = np.random.default_rng(count)
    levels, slants = random.uniform(-count, count, 20), random.uniform(0.1, 1, (count, 20))
    for found, level, own in zip(shares._below(levels, slants), levels, slants.T, strict=True):
        formula = share(sympy.Rational(level), list(map(sympy.Rational, own)))
        assert 0 <= formula.replace(ramp, lambda x, k: max(x, 0) ** k) * shares.WHOLE - int(found) < 2
