"""Proofs that several analyses need, on top of the search: distances, requirements and agreement of classes."""
