"""Training KANs and GRS-KANs with NumPy and SciPy.

`train` reads the `columns` into a `dataset`, and `trainer` runs the stages. `selection` chooses the size;
`successive_halving` races random `starts` on ever finer grids, in rounds of `descent`; `pruning` and
`snapping` simplify the winner; `assembly` makes a `Model` of it.

A GRS-KAN is a sum of *branches*: KANs that are each multiplied by 1 or by the *gate* σ(κR) of a region.
"""
