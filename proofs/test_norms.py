import sympy
import z3

from proofs.prover import holds

parts, others = sympy.Matrix(sympy.symbols("p:3", real=True)), sympy.Matrix(sympy.symbols("q:3", real=True))
f, eps = sympy.symbols("f eps", positive=True)
inverse = 1 / sympy.sqrt(f * parts.dot(parts) + eps)
quotients = inverse * parts


def test_the_quotients_and_the_inverse_lie_on_an_ellipsoid():
    assert sympy.simplify(f * quotients.dot(quotients) + eps * inverse**2) == 1
    assert sympy.simplify(f * quotients.dot(quotients)) != 1


def test_centring_lowers_the_limit():
    x, y, z = z3.Reals("x y z")
    sphere = x * x + y * y + z * z <= 3
    assert holds(x * x <= 2, sphere, x + y + z == 0)
    assert not holds(x * x <= 2, sphere) and not holds(x * x < 2, sphere, x + y + z == 0)


def test_a_quotient_rises_with_its_part():
    rest = f * (parts[1] ** 2 + parts[2] ** 2) + eps
    assert sympy.simplify(quotients[0].diff(parts[0]) - rest * inverse**3) == 0


def test_quotients_move_by_at_most_the_mean_inverse_times_the_parts():
    first, second, product = z3.Reals("first second product")  # |P|, |P'| and P·P'
    moved = first * first + second * second - 2 * product
    units = 2 - 2 * product / (first * second)
    given = first > 0, second > 0, product <= first * second, -product <= first * second
    assert holds(units * first * second <= moved, *given)
    assert not holds(units * first * first <= moved, *given)


def test_the_jacobian_and_that_its_second_factor_lengthens_no_vector():
    projection = sympy.eye(3) - f * quotients * quotients.T
    assert sympy.simplify(quotients.jacobian(parts) - inverse * projection).is_zero_matrix
    image, along = projection * others, quotients.dot(others)
    shortening = f * along**2 * (1 + eps * inverse**2)
    assert sympy.cancel(others.dot(others) - image.dot(image) - shortening) == 0
