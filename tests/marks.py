"""Keeping the default run short."""

import pytest


def quick_first(count, cases):
    """Values of one parameter, of which all but the first `count` are marked slow."""
    cases = list(cases)
    return [*cases[:count], *(pytest.param(case, marks=pytest.mark.slow) for case in cases[count:])]
