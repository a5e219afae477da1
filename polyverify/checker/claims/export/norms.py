"""LayerNorm and RMSNorm as a whole: operation by operation, their errors would not cancel (proofs/code.md)."""

from dataclasses import dataclass

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.claims.export.flow import Flow, Value
from polyverify.checker.claims.export.precision import Precision
from polyverify.checker.claims.export.program import Table, Tables
from polyverify.checker.network.norms import is_sum_of_squares


@dataclass(frozen=True, eq=False)
class CodedNorm:
    """A norm among a flow's values. Each of the `parts` is divided by the root of `shifted`.

    That is `factor` * `squares` + `eps`, where `squares` is the sum of the parts' squares.
    """

    parts: tuple[Value, ...]
    squares: Value
    factor: Value
    eps: Value
    shifted: Value

    @property
    def limit(self) -> Interval:
        """An interval that no quotient leaves, since |p| / sqrt(factor * |p|² + eps) < 1 / sqrt(factor)."""
        size = Interval(*self.factor.meaning).sqrt().reciprocal().hi
        return Interval(-size, size)

    def error(self, squares: Interval, errors: dict[Value, Floats], precision: Precision) -> Floats:
        """The error of every quotient, given the range of the exact `squares` and the errors so far."""
        factor, eps = Interval(*self.factor.meaning), Interval(*self.eps.meaning)
        count = len(self.parts)
        moved = Interval((Interval.stack(Interval(errors[part]) for part in self.parts) ** 2).sum().hi).sqrt()
        shortest = Interval(np.maximum((Interval(np.maximum(squares.lo, 0)).sqrt() - moved).lo, 0))
        carried = moved / (factor * shortest**2 + eps).sqrt()
        # Nothing cancels after the parts, so each rounding changes a quotient by a small share.
        share = (count + 6) * Interval(precision.unit) + errors[self.factor] / factor + errors[self.eps] / eps
        share = share + (2 * count * factor + 2) * precision.tiny / eps
        total = precision.rounded(self.limit.hi, (carried + 2 * share * self.limit.hi).hi).error
        return np.where((share.hi <= 0.125) & np.isfinite(errors[self.shifted]), total, np.nan)


def squares_plainly(layer: Tables, count: int) -> bool:
    """Whether code computes a sum of `count` squares as written, so that it has only relative errors."""
    polynomials = (t for t in layer.tables if isinstance(t, Table))
    tables = [(t.centres.tolist(), t.scales.tolist(), t.coefficients.ravel().tolist()) for t in polynomials]
    square = [0.0], [1.0], [0.0, 0.0, 1.0]
    return not layer.bias.any() and len(layer.tables) == count and tables == [square] * count


def _norm(value: Value) -> CodedNorm | None:
    """The norm of which the value is the inverse root, if there is one."""
    match value:
        case Value("inverse", [Value("sqrt", [Value("add", [Value("mul", [row, factor]), eps]) as shifted])]):
            if (row.operation, factor.operation, eps.operation) != ("row", "const", "const"):
                return None
            parts, layer = row.operands[0].operands, row.operands[0].meaning
            positive = factor.meaning[0] > 0 and eps.meaning[0] > 0
            if positive and is_sum_of_squares(layer) and len(layer.terms) == len(parts):
                return CodedNorm(parts, row, factor, eps, shifted)
    return None


def quotients(flow: Flow) -> dict[Value, CodedNorm]:
    """The values that are a part of a norm times its inverse root."""
    norms = {value: norm for value in flow.values if (norm := _norm(value))}
    products = (value for value in flow.values if value.operation == "mul" and value.operands[1] in norms)
    return {v: norms[v.operands[1]] for v in products if v.operands[0] in norms[v.operands[1]].parts}
