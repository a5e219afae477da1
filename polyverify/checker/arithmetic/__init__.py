"""Arithmetic whose results contain the exact ones."""
