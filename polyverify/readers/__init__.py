"""Checkpoints and data tables. Nothing here runs code from a file."""
