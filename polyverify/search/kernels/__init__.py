"""The compiled inner loops of the Lagrangian search. Read `arrays`, `bound`, `newton`, `branching`, `boxes`.

Throughout, `p` is the packed relaxation, `w` the workspace, `b` a block, `c` a cell, `v` a variable and `d` its
partner, or that partner's value. A block's L is the weighted sum of its rows, as in `checker/bounds/lagrangian.py`.
"""
