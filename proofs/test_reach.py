from types import SimpleNamespace

import sympy
import z3

from polyverify.checker.claims.audit import blur_distance
from proofs.prover import holds


def test_at_the_checker_s_threshold_the_gate_is_the_tolerance_from_0_or_1(monkeypatch):
    kappa, tolerance = sympy.symbols("kappa tolerance", positive=True)
    monkeypatch.setattr(blur_distance, "Interval", SimpleNamespace(exact=lambda x: x))
    monkeypatch.setattr(blur_distance, "Fraction", {"tolerance": tolerance}.get)
    monkeypatch.setattr(blur_distance, "ends_hull", lambda name, x: getattr(sympy, name)(x))
    level = blur_distance.Band(None, kappa, tolerance).level
    for side, value in ((1, 1 - tolerance), (-1, tolerance)):
        assert sympy.simplify(1 / (1 + sympy.exp(-kappa * side * level)) - value) == 0


def test_a_segment_is_no_farther_than_its_ends():
    aa, ab, bb, bound, t = z3.Reals("aa ab bb bound t")  # the inner products of a - x and b - x
    given = aa - 2 * ab + bb >= 0, aa <= bound, bb <= bound
    claim = (1 - t) * (1 - t) * aa + 2 * t * (1 - t) * ab + t * t * bb <= bound
    assert holds(claim, *given, t >= 0, t <= 1)
    assert not holds(claim, *given, t >= 0)
