"""Weighted linear least squares, for many right-hand sides that share a basis."""

import numpy as np

from polyverify.arrays import Floats

_RIDGE = 1e-14  # of the trace: keeps a basis function that no sample sees from making the system singular


def least_squares(
    basis: Floats, values: Floats, weights: Floats | None = None, penalty: Floats | None = None
) -> Floats:
    """For each column y of `values`, the c of least Σ weights·(y - basis·c)² + cᵀ·penalty·c.

    `basis` is (n, size) and `values` is (n, m). `weights` is (n, 1), or (n, m) to weigh each column in its
    own way. The result is (m, size). It solves the normal equations, so the basis should be well conditioned,
    as B-splines and Chebyshev polynomials are.
    """
    weights = np.ones((len(basis), 1)) if weights is None else weights
    normal = (weights.T[:, None] * basis.T) @ basis
    if penalty is None:
        penalty = _RIDGE * np.trace(normal, axis1=1, axis2=2)[:, None, None] * np.eye(basis.shape[1])
    normal += penalty
    right = basis.T @ (weights * values)
    if len(normal) == 1:
        return np.asarray(np.linalg.solve(normal[0], right).T, dtype=float)
    return np.asarray(np.linalg.solve(normal, right.T[..., None])[..., 0], dtype=float)
