"""One round of training: lower the penalised loss, then choose the penalty's weights again."""

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from polyverify.arrays import Floats
from polyverify.fitting.levenberg import levenberg_marquardt
from polyverify.fitting.monotone import TrendConstraints, made_monotone
from polyverify.progress import Deadline
from polyverify.training.network import GatedNetwork, Rows
from polyverify.training.smoothing import Penalty, retuned

MOST_DENSE_PARAMETERS = 1500
_MOST_JACOBIAN_ENTRIES = 10_000_000
_MOST_BATCH_ROWS = 20_000
_DENSE_STEPS = 10
_GRADIENT_STEPS = 40
_CURVATURE_ROWS = 2048
_LEAST_SPARE = 0.25  # the share of the rows that must be left over to estimate the noise from
_TREND_ROWS = 2000
_CLASS_VARIANCE = 1.0  # the deviance is a log-likelihood already, and has no scale to estimate
_RIDGE = 1e-2  # tuned: bounds how far the preconditioner stretches a direction that the data hardly see


def _dense_rows(network: GatedNetwork) -> int:
    """How many rows Levenberg-Marquardt can take; 0 if the network is too large for it."""
    size = len(network.parameters)
    rows = _MOST_JACOBIAN_ENTRIES // (size * network.jumps.shape[1])
    return rows if size <= MOST_DENSE_PARAMETERS and rows >= min(size, 1000) else 0


def batch_rows(network: GatedNetwork) -> int:
    """The most rows that a round should take while grids and starts are still compared."""
    return _dense_rows(network) or _MOST_BATCH_ROWS


def improve(network: GatedNetwork, rows: Rows, validation: Rows, deadline: Deadline) -> GatedNetwork:
    """One round with the optimiser that suits the size. The result follows the network's trends."""
    if len(rows) <= _dense_rows(network):
        network = dense_round(network, rows, validation, deadline)
    else:
        network = gradient_round(network, rows, validation, deadline)
    if network.trends is None:
        return network
    mended = made_monotone(network.branches[0].kan, network.trends, rows.x[:, :_TREND_ROWS])
    return network.with_kan(0, mended)


def _trend_constraints(network: GatedNetwork) -> TrendConstraints | None:
    """The inequalities that the network's trends put on its parameters, or None without trends.

    Breaking one by d costs as much as an error of d on every row, so little is left to mend afterwards.
    """
    return None if network.trends is None else TrendConstraints.of(network.branches[0].kan, network.trends)


def dense_round(network: GatedNetwork, rows: Rows, validation: Rows, deadline: Deadline) -> GatedNetwork:
    """A round of Levenberg-Marquardt, for networks whose Jacobian J fits in memory.

    With the penalty's matrix P, the data determine parameter i to the degree 1 - ((JᵀJ + P)⁻¹ P)[i, i]. The
    noise variance is the squared error over the degrees of freedom that this leaves.
    """
    rows = network.with_designs(rows)
    penalty = Penalty.of(network)
    matrix = penalty.dense()
    constraints = _trend_constraints(network)
    stiffness = np.sqrt(len(rows))

    def residuals(parameters: Floats) -> Floats:
        errors = network.with_parameters(parameters).errors(rows).ravel()
        return np.r_[errors, stiffness * constraints.violations(parameters)] if constraints else errors

    def jacobian(parameters: Floats) -> Floats:
        slopes = network.with_parameters(parameters).jacobian(rows)
        return np.vstack([slopes, stiffness * constraints.jacobian(parameters)]) if constraints else slopes

    solution = levenberg_marquardt(
        residuals,
        jacobian,
        network.parameters,
        steps=_DENSE_STEPS,
        penalty=matrix,
        tolerance=1e-3,
        deadline=deadline,
        damping=network.damping,
    )
    fitted = replace(network.with_parameters(solution.parameters), damping=10 * solution.damping)
    slopes = fitted.jacobian(rows)
    normal = slopes.T @ slopes
    # The ridge fixes the constants that can move between edges at no cost.
    matrix += (1e-13 * (normal.diagonal().max() + matrix.diagonal())) * np.eye(len(matrix))
    factor, failed = dpotrf(normal + matrix, lower=1)
    if failed:
        return fitted
    inverse = dtrtri(factor, lower=1)[0]
    determined = 1 - np.sum(inverse.T @ inverse * matrix, axis=1)
    spare = max(rows.y.size - determined.sum(), 0.5)
    variance = _CLASS_VARIANCE if network.classifies else fitted.mean_square(rows) * rows.y.size / spare
    is_additive = all(len(branch.kan.layers) == 1 for branch in network.branches)
    if is_additive and not network.classifies and spare < _LEAST_SPARE * rows.y.size:
        # A fit that nearly interpolates would find no noise, relax the penalty, and so interpolate for good.
        variance = max(variance, fitted.mean_square(validation))
    return retuned(fitted, penalty, determined, variance)


