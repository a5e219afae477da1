"""The steps of space.md."""

import sympy
import z3

from proofs.prover import holds, size


def test_the_linear_terms_about_the_exact_middle():
    a, r, x, c, lo, hi = sympy.symbols("a r x c lo hi")
    shift, line = a / r * ((lo - c) + (hi - c)) / 2, a / r * (x - (lo + hi) / 2)
    assert sympy.simplify(a * (x - c) / r - shift - line) == 0
    assert sympy.simplify(a * (x - c) / r - line) != 0


def test_the_shares_of_a_conjunction():
    """The unknowns are the shares on which both parts hold, only one does, and neither does."""
    both, first, second, neither, p, q = z3.Reals("both first second neither p q")
    facts = [both + first + second + neither == 1, *(own >= 0 for own in (both, first, second, neither))]
    assert holds(both >= 1 - (1 - p) - (1 - q), *facts, both + first >= p, both + second >= q)
    assert not holds(both >= p * q, *facts, both + first >= p, both + second >= q)
    assert holds(1 - both >= q, *facts, second + neither >= q)


def test_from_the_cover_to_the_stated_box():
    """The stated box has volume 1, of which `share` is inside. Of the cover's excess, `extra` is."""
    share, extra, ratio, p, q = z3.Reals("share extra ratio p q")
    facts = [extra >= 0, extra <= ratio - 1, share + extra >= p * ratio, ratio - share - extra >= q * ratio]
    assert holds(z3.And(1 - (1 - p) * ratio <= share, share <= (1 - q) * ratio), *facts)
    assert not holds(p * ratio <= share, *facts)


def test_a_neighbourhood_is_a_box():
    x, centre, width, reach = z3.Reals("x centre width reach")
    in_box = z3.And(centre - reach * width <= x, x <= centre + reach * width)
    assert holds((size(x - centre) / width <= reach) == in_box, width > 0)
    assert not holds((size(x - centre) <= reach) == in_box, width > 0)
