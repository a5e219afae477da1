"""Deciding a lemma with z3."""

import z3


def holds(claim, *assumptions):
    """True if the assumptions imply the claim, False if there is a counterexample. Never a guess."""
    solver = z3.Solver()
    solver.set(timeout=120_000)
    solver.add(*assumptions)
    assert solver.check() == z3.sat, "the assumptions contradict each other"
    solver = z3.Solver()
    solver.set(timeout=120_000)
    solver.add(*assumptions, z3.Not(claim))
    answer = solver.check()
    assert answer != z3.unknown, solver.reason_unknown()
    return answer == z3.unsat


def size(x):
    return z3.If(x < 0, -x, x)
