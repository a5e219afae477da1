"""Compression by merging the pieces of each edge, under error budgets."""
