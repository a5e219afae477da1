"""Keeping the default run short."""

import pytest


def quick_first(count, cases):
    """The cases, with all but the first `count` marked slow. A tuple holds one value for each parameter."""
    cases = list(cases)
    rest = (case if isinstance(case, tuple) else (case,) for case in cases[count:])
    return [*cases[:count], *(pytest.param(*values, marks=pytest.mark.slow) for values in rest)]
