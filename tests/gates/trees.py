"""Random Boolean trees: a leaf is a number, and a node is ("not", a), ("and", a, b) or ("or", a, b)."""

import numpy as np
from hypothesis import strategies as st

ALPHAS = st.sampled_from([0.0, 1.0, 0.5, -0.9, 0.999999])


def trees(leaves, size):
    def grow(parts):
        return st.tuples(st.just("not"), parts) | st.tuples(st.sampled_from(["and", "or"]), parts, parts)

    return st.recursive(st.integers(0, leaves - 1), grow, max_leaves=size)


def text(tree, leaves):
    if isinstance(tree, int):
        return f"{leaves[tree]} >= 0"
    parts = [text(part, leaves) for part in tree[1:]]
    return f"(not {parts[0]})" if tree[0] == "not" else f"({parts[0]} {tree[0]} {parts[1]})"


def written_out(tree, leaves, alpha):
    if isinstance(tree, int):
        return f"({leaves[tree]})"
    f, *rest = (written_out(part, leaves, alpha) for part in tree[1:])
    if tree[0] == "not":
        return f"(-{f})"
    g, sign = rest[0], "-" if tree[0] == "and" else "+"
    return f"(({f} + {g} {sign} sqrt({f}**2 + {g}**2 - 2*{alpha}*{f}*{g}))/(1 + {alpha}))"


def truth(tree, leaves):
    if isinstance(tree, int):
        return leaves[tree]
    return getattr(np, f"logical_{tree[0]}")(*(truth(part, leaves) for part in tree[1:]))


def mutants(tree):
    """Each tree with one operator changed."""
    if isinstance(tree, int):
        return
    yield tree[1] if tree[0] == "not" else ({"and": "or", "or": "and"}[tree[0]], *tree[1:])
    for i in range(1, len(tree)):
        yield from ((*tree[:i], mutant, *tree[i + 1 :]) for mutant in mutants(tree[i]))