def gradient_round(network: GatedNetwork, rows: Rows, validation: Rows, deadline: Deadline) -> GatedNetwork:
    """A round of L-BFGS, in coordinates in which each edge's own Gauss-Newton matrix is the identity."""
    from scipy.optimize import minimize

    rows = network.with_designs(rows)
    penalty = Penalty.of(network)
    origin = network.parameters
    constraints = _trend_constraints(network)
    factors, determined = _edge_curvatures(network, rows, penalty)
    cuts = np.cumsum([factor.shape[0] * factor.shape[1] for factor in factors])[:-1]

    def mapped(vector: Floats, subscripts: str) -> Floats:
        """Multiply each edge's part of a vector by its preconditioner, or by that one's transpose."""
        pairs = zip(factors, np.split(vector, cuts), strict=True)
        return np.concatenate([np.einsum(subscripts, f, v.reshape(f.shape[:2])).ravel() for f, v in pairs])

    def loss(step: Floats) -> tuple[float, Floats]:
        """The penalised loss after a step in the new coordinates, and its gradient there."""
        parameters = origin + unit * mapped(step, "eab,ea->eb")
        squares, gradient = network.with_parameters(parameters).squares(rows)
        if constraints:
            squares += len(rows) * float(np.sum(constraints.violations(parameters) ** 2))
            gradient += len(rows) * constraints.gradient(parameters)
        push = penalty.times(parameters)
        return (squares + parameters @ push) / unit**2, mapped(gradient + 2 * push, "eab,eb->ea") / unit

    def watch(step: Floats) -> None:
        if deadline.passed:
            raise StopIteration

    # L-BFGS first tries a step of length 1; in this unit that moves the errors by a tenth of their size.
    unit = 0.1 * np.sqrt(network.mean_square(rows) * rows.y.size + 1e-30)
    options = {"maxiter": _GRADIENT_STEPS, "maxcor": 20, "ftol": 1e-7, "gtol": 0}
    with np.errstate(all="ignore"):
        found = minimize(loss, 0 * origin, jac=True, method="L-BFGS-B", callback=watch, options=options)
    if not np.isfinite(found.fun):
        return network
    # Edges share their freedom, so counting it edge by edge gives too much.
    determined *= min(1, rows.y.size / 2 / max(determined.sum(), 1))
    fitted = network.with_parameters(origin + unit * mapped(found.x, "eab,ea->eb"))
    # So large a network can interpolate, and then only unseen rows tell the noise.
    variance = _CLASS_VARIANCE if network.classifies else fitted.mean_square(validation)
    return retuned(fitted, penalty, determined, variance)


def _edge_curvatures(network: GatedNetwork, rows: Rows, penalty: Penalty) -> tuple[list[Floats], Floats]:
    """For each fan, its edges' inverse Cholesky factors; and how far the data fix each parameter."""
    sample = rows[: max(64, _CURVATURE_ROWS // len(rows.y))]
    normals = []
    for fan in network.fans(sample, network.error_slopes(sample)):
        weights = np.sum(fan.pulls**2, axis=1) * (len(rows) / len(sample))
        size = fan.matrix.shape[1]
        normals.append(np.reshape([fan.matrix.T * row @ fan.matrix for row in weights], (-1, size, size)))
    diagonals = np.concatenate([np.einsum("eaa->ea", normal).ravel() for normal in normals])
    ridge = _RIDGE * float(np.median(diagonals) or diagonals.mean() or 1.0)
    factors, determined = [], []
    for place, normal in enumerate(normals):
        whole = normal + ridge * np.eye(normal.shape[1])
        if place < len(penalty.blocks):
            penalties = penalty.blocks[place].matrices
            whole += penalties + 1e-12 * penalties * np.eye(normal.shape[1])
        factors.append(np.linalg.inv(np.linalg.cholesky(whole)))
        determined.append(np.einsum("eca,eca->ea", factors[-1], factors[-1] @ normal).ravel())
    return factors, np.concatenate(determined)
