"""Training KANs and GRS-KANs with NumPy and SciPy."""
