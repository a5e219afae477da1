"""The lines that each command prints about its result."""
