"""Smaller models within a proved error."""
