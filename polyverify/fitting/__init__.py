"""Numerical fitting that the analyses share. Nothing here is trusted, and nothing here knows of tables."""
