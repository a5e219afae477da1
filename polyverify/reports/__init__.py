"""Reports of bundles."""
