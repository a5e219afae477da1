"""The check of an audit: a gate σ(κG) opens where its region's formula R is positive, and shuts elsewhere.

The signs of R and G are written as *circuits*, that is as minima and products of the signs of *atoms*, which
are the formulas' plain parts. Interval arithmetic on the *cells* of a split tree finds the atoms' signs.

Read in this order: limits, terms, algebra, circuits, identities, gate and survey, which give the signs; zeros,
region and faults, which give the verdict and the volume; blur_distance and warnings, which no verdict needs unless
a reach is asked for; and claim, which joins them.
"""
