"""The claim of `regions`: cells, and the polynomials that hold on them."""
