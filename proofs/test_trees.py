import z3

from proofs.prover import holds

x, y, lo, hi, cut, top, s, t = z3.Reals("x y lo hi cut top s t")


def test_closed_halves_cover_their_parent():
    inside = lo <= x, x <= hi
    assert holds(z3.Or(z3.And(lo <= x, x <= cut), z3.And(cut <= x, x <= hi)), *inside)
    assert not holds(z3.Or(z3.And(lo <= x, x < cut), z3.And(cut < x, x <= hi)), *inside)


def test_a_monotone_function_is_greatest_on_a_face():
    rise = s * (top - x) + t * (lo - y)  # on moving x to its top and y to its bottom
    assert holds(rise >= 0, x <= top, lo <= y, s >= 0, t <= 0)
    assert not holds(rise >= 0, x <= top, lo <= y, s >= 0, t >= 0)


def test_counted_children_exist():
    children = z3.Ints("c0 c1 c2 c3 c4 c5 c6")
    codes = [z3.And(count >= 0, count <= 2) for count in children]
    exist = z3.And([sum(children[: i + 1]) < len(children) for i in range(len(children))])
    assert holds(exist, *codes, 1 + sum(children) == len(children)) and not holds(exist, *codes)
