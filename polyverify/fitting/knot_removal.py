"""Knot removal: least-squares splines on ever fewer knots, for many functions at once.

A spline does without a knot if its highest derivative does not jump there, which is one linear condition on its
coefficients. In coordinates z where the squared error is a squared distance, the condition reads q·z = 0. The
best spline that meets it is a projection of z, and its squared error is larger by (q·z)² / |q|². So the basis
is evaluated once, and each removal is one step of Gram-Schmidt.
"""

from collections.abc import Iterator

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.model import Clamped

_RIDGE = 1e-9  # of the largest entry: keeps a B-spline that no sample sees from making the system singular


def splines_on_fewer_knots(
    basis: Clamped, x: Floats, values: Floats, weights: Floats
) -> Iterator[tuple[Bools, Floats]]:
    """Fit each column of `values` at the points x, and then remove the knot that it needs least, again and again.

    `values` and their `weights` are (n, m). Each result says which inner knots are left, in shape (m, knots),
    and gives the coefficients in the whole `basis`, in shape (m, size).
    """
    columns = np.arange(values.shape[1])
    roots = np.sqrt(weights).T
    design = roots[:, :, None] * basis.matrix(x)
    ridge = _RIDGE * design.max(axis=(1, 2), keepdims=True) * np.eye(basis.size)
    orthonormal, triangle = np.linalg.qr(np.concatenate([design, ridge], axis=1))
    to_coefficients = np.linalg.inv(triangle)
    z = np.einsum("mns,mn->ms", orthonormal[:, : len(x)], roots * values.T)
    jumps = np.diff(basis.polynomials(np.eye(basis.size))[-1], axis=0)
    conditions = jumps @ to_coefficients
    kept = np.ones(conditions.shape[:2], dtype=bool)
    while kept.any():
        yield kept.copy(), np.vecdot(to_coefficients, z[:, None])
        conditions /= np.linalg.norm(conditions, axis=2, keepdims=True) + 1e-300
        knot = np.where(kept, np.abs(np.vecdot(conditions, z[:, None])), np.inf).argmin(axis=1)
        kept[columns, knot] = False
        condition = conditions[columns, knot]
        z -= np.vecdot(condition, z)[:, None] * condition
        conditions -= np.vecdot(conditions, condition[:, None])[:, :, None] * condition[:, None]
