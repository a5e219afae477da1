"""The ONNX file in ONNX Runtime."""

import numpy as np
import pytest

from tests.exporters.models import SOURCES, compiled, errors, exported, sample

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SOURCES)
def test_onnx_runtime_gives_the_bits_of_the_c_code(name, dtype, tmp_path):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    result = exported(name, "onnx", dtype)
    onnx.checker.check_model(onnx.load_from_string(result.files["model.onnx"]), full_check=True)
    points = sample(result, 5000)
    points[:4, 0], points[4, -1], points[5] = [np.nan, np.inf, -9.0, 9.0], 0.9, 0.0
    points = points.astype(dtype)
    session = runtime.InferenceSession(result.files["model.onnx"], providers=["CPUExecutionProvider"])
    outputs, status = session.run(["y", "status"], {"x": points})
    expected, expected_status = compiled(exported(name, "c", dtype), tmp_path)(points)
    assert (status[:4] & 1).all() and (status == expected_status).all() and (outputs == expected).all()
    fine = status == 0
    assert (errors(result, points[fine].astype(float), outputs[fine]) <= result.bounds).all()
    assert session.run(["y"], {"x": points[7:8]})[0].tolist() == outputs[7:8].tolist()
