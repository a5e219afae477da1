"""Regions as R-functions, and the audit of gates."""
