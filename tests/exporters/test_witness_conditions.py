import numpy as np

import polyverify
from tests.forgery import forged
from tests.networks import smooth_kan


def test_a_witness_that_the_code_refuses_is_rejected():
    small = polyverify.compress(smooth_kan([2, 2, 1], grid=4), "2%", where="x0 + x1 <= 0.5", effort=0.1)
    bundle = polyverify.export(small).bundle
    witness = bundle.claim["witness"]
    assert witness["value"] > 0 and np.sum(witness["x"]) <= 0.5
    assert "conditions" in forged(bundle, witness=witness | {"x": [0.9, 0.9], "value": 1e-12}).reason
