"""The `regions` analysis: cutting a box into parts on which every edge keeps one piece, and their polynomials."""
