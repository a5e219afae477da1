"""No claim speaks of a model where its own conditions fail, or states a condition that prints as another."""

import pytest

import polyverify
from polyverify.model import Function
from tests.forgery import forged
from tests.networks import one_edge

SINE = one_edge(Function("sin", 1.0, 0.0), [1.0])
BELOW_HALF = {"smaller": [["input", 0]], "larger": [["const", 0.5]], "strict": False}
CLAIMS = {
    "audit": lambda: polyverify.audit("x <= 0.25", box="0:1"),
    "bounds": lambda: polyverify.bounds(SINE, box="0:1"),
    "certify": lambda: polyverify.certify(SINE, SINE, box="0:1"),
    "classes": lambda: polyverify.certify(SINE, SINE, box="0:1", same_class=True, threshold=2),
    "mergeable": lambda: polyverify.mergeable(SINE.sums()[0][0].edge(0, 0), 0.0, 1.0, 1, 0.5),
    "regions": lambda: polyverify.regions(SINE, box="0:1", at=[0.75]),
    "robust": lambda: polyverify.robust(SINE, [[0.75]], 0.1, threshold=0),
    "space": lambda: polyverify.space(SINE, "y0 <= 0.7", box="0:1"),
}


@pytest.mark.parametrize("kind", CLAIMS)
def test_a_claim_cannot_leave_out_a_model_s_conditions(kind):
    bundle = CLAIMS[kind]().bundle
    assert forged(bundle).verdict == "accepted"
    for name in bundle.files:
        conditioned = forged(bundle, files={name: lambda model: model.update(where=[BELOW_HALF])})
        assert "conditions" in conditioned.reason


def test_a_condition_cannot_hide_an_r_operation():
    bundle = polyverify.certify(SINE, SINE, box="0:1", where="x0 <= 5").bundle
    hidden = BELOW_HALF | {"smaller": [["input", 0], ["and", 0, 0, 0.5]], "larger": [["const", 5.0]]}
    assert "R-operation" in forged(bundle, where=[hidden]).reason
