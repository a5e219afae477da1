"""Sections that are drawn from samples of the models, or from notes."""
