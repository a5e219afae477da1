"""The ONNX file in ONNX Runtime."""

import numpy as np
import pytest

from polyverify import export
from polyverify.model import Pieces
from tests.exporters.models import SOURCES, analysis_of, edge, errors, exported, formula, sample, single

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SOURCES)
def test_onnx_runtime_gives_the_bits_of_the_checked_program(name, dtype):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    result = exported(name, "onnx", dtype)
    onnx.checker.check_model(onnx.load_from_string(result.files["model.onnx"]), full_check=True)
    points = sample(result, 5000)
    points[:4, 0], points[4, -1], points[5] = [np.nan, np.inf, -9.0, 9.0], 0.9, 0.0
    points = points.astype(dtype)
    session = runtime.InferenceSession(result.files["model.onnx"], providers=["CPUExecutionProvider"])
    outputs, status = session.run(["y", "status"], {"x": points})
    with np.errstate(all="ignore"):
        expected, expected_status = analysis_of(result.bundle, result.bundle.certificate).code(points)
    fine = status == 0
    assert (status[:4] & 1).all() and (status == expected_status).all() and (outputs == expected)[fine].all()
    assert (errors(result, points[fine].astype(float), outputs[fine]) <= result.bounds).all()
    assert session.run(["y"], {"x": points[7:8]})[0].tolist() == outputs[7:8].tolist()


@pytest.mark.parametrize(
    "model",
    [
        formula("x * 1.00000001 + y"),
        formula("x * (0.5 + 0.50000001) + y"),
        single(edge(0, Pieces(1), 0, 1.00000001)),
        single(edge(0, Pieces(1), 0, 1e50), box=[[0, 1e-50]]),
        single(edge(0, Pieces(1), 3e-50, 1e-50)),
    ],
    ids=["constant", "folded constant", "coefficient", "centre", "bias"],
)
def test_a_runtime_that_knows_the_shapes_keeps_doubles_near_0_and_1(model):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    result, options = export(model, "onnx", dtype="float64"), runtime.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 1)
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(result.files["model.onnx"]))
    session = runtime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
    points = sample(result, 20)
    outputs = np.vstack([session.run(["y"], {"x": point[None]})[0] for point in points])
    assert errors(result, points, outputs).max() <= result.bound
