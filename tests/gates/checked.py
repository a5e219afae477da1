"""Gates in x and y, as the checker sees them."""

import math

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.limits import Work
from polyverify.checker.network.formula import read_steps
from polyverify.gates.recognition import Recogniser
from polyverify.model.expressions import parse_formula, parse_region
from polyverify.model.region import gate_of


def listed(formula):
    return list(map(list, formula.steps))


def steps_of(formula):
    return read_steps(listed(formula), 2)


def gate_from(region=None, gate=None, lo=(-1.0, -1.0), hi=(1.0, 1.0)):
    """Whichever of the two is left out is the same as the other."""
    meant = parse_region(region, "xy") if region else parse_formula(gate, "xy")
    given = parse_formula(gate, "xy") if gate else meant
    return Recogniser(listed(meant), listed(gate_of(given, math.inf)), Interval(lo, hi), Work(math.inf)).gate
