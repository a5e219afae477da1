"""The C for programs that no writer makes, but the checker reads, gives the checker's values bit for bit."""

from types import SimpleNamespace

import numpy as np
import pytest

from polyverify.checker.claims.export.floats import printed
from polyverify.checker.claims.export.precision import PRECISIONS
from polyverify.checker.claims.export.program import Code, Tables, _read_table
from polyverify.checker.claims.export.splines import ComputedKnots
from polyverify.checker.network.formula import Step
from tests.exporters.models import STRICT, compiled
from tests.marks import quick_first

INPUTS = 3


class RandomProgram:
    """Two sums of the inputs and one of their nodes, with tables of every form and numbers of every width."""

    def __init__(self, seed, dtype, packed):
        self.rng, self.precision = np.random.default_rng(seed), PRECISIONS[dtype]
        self.cuts = [-4.0, 0.0, -0.0, 4.0]
        self.spline_share = self.rng.choice([0, 0.5, 0.5, 1])
        steps = [Step("input", (), column) for column in range(INPUTS)]
        for layer in range(3):
            sources = [place for place, step in enumerate(steps) if step.operation != "sum"]
            sources = sources[:INPUTS] if layer < 2 else sources
            width, total = int(self.rng.choice([1, 2, 5])), len(steps)
            chosen = self.rng.choice(sources, self.rng.integers(0, 5)).tolist()
            tables = [self.table(source, width) for source in chosen]
            steps.append(Step("sum", tuple(set(chosen)), Tables(self.numbers(width), tables)))
            steps += [Step("row", (total,), row) for row in range(width)]
            steps.append(Step("neg", (total + 1,), None))
        outputs = [place for place, step in enumerate(steps) if step.operation in ("row", "neg")]
        self.code = Code(self.precision, np.tile([-4.0, 4.0], (INPUTS, 1)), steps, outputs, False, packed)

    def numbers(self, *shape):
        """Zeros of both signs, whole floats, subnormal ones, or short ones at and beyond the limits of a block."""
        rng = self.rng
        half = 1 << int(rng.choice([0, 1, 7, 15, 16, 23, 24, 25]))
        integers = rng.choice([-half, half - 1, half, 0, 1, *rng.integers(-half, half, 4)], shape)
        kinds = [
            rng.choice([0.0, -0.0], shape),
            rng.normal(size=shape),
            rng.normal(size=shape) * self.precision.tiny / 64,
            np.ldexp(integers, rng.choice([-47, -46, -16, -15, 15, 16])),
            integers / half,
        ]
        return self.precision.nearest(kinds[rng.choice(5, p=[0.1, 0.2, 0.1, 0.2, 0.4])])

    def increasing(self, count):
        even = self.rng.choice(np.arange(-40, 40), count, replace=False) / 8
        return self.precision.nearest(np.sort(even * self.rng.choice([1, 0.7])))

    def table(self, source, width):
        targets = np.sort(self.rng.choice(width, self.rng.integers(1, width + 1), replace=False))
        is_spline = self.rng.random() < self.spline_share
        content = self.spline(len(targets)) if is_spline else self.polynomials(len(targets))
        return _read_table(content | {"source": source, "targets": targets.tolist()}, width, self.precision)

    def polynomials(self, edges):
        rng = self.rng
        pieces, powers = rng.choice([1, 1, 2, 3, 17]), rng.choice([1, 2, 4, 9])
        breaks = self.increasing(pieces - 1).tolist()
        self.cuts += breaks
        coefficients = np.stack([self.numbers(pieces, powers) for _ in range(edges)], axis=2)
        coefficients[:, 0] *= rng.integers(2)
        return {
            "breaks": breaks,
            "centres": (self.increasing(pieces) * rng.integers(2)).tolist(),
            "scales": (
                2.0 ** (rng.integers(-50, 2, pieces) // rng.choice([1, 20]) * rng.integers(2))
            ).tolist(),
            "coefficients": coefficients.tolist(),
            "offsets": [0.0] * edges,
        }

    def spline(self, edges):
        rng = self.rng
        clamped, degree = bool(rng.integers(2)), int(rng.choice([1, 2, 3, 5, 32]))
        pieces = int(rng.choice([1, 2, 3, 16])) + (0 if clamped else degree)
        origin, spacing = self.precision.nearest([rng.choice([0, -2.7]), rng.choice([1, 4.1])]).tolist()
        content = {"degree": degree, "clamped": clamped, "spacing": 0.0}
        knots = positions = self.increasing(pieces + 1)
        match rng.integers(4):
            case 0:
                knots = ComputedKnots(origin, spacing, None).knots(pieces, self.precision)
                content["grid"] = {"origin": origin, "spacing": spacing}
            case 1:
                knots = self.precision.on_grid(origin, -spacing, -positions)
                content["grid"] = {"origin": origin, "spacing": -spacing, "positions": (-positions).tolist()}
            case 2:
                knots = self.precision.on_grid(origin, spacing, range(pieces + 1))
                content["spacing"] = spacing
        self.cuts += knots.tolist()
        size = pieces + degree if clamped else pieces - degree
        coefficients = np.column_stack([self.numbers(size) for _ in range(edges)])
        coefficients[0] *= rng.integers(2)
        return content | {"knots": knots.tolist(), "coefficients": coefficients.tolist()}

    def points(self, count):
        """Knots, breaks and the ends of the box, the floats next to them, and some points in between."""
        cuts = np.array(self.cuts, self.precision.dtype)
        near = [cuts, np.nextafter(cuts, -9), np.nextafter(cuts, 9), self.rng.uniform(-4, 4, len(cuts))]
        return self.precision.nearest(self.rng.choice(np.concatenate(near), (count, INPUTS)))

    def result(self):
        """What `compiled` needs of an export."""
        code = self.code
        claim = {"target": "c", "inputs": "rounded", "name": "model", "box": code.box.tolist()}
        claim |= {"dtype": np.dtype(self.precision.dtype).name, "bounds": [0.0] * len(code.outputs)}
        names = {"input_names": ["*/"] * INPUTS, "output_names": ["??/"] * len(code.outputs)}
        files = printed(code, claim, names | {"origin": {"assumptions": ["/* \\"]}}, "")
        bundle = SimpleNamespace(files=files, claim=claim)
        return SimpleNamespace(bundle=bundle, box=code.box, bounds=claim["bounds"])


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("seed", quick_first(2, list(range(20))))
def test_the_c_of_a_random_program_gives_the_checkers_values(seed, packed, tmp_path):
    program = RandomProgram(seed, ["float32", "float64"][seed % 2], packed)
    points = program.points(1000)
    with np.errstate(all="ignore"):
        expected, status = program.code(points)
    flags = STRICT + " -fsanitize=undefined -fsanitize-undefined-trap-on-error"
    outputs, found_status = compiled(program.result(), tmp_path, flags)(points)
    finite = np.isfinite(expected).all(axis=1)  # the analysis rules out an overflow
    assert finite.any() and (outputs == expected)[finite].all() and (found_status == status).all()
